"""What a row of the table can say."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from grammar_cache.notation import JSON, Notation


class Layout(NamedTuple):
    """One way to write a call of one tool."""

    head: str
    after_index: str | None
    """Where the head is followed by the call's number."""
    end: str


@dataclass(frozen=True)
class Thinking:
    opening: str = "<think>"
    closing: str = "</think>"
    gap: str = ""
    """Between the closing and the answer."""
    needs_token: str | None = None
    """The row is for vocabularies that have this token."""


@dataclass(frozen=True)
class Family:
    parsers: tuple[str, ...]
    """vLLM's names for it."""
    calls: tuple[str, ...]
    """The ways to write a call, with NAME, ARGUMENTS and perhaps INDEX to fill in."""
    triggers: tuple[str, ...]
    """What starts calls in the midst of text. With none, calls are the whole answer."""
    section: tuple[str, str] = ("", "")
    """Around the calls."""
    separator: str | None = ""
    """Between calls; None where a turn has only one."""
    arguments: Notation = JSON
    ids: Literal["any", "numbered", "nine characters"] = "any"
    """The call ids that its chat template takes back."""
    answer_openings: tuple[str, ...] = ()
    """Where an answer has a header, as a call has."""
    thinking: Thinking | None = None
    """Where it is part of the markup, whatever the reasoning parser."""
    needs_token: str | None = None
    """The row is for vocabularies that have this token."""

    def layouts(self, name: str) -> list[Layout]:
        layouts = []
        for call in self.calls:
            head, end = call.split("ARGUMENTS")
            head, is_numbered, after_index = head.partition("INDEX")
            layouts.append(
                Layout(head.replace("NAME", name), after_index if is_numbered else None, end)
            )
        return layouts


@dataclass(frozen=True)
class OutputMarkup:
    """The markup of one answer, given where its prompt ends."""

    family: Family | None
    thinking: Thinking | None = None
    """None where the model does not think, or the prompt has closed its thinking."""
    is_thinking: bool = False
    """The prompt has opened it. Otherwise the model may."""
    vllm_reads_thinking: bool = False
    """The grammar and the reader then get only what comes after it."""

    @classmethod
    def after(
        cls, prompt_end: str, family: Family | None, thinking: Thinking | None
    ) -> "OutputMarkup":
        end = prompt_end.rstrip()
        if thinking is None or end.endswith(thinking.closing):
            return cls(family)
        return cls(family, thinking, is_thinking=end.endswith(thinking.opening.rstrip()))
