"""Reading llama.cpp's GBNF, and what xgrammar's EBNF adds to it."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

from grammar_cache.check import by_regex
from grammar_cache.check import expressions as ex
from grammar_cache.check.expressions import QUANTIFIERS, Expression
from grammar_cache.check.regex_characters import members
from grammar_cache.check.tokens import TokenTexts
from grammar_cache.errors import InvalidConstraint

_NAME = r"[\w.-]+"
_HEAD = rf"({_NAME})(\[[^\]\n]*\])?(?:\s|#.*)*::="
_STRING = r'"((?:[^"\\]|\\.)*)"'
_CHARACTER = r"\\(?:x[\da-fA-F]{1,2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|.)|[\s\S]"
_FILLER = re.compile(r"(?:\s|#[^\r\n]*)*")
_CONTROLS = dict(zip("abefnrtv0", "\a\b\x1b\f\n\r\t\v\0", strict=True))

_compiled = cache(re.compile)


def is_gbnf(source: str) -> bool:
    return bool(re.match(rf"(?:\s|#.*)*+{_HEAD}", source))


def read_gbnf(source: str, tokens: TokenTexts) -> Expression:
    return _Reader(source, tokens).root()


class _Reader:
    def __init__(self, source: str, tokens: TokenTexts) -> None:
        self._source = source
        self._tokens = tokens
        self._at = 0
        self._bodies: dict[str, Expression] = {}
        self._rules: dict[str, ex.Rule] = {}
        self._class = cache(_character_class)
        self._take("")

    def root(self) -> Expression:
        root = self._rule("root")
        while self._at < len(self._source):
            name, attributes = self._expect(_HEAD).groups("")
            body = self._alternatives()
            # xgrammar's lookahead only promises what follows the rule anyway.
            if self._take(r"\(="):
                self._group()
            is_lazy = re.search(r"[\[,]\s*lazy\b", attributes)
            self._bodies[name] = ex.Lockstep("first", [body]) if is_lazy else body
        for name in self._rules.keys() - self._bodies.keys():
            self._fail(f"the rule {name!r:.80} is not defined")
        return root

    def _rule(self, name: str) -> ex.Rule:
        return self._rules.setdefault(name, ex.Rule(lambda: self._bodies[name]))

    def _fail(self, reason: str) -> NoReturn:
        raise InvalidConstraint(f"answers cannot be checked against this grammar: {reason}")

    def _take(self, pattern: str) -> re.Match[str] | None:
        found: re.Match[str] | None = _compiled(pattern).match(self._source, self._at)
        if found and (filler := _FILLER.match(self._source, found.end())):
            self._at = filler.end()
        return found

    def _expect(self, pattern: str) -> re.Match[str]:
        if not (found := self._take(pattern)):
            line = self._source.count("\n", 0, self._at) + 1
            self._fail(f"{self._source[self._at : self._at + 20]!r} is unexpected on line {line}")
        return found

    def _alternatives(self) -> Expression:
        options: list[list[Expression]] = [[]]
        while not self._take(rf"(?=\)|\(=|\Z|{_HEAD})"):
            if self._take(r"\|"):
                options.append([])
            else:
                options[-1].append(self._repeated(self._atom()))
        return ex.either(*(ex.series(*parts) for parts in options))

    def _group(self) -> Expression:
        inside = self._alternatives()
        self._expect(r"\)")
        return inside

    def _repeated(self, body: Expression) -> Expression:
        while found := self._take(r"[*+?]|\{\s*(\d*)\s*(,?)\s*(-1|\d*)\s*\}"):
            low, comma, high = found.groups("")
            high = high if comma else low
            counted = int(low or 0), int(high) if high.isdigit() else None
            body = ex.Repeat(body, *QUANTIFIERS.get(found[0], counted))
        return body

    def _atom(self) -> Expression:
        if string := self._take(_STRING):
            return ex.Text(_unescaped(string[1]))
        if listed := self._take(r"\[(\^?)((?:[^\]\\]|\\.)*)\]"):
            return self._class(*listed.groups())
        if self._take(r"\("):
            return self._group()
        if token := self._take(r"!?<[^>\n]+>"):
            return self._tokens.written(token[0])
        if macro := self._macro():
            return macro
        name = self._expect(_NAME)[0]
        if "." not in name or re.search(rf"(?m)^\s*{re.escape(name)}(\[.*\])?\s*::=", self._source):
            return self._rule(name)
        # There is no such rule, so the dot is llama.cpp's, which matches any character.
        first = name.partition(".")[0] or "."
        self._at = self._source.rindex(name, 0, self._at) + len(first)
        self._take("")
        return ex.ANY_CHARACTER if first == "." else self._rule(first)

    def _macro(self) -> Expression | None:
        macros: dict[str, Callable[..., Expression]] = {
            "Regex": _regex,
            "Substring": lambda *chunks: ex.run_of(chunks),
            "Token": lambda *tokens: self._tokens.one_of(tokens),
            "ExcludeToken": lambda *tokens: self._tokens.other_than(tokens),
            "TagDispatch": _tag_dispatch,
            "TokenTagDispatch": self._token_dispatch,
        }
        start = self._at
        if not (found := self._take(rf"({'|'.join(macros)})\s*\(")):
            return None
        if re.search(rf"(?m)^\s*{found[1]}\s*::=", self._source):
            self._at = start
            return None
        positional, named = self._arguments()
        try:
            return macros[found[1]](*positional, **named)
        except (TypeError, ValueError):
            self._fail(f"the arguments of {found[1]} are not understood")

    def _arguments(self) -> tuple[list[Any], dict[str, Any]]:
        positional, named = [], {}
        while not self._take(r"\)"):
            if name := self._take(r"(\w+)\s*="):
                named[name[1]] = self._argument()
            else:
                positional.append(self._argument())
            self._take(",")
        return positional, named

    def _argument(self) -> Any:
        if string := self._take(_STRING):
            return _unescaped(string[1])
        if self._take(r"\("):
            return self._arguments()[0]
        word = self._expect(_NAME)[0]
        if word in ("true", "false"):
            return word == "true"
        return int(word) if word.isdigit() else self._rule(word)

    def _token_dispatch(
        self, *pairs: Any, loop_after_dispatch: bool = True, excludes: Any = ()
    ) -> Expression:
        free = ex.Repeat(self._tokens.other_than([*excludes, *(token for token, _ in pairs)]))
        calls = (ex.series(self._tokens.one_of([token]), rule) for token, rule in pairs)
        return ex.dispatch(free, ex.either(*calls), loops=loop_after_dispatch)


def _tag_dispatch(*pairs: Any, loop_after_dispatch: bool = True, excludes: Any = ()) -> Expression:
    free = ex.text_without([*excludes, *(trigger for trigger, _ in pairs)])
    calls = (ex.series(ex.Text(trigger), rule) for trigger, rule in pairs)
    return ex.dispatch(free, ex.either(*calls), loops=loop_after_dispatch)


def _regex(source: str, json_string: bool = False, flags: str = "s") -> Expression:
    """Read the `Regex` macro. Its dot matches a line break unless flags are given."""
    expression = by_regex.part(f"(?{flags.replace('u', '')}){source}")
    if not json_string:
        return expression
    return ex.Lockstep("all", [expression, by_regex.part(r'[^\0-\x1f"]*')])


def _unescaped(written: str) -> str:
    def character(found: re.Match[str]) -> str:
        escape = found[0][1:]
        if len(escape) > 1:
            return chr(int(escape[1:], 16))
        return _CONTROLS.get(escape, escape) or found[0]

    return re.sub(_CHARACTER, character, written) if "\\" in written else written


def _character_class(negated: str, listed: str) -> Expression:
    ranges, sets = [], ""
    for named, first, last in re.findall(
        rf"(\\[dwsDWS])|({_CHARACTER})(?:-({_CHARACTER}))?", listed
    ):
        if named:
            sets += members(named, "ascii")
        else:
            ranges.append((_unescaped(first), _unescaped(last or first)))
    in_sets = re.compile(f"[{sets}]" if sets else "(?!)").match
    return ex.Character(
        lambda one: (
            bool(in_sets(one) or any(low <= one <= high for low, high in ranges)) != bool(negated)
        )
    )
