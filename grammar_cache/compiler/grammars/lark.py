"""Lark, as the `lark` package loads it.

Its rules are taken before the package expands them, which doubles a rule for each optional in it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from typing import Any

from lark import Token, Tree
from lark import load_grammar as loading
from lark.exceptions import GrammarError, UnexpectedInput, VisitError
from lark.grammar import Symbol
from lark.lexer import Pattern, PatternStr

from grammar_cache.compiler.grammars.lark_extensions import Rewritten
from grammar_cache.compiler.grammars.lexer import GAP
from grammar_cache.compiler.grammars.model import (
    Part,
    Parts,
    ProductionBuilder,
    Unparsable,
    Unreadable,
)
from grammar_cache.compiler.grammars.python_regex import NotRegular
from grammar_cache.compiler.grammars.scannerless import Lexed
from grammar_cache.compiler.grammars.terminals import Terminal
from grammar_cache.compiler.grammars.tokens import read_tokens
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.rules.model import Ref
from grammar_cache.errors import ConstraintTooComplex, InvalidConstraint, Place
from grammar_cache.vocabulary import Vocabulary

MAX_LARK_CHARACTERS = 256 * 1024
"""Inline schemas do not count. The package takes seconds to load this much."""
MAX_TERMINAL_COPIES = 20_000
"""The package copies each terminal into the terminals that use it."""
BUNDLED = ("common", "unicode", "python", "lark")

_Arguments = dict[str, Part | str]
"""The arguments map a template's parameters to their values. A `str` names another template."""


class _BadName(Unreadable):
    """This fault is located by the name of its rule or terminal, and not by a position."""

    def __init__(self, reason: str, name: str) -> None:
        super().__init__(reason)
        self.name = name


class _Unsupported(Unreadable):
    """No engine's dialect could enforce this terminal either."""


class _Builder(loading.GrammarBuilder):
    def do_import(self, dotted_path: tuple[str, ...], base_path: Any, *rest: Any) -> None:
        """Import only bundled grammars. The package would also search the server's files."""
        if base_path is not None or ".".join(dotted_path) not in BUNDLED:
            reason = f"`%import` reads no file, only from {', '.join(BUNDLED)}"
            raise _BadName(reason, dotted_path[0])
        super().do_import(dotted_path, base_path, *rest)

    def _grammar_error(self, is_term: bool, msg: str, *names: str) -> None:
        try:
            super()._grammar_error(is_term, msg, *names)  # type: ignore[no-untyped-call]
        except GrammarError as error:
            raise _BadName(str(error), names[0]) from None

    def load(self, text: str, tree: Tree[Any]) -> loading.Grammar:
        try:
            self.load_grammar(text)
            return self.build()
        except GrammarError:
            # The package reports these names without `_grammar_error`.
            for part in _subtrees(tree, "term", "ignore"):
                for name in _names_used(part):
                    if name not in self._definitions:
                        raise _BadName(f"`{name}` is used but not defined", name) from None
                    if not name.isupper():
                        reason = f"a terminal cannot use the rule `{name}`"
                        raise Unreadable(reason, name.start_pos) from None
            raise


def read_lark(text: str, pointer: str, vocabulary: Vocabulary) -> Lexed:
    inline: dict[str, Part] = {}

    def declared(part: Part) -> str:
        inline[name := f"railbed_inline_{len(inline)}"] = part
        return f" {name} "

    def for_tokens(written: str) -> str:
        return declared(read_tokens(written, vocabulary))

    plain = Rewritten(text, pointer, declared, for_tokens, for_package=True)
    if len(plain.text) > MAX_LARK_CHARACTERS:
        raise Unreadable(f"it is longer than the limit of {MAX_LARK_CHARACTERS} characters")
    try:
        return _read_plain(plain.text, inline)
    except Unreadable as error:
        at = None if error.at is None else min(plain.original_offset(error.at), len(text))
        if isinstance(error, _Unsupported):
            raise InvalidConstraint(str(error), Place.in_text(text, at, pointer or None)) from None
        raise type(error)(str(error), at) from None


