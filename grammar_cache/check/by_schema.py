"""Checking JSON against its schema, with a validator that shares no logic with the grammar."""

from typing import Any

import jsonschema_rs
import msgspec

from grammar_cache.check.verdicts import Violation
from grammar_cache.errors import InvalidConstraint
from grammar_cache.json_text import place, to_pointer
from grammar_cache.regular.expressions import is_plain
from grammar_cache.regular.patterns import found_anywhere
from grammar_cache.regular.printing import to_regex
from grammar_cache.schema import keywords, string_formats
from grammar_cache.schema.graph import link
from grammar_cache.schema.restate import restate

_MAX_MESSAGE = 300


class SchemaValidator:
    def __init__(self, schema: Any) -> None:
        restated = restate(link(schema))
        parts = list(keywords.walk(restated))
        # Dynamic references depend on the identifiers that restating drops.
        if any("$dynamicRef" in part or "$recursiveRef" in part for part in parts):
            restated, parts = schema, []
        try:
            self._validator = _build(restated)
        except InvalidConstraint:
            for part in parts:
                _respell_patterns(part)
            self._validator = _build(restated)

    def violation(self, text: str) -> Violation | None:
        try:
            value = msgspec.json.decode(text)
        except (msgspec.DecodeError, UnicodeError) as error:
            return Violation("", f"not JSON: {error}")
        except RecursionError:
            return Violation("", "nested too deeply to check")
        try:
            self._validator.validate(value)
        except jsonschema_rs.ValidationError as error:
            return Violation(to_pointer(error.instance_path), _shortened(error.message))
        except ValueError as error:
            return Violation("", f"cannot be checked: {error}")
        return None


def _build(schema: Any) -> jsonschema_rs.Validator:
    try:
        return jsonschema_rs.validator_for(schema, validate_formats=True, offline=True)
    except jsonschema_rs.ValidationError as error:
        reason = f"{_shortened(error.message)}, at {place(to_pointer(error.instance_path))}"
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        reason = _shortened(str(error))
    raise InvalidConstraint(f"answers cannot be checked against this schema: {reason}")


def _shortened(message: str) -> str:
    """A message starts with the value, which can be long, and ends with the reason."""
    half = _MAX_MESSAGE // 2
    return message if len(message) <= _MAX_MESSAGE else f"{message[:half]} … {message[-half:]}"


def _respell_patterns(schema: dict[str, Any]) -> None:
    """The validator lacks the lenient syntax of browsers, such as `[\\w-.]` or a bare `{`."""
    if "pattern" in schema:
        schema["pattern"] = _respelled(schema["pattern"])
    if "patternProperties" in schema:
        respelled: dict[str, Any] = {}
        for source, value in schema["patternProperties"].items():
            respelled.setdefault(_respelled(source), {"allOf": []})["allOf"].append(value)
        schema["patternProperties"] = respelled


def _respelled(source: str) -> str:
    language = found_anywhere(source)
    if (
        string_formats.admits("regex", source)
        or language.left_out
        or not is_plain(language.expression)
    ):
        return source
    return f"^{to_regex(language.expression)}$"
