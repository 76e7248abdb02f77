"""Checking a structural tag against xgrammar's own models of its formats."""

import json
from typing import Any

import pydantic
from xgrammar import structural_tag

from grammar_cache.compiler.tags import formats
from grammar_cache.errors import InvalidConstraint
from grammar_cache.json_text import to_pointer

_MODELS: dict[str, type[pydantic.BaseModel]] = {
    model.model_fields["type"].default: model
    for name, model in vars(structural_tag).items()
    if name.endswith("Format") and isinstance(model, type) and issubclass(model, pydantic.BaseModel)
}


def check(root: Any) -> None:
    """Refuse a malformed tag, and fill in the `type` that tags and tokens may leave out."""
    if not isinstance(root, dict):
        raise InvalidConstraint("`format` must be an object", "/format")
    forms = list(formats.walk(root))
    for pointer, form in forms:
        kind = form.setdefault("type", "token" if "token" in form else "tag")
        if not isinstance(kind, str) or kind not in _MODELS:
            kinds = ", ".join(sorted(_MODELS))
            raise InvalidConstraint(f"`type` must be one of {kinds}", f"{pointer}/type")
        for field in form.keys() - _MODELS[kind].model_fields.keys():
            raise InvalidConstraint(f"a {kind} format has no field {field!r:.80}", pointer)
        for field, value in form.items():
            texts = value if isinstance(value, list) else [value]
            if any(isinstance(text, str) and "\0" in text for text in texts):
                raise InvalidConstraint(f"`{field}` has a NUL character", f"{pointer}/{field}")
    try:
        structural_tag.StructuralTag.model_validate_json(json.dumps({"format": root}), strict=True)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise InvalidConstraint(first["msg"], _pointer(first["loc"], root)) from None


def _pointer(location: tuple[int | str, ...], root: Any) -> str:
    """Return Pydantic's path without the names of the union members that it tried."""
    path: list[int | str] = []
    value: Any = {"format": root}
    entered = True
    for step in location:
        if not entered and isinstance(value, dict) and step == value.get("type"):
            entered = True
            continue
        entered = False
        try:
            value = value[step]
        except (LookupError, TypeError):
            if step == location[-1] and isinstance(value, dict):
                path.append(step)
        else:
            path.append(step)
    return to_pointer(path)
