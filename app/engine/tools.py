"""Making vLLM's parsers constrain every tool's arguments, whatever the model's markup."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from vllm.parser.abstract_parser import Parser
from vllm.sampling_params import StructuredOutputsParams
from vllm.tool_parsers.utils import flat_namespace_tool_name

from app.attempt import current_recorder
from app.demands import Demands, Tools
from app.engine.hermes import HermesParser
from app.errors import own_faults
from grammar_cache.constraint import Constraint


def constraining_tools(base: type[Parser]) -> type[Parser]:
    class ConstrainingParser(base):
        """vLLM makes one for each request, and some outside any."""

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            recorder = current_recorder.get(None)
            self._demands = recorder.attempt.demands if recorder else None
            if recorder and isinstance(self.tool_parser, HermesParser):
                self.tool_parser.attempt = recorder.attempt

        def adjust_request(self, request: Any) -> Any:
            """It runs once the prompt is rendered, so the model sees the tools as sent."""
            if self._demands is None or not self._demands.tools:
                return super().adjust_request(request)
            has_tags = getattr(self.tool_parser_cls, "structural_tag_model", None) is not None
            with own_faults(self._demands.request_id):
                return _constrained(request, self._demands, super().adjust_request, has_tags)

    return ConstrainingParser


def _constrained(
    request: Any, demands: Demands, adjust: Callable[[Any], Any], has_tags: bool
) -> Any:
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


def _made_strict(tool: Any, schemas: Tools, full_name: Callable[[str], str] = str) -> Any:
    if tool.type == "namespace":
        inside = partial(flat_namespace_tool_name, tool.name)
        tools = [_made_strict(inner, schemas, inside) for inner in tool.tools]
        return tool.model_copy(update={"tools": tools})
    function = getattr(tool, "function", tool)  # chat nests the definition, and Responses does not
    if tool.type != "function" or (schema := schemas.get(full_name(function.name))) is None:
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
