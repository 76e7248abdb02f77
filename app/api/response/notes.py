"""The `railbed` object of a response."""

from collections import defaultdict

import msgspec

from app.api.dialects import Answer
from app.api.response.final_check import Spans
from app.api.wire import Json
from app.attempt import Attempt, Steering


def notes_on(answer: Answer, attempt: Attempt, spans: Spans) -> Json:
    ending = answer.ending or attempt.ending(answer.index)
    steering = ending.steering if ending else Steering()
    calls = [_fields(number, steering, spans) for number in range(len(answer.calls))]
    notes = {
        "closed_early": steering.closed_early,
        "repairs": steering.repairs,
        "inserted": steering.inserted,
        "fields": _fields(None, steering, spans),
        "calls": [{"fields": fields} for fields in calls] if any(calls) else None,
    }
    said = {name: value for name, value in notes.items() if value}
    return said | ({"schema_shown": attempt.schema_shown} if attempt.demands.schema_note else {})


def _fields(call: int | None, steering: Steering, spans: Spans) -> Json:
    fields: dict[str, Json] = defaultdict(dict)
    for pointer, confidence in steering.confidences.get(call, {}).items():
        fields[pointer]["confidence"] = float(f"{confidence:.4g}")
    for pointer, span in spans.get(call, {}).items():
        fields[pointer]["span"] = msgspec.structs.asdict(span)
    for mark in steering.marks:
        if mark.call == call:
            fields[mark.pointer][mark.name] = True
    return fields
