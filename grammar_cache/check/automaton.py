"""An expression as an automaton, built lazily as texts need it.

This is Earley's algorithm, with three changes that make it linear, at one dictionary lookup per
character, for the grammars that people write. A rule in tail position reuses its caller's frame, so
right recursion does not grow the stack. A frame is identified by its callers, not by where it
began, so parses that differ only in their past merge. Sets of items then recur, so moves are
cached.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from grammar_cache.check.expressions import (
    Character,
    Delegated,
    Either,
    Expression,
    Lockstep,
    Repeat,
    Rule,
    Series,
    Text,
)

# The rest of a rule is an expression, how far that has been read, and the rest after it.
_Rest: TypeAlias = "tuple[Expression, Any, _Rest] | None"
# The frame is the rule itself until all its callers are known, and None for the whole expression.
Item: TypeAlias = "tuple[_Rest, _Frame | Rule | None]"


@dataclass(eq=False, slots=True)
class _Frame:
    callers: set[Item] = field(default_factory=set)


@dataclass(eq=False, slots=True)
class State:
    kernel: frozenset[Item]
    accepts: bool = False
    waiting: list[Item] = field(default_factory=list)
    """These items consume a character next."""
    after_delegated: dict[Delegated, list[Item]] = field(default_factory=dict)
    moves: dict[str, State] = field(default_factory=dict)


class Automaton:
    def __init__(self) -> None:
        self._states: dict[frozenset[Item], State] = {}
        self._frames: dict[object, _Frame] = {}

    def first_state(self, expression: Expression) -> State:
        return self.state(frozenset([((expression, 0, None), None)]))

    def move(self, state: State, character: str) -> State:
        moved: list[Item] = []
        for rest, frame in state.waiting:
            assert rest is not None
            node, progress, after = rest
            if isinstance(node, Text):
                if node.text[progress] == character:
                    moved.append(((node, progress + 1, after), frame))
            elif isinstance(node, Character):
                if node.admits(character):
                    moved.append((after, frame))
            else:
                parts = tuple(
                    part.moves.get(character) or self.move(part, character) for part in progress
                )
                moved.append(((node, parts, after), frame))
        state.moves[character] = self.state(frozenset(moved))
        return state.moves[character]

    def state(self, kernel: frozenset[Item]) -> State:
        if kernel not in self._states:
            self._states[kernel] = self._closure(kernel)
        return self._states[kernel]

    def _closure(self, kernel: frozenset[Item]) -> State:
        """Follow the items as far as they go without consuming a character."""
        state = State(kernel)
        callers: defaultdict[Rule, list[Item]] = defaultdict(list)
        ended: set[Rule] = set()
        fewest_repeats: dict[object, int] = {}
        seen: set[Item] = set()
        resumed: set[Item] = set()
        pending = list(kernel)
        while pending:
            if (item := pending.pop()) in seen:
                continue
            seen.add(item)
            rest, frame = item
            if rest is None:
                if frame is None:
                    state.accepts = True
                elif isinstance(frame, Rule):
                    ended.add(frame)
                    pending += callers[frame]
                else:
                    pending += frame.callers - resumed
                    resumed |= frame.callers
                continue
            node, progress, after = rest
            match node:
                case Text() if progress == len(node.text):
                    pending.append((after, frame))
                case Text() | Character():
                    state.waiting.append(item)
                case Series():
                    if progress + 1 < len(node.parts):
                        after = (node, progress + 1, after)
                    pending.append(
                        ((node.parts[progress], 0, after) if node.parts else after, frame)
                    )
                case Either():
                    pending += [((option, 0, after), frame) for option in node.options]
                case Repeat():
                    if progress >= node.low:
                        # Once past the minimum, a lower count can do all that a higher one can.
                        if fewest_repeats.setdefault((node, after, frame), progress) < progress:
                            continue
                        fewest_repeats[node, after, frame] = progress
                        pending.append((after, frame))
                    if node.high != 0:
                        count = progress + 1 if node.high else min(progress + 1, node.low)
                        again = after if count == node.high else (node, count, after)
                        pending.append(((node.body, 0, again), frame))
                case Rule() if after is None:
                    pending.append(((node.body, 0, None), frame))
                case Rule():
                    callers[node].append((after, frame))
                    pending.append(((node.body, 0, None), node))
                    pending += [(after, frame)] * (node in ended)
                case Lockstep():
                    parts = progress or tuple(map(self.first_state, node.parts))
                    accepts, goes_on = _verdict(node, parts)
                    pending += [(after, frame)] * accepts
                    state.waiting += [((node, parts, after), frame)] * goes_on
                case Delegated():
                    state.after_delegated.setdefault(node, []).append((after, frame))
        frames = self._settled_frames(callers)
        for items in (state.waiting, *state.after_delegated.values()):
            items[:] = ((rest, frames.get(frame, frame)) for rest, frame in items)
        return state

    def _settled_frames(self, callers: dict[Rule, list[Item]]) -> dict[object, _Frame]:
        """Map each rule that began here to the frame that all rules with such callers share."""
        frames: dict[object, _Frame] = {}
        for rule in callers:
            key = rule, frozenset(_calls_behind(rule, callers, frames))
            frames[rule] = self._frames.setdefault(key, _Frame())
        for rule, items in callers.items():
            if not frames[rule].callers:
                frames[rule].callers = {(rest, frames.get(frame, frame)) for rest, frame in items}
        return frames


def _calls_behind(
    rule: Rule, callers: dict[Rule, list[Item]], settled: dict[object, _Frame]
) -> Iterator[tuple[Rule, Item]]:
    """Yield the rule's callers, and the callers of those that have no frame yet."""
    rules, seen = [rule], {rule}
    for called in rules:
        for rest, caller in callers[called]:
            frame = settled.get(caller, caller)
            yield called, (rest, frame)
            if isinstance(frame, Rule) and frame not in seen:
                seen.add(frame)
                rules.append(frame)


def _verdict(node: Lockstep, parts: tuple[State, ...]) -> tuple[bool, bool]:
    """Return whether the node can end here, and whether it can continue."""
    accepts = all(part.accepts for part in parts)
    goes_on = all(part.waiting for part in parts)
    match node.mode:
        case "all":
            return accepts, goes_on
        case "not":
            return not accepts, True
        case "first":
            return accepts, goes_on and not accepts
        case "never":
            return not accepts, not accepts
