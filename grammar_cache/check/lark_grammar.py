"""A Lark grammar, as the `lark` package loads it, turned into an expression."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from lark import Tree
from lark.exceptions import LarkError
from lark.grammar import Symbol
from lark.load_grammar import GrammarBuilder, stdlib_loader

from grammar_cache.check import by_regex, lark_literals, lark_parameters
from grammar_cache.check import expressions as ex
from grammar_cache.check.by_schema import SchemaValidator
from grammar_cache.check.embedded_json import JSON_SPACE, json_value
from grammar_cache.check.expressions import Expression, Scanner
from grammar_cache.check.lark_extensions import Extension, PlainLark
from grammar_cache.check.tokens import TokenTexts
from grammar_cache.errors import InvalidConstraint


class _Call(NamedTuple):
    arguments: dict[str, Expression]
    parameter: int


def read_lark(source: str, tokens: TokenTexts) -> Expression:
    try:
        return _Reader(PlainLark(source), tokens).start()
    except (LarkError, ValueError, LookupError, SyntaxError) as error:
        reason = str(error).partition("\n")[0].rstrip(": ")
        raise InvalidConstraint(
            f"answers cannot be checked against this grammar: {reason:.200}"
        ) from None


class _Reader:
    def __init__(self, plain: PlainLark, tokens: TokenTexts) -> None:
        self._plain = plain
        self._tokens = tokens
        builder = GrammarBuilder(import_paths=[_bundled_only])
        builder.load_grammar(plain.text)
        grammar = builder.build()
        self._rules = {name: (names, tree) for name, names, tree, _ in grammar.rule_defs}
        self._terminals = {name: tree for name, (tree, _) in grammar.term_defs}
        self._unread: list[ex.Rule] = []
        self._rule = cache(self._new_rule)
        self._terminal = cache(lambda name: self._matched(self._terminals[name]))
        self._leaf = cache(self._new_leaf)
        self._regex = cache(lark_literals.regex_of)
        ignored = [self._terminal(name) for name in grammar.ignore]
        self._ignored: list[Expression] = [ex.Repeat(ex.either(*ignored))] if ignored else []

    def start(self) -> Expression:
        start = self._rule("start", (), 0)
        # Read the rules now, so that faults show early. Parametric ones have too many values.
        while self._unread:
            _ = self._unread.pop().body
        return ex.series(start, *self._ignored)

    def _new_rule(self, name: str, arguments: tuple[Expression, ...], parameter: int) -> ex.Rule:
        names, tree = self._rules[name]
        call = _Call(dict(zip(names, arguments, strict=True)), parameter)
        rule = ex.Rule(lambda: self._body(tree, call))
        self._unread += [rule] * (parameter == 0 and not arguments)
        return rule

    def _body(self, tree: Any, call: _Call) -> Expression:
        if tree is None:  # The rule comes from `%declare`.
            return ex.NOTHING
        first, *others = tree.children
        if first.children and (found := self._extension(first.children[0], "attributes")):
            body = ex.either(*map(self._language, others))
            lazy = _lazy(body, self._language(first.children[1]), found.value)
            return ex.series(*self._ignored, lazy)
        return self._in_rule(tree, call)

    def _in_rule(self, tree: Any, call: _Call) -> Expression:
        if isinstance(tree, Symbol):
            if tree.is_term:
                return self._leaf(tree)
            return call.arguments.get(tree.name) or self._rule(tree.name, (), 0)
        match tree.data, tree.children:
            case "literal" | "range", _:
                return self._leaf(tree)
            case "value" | "alias", [inner, *_]:
                return self._in_rule(inner, call)
            case "template_usage", [template, *given]:
                arguments = tuple(self._in_rule(one, call) for one in given)
                return self._rule(template.name, arguments, 0)
            case "expansion", [callee, last] if found := self._extension(last, "argument"):
                parameter = lark_parameters.evaluate(found.value, call.parameter)
                return self._rule(callee.children[0].name, (), parameter)
            case "expansion", [*parts, last] if found := self._extension(last, "if"):
                if not lark_parameters.evaluate(found.value, call.parameter):
                    return ex.NOTHING
                return ex.series(*(self._in_rule(part, call) for part in parts))
        return _combined(tree, lambda part: self._in_rule(part, call))

    def _new_leaf(self, tree: Any) -> Expression:
        matched = self._terminal(tree.name) if isinstance(tree, Symbol) else self._matched(tree)
        return ex.series(*self._ignored, matched)

    def _matched(self, tree: Any) -> Expression:
        """A terminal can end wherever its language does, unless it is lazy or looks around."""
        if tree is None:
            return ex.NOTHING
        literals = [one for one in tree.iter_subtrees() if one.data == "literal"]
        regexes = [self._regex(one) for one in literals if one.children[0].type == "REGEXP"]
        is_lazy = not self._plain.is_for_engines and any(regex.is_lazy for regex in regexes)
        is_plain_lark = not any(map(self._extension, literals))
        if is_plain_lark and (is_lazy or any(regex.has_assertion for regex in regexes)):
            return by_regex.first_match(lark_literals.joined(tree))
        return self._language(tree)

    def _language(self, tree: Any) -> Expression:
        if isinstance(tree, Symbol):
            return self._language(self._terminals[tree.name])
        if extension := self._extension(tree):
            return self._extended(extension)
        match tree.data, tree.children:
            case "literal", [written] if written.type == "STRING" and not written.endswith("i"):
                return ex.either(*map(ex.Text, lark_literals.texts_of(written)))
            case "literal", _ if self._plain.is_for_engines:
                return lark_literals.as_engines_read(self._regex(tree))
            case "literal" | "range", _:
                return self._regex(tree).expression
            case "value", [inner]:
                return self._language(inner)
            case "expansion", parts:
                sides = [ex.series(*side) for side in self._sides(parts)]
                return sides[0] if len(sides) == 1 else ex.Lockstep("all", sides)
        return _combined(tree, self._language)

    def _sides(self, parts: list[Any]) -> Iterator[list[Expression]]:
        """Yield the operands of a terminal's `&`s. A `~` binds more tightly than a repeat."""
        side: list[Expression] = []
        negates = False
        for part in parts:
            if self._extension(part, "&"):
                yield side
                side = []
            elif self._extension(part, "~"):
                negates = True
            elif negates and part.data == "expr":
                opposite = ex.Lockstep("not", [self._language(part.children[0])])
                side.append(ex.Repeat(opposite, *lark_literals.counts_of(part)))
                negates = False
            else:
                language = self._language(part)
                side.append(ex.Lockstep("not", [language]) if negates else language)
                negates = False
        yield side

    def _extension(self, tree: Any, kind: str | None = None) -> Extension | None:
        while isinstance(tree, Tree) and tree.data in ("value", "literal"):
            tree = tree.children[0]
        found = self._plain.extensions.get(str(tree)) if isinstance(tree, str) else None
        return found if found and kind in (None, found.kind) else None

    def _extended(self, extension: Extension) -> Expression:
        match extension.kind, extension.value:
            case "json", schema:
                value = json_value(SchemaValidator(schema).violation)
                return ex.series(JSON_SPACE, value, JSON_SPACE)
            case "token", name:
                return self._tokens.written(name)
            case "words", quoted:
                return ex.either(*(ex.Text(word[1:-1]) for word in quoted))
            case "lark", nested:
                return _Reader(nested, self._tokens).start()
            case "regex", {"substring_chunks": chunks} | {"substring_chars": chunks}:
                return ex.run_of(chunks)
            case "regex", {"substring_words": words}:
                return ex.run_of(re.findall(r"\w+|\s+|[^\w\s]+", words))
        raise ValueError(f"`{extension.kind}` is not understood in this place")


