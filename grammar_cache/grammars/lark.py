"""Lark, as the `lark` package loads it.

Its rules are taken before the package expands them, which doubles a rule for each optional in it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from typing import Any

from lark import Token, Tree
from lark import load_grammar as loading
from lark.exceptions import VisitError
from lark.grammar import Symbol
from lark.lexer import Pattern, PatternStr

from grammar_cache.errors import ConstraintTooComplex, InvalidConstraint
from grammar_cache.grammars import lark_extensions
from grammar_cache.grammars.lexer import GAP
from grammar_cache.grammars.model import Draft, Part, Parts, Unreadable
from grammar_cache.grammars.python_regex import Irregular
from grammar_cache.grammars.scannerless import Lexed
from grammar_cache.grammars.terminals import Terminal
from grammar_cache.grammars.tokens import read_tokens
from grammar_cache.regular import expressions as rx
from grammar_cache.rules.model import Ref
from grammar_cache.vocabulary import Vocabulary

MAX_LARK_CHARACTERS = 256 * 1024
"""Outside of inline schemas. The package takes seconds to load that much."""
MAX_TERMINAL_COPIES = 20_000
"""Of terminals, into those that use them."""
BUNDLED = ("common", "unicode", "python", "lark")

_BOUNDS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_Arguments = dict[str, Part | str]
"""What the parameters of a template stand for. A `str` names another template."""


class _BundledOnly(loading.GrammarBuilder):
    def do_import(self, dotted_path: tuple[str, ...], base_path: Any, *rest: Any) -> None:
        """The package would also look beside the running script, and in the working directory."""
        if base_path is not None or ".".join(dotted_path) not in BUNDLED:
            raise Unreadable(f"`%import` reads no file, only from {', '.join(BUNDLED)}")
        super().do_import(dotted_path, base_path, *rest)


def read_lark(text: str, pointer: str, vocabulary: Vocabulary) -> Lexed:
    inline: dict[str, Part] = {}

    def declared(part: Part) -> str:
        inline[name := f"railbed_inline_{len(inline)}"] = part
        return f" {name} "

    def for_tokens(written: str) -> str:
        return declared(read_tokens(written, vocabulary))

    plain = lark_extensions.rewritten(text, pointer, declared, for_tokens, for_package=True)
    if len(plain) > MAX_LARK_CHARACTERS:
        raise Unreadable(f"it is longer than the limit of {MAX_LARK_CHARACTERS} characters")
    _check_terminals(plain)
    builder = _BundledOnly()
    with _unreadable_on_failure():
        builder.load_grammar(f"{plain}\n%declare {' '.join(inline)}" if inline else plain, "it")
        grammar = builder.build()
    return _Reader(grammar, inline).whole()


def _check_terminals(text: str) -> None:
    """Before the package copies terminals into each other, which can double them at each step."""
    uses: dict[str, list[str]] = {}
    with _unreadable_on_failure():
        tree = loading._parse_grammar(text, "it")  # type: ignore[no-untyped-call]
        for term in tree.find_data("term"):
            names = (one.name for one in term.scan_values(lambda leaf: isinstance(leaf, Symbol)))
            uses.setdefault(term.children[0].value, []).extend(names)
    copies: dict[str, int] = {}
    try:
        for name in TopologicalSorter(uses).static_order():
            copies[name] = sum(1 + copies[used] for used in uses.get(name, ()))
    except CycleError as error:
        raise Unreadable(f"the terminal `{error.args[1][0]}` uses itself") from None
    if sum(copies.values()) > MAX_TERMINAL_COPIES:
        raise ConstraintTooComplex(
            f"writing out the grammar's terminals takes over {MAX_TERMINAL_COPIES} copies"
        )


@contextmanager
def _unreadable_on_failure() -> Iterator[None]:
    try:
        yield
    except (RecursionError, MemoryError):
        raise
    except Exception as error:  # The package also reports bad input by failing an assertion.
        cause = error.orig_exc if isinstance(error, VisitError) else error
        reason = str(cause).strip().partition("\n")[0].removesuffix(" in it: ")
        raise Unreadable(f"{reason or 'the lark package cannot load it':.300}") from None


class _Reader:
    """Reads what `start` reaches. Each terminal becomes a production with no alternatives."""

    def __init__(self, grammar: loading.Grammar, inline: dict[str, Part]) -> None:
        self._rules = {name: (names, tree) for name, names, tree, _ in grammar.rule_defs}
        self._trees = {name: tree for name, (tree, _) in grammar.term_defs}
        self._ignore = grammar.ignore
        self._inline = inline
        self._draft = Draft()
        self._pending: list[tuple[str, tuple[Part | str, ...]]] = []
        self._terminals: dict[int, Terminal] = {}
        self._named: dict[str, Ref] = {}

    def whole(self) -> Lexed:
        if "start" not in self._rules:
            raise Unreadable("it has no rule named `start`")
        self._rule("start")
        for name, values in self._pending:
            names, tree = self._rules[name]
            if tree is None or len(names) != len(values):
                raise Unreadable(f"`{name}` is only declared, or has the wrong arguments")
            arguments = dict(zip(names, values, strict=True))
            self._draft.define((name, values), self._alternatives(tree, arguments))
        ignored = [self._terminals[self._named_terminal(name).rule] for name in self._ignore]
        return Lexed(self._draft.productions, self._terminals, ignored)

    def _rule(self, name: str, values: tuple[Part | str, ...] = ()) -> Ref:
        if (name, values) not in self._draft:
            self._pending.append((name, values))
        return self._draft.named((name, values))

    def _alternatives(self, tree: Tree[Any], arguments: _Arguments) -> list[Parts]:
        match tree.data, tree.children:
            case "alias", (expansion, _):
                return self._alternatives(expansion, arguments)
            case "expansions", options:
                return [parts for one in options for parts in self._alternatives(one, arguments)]
        return [tuple(self._part(child, arguments) for child in tree.children)]

    def _part(self, node: Any, arguments: _Arguments) -> Part:
        value = self._value(node, arguments)
        if isinstance(value, str):
            raise Unreadable(f"the template `{value}` needs its arguments")
        return value

    def _value(self, node: Any, arguments: _Arguments) -> Part | str:
        if isinstance(node, Symbol):
            return self._symbol(node.name, arguments)
        match node.data, node.children:
            case "value", (inner,):
                return self._value(inner, arguments)
            case "literal", (Token(value='""'),):
                return rx.EMPTY
            case "literal" | "range", _:
                return self._terminal(self._pattern(Tree("value", [node])))
            case "maybe", (inner,):
                return self._draft.repeat(self._part(inner, arguments), 0, 1)
            case "expr", (inner, sign, *counts):
                low, high = _BOUNDS.get(sign) or (int(counts[0]), int(counts[-1]))
                if high is not None and not 0 <= low <= high:
                    raise Unreadable(f"the bounds of a repeat on line {sign.line} are out of order")
                return self._draft.repeat(self._part(inner, arguments), low, high)
            case "template_usage", (template, *values):
                if not isinstance(name := self._symbol(template.name, arguments), str):
                    raise Unreadable(f"`{template.name}` is not a template")
                return self._rule(name, tuple(self._value(value, arguments) for value in values))
        return self._draft.group(self._alternatives(node, arguments))

    def _symbol(self, name: str, arguments: _Arguments) -> Part | str:
        if name in arguments:
            return arguments[name]
        if name in self._inline:
            return self._draft.group([(self._gap(), self._inline[name])])
        if name in self._trees:
            return self._named_terminal(name)
        return name if self._rules[name][0] else self._rule(name)

    def _gap(self) -> Ref:
        """Stands for the ignored text before something that is no terminal."""
        gap = self._draft.define(GAP, [])
        self._terminals[gap.rule] = GAP
        return gap

    def _named_terminal(self, name: str) -> Ref:
        if name not in self._named:
            if (tree := self._trees.get(name)) is None:
                raise Unreadable(f"`{name}` is only declared, so nothing says what it matches")
            self._named[name] = self._terminal(self._pattern(tree))
        return self._named[name]

    def _pattern(self, tree: Tree[Any]) -> Pattern:
        with _unreadable_on_failure():
            transformer = loading.PrepareLiterals() * loading.TerminalTreeToPattern()
            copied = loading.nr_deepcopy_tree(tree)  # type: ignore[no-untyped-call]
            pattern: Pattern = transformer.transform(copied)
            return pattern

    def _terminal(self, pattern: Pattern) -> Ref:
        if pattern not in self._draft:
            self._terminals[self._draft.define(pattern, []).rule] = _terminal_of(pattern)
        return self._draft.named(pattern)


def _terminal_of(pattern: Pattern) -> Terminal:
    if isinstance(pattern, PatternStr) and not pattern.flags:
        return Terminal(rx.Text(pattern.value))
    try:
        return Terminal.of_pattern(pattern.to_regexp())
    except Irregular as error:
        raise InvalidConstraint(
            f"the terminal /{pattern.value:.80}/ has {error}, which no grammar here can hold"
        ) from None
