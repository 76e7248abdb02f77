"""Restoring the punctuation of a value that the examples copy from whole lines.

A model tidies what it copies: it parts an address's lines with commas, and drops its full stop.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from grammar_cache.partial.scanning import Path as Steps
from railbed.extract.examples import Example
from railbed.extract.schema import value_at

# A mark that begins a number's digits or stands among them changes its meaning, so it stays.
_SEPARATOR = re.compile(r"\s|(?<=[^\W\d])[.,;]|[.,;](?!\d)")


def as_copied(value: Any, path: Steps, text: str, examples: Sequence[Example]) -> Any:
    """Return the text's own spelling of the value, if that is how the examples were labelled."""
    labels = [value_at(example.values, path) for example in examples]
    are_copies = {
        label.replace(" ", "") in {each.replace(" ", "") for each in found}
        for label, example in zip(labels, examples, strict=True)
        if (found := set(_lines_like(label, example.text)))
    }
    # A label has been checked, so it is surer than a text that may come from a scanner.
    if are_copies != {True} or value in labels:
        return value
    found = set(_lines_like(value, text))
    return found.pop() if len(found) == 1 else value


def _lines_like(value: Any, text: str) -> Iterator[str]:
    """Yield the runs of lines that differ from the value only in separators."""
    if not (isinstance(value, str) and (wanted := _SEPARATOR.sub("", value))):
        return
    lines = [(line, bare) for line in text.splitlines() if (bare := _SEPARATOR.sub("", line))]
    for first in range(len(lines)):
        at = 0
        for last in range(first, len(lines)):
            if not wanted.startswith(bare := lines[last][1], at):
                break
            if (at := at + len(bare)) == len(wanted):
                yield " ".join(word for line, _ in lines[first : last + 1] for word in line.split())