def _combined(tree: Any, read: Callable[[Any], Expression]) -> Expression:
    if tree.data in ("expr", "maybe"):
        return ex.Repeat(read(tree.children[0]), *lark_literals.counts_of(tree))
    parts = map(read, tree.children)
    return ex.either(*parts) if tree.data == "expansions" else ex.series(*parts)


def _lazy(body: Expression, ending: Expression, attributes: Any) -> Expression:
    """Read a rule that has the attribute `lazy`, `suffix` or `stop`."""
    readings: list[Expression] = [ex.Lockstep("first", [ex.series(body, ending)])]
    unended = ex.Lockstep("all", [body, ex.Lockstep("never", [ex.series(ex.ANY_TEXT, ending)])])

    def before_ending(scanner: Scanner, at: int) -> list[int]:
        return [at] * any(True for _ in scanner.ends(ending, at, len(scanner.text)))

    if "stop" in attributes:  # llguidance leaves a stop for the next rule to take.
        readings.append(ex.series(unended, ex.Delegated(before_ending)))
    if "max_tokens" in attributes or "max_chars" in attributes:
        readings.append(unended)
    return ex.either(*readings)


def _bundled_only(base: Any, path: str) -> Any:
    """Load one of Lark's own grammars. Lark would go on to search the server's files."""
    try:
        return stdlib_loader(base, path)
    except OSError:
        raise ValueError(f"{path} is not one of Lark's own grammars") from None
