"""Tool parsers with no row in the table. vLLM derives their grammars, and reads their calls."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from vllm.sampling_params import SamplingParams, StructuredOutputsParams
from vllm.tool_parsers import ToolParserManager
from vllm.tool_parsers.utils import flat_namespace_tool_name

from app.demands import Demands, Tool
from app.families.grammar import as_format
from grammar_cache.constraint import Constraint
from grammar_cache.errors import InvalidConstraint

_KINDS = ("json", "json_object", "regex", "choice", "grammar", "structural_tag")


def shortcomings(name: str) -> str:
    parser = ToolParserManager.get_tool_parser(name)
    if parser.structural_tag_model is not None:
        return "Calls are constrained and checked, and one that it misreads is a 422."
    forced = "" if parser.supports_required_and_named else ", as are `required` and a named tool"
    return (
        "Under `auto`, calls are checked and not constrained, and a format beside tools is a "
        f"400{forced}."
    )


def derived_constraint(
    params: SamplingParams, demands: Demands, parser: str | None
) -> Constraint | None:
    """vLLM's parsers derive grammars from tools, so its parameters come before the request's."""
    asked = params.structured_outputs
    constraint = demands.format
    if is_derived := asked is not None and not asked.all_constraints_none():
        constraint = demands.read({kind: getattr(asked, kind) for kind in _KINDS})
    if demands.must_call and not is_derived:
        raise InvalidConstraint(
            f"`tool_choice` asks for a call, and the tool parser {parser} cannot enforce one."
        )
    if demands.tools and demands.format and not demands.must_call and constraint == demands.format:
        raise InvalidConstraint(
            f"The tool parser {parser} has no grammar for calls beside a format, so the model "
            "could never call a tool. Send the tools or the format."
        )
    return constraint


def with_tools_constrained(
    request: Any, demands: Demands, adjust: Callable[[Any], Any], parser: Any
) -> Any:
    """vLLM's `adjust` constrains only strict tools."""
    has_tags = getattr(parser, "structural_tag_model", None) is not None
    tools = [_made_strict(tool, demands.tools) for tool in request.tools or ()]
    if not (demands.format and has_tags and request.tool_choice == "auto"):
        with _swapped(request, tools=tools):
            return adjust(request)
    # vLLM would join the two as we do, but only after parsing the format on the event loop.
    format_field = "text" if hasattr(request, "text") else "response_format"
    request.structured_outputs = None
    setattr(request, format_field, None)
    with _swapped(request, tools=tools, tool_choice="required"):
        request = adjust(request)
    request.structured_outputs = _call_or_answer(request, demands.format)
    return request


def _made_strict(
    tool: Any, offered: Mapping[str, Tool], full_name: Callable[[str], str] = str
) -> Any:
    if tool.type == "namespace":
        inside = partial(flat_namespace_tool_name, tool.name)
        tools = [_made_strict(inner, offered, inside) for inner in tool.tools]
        return tool.model_copy(update={"tools": tools})
    function = getattr(tool, "function", tool)  # Chat nests the definition, and Responses does not.
    ours = offered.get(full_name(function.name)) if tool.type == "function" else None
    if ours is None or (schema := ours.schema) is None:
        return tool
    # A copy, since vLLM takes `$defs` out of the schemas that it is given.
    strict = function.model_copy(update={"strict": True, "parameters": dict(schema)})
    return strict if function is tool else tool.model_copy(update={"function": strict})


@contextmanager
def _swapped(request: Any, **fields: Any) -> Iterator[None]:
    originals = {name: getattr(request, name) for name in fields}
    for name, value in fields.items():
        setattr(request, name, value)
    try:
        yield
    finally:
        for name, value in originals.items():
            setattr(request, name, value)


def _call_or_answer(request: Any, answer: Constraint) -> StructuredOutputsParams | None:
    derived = request.structured_outputs
    if derived is None or derived.structural_tag is None:
        return None  # The operator has turned vLLM's tool grammars off, so only the format applies.
    either = [json.loads(derived.structural_tag)["format"], as_format(answer)]
    tag = {"type": "structural_tag", "format": {"type": "or", "elements": either}}
    return StructuredOutputsParams(structural_tag=json.dumps(tag))
