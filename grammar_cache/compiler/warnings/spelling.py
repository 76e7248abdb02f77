"""Finding the known word that a misspelt one was meant to be."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

# One letter more or less makes another word out of a shorter one.
_SHORTEST_WITH_A_TYPO = 4
_LONGEST = 64


class Words:
    """The index has each word with each letter left out, so a look-up does not read them all."""

    def __init__(self, words: Iterable[str]) -> None:
        self._by_deletion: defaultdict[str, list[str]] = defaultdict(list)
        for word in words:
            for key in _deletions(plain(word)):
                self._by_deletion[key].append(word)

    def near(self, stray: str) -> list[str]:
        """Return the words that differ only in case and separators, then those one typo away."""
        typed = plain(stray)
        found = dict.fromkeys(
            w for key in _deletions(typed) for w in self._by_deletion.get(key, ())
        )
        near = (word for word in found if plain(word) == typed or _is_typo(typed, plain(word)))
        return sorted(near, key=lambda word: plain(word) != typed)


def plain(word: str) -> str:
    """Drop case and separators. Keep a leading mark: `_type` and `@type` do not mean `type`."""
    return re.sub(r"(?<=.)[\s_-]", "", unicodedata.normalize("NFKC", word).strip()).lower()


def _deletions(word: str) -> list[str]:
    if len(word) > _LONGEST:
        return [word]
    return [word, *(word[:at] + word[at + 1 :] for at in range(len(word)))]


def _is_typo(one: str, other: str) -> bool:
    """Tell whether one letter is added, dropped, changed or swapped with the next. Hardly anyone
    mistypes the first letter, and `line2` is no typo for `line1`."""
    if max(len(one), len(other)) < _SHORTEST_WITH_A_TYPO or one[:1] != other[:1]:
        return False
    if re.findall(r"\d", one) != re.findall(r"\d", other):
        return False
    while one and one[:1] == other[:1]:
        one, other = one[1:], other[1:]
    is_swap = one[:2] == other[1::-1] and one[2:] == other[2:]
    return is_swap or one[1:] == other[1:] or one[1:] == other or one == other[1:]