def _read_plain(text: str, inline: dict[str, Part]) -> Lexed:
    tree = _parse(text)
    try:
        _check_terminals(tree)
        with _unreadable_on_failure():
            whole = f"{text}\n%declare {' '.join(inline)}" if inline else text
            grammar = _Builder().load(whole, tree)
        return _Reader(grammar, inline).whole()
    except _BadName as error:
        raise Unreadable(str(error), _offset_of(error.name, tree)) from None


def _parse(text: str) -> Tree[Any]:
    """Return the package's raw tree, whose names still know their positions."""
    try:
        tree: Tree[Any] = loading._get_parser().parse(f"{text}\n", "start")  # type: ignore[no-untyped-call]
    except UnexpectedInput as error:
        at = error.pos_in_stream or 0
        rest = text[at:].partition("\n")[0].strip()
        reason = f"{rest!r:.40} is out of place" if rest else "the line ends too early"
        raise Unparsable(reason, at) from None
    return tree


def _subtrees(tree: Tree[Any], *kinds: str) -> list[Any]:
    """Return the subtrees of these kinds, in the order of the text."""
    everything = tree.iter_subtrees_topdown()  # type: ignore[no-untyped-call]
    return [node for node in everything if node.data in kinds]


def _names_used(tree: Tree[Any]) -> list[Any]:
    return [node.children[0] for node in _subtrees(tree, "terminal", "nonterminal")]


def _offset_of(name: str, tree: Tree[Any]) -> int | None:
    """Return the position of the name's last definition, or else of its first mention."""
    definitions = _subtrees(tree, "rule", "term")
    defined = [child for node in definitions for child in node.children if child == name]
    mentions = tree.scan_values(lambda leaf: leaf == name)
    return getattr(defined[-1] if defined else next(mentions, None), "start_pos", None)


def _check_terminals(tree: Tree[Any]) -> None:
    """Run this before the package copies terminals into each other, which can double them."""
    uses: dict[str, list[str]] = {}
    for term in _subtrees(tree, "term"):
        uses.setdefault(term.children[0].value, []).extend(map(str, _names_used(term)))
    copies: dict[str, int] = {}
    try:
        for name in TopologicalSorter(uses).static_order():
            copies[name] = sum(1 + copies[used] for used in uses.get(name, ()))
    except CycleError as error:
        name = error.args[1][0]
        raise _BadName(f"the terminal `{name}` uses itself", name) from None
    if sum(copies.values()) > MAX_TERMINAL_COPIES:
        raise ConstraintTooComplex(
            f"writing out the grammar's terminals takes over {MAX_TERMINAL_COPIES} copies"
        )


@contextmanager
def _unreadable_on_failure() -> Iterator[None]:
    try:
        yield
    except (RecursionError, MemoryError, Unreadable):
        raise
    except Exception as error:  # The package also reports bad input by failing an assertion.
        cause = error.orig_exc if isinstance(error, VisitError) else error
        if isinstance(cause.__context__, SyntaxError):
            raise Unreadable("a literal has an escape that is not valid") from None
        reason = str(cause).strip().partition("\n")[0]
        raise Unreadable(f"{reason or 'the lark package cannot load it':.300}") from None


