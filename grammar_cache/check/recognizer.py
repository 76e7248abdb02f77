"""Whether a text is in the language of an expression."""

from collections import defaultdict
from collections.abc import Iterator

from grammar_cache.check.automaton import Automaton, Item, State
from grammar_cache.check.expressions import Delegated, Expression
from grammar_cache.check.verdicts import Violation

_PEEKED_CHARACTERS = 8


class ExpressionValidator:
    def __init__(self, expression: Expression) -> None:
        self._expression = expression
        self._automaton = Automaton()

    def violation(self, text: str) -> Violation | None:
        scanner = _Scanner(text, self._automaton)
        if len(text) in scanner.ends(self._expression, 0, len(text)):
            return None
        at, last_fault = scanner.reached, max(scanner.faults, default=None)
        if last_fault is not None and (last_fault >= at or at == len(text)):
            return scanner.faults[last_fault]
        if at == len(text):
            return Violation("", "the text ends before the constraint is satisfied")
        return Violation(
            "", f"the constraint does not allow {text[at : at + 20]!r} at character {at + 1}"
        )


class _Scanner:
    def __init__(self, text: str, automaton: Automaton) -> None:
        self.text: str = text
        self.reached = 0
        """The last search for ends got as far as this position."""
        self.faults: dict[int, Violation] = {}
        self._automaton = automaton

    def ends(self, expression: Expression, start: int, limit: int) -> Iterator[int]:
        state, at = self._automaton.first_state(expression), start
        resuming: defaultdict[int, set[Item]] = defaultdict(set)
        while True:
            if at in resuming:
                state = self._automaton.state(state.kernel | resuming.pop(at))
            if state.after_delegated:
                state = self._read_delegated(state, at, resuming)
            if state.accepts:
                yield at
            if state.waiting and at < limit:
                character = self.text[at]
                state = state.moves.get(character) or self._automaton.move(state, character)
                if state.kernel:
                    at += 1
                    continue
            if (following := min(resuming, default=limit + 1)) > limit:
                self.reached = at
                return
            state, at = self._automaton.state(frozenset()), following

    def _read_delegated(self, state: State, at: int, resuming: dict[int, set[Item]]) -> State:
        """Run the delegated parts. An empty match adds items here, which may bring more of them."""
        ends: dict[Delegated, list[int]] = {}
        while True:
            for node, items in state.after_delegated.items():
                if node not in ends:
                    ends[node] = list(node.ends(self, at))
                for end in ends[node]:
                    if not node.confirms or (
                        self._can_go_on(items, end) and node.confirms(self.text, at, end)
                    ):
                        resuming[end].update(items)
            if (here := resuming.pop(at, set())) <= state.kernel:
                return state
            state = self._automaton.state(state.kernel | here)

    def _can_go_on(self, items: list[Item], at: int) -> bool:
        state = self._automaton.state(frozenset(items))
        for character in self.text[at : at + _PEEKED_CHARACTERS]:
            if state.after_delegated or not state.kernel:
                break
            state = state.moves.get(character) or self._automaton.move(state, character)
        return bool(state.kernel)
