"""The normal form written as a schema of few keywords, for xgrammar's own converter.

Only that converter knows the XML styles of tool calls. Types, enums, properties and item counts
are trusted to it. Bounds, patterns and formats are passed on where they stand alone, and listed for
the final check as well.
"""

import math
from typing import Any

from grammar_cache.artifact import CheckedAfter
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.printing import to_regex
from grammar_cache.compiler.schema.linking import link
from grammar_cache.compiler.schema.normal_form import NormalForm
from grammar_cache.compiler.schema.shapes import (
    ANY,
    NEVER,
    Array,
    KeyRule,
    Number,
    Object,
    Shape,
    String,
    Term,
    Word,
    all_of,
    origins,
    term_of,
)

# In one schema. Each counted character of a string costs the converter a scan of the vocabulary.
_MAX_COUNTED = 24
_MAX_BOUND = 10**15
_FORMATS = frozenset(
    {"date", "time", "date-time", "duration", "email", "ipv4", "ipv6", "uri", "uuid"}
)


def plain_schema(
    schema: Any, pointer: str, form: NormalForm, *, bare_strings: bool
) -> tuple[Any, list[CheckedAfter]]:
    """Rewrite the schema. With `bare_strings`, pass on no length, pattern or format."""
    writer = _Writer(form, bare_strings)
    root = term_of(link(schema, pointer))
    if root == ANY:
        return True, []
    written = writer.inline(root)
    definitions = {writer.names[term]: writer.inline(term) for term in writer.pending}
    return written | ({"$defs": definitions} if definitions else {}), sorted(writer.checked_after)


class _Writer:
    def __init__(self, form: NormalForm, bare_strings: bool) -> None:
        self._bare_strings = bare_strings
        self._form = form
        self._objects = 0
        self._counted = 0
        self.names: dict[Term, str] = {}
        self.pending: list[Term] = []
        self.checked_after: set[CheckedAfter] = set()

    def inline(self, term: Term) -> dict[str, Any]:
        options = []
        for case in self._form.cases(term):
            checked_after: list[str] = []
            options.append(self._shape(case.shape, checked_after))
            self.checked_after |= case.checked_after | origins(term, checked_after)
        if {"const": True} in options and {"const": False} in options:
            options = [o for o in options if not isinstance(o.get("const"), bool)]
            options.append({"type": "boolean"})
        return options[0] if len(options) == 1 else {"anyOf": options}

    def _inner(self, term: Term) -> Any:
        if term == ANY:
            return True
        if not any(isinstance(case.shape, Object | Array) for case in self._form.cases(term)):
            return self.inline(term)
        if term not in self.names:
            self.names[term] = f"d{len(self.names)}"
            self.pending.append(term)
        return {"$ref": f"#/$defs/{self.names[term]}"}

    def _shape(self, shape: Shape, checked_after: list[str]) -> dict[str, Any]:
        match shape:
            case Word(text):
                return {"type": "null"} if text == "null" else {"const": text == "true"}
            case Number():
                return _number(shape, checked_after)
            case String():
                if (shape.most or 0) <= _MAX_COUNTED:
                    self._counted += max(shape.least, shape.most or 0)
                may_count = self._counted <= _MAX_COUNTED
                return _string(shape, checked_after, self._bare_strings, may_count)
            case Array():
                return self._array(shape, checked_after)
            case Object():
                return self._object(shape, checked_after)

    def _array(self, shape: Array, checked_after: list[str]) -> dict[str, Any]:
        checked_after += _those(uniqueItems=shape.unique, contains=shape.contains)
        terms = [*shape.prefix, shape.rest]
        usable = next((at for at, term in enumerate(terms) if self._form.is_empty(term)), None)
        prefix = [self._inner(term) for term in shape.prefix[:usable]]
        schema = {"type": "array", "items": usable is None and self._inner(shape.rest)}
        schema |= {"prefixItems": prefix[: shape.most]} if prefix else {}
        schema |= {"minItems": shape.least} if shape.least else {}
        return schema | ({} if shape.most is None else {"maxItems": shape.most})

    def _object(self, shape: Object, checked_after: list[str]) -> dict[str, Any]:
        values = {name: term for name, term in shape.in_order() if not self._form.is_empty(term)}
        others = all_of(*(rule.value for rule in shape.rules if rule.names == rx.ANYTHING))
        is_closed = KeyRule(rx.ANYTHING, NEVER) in shape.rules or self._form.is_empty(others)
        checked_after += _those(
            patternProperties=any(rule.names != rx.ANYTHING for rule in shape.rules),
            propertyNames=shape.names != ANY,
            minProperties=shape.least,
            maxProperties=shape.most is not None,
            # The converter lets an unlisted name repeat a listed one.
            properties=shape.properties and not is_closed,
        )
        self._objects += 1
        return {
            "type": "object",
            "properties": {name: self._inner(term) for name, term in values.items()},
            "required": [name for name in values if name in shape.required],
            "additionalProperties": not is_closed and self._inner(others),
            # It takes objects to be the same that differ only in a property named `title`.
            "x-distinct": self._objects,
        }


def _those(**applies: object) -> list[str]:
    return [keyword for keyword, is_so in applies.items() if is_so]


def _number(shape: Number, checked_after: list[str]) -> dict[str, Any]:
    if shape.values is not None:
        return {"enum": [int(v) if v.denominator == 1 else float(v) for v in shape.values]}
    is_integer = shape.step is not None and shape.step.denominator == 1
    schema: dict[str, Any] = {"type": "integer" if is_integer else "number"}
    checked_after += _those(multipleOf=shape.step not in (None, 1))
    checked_after += ["not", "oneOf"] * shape.fractional
    for keyword, bound, inward in (
        ("minimum", shape.low, math.ceil),
        ("maximum", shape.high, math.floor),
    ):
        if bound:
            checked_after += [keyword, f"exclusive{keyword.title()}"]
        if bound and abs(bound.value) < _MAX_BOUND:
            schema[keyword] = inward(bound.value) if is_integer else float(bound.value)
            if bound.exclusive and (not is_integer or bound.value.denominator == 1):
                schema[f"exclusive{keyword.title()}"] = schema.pop(keyword)
    return schema


def _string(shape: String, checked_after: list[str], bare: bool, may_count: bool) -> dict[str, Any]:
    checked_after += ["x-verbatim"] * shape.verbatim
    if shape.values is not None:
        return {"type": "string", "enum": list(shape.values)}
    schema: dict[str, Any] = {"type": "string"}
    checked_after += _those(minLength=shape.least, maxLength=shape.most is not None)
    checked_after += _those(format=shape.formats, pattern=shape.language != rx.ANYTHING)
    if bare:
        return schema
    if known := shape.formats & _FORMATS:
        schema["format"] = min(known)
    elif shape.language != rx.ANYTHING and rx.is_plain(shape.language):
        if "\\u{" not in (pattern := to_regex(shape.language)):
            schema["pattern"] = f"^{pattern}$"
    elif may_count and max(shape.least, shape.most or 0) <= _MAX_COUNTED:
        schema |= {"minLength": shape.least} if shape.least else {}
        schema |= {} if shape.most is None else {"maxLength": shape.most}
    return schema
