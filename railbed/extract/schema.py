"""The schema of a row, from a file or a Pydantic model."""

import importlib
import json
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from app.bulk.errors import BatchError
from grammar_cache.check.by_schema import SchemaValidator
from grammar_cache.compiler.schema.graph import Node
from grammar_cache.errors import RailbedError
from grammar_cache.files import read_bodies
from grammar_cache.json_text import place, to_pointer
from grammar_cache.partial.places import Places
from grammar_cache.partial.scanning import Path as Steps

Json = dict[str, Any]

_KEPT_IN_A_PART = ("$schema", "$defs", "definitions", "title", "description")
_REFERENCE_TO_PROPERTY = '"$ref": "#/properties/'
_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


class Field(NamedTuple):
    """This is what the schema says of one place in an answer, over all of its branches."""

    types: set[str]
    formats: set[str]
    properties: list[str]
    required: set[str]
    is_choice: bool
    is_set: bool
    is_unconstrained: bool


class RowSchema:
    def __init__(self, schema: Any, model: type[BaseModel] | None = None) -> None:
        self.whole, self._model = schema, model
        self._places, self._validator = Places(schema), SchemaValidator(schema)
        self._field, self.part = cache(self._read_field), cache(self._part)
        self.names = tuple(self.field(()).properties)
        if not self.names:
            raise BatchError(
                "The schema must be an object with `properties`: they are the columns."
            )
        self.leaves = list(self._leaves((), ()))
        """These are the paths of the values that get a column each in a flat table."""
        self.lists = {path[0] for path in self.leaves if "array" in self.field(path).types}
        self.record_lists = {path[0] for path in self.leaves if self.field((*path, 0)).properties}

    def field(self, path: Steps) -> Field:
        return self._field(tuple(0 if isinstance(step, int) else step for step in path))

    def violation(self, values: Json) -> str | None:
        found = self._validator.violation(json.dumps(values))
        return f"{place(found.pointer)}: {found.message}" if found else None

    def validated(self, values: Json) -> tuple[Json, str | None]:
        """Return the values as the Pydantic model's validators leave them, and their error."""
        if self._model is None:
            return values, None
        try:
            dumped = self._model.model_validate_json(json.dumps(values)).model_dump(
                mode="json", by_alias=True
            )
        except ValidationError as error:
            faults = (f"{place(to_pointer(each['loc']))}: {each['msg']}" for each in error.errors())
            return values, "; ".join(faults)
        except Exception as error:  # Pydantic lets a validator's other exceptions through.
            return values, f"a validator raised {error!r}"
        return values | dumped, None

    def _part(self, names: tuple[str, ...], is_whole_document: bool) -> Any:
        """Return the schema of these properties. A piece of a document may lack any of them."""
        if is_whole_document and names == self.names:
            return self.whole
        written = {
            name: next((node.written for node in self._places.at((name,)) if node.written), {})
            for name in names
        }
        if not is_whole_document:
            written = {name: _possibly_absent(each) for name, each in written.items()}
        required = [n for n in names if n in self.field(()).required or not is_whole_document]
        part = {key: self.whole[key] for key in _KEPT_IN_A_PART if key in self.whole}
        part |= {"type": "object", "properties": written, "required": required}
        if _REFERENCE_TO_PROPERTY not in json.dumps(part):
            return part
        part["$defs"] = part.get("$defs", {}) | {"row": {"properties": self.whole["properties"]}}
        moved = _REFERENCE_TO_PROPERTY.replace("#", "#/$defs/row")
        return json.loads(json.dumps(part).replace(_REFERENCE_TO_PROPERTY, moved))

    def _read_field(self, path: Steps) -> Field:
        said = [node.keywords for node in self._places.at(path)]
        types = {_TYPE_NAMES.get(type(c), "") for each in said for c in each.get("enum", ())}
        return Field(
            types=types.union(*(_listed(each.get("type", [])) for each in said)),
            formats={node.written.get("format", "") for node in self._places.at(path)},
            properties=list({name: None for each in said for name in each.get("properties", ())}),
            required={name for each in said for name in each.get("required", ())},
            is_choice=any("enum" in each or "const" in each for each in said),
            is_set=any(each.get("uniqueItems") for each in said),
            is_unconstrained=all(each.keys() <= {"type", "anyOf", "$ref"} for each in said),
        )

    def _leaves(self, path: tuple[str, ...], above: Sequence[Node]) -> Iterator[tuple[str, ...]]:
        nodes, field = self._places.at(path), self.field(path)
        is_recursive = any(node in above for node in nodes if "properties" in node.keywords)
        if path and (is_recursive or not field.properties or field.types - {"object", "null"}):
            yield path
        else:
            for name in field.properties:
                yield from self._leaves((*path, name), [*above, *nodes])


def read_schema(given: str) -> RowSchema:
    where, colon, name = given.rpartition(":")
    try:
        if colon and not Path(given).exists():
            model = _import_model(where, name)
            return RowSchema(model.model_json_schema(), model)
        if given.endswith(".py"):
            raise BatchError(f"Name the model too, as in {given}:Receipt.")
        match read_bodies(Path(given)):
            case [{"json": schema}]:
                return RowSchema(json.loads(schema) if isinstance(schema, str) else schema)
    except RailbedError as error:
        raise BatchError(f"{given}: {error}") from None
    raise BatchError(f"{given} must hold one JSON Schema.")


def _import_model(where: str, name: str) -> type[BaseModel]:
    is_file = where.endswith(".py")
    sys.path.insert(0, str(Path(where).parent.resolve() if is_file else Path.cwd()))
    try:
        model = getattr(importlib.import_module(Path(where).stem if is_file else where), name)
    except Exception as error:
        raise BatchError(f"Cannot import {name} from {where}: {error!r}") from None
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise BatchError(f"{name} of {where} is not a Pydantic model.")
    return model


def _possibly_absent(schema: Json) -> Json:
    if schema.get("type") == "array":
        return {key: value for key, value in schema.items() if key not in ("minItems", "contains")}
    return {"anyOf": [schema, {"type": "null"}]}


def _listed(kinds: str | list[str]) -> list[str]:
    return [kinds] if isinstance(kinds, str) else kinds


def value_at(values: Any, path: Steps) -> Any:
    for name in path:
        values = values.get(name) if isinstance(values, dict) else None
    return values
