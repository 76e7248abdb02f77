"""A request's `railbed` object, and the note that shows the model its constraint."""

import json
from typing import Any

from pydantic import ValidationError

from app.api.request.messages_text import all_text
from app.api.wire import Json
from app.errors import InvalidRequest
from app.settings import Answers, Options
from grammar_cache.constraint import Constraint

_OPENINGS = {
    "json": "Answer in JSON with this schema:",
    "choice": "Answer with exactly one of these:",
    "regex": "Answer with text that matches this regular expression:",
    "grammar": "Answer with text that follows this grammar:",
    "structural_tag": "Answer in this format:",
}
_SAY_NOTHING = ("{}", "true", '{"type":"object"}')
# A schema is the same however it is indented or quoted.
_LAYOUT = b" \t\r\n\"'"


def read_options(given: Any, defaults: Answers) -> Options:
    given = {} if given is None else given
    if not isinstance(given, dict):
        raise InvalidRequest("`railbed` must be an object.")
    for name in given.keys() - Options.model_fields.keys():
        fields = ", ".join(Options.model_fields)
        raise InvalidRequest(f"`railbed` has no field {name!r:.60}. Its fields are {fields}.")
    chosen = {name: value for name, value in given.items() if value is not None}
    try:
        return Options.model_validate(defaults.model_dump() | chosen, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidRequest(f"`railbed.{first['loc'][0]}`: {first['msg']}.") from None


def schema_note(constraint: Constraint, description: Any, body: Json) -> str | None:
    """Return the note, or None if there is nothing to show or the messages already have it."""
    if constraint.kind == "json" and constraint.text in _SAY_NOTHING:
        return None
    text = all_text(body)
    if constraint.kind == "choice" and all(map(text.__contains__, json.loads(constraint.text))):
        return None
    spellings = [constraint.text]
    if constraint.kind not in ("regex", "grammar"):
        document = json.loads(constraint.text)
        spellings = [json.dumps(document, ensure_ascii=flag) for flag in (False, True)]
    said = _bare(text)
    if any(_bare(spelling) in said for spelling in spellings):
        return None
    purpose = [description] if isinstance(description, str) and description else []
    return "\n".join([*purpose, _OPENINGS[constraint.kind], spellings[0]])


def _bare(text: str) -> bytes:
    return text.encode(errors="replace").translate(None, _LAYOUT).lower()
