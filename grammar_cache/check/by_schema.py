"""Checking JSON against its schema with `jsonschema-rs` and our own string keywords."""

import json
import re
from collections.abc import Iterator
from typing import Any

import jsonschema_rs
import msgspec

from grammar_cache.check.leniency import ADDRESS, LenientSchema
from grammar_cache.check.string_keywords import StringKeywords, pattern_of
from grammar_cache.check.verdicts import Violation
from grammar_cache.errors import InvalidConstraint
from grammar_cache.json_text import to_pointer

_MAX_MESSAGE = 300
# The only regexes that the validator meets are lists of an answer's names.
_NAME_LISTS = jsonschema_rs.RegexOptions(size_limit=1 << 28, syntax="engine")


class SchemaValidator:
    def __init__(self, schema: Any) -> None:
        self._source = json.dumps(schema if isinstance(schema, dict) else {"allOf": [schema]})
        self._depends_on_names = False
        self._strings = StringKeywords()
        self._validator = self._build(set())

    def violation(self, text: str) -> Violation | None:
        try:
            value = msgspec.json.decode(text)
        except (msgspec.DecodeError, UnicodeError) as error:
            return Violation("", f"not JSON: {error}")
        except RecursionError:
            return Violation("", "nested too deeply to check")
        try:
            found = self.first_error(value)
        except ValueError as failure:
            return Violation("", f"cannot be checked: {failure}")
        return violation_of(found) if found else None

    def errors(self, value: Any) -> list[jsonschema_rs.ValidationError]:
        validator = self._validator_of(value)
        return self._strings.errors(lambda: list(validator.iter_errors(value)))

    def first_error(self, value: Any) -> jsonschema_rs.ValidationError | None:
        validator = self._validator_of(value)

        def validate() -> jsonschema_rs.ValidationError | None:
            try:
                validator.validate(value)
            except jsonschema_rs.ValidationError as error:
                return error
            return None

        return self._strings.first_error(validate)

    def _validator_of(self, value: Any) -> jsonschema_rs.Validator:
        return self._build(set(_names(value))) if self._depends_on_names else self._validator

    def _build(self, names: set[str]) -> jsonschema_rs.Validator:
        lenient = LenientSchema(json.loads(self._source))
        for schema in lenient.subschemas:
            if isinstance(by_pattern := schema.get("patternProperties"), dict):
                self._depends_on_names = True
                schema["patternProperties"] = {
                    _list_of(source, names, index): value
                    for index, (source, value) in enumerate(by_pattern.items())
                }
        try:
            # From a registry only what the root reaches is compiled, and annotations are not read.
            registry = jsonschema_rs.Registry(
                [(ADDRESS, lenient.document())], jsonschema_rs.Draft202012, _never_fetch
            )
            return jsonschema_rs.validator_for(
                {"$ref": ADDRESS},
                registry=registry,
                keywords=self._strings.keywords(),
                pattern_options=_NAME_LISTS,
                offline=True,
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            reason = _shortened(getattr(error, "message", str(error))).replace(ADDRESS, "")
            raise InvalidConstraint(
                f"answers cannot be checked against this schema: {reason}"
            ) from None


def violation_of(error: jsonschema_rs.ValidationError) -> Violation:
    return Violation(to_pointer(error.instance_path), _shortened(error.message))


def _list_of(source: str, names: set[str], index: int) -> str:
    """Replace a pattern of `patternProperties` with a list of the answer's names that it matches.

    The keyword cannot be overridden as `pattern` is, since other keywords depend on it. The last
    alternative matches nothing, and keeps equal lists apart.
    """
    try:
        matched = filter(pattern_of(source).is_found_in, names)
    except InvalidConstraint:
        return f"({source}\\"  # This does not compile either, which matters only if it is reached.
    spelled = (re.sub(r"(?a)\W", lambda one: f"\\x{{{ord(one[0]):x}}}", name) for name in matched)
    return f"^(?:{'|'.join([*spelled, f'_^{index}'])})$"


def _names(value: Any) -> Iterator[str]:
    pending = [value]
    for node in pending:
        if isinstance(node, dict):
            yield from node
            pending += node.values()
        elif isinstance(node, list):
            pending += node


def _never_fetch(_address: str) -> Any:
    """Return a schema that does not compile, so that a remote reference fails only if reached."""
    return {"$ref": "#/remote-references-are-never-fetched"}


def _shortened(message: str) -> str:
    """Cut the middle out, since a message starts with the value and ends with the reason."""
    half = _MAX_MESSAGE // 2
    return message if len(message) <= _MAX_MESSAGE else f"{message[:half]} … {message[-half:]}"
