"""A structural tag as an expression, with each schema, regex and grammar in it judged in full."""

import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from grammar_cache.check import by_regex, by_xml
from grammar_cache.check import expressions as ex
from grammar_cache.check.by_grammar import read_grammar
from grammar_cache.check.by_schema import SchemaValidator
from grammar_cache.check.embedded_json import json_value
from grammar_cache.check.expressions import Expression
from grammar_cache.check.tokens import TokenTexts
from grammar_cache.check.verdicts import Violation
from grammar_cache.check.xml_arguments import STYLES
from grammar_cache.errors import InvalidConstraint

Format = dict[str, Any]

_COUNTS = {"optional": (0, 1), "star": (0, None), "plus": (1, None)}
_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')


class _Ending(NamedTuple):
    """These texts and tokens end the nearest tag, so free text inside it may not contain them."""

    texts: list[str]
    tokens: list[int | str]


def read_tag(root: Format, tokens: TokenTexts) -> Expression:
    return _Reader(tokens).read(root, _Ending([], []))


class _Reader:
    def __init__(self, tokens: TokenTexts) -> None:
        self._tokens = tokens
        self._validator = cache(lambda schema: SchemaValidator(json.loads(schema)))

    def read(self, form: Format, ending: _Ending) -> Expression:
        excluded = [*form.get("exclude_tokens", ()), *ending.tokens]
        match kind := form.get("type", "token" if "token" in form else "tag"):
            case "const_string":
                return ex.Text(form["value"])
            case "regex":
                return by_regex.part(form["pattern"])
            case "grammar":
                return read_grammar(form["grammar"], self._tokens)
            case "json_schema" | "qwen_xml_parameter":
                style = form.get("style", "json") if kind == "json_schema" else "qwen_xml"
                return self._value(form, style, ending)
            case "any_text":
                text = ex.text_without([*form.get("excludes", ()), *ending.texts])
                if (most := form.get("max_chars")) is None:
                    return text
                return ex.Lockstep("all", [text, ex.Repeat(ex.ANY_CHARACTER, 0, most)])
            case "token":
                return self._tokens.one_of([form["token"]])
            case "exclude_token":
                return self._tokens.other_than(excluded)
            case "any_tokens":
                return ex.Repeat(self._tokens.other_than(excluded))
            case "sequence" | "or":
                parts = (self.read(element, ending) for element in form["elements"])
                return ex.series(*parts) if kind == "sequence" else ex.either(*parts)
            case "optional" | "star" | "plus":
                return ex.Repeat(self.read(form["content"], ending), *_COUNTS[kind])
            case "repeat":
                most = None if form["max"] == -1 else form["max"]
                return ex.Repeat(self.read(form["content"], ending), form["min"], most)
            case "tag":
                return self._tag(form)
            case "tags_with_separator":
                return self._separated(form)
            case "triggered_tags":
                stops = [*form["triggers"], *form.get("excludes", ()), *ending.texts]
                return self._triggered(form, ex.text_without(stops))
            case "token_triggered_tags":
                other = self._tokens.other_than([*form["trigger_tokens"], *excluded])
                return self._triggered(form, ex.Repeat(other))
            case "dispatch":
                triggers = [trigger for trigger, _ in form["rules"]]
                free = ex.text_without([*triggers, *form.get("excludes", ())])
                return self._dispatch(form, free, ex.Text, ending)
            case "token_dispatch":
                triggers = [trigger for trigger, _ in form["rules"]]
                other = self._tokens.other_than([*triggers, *form.get("exclude_tokens", ())])
                return self._dispatch(
                    form, ex.Repeat(other), lambda token: self._tokens.one_of([token]), ending
                )
        raise InvalidConstraint(f"answers cannot be checked against a {kind!r:.80} format")

    def _tag(self, tag: Format) -> Expression:
        begin, end = tag["begin"], tag["end"]
        if isinstance(end, dict):
            ending, end_marker = _Ending([], [end["token"]]), self._tokens.one_of([end["token"]])
        else:
            ending = _Ending([end] if isinstance(end, str) else end, [])
            end_marker = ex.either(*map(ex.Text, ending.texts))
        opening = ex.Text(begin) if isinstance(begin, str) else self.read(begin, ending)
        return ex.series(opening, self.read(tag["content"], ending), end_marker)

    def _any_tag(self, form: Format) -> Expression:
        return ex.either(*map(self._tag, form["tags"]))

    def _separated(self, form: Format) -> Expression:
        tags = self._any_tag(form)
        if not form.get("stop_after_first"):
            tags = ex.series(tags, ex.Repeat(ex.series(ex.Text(form["separator"]), tags)))
        return tags if form.get("at_least_one") else ex.optional(tags)

    def _triggered(self, form: Format, free: Expression) -> Expression:
        tag, loops = self._any_tag(form), not form.get("stop_after_first")
        calls = ex.dispatch(free, tag, loops=loops)
        if not form.get("at_least_one"):
            return calls
        return ex.series(tag, calls) if loops else tag

    def _dispatch(
        self, form: Format, free: Expression, spell: Callable[[Any], Expression], ending: _Ending
    ) -> Expression:
        calls = (ex.series(spell(at), self.read(then, ending)) for at, then in form["rules"])
        return ex.dispatch(free, ex.either(*calls), loops=form.get("loop", True))

    def _value(self, form: Format, style: str, ending: _Ending) -> Expression:
        validator = self._validator(json.dumps(form["json_schema"]))
        if style == "json":
            return json_value(lambda text: validator.violation(text) or _layout_fault(form, text))
        if style not in STYLES:
            raise InvalidConstraint(f"answers cannot be checked in the style {style!r:.80}")
        stops = [*ending.texts, *map(self._tokens.text, ending.tokens)]
        return by_xml.xml_value(STYLES[style], stops, validator)


def _layout_fault(form: Format, text: str) -> Violation | None:
    most = form.get("max_whitespace_cnt")
    if most is not None and any(
        len(run) > most for run in re.findall(r"\s+", _STRING.sub('""', text))
    ):
        return Violation("", f"the JSON has more than {most} white space characters in a row")
    # xgrammar exempts strings with a pattern or a format, and we cannot tell which those are.
    if form.get("excludes") and not re.search('"(pattern|format)":', json.dumps(form)):
        for excluded in form["excludes"]:
            if any(excluded in string for string in _STRING.findall(text)):
                return Violation("", f"a string of the JSON has the excluded text {excluded!r}")
    return None
