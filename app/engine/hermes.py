"""vLLM's Hermes tool parser, made aware of JSON strings and of calls that were cut off."""

import re
from typing import Any

from vllm.entrypoints.generate.base.protocol import (
    ExtractedToolCallInformation,
    FunctionCall,
    ToolCall,
)
from vllm.tool_parsers.hermes_tool_parser import Hermes2ProToolParser
from vllm.tool_parsers.utils import is_complete_json, partial_tag_overlap

from app.attempt import Attempt
from app.errors import own_faults

# Up to the first `<` outside a string. Possessive, so that it takes linear time.
_JSON_TEXT = re.compile(r'(?:[^"<]++|"(?:[^"\\]++|\\.?)*+"?)*+', re.DOTALL)


class HermesParser(Hermes2ProToolParser):
    attempt: Attempt
    """Given by the parser that holds this one."""

    def extract_tool_calls(self, model_output: str, request: Any) -> ExtractedToolCallInformation:
        with own_faults(self.attempt.demands.request_id):
            return self._read_calls(model_output, request)

    def _read_calls(self, model_output: str, request: Any) -> ExtractedToolCallInformation:
        calls = []
        for text, is_whole in self._extract_tool_call_jsons(model_output):
            name = self._extract_tool_name(text)
            # The model's own text: parsing and writing it again would round its numbers.
            arguments = self._extract_tool_args(text, is_whole)
            if is_whole and name and arguments:
                calls.append(ToolCall(function=FunctionCall(name=name, arguments=arguments)))
            elif not any(self.attempt.demands.tools.values()) and is_whole:
                # No grammar held this call to the usual layout.
                return super().extract_tool_calls(model_output, request)
            elif not self._ran_out_of_tokens():
                # The budget is not why it broke off. The final check refuses a call with no name.
                calls.append(ToolCall(function=FunctionCall(name="", arguments="{}")))
        content = model_output[: self._content_length(model_output)]
        if not calls and content != model_output:
            # With no call to show, vLLM would put the whole output, markup and all, in `content`.
            return ExtractedToolCallInformation(tools_called=True, tool_calls=[], content=content)
        return ExtractedToolCallInformation(
            tools_called=bool(calls), tool_calls=calls, content=content or None
        )

    def _extract_content(self, current_text: str) -> str | None:
        content = current_text[self._sent_content_idx : self._content_length(current_text)]
        self._sent_content_idx += len(content)
        return content or None

    def _content_length(self, text: str) -> int:
        if self._is_formatted_answer(text):
            return len(text)
        if (start := text.find(self.tool_call_start_token)) >= 0:
            return start
        stopped = self.attempt.endings and not self._ran_out_of_tokens()
        return len(text) - (0 if stopped else partial_tag_overlap(text, self.tool_call_start_token))

    def _ran_out_of_tokens(self) -> bool:
        """Of any choice: vLLM does not say whose text a parser is given."""
        return any(ending.ran_out_of_tokens for ending in self.attempt.endings)

    def _is_formatted_answer(self, text: str) -> bool:
        """Beside a format, the output is either all calls or all answer, which may quote a tag."""
        demands, tag = self.attempt.demands, self.tool_call_start_token
        opens_call = demands.tools and tag.startswith(text[: len(tag)])
        return demands.format is not None and not opens_call

    def _extract_tool_call_jsons(self, text: str) -> list[tuple[str, bool]]:
        calls: list[tuple[str, bool]] = []
        position = len(text) if self._is_formatted_answer(text) else 0
        while (start := text.find(self.tool_call_start_token, position)) >= 0:
            found = _JSON_TEXT.match(text, start + len(self.tool_call_start_token))
            assert found is not None  # the pattern matches the empty text
            call = found.group().strip()
            calls.append((call, is_complete_json(call)))
            position = found.end()
        return calls
