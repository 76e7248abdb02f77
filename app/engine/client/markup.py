"""Finding this server's parsers in the table of families, and so the grammar for each request."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from vllm.config import VllmConfig
from vllm.sampling_params import SamplingParams
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.tool_parsers import ToolParserManager

from app.demands import Demands
from app.engine.client.other_parsers import derived_constraint, shortcomings
from app.errors import InvalidRequest
from app.families.blame import OutputGrammar
from app.families.grammar import output_grammar
from app.families.markup import Family, OutputMarkup, Thinking
from app.families.table import family_of, thinking_of

# Enough for a marker that is spelled a character at a time, and the space after it.
_PROMPT_END_TOKENS = 40


class Plan(NamedTuple):
    grammar: OutputGrammar
    output_markup: OutputMarkup | None
    """It is None where vLLM's parsers read the answer, or none do."""

    @property
    def reasoning_ended(self) -> bool | None:
        """Return None to let the engine's reasoning parser say where the grammar starts.

        With `include_reasoning: false`, vLLM's own choice would constrain the reasoning too.
        """
        return (
            None if self.output_markup is None or self.output_markup.vllm_reads_thinking else True
        )


@dataclass(frozen=True)
class Markup:
    tokenizer: Any
    tool_parser: str | None
    reasoning_parser: str | None
    family: Family | None
    thinking: Thinking | None
    is_harmony: bool = False
    """vLLM reads such a model's calls even with no tool parser."""

    @classmethod
    def of_server(cls, args: Namespace, config: VllmConfig) -> "Markup":
        model = config.model_config
        return cls.of(
            cached_tokenizer_from_config(model),
            args.tool_call_parser if args.enable_auto_tool_choice else None,
            config.structured_outputs_config.reasoning_parser or None,
            is_harmony=model.hf_config.model_type == "gpt_oss",
            runs_tools=bool(args.tool_server),
        )

    @classmethod
    def of(
        cls,
        tokenizer: Any,
        tool_parser: str | None,
        reasoning_parser: str | None,
        *,
        is_harmony: bool = False,
        runs_tools: bool = False,
    ) -> "Markup":
        """The table knows nothing of a plugin that takes a parser's name, or of tools that vLLM
        runs."""
        tokens = tokenizer.get_vocab()
        family = family_of(tool_parser, tokens)
        if family and ((is_harmony and runs_tools) or _is_plugin(tool_parser)):
            family = None
        thinking = (family and family.thinking) or thinking_of(reasoning_parser, tokens)
        return cls(tokenizer, tool_parser, reasoning_parser, family, thinking, is_harmony)

    def describe(self) -> list[str]:
        calls = f"Tool calls are read as {self.tool_parser}."
        if self.tool_parser is None:
            calls = "Tool calls have no parser, so a request with tools is refused."
        elif self.family is None:
            calls = f"{calls[:-1]}, by vLLM's parser. {shortcomings(self.tool_parser)}"
        reasoning = f"Reasoning is read as {self.reasoning_parser}."
        if self.reasoning_parser is None:
            reasoning = "Reasoning has no parser."
        elif self.thinking is None:
            reasoning = (
                f"{reasoning[:-1]}, by vLLM's parser. Under a constraint the model has to think, "
                "or the answer is a 422."
            )
        return [calls, reasoning]

    def covers(self, demands: Demands) -> bool:
        """Return whether the grammar and the reader are our own."""
        if not (demands.has_parsers and demands.is_constrained):
            return False
        if demands.prefill:
            return True
        return self.family is not None or not (demands.tools or self._thinks_otherwise)

    def reads_all_of(self, demands: Demands) -> bool:
        """Return whether no parser of vLLM's reads any part of a JSON answer."""
        return self.covers(demands) and not self._thinks_otherwise

    def plan(self, demands: Demands, prompt: Any, params: SamplingParams) -> Plan:
        if demands.tools and self.tool_parser is None and not self.is_harmony:
            raise InvalidRequest(
                "`tools` needs a tool parser, and this server has none: set `tool_call_parser`."
            )
        if not self.covers(demands):
            constraint = derived_constraint(params, demands, self.tool_parser)
            return Plan(OutputGrammar.derived(constraint, demands), None)
        markup = self._output_markup(demands, prompt.get("prompt_token_ids") or [])
        return Plan(output_grammar(demands, markup), markup)

    @property
    def call_grammar(self) -> Callable[[Demands], OutputGrammar] | None:
        """Build grammars for tools that come with no prompt, which vLLM's parsers cannot do."""
        if self.family is None:
            return None
        return lambda demands: output_grammar(demands, self._output_markup(demands, []))

    def answer_opening(self, prompt: list[int]) -> str:
        """Return what has to follow a prompt for the answer to begin at once."""
        markup = self._after(prompt)
        closing = markup.thinking.end + markup.thinking.gap if markup.thinking else ""
        return closing * markup.is_thinking + "".join(
            self.family.answer_openings[:1] if self.family else ()
        )

    @property
    def _thinks_otherwise(self) -> bool:
        return self.reasoning_parser is not None and self.thinking is None

    def _after(self, prompt: list[int]) -> OutputMarkup:
        end = ""
        if self.thinking is not None:
            end = self.tokenizer.decode(prompt[-_PROMPT_END_TOKENS:], skip_special_tokens=False)
        return OutputMarkup.after(end, self.family, self.thinking)

    def _output_markup(self, demands: Demands, prompt: list[int]) -> OutputMarkup:
        if demands.prefill:
            # The answer has begun, so neither thinking nor a call can come.
            return OutputMarkup(None)
        markup = self._after(prompt)
        # Inside a tag, only xgrammar can hold these, and not all that they may have.
        stands_alone = (
            demands.format is not None
            and demands.format.kind not in ("json", "choice")
            and not (demands.tools or (self.family and self.family.answer_openings))
        )
        if self._thinks_otherwise or (markup.thinking and stands_alone):
            return OutputMarkup(self.family, vllm_reads_thinking=True)
        return markup


def _is_plugin(name: str | None) -> bool:
    return not ToolParserManager.get_tool_parser(name).__module__.startswith("vllm.")
