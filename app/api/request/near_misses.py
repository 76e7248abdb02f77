"""Refusing misspelled constraint fields, since vLLM ignores every field that it does not know."""

import re
from difflib import get_close_matches

from app.api.request.constraints import CONSTRAINT_FIELDS
from app.api.wire import Json
from app.errors import InvalidRequest
from app.settings import Options
from grammar_cache.errors import InvalidConstraint

# One slip in a name of seven letters passes this.
_LEAST_LIKENESS = 0.85
_LONGEST_NAME = 40


def refuse_near_misses(body: Json) -> None:
    for name, value in body.items():
        if name not in CONSTRAINT_FIELDS and _is_set(value) and (meant := _meant(name)):
            raise InvalidConstraint(f"`{name}` is not a field. Did you mean `{meant}`?")
        if name in Options.model_fields and _is_set(value):
            raise InvalidRequest(f"`{name}` is not read here. Did you mean `railbed.{name}`?")
        if _plain(name) == "extrabody" and isinstance(value, dict):
            for inner, inner_value in value.items():
                if _is_set(inner_value) and (_meant(inner) or inner in Options.model_fields):
                    raise InvalidConstraint(
                        f"`{name}` holds `{inner}`, which is not read there. It is an argument of "
                        "the Python SDKs: over HTTP, put its fields at the top of the body."
                    )


def _is_set(value: object) -> bool:
    return value not in (None, "", [], {})


def _meant(name: str) -> str | None:
    if len(name) > _LONGEST_NAME:
        return None
    if close := get_close_matches(_plain(name), _BY_PLAIN_NAME, n=1, cutoff=_LEAST_LIKENESS):
        return _BY_PLAIN_NAME[close[0]]
    is_guide = _plain(name).startswith("guided") and name != "guided_decoding_backend"
    return "structured_outputs" if is_guide else None


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name[:_LONGEST_NAME]).lower()


_BY_PLAIN_NAME = {_plain(name): name for name in sorted(CONSTRAINT_FIELDS)}