class _Reader:
    """Only what `start` reaches is read. A terminal becomes a production with no alternatives."""

    def __init__(self, grammar: loading.Grammar, inline: dict[str, Part]) -> None:
        self._rules = {name: (names, tree) for name, names, tree, _ in grammar.rule_defs}
        self._trees = {name: tree for name, (tree, _) in grammar.term_defs}
        self._ignore = grammar.ignore
        self._inline = inline
        self._builder = ProductionBuilder()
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
                raise _BadName(f"`{name}` is only declared, or has the wrong arguments", name)
            arguments = dict(zip(names, values, strict=True))
            self._builder.define((name, values), self._alternatives(tree, arguments))
        ignored = [self._terminals[self._named_terminal(name).rule] for name in self._ignore]
        return Lexed(self._builder.productions, self._terminals, ignored)

    def _rule(self, name: str, values: tuple[Part | str, ...] = ()) -> Ref:
        if (name, values) not in self._builder:
            self._pending.append((name, values))
        return self._builder.named((name, values))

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
            raise _BadName(f"the template `{value}` needs its arguments", value)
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
                return self._terminal(Tree("value", [node]))
            case "maybe", (inner,):
                return self._builder.repeat(self._part(inner, arguments), 0, 1)
            case "expr", (inner, sign, *counts):
                low, high = rx.QUANTIFIERS.get(sign) or (int(counts[0]), int(counts[-1]))
                if high is not None and not 0 <= low <= high:
                    raise Unreadable("the bounds of a repeat are out of order", sign.start_pos)
                return self._builder.repeat(self._part(inner, arguments), low, high)
            case "template_usage", (template, *values):
                if not isinstance(name := self._symbol(template.name, arguments), str):
                    raise _BadName(f"`{template.name}` is not a template", template.name)
                return self._rule(name, tuple(self._value(value, arguments) for value in values))
        return self._builder.group(self._alternatives(node, arguments))

    def _symbol(self, name: str, arguments: _Arguments) -> Part | str:
        if name in arguments:
            return arguments[name]
        if name in self._inline:
            return self._builder.group([(self._gap(), self._inline[name])])
        if name in self._trees:
            return self._named_terminal(name)
        return name if self._rules[name][0] else self._rule(name)

    def _gap(self) -> Ref:
        """Return the production for ignored text before a part that is not a terminal."""
        gap = self._builder.define(GAP, [])
        self._terminals[gap.rule] = GAP
        return gap

    def _named_terminal(self, name: str) -> Ref:
        if name not in self._named:
            if (tree := self._trees.get(name)) is None:
                raise _BadName(f"`{name}` is only declared, so nothing says what it matches", name)
            self._named[name] = self._terminal(tree)
        return self._named[name]

    def _terminal(self, tree: Tree[Any]) -> Ref:
        try:
            pattern = _pattern(tree)
            if pattern not in self._builder:
                self._terminals[self._builder.define(pattern, []).rule] = _terminal_of(pattern)
        except Unreadable as error:
            _blame_a_literal(tree)
            raise type(error)(str(error)) from None
        return self._builder.named(pattern)


def _blame_a_literal(terminal: Tree[Any]) -> None:
    """Raise the fault of the first literal that fails alone, at its position in the grammar."""
    for node in _subtrees(terminal, "literal", "range"):
        token = node.children[0]
        try:
            _terminal_of(pattern := _pattern(Tree("value", [node])))
        except Unreadable as error:
            is_as_written = error.at is not None and token == f"/{pattern.to_regexp()}/"
            inside = 1 + (error.at or 0) if is_as_written else 0
            raise type(error)(str(error), token.start_pos + inside) from None


def _pattern(tree: Tree[Any]) -> Pattern:
    with _unreadable_on_failure():
        transformer = loading.PrepareLiterals() * loading.TerminalTreeToPattern()
        copied = loading.nr_deepcopy_tree(tree)  # type: ignore[no-untyped-call]
        pattern: Pattern = transformer.transform(copied)
        return pattern


def _terminal_of(pattern: Pattern) -> Terminal:
    if isinstance(pattern, PatternStr) and not pattern.flags:
        return Terminal(rx.Text(pattern.value))
    try:
        return Terminal.of_pattern(pattern.to_regexp())
    except NotRegular as error:
        raise _Unsupported(
            f"the terminal /{pattern.value:.80}/ has {error}, which no grammar here can enforce"
        ) from None
