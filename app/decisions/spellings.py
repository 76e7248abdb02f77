"""The token sequences that count as each option of a question."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple


class Spellings(NamedTuple):
    options: list[list[list[int]]]
    """Each option has one or two token sequences, whose probabilities add up."""
    ends: list[int]
    """A sequence counts only where one of these tokens follows it."""


def spellings_of(
    answers: Sequence[str],
    encode: Callable[[str], list[int]],
    stop_tokens: Sequence[int],
    marks: Mapping[str, int],
) -> Spellings:
    """Spell the answers so that no reply of the model's counts for two of them.

    `marks` has the tokens of "." and of a line break. A mark ends an answer unless it can lead on
    to another answer, as from "3" to "3.5".
    """
    ends = {mark: token for mark, token in marks.items() if not _leads_on(mark, answers)}

    def spell(answer: str) -> list[list[int]]:
        plain = encode(answer)
        if answer.endswith((".", "?", "!")) or f"{answer}." in answers:
            return [plain]
        # A tokenizer can merge the period into the answer's last token, as in "(a).".
        with_period = encode(f"{answer}.")
        return [plain] if with_period == [*plain, ends.get(".")] else [plain, with_period]

    return Spellings(list(map(spell, answers)), [*stop_tokens, *ends.values()])


def _leads_on(mark: str, answers: Sequence[str]) -> bool:
    beginnings = tuple(answer + mark for answer in answers)
    return any(answer.startswith(beginnings) for answer in answers)
