"""Matching tool results to their calls by id. Most chat templates show only their order."""

import itertools
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from app.errors import InvalidRequest


@dataclass
class _Turn:
    """A turn has its entries, and the results that follow them in the order of their calls."""

    entries: list[Any] = field(default_factory=list)
    results: list[Any] = field(default_factory=list)


def in_call_order(
    entries: list[Any],
    calls_of: Callable[[Any], list[Any] | None],
    is_result: Callable[[Any], bool],
    id_field: str,
    *,
    may_end_open: bool = False,
) -> list[Any]:
    """Return the entries with each turn's results right after it, in the order of its calls.

    `calls_of` gives the ids of an entry's calls, or None if the entry is not the assistant's.
    A result with no id answers the earliest call that has none yet.
    """
    turns: list[_Turn] = []
    unanswered = _Unanswered()
    is_assistants = False
    for entry in entries:
        was_assistants, calls = is_assistants, calls_of(entry)
        is_assistants = calls is not None
        if is_result(entry) and (unanswered.calls or entry.get(id_field)):
            call_id, turn, position = unanswered.take(entry.get(id_field), id_field)
            turn.results[position] = entry | {id_field: call_id}
            continue
        if not (was_assistants and is_assistants):
            turns.append(_Turn())
        turns[-1].entries.append(entry)
        for call_id in calls or ():
            unanswered.add(call_id, turns[-1])
    for call_id, turn, _ in unanswered.calls.values():
        if not (may_end_open and is_assistants and turn is turns[-1]):
            raise InvalidRequest(
                f"The tool call {call_id!r:.80} has no result: send one with that `{id_field}`."
            )
    return [each for turn in turns for each in (*turn.entries, *filter(None, turn.results))]


class _Unanswered:
    """Some clients number each turn's calls from zero, so an id can be open more than once."""

    def __init__(self) -> None:
        self.calls: OrderedDict[int, tuple[Any, _Turn, int]] = OrderedDict()
        self._by_id: dict[str, deque[int]] = defaultdict(deque)
        self._numbers = itertools.count()

    def add(self, call_id: Any, turn: _Turn) -> None:
        number = next(self._numbers)
        self.calls[number] = (call_id, turn, len(turn.results))
        self._by_id[str(call_id)].append(number)
        turn.results.append(None)

    def take(self, call_id: Any, id_field: str) -> tuple[Any, _Turn, int]:
        numbers = self._by_id[str(call_id or next(iter(self.calls.values()))[0])]
        if not numbers:
            raise InvalidRequest(
                f"A tool result has the `{id_field}` {call_id!r:.80}, but no earlier call with "
                "that id is waiting for one."
            )
        return self.calls.pop(numbers.popleft())
