"""Putting our reader in the place of vLLM's parsers, for answers under a grammar of ours."""

import secrets
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from vllm.entrypoints.generate.base.protocol import (
    DeltaFunctionCall,
    DeltaMessage,
    DeltaToolCall,
    FunctionCall,
)
from vllm.parser.abstract_parser import Parser
from vllm.parser.utils import count_history_tool_calls
from vllm.utils import random_uuid

from app.attempt import Attempt, current_recorder
from app.engine.client.markup import Markup
from app.engine.client.other_parsers import with_tools_constrained
from app.errors import own_faults
from app.families.markup import OutputMarkup
from app.families.reader import OutputReader, ParsedDelta

_Parsed = tuple[str | None, str | None, list[FunctionCall] | None]
_CallId = Callable[[int, str], str]


def with_our_reader(base: type[Parser], markup: Markup) -> type[Parser]:
    class ReasoningOnly(base):
        tool_parser_cls = None

    class ReadingParser(base):
        """vLLM makes a parser for each choice of a request, and some outside any request."""

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            recorder = current_recorder.get(None)
            self._attempt = recorder.attempt if recorder else None
            self._reasoning_only = partial(ReasoningOnly, *args, **kwargs)
            self._choice: _Choice | None = None
            self._call_id: _CallId | None = None

        def adjust_request(self, request: Any) -> Any:
            """vLLM calls this once the prompt is rendered, so the model sees the tools as sent."""
            demands = self._attempt and self._attempt.demands
            if demands and markup.covers(demands):
                return request
            if not (demands and demands.tools):
                return super().adjust_request(request)
            with own_faults(demands.request_id):
                adjust = super().adjust_request
                return with_tools_constrained(request, demands, adjust, self.tool_parser_cls)

        def parse(self, model_output: str, request: Any, *args: Any, **kwargs: Any) -> _Parsed:
            self._choice = self._new_choice(request)
            reader: Any = self._choice or super()
            parsed: _Parsed = reader.parse(model_output, request, *args, **kwargs)
            return parsed

        def parse_delta(self, *, request: Any, **piece: Any) -> DeltaMessage | None:
            self._choice = self._choice or self._new_choice(request)
            reader: Any = self._choice or super()
            return reader.parse_delta(request=request, **piece)

        def count_reasoning_tokens(self, token_ids: Sequence[int]) -> int:
            """vLLM would count an answer with no thinking before it as thinking."""
            if self._choice and not self._choice.has_thought:
                return 0
            count: int = super().count_reasoning_tokens(token_ids)
            return count

        def _new_choice(self, request: Any) -> "_Choice | None":
            if self._attempt is None or (output_markup := self._attempt.output_markup) is None:
                return None
            thinking = self._reasoning_only() if output_markup.vllm_reads_thinking else None
            # Responses reads a stream once more at its end, and must find the same ids.
            self._call_id = self._call_id or cache(_call_ids(output_markup, request))
            return _Choice(self._attempt, output_markup, self._call_id, thinking)

    return ReadingParser


class _Choice:
    """This reads one choice, and returns it in vLLM's types."""

    def __init__(
        self,
        attempt: Attempt,
        output_markup: OutputMarkup,
        new_id: _CallId,
        thinking: Parser | None,
    ) -> None:
        self._attempt = attempt
        self._demands = attempt.demands
        self._reader = OutputReader(attempt.demands, output_markup)
        self._new_id = new_id
        self._thinking = thinking
        self._streamed: list[str] = []
        self.has_thought = False

    def parse(self, text: str, request: Any, *args: Any, **kwargs: Any) -> _Parsed:
        ran_out, reasoning, rest = self._ran_out(text), None, text
        if self._thinking is not None:
            reasoning, rest, _ = self._thinking.parse(text, request, *args, **kwargs)
        with own_faults(self._demands.request_id):
            parsed = self._reader.finish(rest or "", ran_out_of_tokens=ran_out)
        calls = [
            FunctionCall(
                id=self._new_id(at, name), name=name, arguments="".join(parsed.arguments[at])
            )
            for at, name in parsed.names.items()
            if at < self._reader.whole_calls
        ]
        if self._reader.is_broken_off and not ran_out:
            # The final check refuses a call with no name, and says if a stop string is to blame.
            calls.append(FunctionCall(name="", arguments="{}"))
        return self._reasoning(reasoning, parsed), "".join(parsed.content) or None, calls

    def parse_delta(self, *, request: Any, **piece: Any) -> DeltaMessage | None:
        reasoning, text = None, piece["delta_text"]
        self._streamed.append(text)
        if self._thinking is not None:
            split = self._thinking.parse_delta(request=request, **piece) or DeltaMessage()
            reasoning, text = split.reasoning, split.content or ""
        with own_faults(self._demands.request_id):
            if piece["finished"]:
                ran_out = self._ran_out("".join(self._streamed))
                parsed = self._reader.finish(text, ran_out_of_tokens=ran_out)
            else:
                parsed = self._reader.add(text)
        reasoning = self._reasoning(reasoning, parsed)
        fields = {
            "reasoning": request.include_reasoning and reasoning,
            "content": "".join(parsed.content),
            "tool_calls": [
                self._call_delta(at, parsed) for at in sorted({*parsed.names, *parsed.arguments})
            ],
        }
        given = {name: value for name, value in fields.items() if value}
        return DeltaMessage(**given) if given else None

    def _call_delta(self, number: int, parsed: ParsedDelta) -> DeltaToolCall:
        arguments = "".join(parsed.arguments[number])
        if (name := parsed.names.get(number)) is None:
            return DeltaToolCall(index=number, function=DeltaFunctionCall(arguments=arguments))
        function = DeltaFunctionCall(name=name, arguments=arguments)
        call_id = self._new_id(number, name)
        return DeltaToolCall(index=number, id=call_id, type="function", function=function)

    def _reasoning(self, by_vllm: str | None, parsed: ParsedDelta) -> str | None:
        reasoning = by_vllm or "".join(parsed.reasoning) or None
        self.has_thought |= reasoning is not None or self._thinking is not None
        return reasoning

    def _ran_out(self, text: str) -> bool:
        """vLLM does not say whose text a parser is given."""
        return any(end.ran_out_of_tokens and end.text == text for end in self._attempt.endings)


def _call_ids(output_markup: OutputMarkup, request: Any) -> _CallId:
    match output_markup.family and output_markup.family.ids:
        case "numbered":
            earlier = count_history_tool_calls(request)
            return lambda number, name: f"functions.{name}:{earlier + number}"
        case "nine characters":
            return lambda *_: secrets.token_hex(5)[:9]
    return lambda *_: f"chatcmpl-tool-{random_uuid()}"
