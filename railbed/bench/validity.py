"""Whether an answer satisfies its request, judged on the client's side."""

import json
import re
from typing import Any

import jsonschema_rs

from railbed.bench.workloads import Body


def is_valid(request: Body, content: str, calls: list[tuple[str, str]]) -> bool | None:
    """Return None if the request has no constraint that the client can check."""
    if calls or request.get("tool_choice") not in (None, "auto", "none"):
        functions = [tool["function"] for tool in request.get("tools", ())]
        schemas = {function["name"]: function.get("parameters") or {} for function in functions}
        return bool(calls) and all(n in schemas and _fits(schemas[n], text) for n, text in calls)
    guided = {name[7:]: value for name, value in request.items() if name.startswith("guided_")}
    match request.get("response_format"), request.get("structured_outputs") or guided:
        case ({"json_schema": {"schema": schema}}, _) | (_, {"json": schema}):
            return _fits(json.loads(schema) if isinstance(schema, str) else schema, content)
        case ({"type": "json_object"}, _) | (_, {"json_object": True}):
            return _fits({"type": "object"}, content)
        case _, {"choice": list(choices)}:
            return content in choices
        case _, {"regex": str(pattern)}:
            try:
                return re.fullmatch(pattern, content) is not None
            except re.error:
                return None  # Python cannot compile this pattern.
    return None


def _fits(schema: Any, text: str) -> bool:
    try:
        validator = jsonschema_rs.validator_for(schema, validate_formats=True, retriever=_no_fetch)
        return validator.is_valid(json.loads(text))
    except ValueError:
        return False


def _no_fetch(uri: str) -> Any:
    raise ValueError(f"{uri} is not fetched")
