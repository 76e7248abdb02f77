"""The types of the rows in `table.py`, and the markup of one output."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from grammar_cache.notation import JSON, Notation


class Layout(NamedTuple):
    """A layout is one way to write a call of one tool."""

    head: str
    after_index: str | None
    """If the call's number follows the head, this text follows the number."""
    end: str


@dataclass(frozen=True)
class Thinking:
    opening: str = "<think>"
    end: str = "</think>"
    gap: str = ""
    """This text separates the end marker from the answer."""
    needs_token: str | None = None
    """The row applies only to vocabularies that have this token."""


@dataclass(frozen=True)
class Family:
    parsers: tuple[str, ...]
    """vLLM's parsers for the family have these names."""
    calls: tuple[str, ...]
    """Each template is one way to write a call, with NAME, ARGUMENTS and perhaps INDEX to fill
    in."""
    triggers: tuple[str, ...]
    """These markers start calls in free text. With none, calls are the whole answer."""
    section: tuple[str, str] = ("", "")
    """These markers surround all the calls."""
    separator: str | None = ""
    """This text separates calls. It is None if an output has only one."""
    arguments: Notation = JSON
    ids: Literal["any", "numbered", "nine characters"] = "any"
    """The chat template accepts call ids of this form."""
    answer_openings: tuple[str, ...] = ()
    """An answer begins with one of these headers, if there are any."""
    thinking: Thinking | None = None
    """The markup includes this thinking, whatever the reasoning parser."""
    needs_token: str | None = None
    """The row applies only to vocabularies that have this token."""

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
    """One output has this markup, which depends on where its prompt ends."""

    family: Family | None
    thinking: Thinking | None = None
    """It is None if the model does not think, or if the prompt has ended the thinking."""
    is_thinking: bool = False
    """The prompt has begun the thinking. Otherwise the model may begin it."""
    vllm_reads_thinking: bool = False
    """vLLM parses the thinking, so the grammar and the reader get only what follows it."""

    @classmethod
    def after(
        cls, prompt_end: str, family: Family | None, thinking: Thinking | None
    ) -> "OutputMarkup":
        end = prompt_end.rstrip()
        if thinking is None or end.endswith(thinking.end):
            return cls(family)
        return cls(family, thinking, is_thinking=end.endswith(thinking.opening.rstrip()))
