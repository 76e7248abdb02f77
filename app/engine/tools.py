"""Making vLLM's parsers constrain every tool's arguments, whatever the model's markup."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from vllm.parser.abstract_parser import Parser
from vllm.sampling_params import StructuredOutputsParams
from vllm.tool_parsers.utils import get_function_tools

from app.exchange import current_exchange
from grammar_cache.constraint import Constraint

_NO_ARGUMENTS = {"type": "object", "properties": {}, "additionalProperties": False}


def constraining_tools(base: type[Parser]) -> type[Parser]:
    """`adjust_request` runs once the prompt is rendered, so the model sees the tools as sent."""

    class ConstrainingParser(base):
        def adjust_request(self, request: Any) -> Any:
            exchange = current_exchange.get(None)
            if exchange is None or not request.tools or request.tool_choice == "none":
                return super().adjust_request(request)
            tools = [_made_strict(tool, request.tool_choice == "auto") for tool in request.tools]
            functions = [_function(tool) for tool in get_function_tools(tools)]
            exchange.tools = {f.name: f.parameters if f.strict else None for f in functions}
            has_tags = getattr(self.tool_parser_cls, "structural_tag_model", None) is not None
            if not (exchange.format and functions and has_tags and request.tool_choice == "auto"):
                with _swapped(request, tools=tools):
                    return super().adjust_request(request)
            # vLLM would join the two as we do, but only after parsing the format on the event loop.
            format_field = "text" if hasattr(request, "text") else "response_format"
            request.structured_outputs = None
            setattr(request, format_field, None)
            with _swapped(request, tools=tools, tool_choice="required"):
                request = super().adjust_request(request)
            request.structured_outputs = _call_or_answer(request, exchange.format)
            return request

    return ConstrainingParser


def _function(tool: Any) -> Any:
    """Chat nests the definition, and Responses does not."""
    return getattr(tool, "function", tool)


def _made_strict(tool: Any, may_opt_out: bool) -> Any:
    if tool.type == "namespace":
        return tool.model_copy(update={"tools": [_made_strict(t, may_opt_out) for t in tool.tools]})
    function = _function(tool)
    if tool.type != "function" or (may_opt_out and function.strict is False):
        return tool
    parameters = {"type": "object", **(function.parameters or _NO_ARGUMENTS)}
    strict = function.model_copy(update={"strict": True, "parameters": parameters})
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
        return None  # the operator has turned vLLM's tool grammars off, so the format alone holds
    either = [json.loads(derived.structural_tag)["format"], _as_format(answer)]
    tag = {"type": "structural_tag", "format": {"type": "or", "elements": either}}
    return StructuredOutputsParams(structural_tag=json.dumps(tag))


def _as_format(constraint: Constraint) -> Any:
    match constraint.kind:
        case "json":
            return {"type": "json_schema", "json_schema": json.loads(constraint.text)}
        case "regex":
            return {"type": "regex", "pattern": constraint.text}
        case "choice":
            texts = json.loads(constraint.text)
            return {"type": "or", "elements": [{"type": "const_string", "value": t} for t in texts]}
        case "grammar":
            return {"type": "grammar", "grammar": constraint.text}
        case "structural_tag":
            return json.loads(constraint.text)["format"]
