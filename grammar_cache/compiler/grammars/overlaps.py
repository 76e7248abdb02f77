"""Finding the expressions that would make llguidance reject texts of a grammar.

Its lexer continues while any expected expression can take the next byte, and never backs up. So a
text is lost where one expression may end, the next may start with some byte, and the same or
another can take that byte too. Recursion and long counts are widened to loops here, and a character
is known by its first byte alone. Both can only report too many overlaps.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache, reduce
from itertools import chain
from operator import or_
from os.path import commonprefix
from typing import Generic, TypeVar

from grammar_cache.compiler.grammars import automata
from grammar_cache.compiler.grammars.model import ROOT, Part, Productions
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.edges import first_characters
from grammar_cache.compiler.regular.expressions import Chars, Regular
from grammar_cache.compiler.rules.model import Many, Ref

_MAX_UNROLLED = 64
_Label = TypeVar("_Label")


class OutOfSteps(Exception):
    """The search has spent its budget."""


class Budget:
    def __init__(self, steps: int) -> None:
        self._steps = steps

    def spend(self, steps: int) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise OutOfSteps


def overlapping(productions: Productions, budget: Budget, is_last: bool) -> set[Regular]:
    """Return the expressions that can run past the end of some expression, their own included."""
    grammar, lexer = _Grammar(productions, budget, is_last), _Lexer(budget)
    found: set[Regular] = set()
    rows = [frozenset([grammar.start])]
    seen = set(rows)
    for row in rows:
        expected = grammar.expected(row)
        onward = [targets for part, targets in expected.items() if not isinstance(part, Regular)]
        lexemes = frozenset(part for part in expected if isinstance(part, Regular))
        for ended, going in lexer.endings(lexemes) if any(expected.values()) else ():
            onward.append(frozenset(node for lexeme in ended for node in expected[lexeme]))
            following = grammar.next_bytes(onward[-1]) if going else 0
            found.update(lexeme for lexeme, first in going.items() if first & following)
        rows += set(onward) - seen
        seen.update(onward)
    return found


class _Graph(Generic[_Label]):
    """The graph is an NFA. Its steps consume a label, and its skips are epsilon moves."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._nodes = 0
        self.steps: defaultdict[int, list[tuple[_Label, int]]] = defaultdict(list)
        self.skips: defaultdict[int, set[int]] = defaultdict(set)

    def node(self) -> int:
        self._nodes += 1
        return self._nodes

    def closure(self, nodes: Iterable[int]) -> set[int]:
        pending = list(nodes)
        reached = set(pending)
        for node in pending:
            if node in self.skips:
                pending += self.skips[node] - reached
                reached |= self.skips[node]
        self._budget.spend(len(pending))
        return reached

    def stops(self, count: int, source: int, target: int) -> Iterator[tuple[int, int]]:
        """Yield the start and end nodes of `count` things in a row."""
        if not count:
            self.skips[source].add(target)
        for left in range(count, 0, -1):
            following = self.node() if left > 1 else target
            yield source, following
            source = following

    def loop(self, low: int, high: int | None, source: int, target: int) -> tuple[int, int]:
        """Add a repeat, and return the start and end nodes of its body."""
        start, end = self.node(), self.node()
        self.skips[source] |= {start} if low else {start, target}
        self.skips[end] |= {target} if high == 1 else {start, target}
        return start, end


class _Grammar(_Graph[Part]):
    """Each step is a whole part. The end of a production leads to every place that uses it."""

    def __init__(self, productions: Productions, budget: Budget, is_last: bool) -> None:
        super().__init__(budget)
        self._ends = {number: (self.node(), self.node()) for number in productions}
        self.start, end = self._ends[ROOT]
        if not is_last:
            self._connect(rx.ANY_CHAR, end, self.node())
        for number, alternatives in productions.items():
            for parts in alternatives:
                for at, ends in enumerate(self.stops(len(parts), *self._ends[number])):
                    self._connect(parts[at], *ends)
        budget.spend(self._nodes)
        self._drop_dead_ends()
        self._settled: dict[int, int] = {}
        self.expected = cache(self._expected)
        self.next_bytes = cache(self._next_bytes)

    def _connect(self, part: Part, source: int, target: int) -> None:
        if isinstance(part, Many):
            source, target = self.loop(part.low, part.high, source, target)
        if isinstance(part, Ref | Many):
            start, end = self._ends[part.rule]
            self.skips[source].add(start)
            self.skips[end].add(target)
            return
        self.steps[source].append((part, target))
        if isinstance(part, Regular) and rx.is_nullable(part):
            self.skips[source].add(target)

    def _drop_dead_ends(self) -> None:
        """Drop the nodes after which only the end of the text can come."""
        backwards: _Graph[Part] = _Graph(self._budget)
        for source, targets in self.skips.items():
            for target in targets:
                backwards.skips[target].add(source)
        self._live = backwards.closure(self.steps)
        for targets in self.skips.values():
            targets &= self._live

    def _settle(self, node: int) -> int:
        """Skip nodes that have only one epsilon move, so that equivalent rows compare equal."""
        passed = []
        while node not in self._settled and node not in self.steps and len(self.skips[node]) == 1:
            passed.append(node)
            (node,) = self.skips[node]
        node = self._settled.get(node, node)
        self._settled.update(dict.fromkeys(passed, node))
        return node

    def _expected(self, row: frozenset[int]) -> dict[Part, frozenset[int]]:
        targets: defaultdict[Part, list[int]] = defaultdict(list)
        for node in self.closure(row):
            for part, target in self.steps.get(node, ()):
                targets[part] += [self._settle(target)] if target in self._live else []
        self._budget.spend(len(targets))
        return {part: frozenset(nodes) for part, nodes in targets.items()}

    def _next_bytes(self, row: frozenset[int]) -> int:
        lexemes = (part for part in self.expected(row) if isinstance(part, Regular))
        firsts = {*map(first_characters, lexemes)}
        return reduce(or_, (_bits(_first_bytes(members)) for members in firsts), 0)


