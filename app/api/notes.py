"""The `railbed` object of a response."""

from collections import defaultdict
from collections.abc import Mapping

import msgspec

from app.api.dialects import Answer
from app.api.final_check import Spans
from app.api.wire import Json
from app.attempt import Attempt, Steering
from grammar_cache.steering.spans import Span


def notes_on(answer: Answer, attempt: Attempt, spans: Spans) -> Json:
    """Empty where there is nothing to say."""
    ending = answer.ending or attempt.ending(answer.index)
    steering = ending.steering if ending else Steering()
    calls = [
        _fields(steering.confidences.get(number, {}), spans.get(number, {}))
        for number in range(len(answer.calls))
    ]
    notes = {
        "closed_early": steering.closed_early,
        "repairs": steering.repairs,
        "fields": _fields(steering.confidences.get(None, {}), spans.get(None, {})),
        "calls": [{"fields": fields} for fields in calls] if any(calls) else None,
    }
    said = {name: value for name, value in notes.items() if value}
    return said | ({"schema_shown": attempt.schema_shown} if attempt.demands.schema_note else {})


def _fields(confidences: Mapping[str, float], spans: Mapping[str, Span]) -> Json:
    fields: dict[str, Json] = defaultdict(dict)
    for pointer, confidence in confidences.items():
        fields[pointer]["confidence"] = float(f"{confidence:.4g}")
    for pointer, span in spans.items():
        fields[pointer]["span"] = msgspec.structs.asdict(span)
    return fields
