"""The tools that a request offers, and how many calls it asks for."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from app.api.dialects import Declaration, Dialect, custom_tools
from app.api.wire import Json, without
from app.demands import Tool
from app.families.blame import ToolRefused
from app.settings import Limits
from grammar_cache import json_text
from grammar_cache.errors import InvalidConstraint

# A tool's schema sits this far down in `tools`.
_TOOL_NESTING = 4
_NO_ARGUMENTS = {"type": "object", "properties": {}, "additionalProperties": False}


class Offer(NamedTuple):
    tools: Mapping[str, Tool]
    must_call: bool
    single_call: bool


def read_tools(body: Json, dialect: type[Dialect], limits: Limits) -> Offer:
    body = dialect.with_all_tools(body)
    if body.get("tools"):
        if not dialect.has_parsers:
            raise InvalidConstraint("`tools` is not supported on this route.")
        json_text.write(body["tools"], "tools", limits.constraint_depth + _TOOL_NESTING)
    body = _with_plain_choice(body)
    choice = body.get("tool_choice", "auto")
    mode = choice.get("type") if isinstance(choice, dict) else choice
    tools = {
        each.name: _tool(each, limits, may_opt_out=mode == "auto") for each in dialect.tools(body)
    }
    if named := _named(choice, tools):
        tools = named
    is_single = body.get("parallel_tool_calls") is False or (
        isinstance(choice, dict) and bool(choice.get("disable_parallel_tool_use"))
    )
    return Offer(
        {} if mode == "none" else tools,
        must_call=mode not in ("auto", "none"),
        single_call=is_single or bool(named),
    )


def restate_tools(body: Json, dialect: type[Dialect], tools: Mapping[str, Tool]) -> Json:
    body = _with_plain_choice(dialect.with_all_tools(body))
    choice: Any = body.get("tool_choice")
    if len(named := _named(choice, tools)) == 1 and "name" in choice:
        # Use the full name, since restating may take the tool out of its namespace.
        body = body | {"tool_choice": choice | {"name": next(iter(named))}}
    return dialect.with_tools_restated(body)


def _with_plain_choice(body: Json) -> Json:
    match body.get("tool_choice"):
        case None:  # vLLM parses calls for a null, and does not constrain them.
            return without(body, "tool_choice")
        case {"type": "allowed_tools"} as choice:
            return _with_allowed_tools(body, choice.get("allowed_tools", choice))
    return body


def _with_allowed_tools(body: Json, allowed: Any) -> Json:
    """vLLM has no grammar for `allowed_tools`, which is the same as offering only those tools."""

    def name(tool: Any) -> Any:
        return (tool.get("function") or tool.get("custom") or tool).get("name", tool.get("type"))

    try:
        names = {name(tool) for tool in allowed["tools"]}
        tools = [tool for tool in body["tools"] if name(tool) in names]
        return body | {"tools": tools, "tool_choice": allowed["mode"]}
    except (AttributeError, KeyError, TypeError):
        raise InvalidConstraint("`allowed_tools` needs a `mode` and a list of `tools`.") from None


def _named(choice: Any, tools: Mapping[str, Tool]) -> dict[str, Tool]:
    """Return the tools that the choice names, with or without their namespace."""
    match choice:
        case (
            {"function": {"name": str(name)}}
            | {"custom": {"name": str(name)}}
            | {"name": str(name)}
        ):
            names = [name] if name in tools else [n for n in tools if n.endswith(f"__{name}")]
            return {name: tools[name] for name in names}
    return {}


def _tool(declared: Declaration, limits: Limits, *, may_opt_out: bool) -> Tool:
    if declared.is_custom:
        try:
            text = None if declared.input is None else limits.read_constraint(declared.input)
        except InvalidConstraint as error:
            raise ToolRefused(declared.name, error) from None
        return Tool(
            declared.name,
            custom_tools.PARAMETERS,
            is_strict=True,
            is_custom=True,
            input=text,
            namespace=declared.namespace,
        )
    given = declared.parameters if isinstance(declared.parameters, dict) else None
    return Tool(
        declared.name,
        {"type": "object", **(given or _NO_ARGUMENTS)},
        is_enforced=not (may_opt_out and declared.strict is False),
        is_strict=declared.strict is True,
    )