_Thread = tuple[str | Chars, int, int]
"""A thread is a step's label, how much of its text has been read, and its target."""


class _Lexer(_Graph[str | Chars]):
    """Each step is a text or a class, with each character reduced to its first byte."""

    def __init__(self, budget: Budget) -> None:
        super().__init__(budget)
        self._owners: list[Regular] = [rx.NOTHING]
        self._finals: set[int] = set()
        self._start = cache(self._add)
        self._arrival = cache(self._threads_from)
        self.endings = cache(self._endings)

    def _add(self, lexeme: Regular) -> int:
        start, end = self.node(), self.node()
        self._connect(lexeme, start, end)
        self._finals.add(end)
        self._budget.spend(self._nodes + 1 - len(self._owners))
        self._owners += [lexeme] * (self._nodes + 1 - len(self._owners))
        return start

    def _connect(self, expression: Regular, source: int, target: int) -> None:
        match expression:
            case rx.Text(""):
                self.skips[source].add(target)
            case rx.Text(text):
                self.steps[source].append((text if text.isascii() else _spelled(text), target))
            case Chars():
                self.steps[source].append((_first_bytes(expression), target))
            case rx.Concat(parts):
                for at, ends in enumerate(self.stops(len(parts), source, target)):
                    self._connect(parts[at], *ends)
            case rx.Either(options):
                for option in options:
                    self._connect(option, source, target)
            case rx.Repeat(Chars() | rx.Text() as body, low, int(high)) if high <= _MAX_UNROLLED:
                for count, ends in enumerate(self.stops(high, source, target)):
                    self._connect(body, *ends)
                    self.skips[ends[0]] |= {target} if count >= low else set()
            case rx.Repeat(body, low, high):
                self._connect(body, *self.loop(low, high, source, target))

    def _threads_from(self, node: int) -> list[_Thread]:
        """Return the threads that start at the node. An empty label marks the end of a lexeme."""
        reached = self.closure([node])
        threads = [(label, 0, to) for one in reached for label, to in self.steps.get(one, ())]
        return threads + [("", 0, end) for end in reached & self._finals]

    def _endings(
        self, lexemes: frozenset[Regular]
    ) -> list[tuple[set[Regular], dict[Regular, int]]]:
        """List for each text the lexemes it ends, and the bytes on which each could continue."""
        starts = (thread for lexeme in lexemes for thread in self._arrival(self._start(lexeme)))
        states = [frozenset(thread for thread in starts if thread[0] != "")]
        seen: set[frozenset[_Thread]] = set()
        endings = []
        for state in states:
            self._budget.spend(len(state))
            if ended := {self._owners[end] for label, _, end in state if label == ""}:
                going: defaultdict[Regular, int] = defaultdict(int)
                for label, read, target in state:
                    if label != "":
                        going[self._owners[target]] |= _bits(_next(label, read))
                endings.append((ended, dict(going)))
            for following in self._successors(state):
                if following not in seen:
                    seen.add(following)
                    states.append(following)
        return endings

    def _successors(self, state: frozenset[_Thread]) -> list[frozenset[_Thread]]:
        going = [thread for thread in state if thread[0] != ""]
        texts = [label[read : read + 64] for label, read, _ in going if isinstance(label, str)]
        if len(texts) == len(going) and (shared := len(commonprefix(texts))):  # noqa: RUF071
            return [self._past(going, shared)]
        taking: defaultdict[Chars, list[_Thread]] = defaultdict(list)
        for thread in going:
            taking[_next(*thread[:2])].append(thread)
        cells = automata.partition(frozenset(taking))
        return [self._past(chain(*map(taking.__getitem__, sets)), 1) for _, sets in cells]

    def _past(self, threads: Iterable[_Thread], count: int) -> frozenset[_Thread]:
        moved: list[_Thread] = []
        for label, read, target in threads:
            if isinstance(label, str) and read + count < len(label):
                moved.append((label, read + count, target))
            else:
                moved += self._arrival(target)
        return frozenset(moved)


def _spelled(text: str) -> str:
    return "".join(chr(character.encode()[0]) for character in text)


def _next(label: str | Chars, read: int) -> Chars:
    return _one(label[read]) if isinstance(label, str) else label


_one = lru_cache(maxsize=4096)(rx.one_of)


@lru_cache(maxsize=4096)
def _first_bytes(members: Chars) -> Chars:
    return rx.chars((chr(low).encode()[0], chr(high).encode()[0]) for low, high in members.ranges)


@lru_cache(maxsize=4096)
def _bits(members: Chars) -> int:
    return sum((2 << high) - (1 << low) for low, high in members.ranges)
