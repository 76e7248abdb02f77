"""The grammar of a whole output, as a structural tag: thinking, and then calls or an answer."""

import json
import re

from msgspec.structs import replace

from app.demands import Demands, Tool
from app.families.blame import OutputGrammar
from app.families.markup import Family, Layout, OutputMarkup
from grammar_cache.compiler.tags import formats
from grammar_cache.compiler.tags.formats import Format
from grammar_cache.constraint import Constraint, ServerTag
from grammar_cache.notation import JSON, Notation


def is_calls_or_answer(demands: Demands, family: Family) -> bool:
    """Tell whether the output is either calls or an answer, not free text with calls in it."""
    return demands.must_call or demands.format is not None or not family.triggers


def has_markup(demands: Demands, markup: OutputMarkup) -> bool:
    return bool(
        demands.tools or markup.thinking or (markup.family and markup.family.answer_openings)
    )


def output_grammar(demands: Demands, markup: OutputMarkup) -> OutputGrammar:
    family = markup.family
    if not has_markup(demands, markup):
        return OutputGrammar(demands.format)
    writer = _TagWriter(demands, markup)
    root = writer.whole()
    constraint = demands.read({"structural_tag": {"format": root}})
    given = [(pointer, form) for pointer, form in formats.walk(root) if id(form) in writer.owners]
    owners = {pointer: writer.owners[id(form)] for pointer, form in given}
    of_tools = [(pointer, form["type"]) for pointer, form in given if owners[pointer] is not None]
    notation = family.arguments if family else JSON
    is_in_json_string = notation.inside.string is None
    thinking = [markup.thinking.opening, markup.thinking.end] if markup.thinking else []
    server_tag = ServerTag(
        owners=tuple(owners.items()),
        arguments=tuple(f"{at}/json_schema" for at, kind in of_tools if kind == "json_schema"),
        notation=notation,
        escaped=tuple(at for at, kind in of_tools if kind != "json_schema" and is_in_json_string),
        markers=(*notation.delimiters(), *thinking),
    )
    is_tag = demands.format is not None and demands.format.kind == "structural_tag"
    return OutputGrammar(replace(constraint, server_tag=server_tag), owners, is_tag)


class _TagWriter:
    def __init__(self, demands: Demands, markup: OutputMarkup) -> None:
        self._demands = demands
        self._markup = markup
        self.owners: dict[int, str | None] = {}
        """Each format that the caller gave maps by its `id` to its tool, or to None."""

    def whole(self) -> Format:
        demands, family = self._demands, self._markup.family
        if family is None or not demands.tools:
            return _sequence(*self._thinking(), self._answer())
        if not is_calls_or_answer(demands, family):
            return self._text_with_calls(family)  # The free text includes any thinking.
        calls = self._section(family, family.section[0])
        body = calls if demands.must_call else _either(calls, self._answer())
        return _sequence(*self._thinking(*family.triggers), body)

    def _thinking(self, *triggers: str) -> list[Format]:
        """Require the end marker of any thinking, so that no answer is lost inside it."""
        if (thinking := self._markup.thinking) is None:
            return []
        opening = "" if self._markup.is_thinking else thinking.opening
        thoughts = {"type": "any_text", "excludes": list(triggers)}
        whole = _sequence(_tag(opening, thoughts, thinking.end), _text(thinking.gap))
        return [whole if self._markup.is_thinking else {"type": "optional", "content": whole}]

    def _answer(self) -> Format:
        family, constraint = self._markup.family, self._demands.format
        openings = family.answer_openings if family else ()
        answer: Format = {"type": "any_text"}
        if constraint is not None:
            answer = as_format(constraint)
            self.owners[id(answer)] = None
        elif family and not openings:
            answer = {"type": "regex", "pattern": rf"([^{re.escape(family.section[0])}][\s\S]*)?"}
        return _sequence(_either(*map(_text, openings)), answer) if openings else answer

    def _text_with_calls(self, family: Family) -> Format:
        has_section = any(family.section)
        return {
            "type": "triggered_tags",
            "triggers": list(family.triggers),
            "tags": [self._section(family, family.section[0].lstrip())]
            if has_section
            else self._calls(family),
            "stop_after_first": self._demands.single_call,
        }

    def _section(self, family: Family, opening: str) -> Format:
        calls = {
            "type": "tags_with_separator",
            "tags": self._calls(family),
            "separator": family.separator or "",
            "at_least_one": True,
            "stop_after_first": self._demands.single_call or family.separator is None,
        }
        return _tag(opening, calls, family.section[1]) if opening else calls

    def _calls(self, family: Family) -> list[Format]:
        tools = self._demands.tools.values()
        return [
            self._call(layout, self._arguments(tool, family.arguments))
            for tool in tools
            for layout in family.layouts(tool.name)
        ]

    def _arguments(self, tool: Tool, notation: Notation) -> Format:
        if tool.input is None:
            schema = {"type": "json_schema", "json_schema": tool.schema or {"type": "object"}}
            self.owners[id(schema)] = tool.name
            return schema
        text = as_format(tool.input)
        self.owners[id(text)] = tool.name
        quotes, colon = notation.inside.string or '""', ": " if notation.key is None else ""
        opening = notation.braces[0] + notation.name("input") + colon + quotes[0]
        return _tag(opening, text, quotes[1] + notation.braces[1])

    def _call(self, layout: Layout, arguments: Format) -> Format:
        if layout.after_index is None:
            return _tag(layout.head, arguments, layout.end)
        index = {"type": "plus", "content": _either(*map(_text, "0123456789"))}
        return _tag(layout.head, _sequence(index, _text(layout.after_index), arguments), layout.end)


def as_format(constraint: Constraint) -> Format:
    match constraint.kind:
        case "json":
            return {"type": "json_schema", "json_schema": json.loads(constraint.text)}
        case "regex":
            return {"type": "regex", "pattern": constraint.text}
        case "choice":
            return _either(*map(_text, json.loads(constraint.text)))
        case "grammar":
            return {"type": "grammar", "grammar": constraint.text}
        case "structural_tag":
            root: Format = json.loads(constraint.text)["format"]
            return root


def _text(value: str) -> Format:
    return {"type": "const_string", "value": value}


def _tag(begin: str, content: Format, end: str) -> Format:
    return {"type": "tag", "begin": begin, "content": content, "end": end}


def _either(*elements: Format) -> Format:
    return {"type": "or", "elements": list(elements)}


def _sequence(*elements: Format) -> Format:
    kept = [element for element in elements if element != _text("")]
    return kept[0] if len(kept) == 1 else {"type": "sequence", "elements": kept}
