"""The common formats of a structural tag as rules, so that llguidance can take a whole tag."""

import re
from collections.abc import Callable, Sequence

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.patterns import whole_match
from grammar_cache.compiler.rules.json_values import JsonRules
from grammar_cache.compiler.rules.model import Alternative, Many, Ref
from grammar_cache.compiler.tags import formats, openings
from grammar_cache.compiler.tags.formats import Format
from grammar_cache.constraint import Constraint

_REPEATS = {"optional": (0, 1), "star": (0, None), "plus": (1, None)}
_JSON_HEAD = re.compile(r'\{("[^"\\]*"(: |, ))+')
_JSON_TOKEN = re.compile(r'"[^"]*"|: |, |\{')


class NeedsXgrammar(Exception):
    """The tag has a format that these rules cannot express exactly."""


class FrameRules:
    """Literals are spelled a character at a time, since llguidance never backs up.

    For the same reason free text needs a known end, and nothing else may start where it does.
    """

    def __init__(
        self,
        values: JsonRules,
        constraint: Constraint,
        add_grammar: Callable[[str, rx.Regular, JsonRules], Ref],
        *,
        backs_up: bool = False,
    ) -> None:
        """`add_grammar` takes the pointer of a grammar, and the text that ends it. Pass `backs_up`
        for a parser that can back up, and so needs no known end."""
        self._backs_up = backs_up
        self._add_grammar = add_grammar
        self._values = values
        self._constraint = constraint
        self._choice = values.builder.choice
        self._json_heads: set[str] = set()

    def whole(self, root: Format) -> Ref:
        return self._choice(self._symbols(root, "/format", ends_answer=True))

    def _symbols(self, form: Format, pointer: str, *, ends_answer: bool = False) -> Alternative:
        ends_answer |= self._backs_up
        match form["type"]:
            case "const_string":
                return tuple(form["value"])
            case "json_schema" if formats.is_ordinary_json(form, self._constraint):
                return (self._values.add(form["json_schema"], f"{pointer}/json_schema"),)
            case "sequence":
                return self._sequence(form["elements"], pointer, ends_answer)
            case "or":
                return (self._either(form, pointer, ends_answer),)
            case "optional" | "star" | "plus" | "repeat":
                low, high = _REPEATS.get(form["type"]) or (form["min"], form["max"])
                body = self._choice(self._symbols(form["content"], f"{pointer}/content"))
                return () if high == 0 else (Many(body.rule, low, None if high == -1 else high),)
            case "tag":
                return self._tag(form, pointer)
            case "tags_with_separator":
                return self._separated(form, pointer)
            case "triggered_tags" if ends_answer or (
                form.get("at_least_one") and form.get("stop_after_first")
            ):
                return self._triggered(form, pointer)
            case "grammar" if ends_answer:
                return (self._add_grammar(pointer, rx.EMPTY, self._values),)
            case "regex" if ends_answer:
                return (whole_match(form["pattern"]).expression,)
            case "any_text" if ends_answer and _is_unbounded(form):
                return (_text_without(form.get("excludes", [])),)
        raise NeedsXgrammar

    def _either(self, choice: Format, pointer: str, ends_answer: bool) -> Ref:
        self._json_heads.update(() if self._backs_up else _heads_beside_json(choice))
        options = choice["elements"]
        return self._choice(
            *(
                self._symbols(
                    option,
                    f"{pointer}/elements/{at}",
                    ends_answer=ends_answer and openings.stands_apart(at, options),
                )
                for at, option in enumerate(options)
            )
        )

    def _sequence(self, elements: list[Format], pointer: str, ends_answer: bool) -> Alternative:
        is_settled = len(elements) < 2 or openings.is_settled(*elements[-2:])
        return tuple(
            symbol
            for at, element in enumerate(elements)
            for symbol in self._symbols(
                element,
                f"{pointer}/elements/{at}",
                ends_answer=ends_answer and is_settled and at == len(elements) - 1,
            )
        )

    def _tag(self, tag: Format, pointer: str, already_read: int = 0) -> Alternative:
        ends, content = formats.ends(tag), tag["content"]
        if not all(isinstance(text, str) for text in (tag["begin"], *ends)):
            raise NeedsXgrammar
        begin: Sequence[str] = tag["begin"][already_read:]
        if not already_read and tag["begin"] in self._json_heads:
            begin = _JSON_TOKEN.findall(tag["begin"])
        if content["type"] == "any_text" and _is_unbounded(content) and all(ends):
            return (*begin, _text_through(ends, ends, content.get("excludes", [])))
        if content["type"] == "grammar" and tag["begin"] and all(ends):
            end = rx.any_text_of(ends)
            return (*begin, self._add_grammar(f"{pointer}/content", end, self._values))
        inside = self._symbols(content, f"{pointer}/content")
        return (*begin, *inside, self._choice(*map(tuple, ends)))

    def _any_tag(self, form: Format, pointer: str, trigger: str = "") -> Ref:
        return self._choice(
            *(
                self._tag(tag, f"{pointer}/tags/{at}", len(trigger))
                for at, tag in enumerate(form["tags"])
                if not isinstance(tag["begin"], str) or tag["begin"].startswith(trigger)
            )
        )

    def _separated(self, form: Format, pointer: str) -> Alternative:
        tag = self._any_tag(form, pointer)
        more = Many(self._choice((*form["separator"], tag)).rule, 0, None)
        some: Alternative = (tag,) if form.get("stop_after_first") else (tag, more)
        return some if form.get("at_least_one") else (self._choice(some, ()),)

    def _triggered(self, form: Format, pointer: str) -> Alternative:
        triggers, excludes = form["triggers"], form.get("excludes", [])
        first = (self._any_tag(form, pointer),) if form.get("at_least_one") else ()
        if first and form.get("stop_after_first"):
            return first
        call = self._choice(
            *(
                (
                    _text_through([trigger], triggers, excludes),
                    self._any_tag(form, pointer, trigger),
                )
                for trigger in triggers
            )
        )
        text = _text_without(triggers + excludes)
        if form.get("stop_after_first"):
            return (self._choice((call,), (text,)),)
        return (*first, Many(call.rule, 0, None), text)


def _heads_beside_json(choice: Format) -> list[str]:
    """Find the tags that begin like a JSON alternative, as Llama's calls do. A key would swallow
    their first characters, so they have to be spelled in JSON's tokens too."""
    if not any(map(formats.is_json, choice["elements"])):
        return []
    heads = [
        (form, text)
        for _, form in formats.walk(choice)
        for text in formats.literals(form)
        if text.startswith('{"')
    ]
    if not all(text == form.get("begin") and _JSON_HEAD.fullmatch(text) for form, text in heads):
        raise NeedsXgrammar
    return [text for _, text in heads]


def _is_unbounded(text: Format) -> bool:
    return text.get("max_tokens") is None and text.get("max_chars") is None


def _text_without(texts: Sequence[str]) -> rx.Regular:
    return rx.complement(rx.concat(rx.ANYTHING, rx.any_text_of(texts), rx.ANYTHING))


def _text_through(ends: Sequence[str], stops: Sequence[str], excludes: Sequence[str]) -> rx.Regular:
    """Match text through one of `ends`, with no stop or excluded text before its very end."""
    earlier = rx.concat(rx.ANYTHING, rx.any_text_of([*stops, *excludes]), rx.ANY_CHAR, rx.ANYTHING)
    return rx.both(rx.concat(rx.ANYTHING, rx.any_text_of(ends)), rx.complement(earlier))
