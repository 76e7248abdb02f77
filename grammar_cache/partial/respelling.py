"""Finding the valid spellings of a value that the model wrote in its own way."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import islice, starmap
from typing import Any

import msgspec

from grammar_cache.partial.readings import folded, moments, numbers

_TIME_FORMATS = {"date", "time", "date-time"}
_MAX_QUOTED_CHARACTERS, _MAX_QUOTATIONS = 256, 16
_LETTERS = re.compile(r"[^\W\d]+\.?")
# A number may touch its currency, as in "RM8.60".
_START, _END = r"(?:(?<!\w)|(?<!\d)(?=\d))", r"(?:(?!\w)|(?<=\d)(?!\d))"


class Spellings(msgspec.Struct, frozen=True, tag=True):
    texts: tuple[str, ...] = ()
    """Each is the JSON of one reading that is valid."""
    is_ambiguous: bool = False
    """The text has several readings, valid or not."""
    needs_rest: bool = False
    """The text is unfinished, and its whole may have a valid spelling."""


def respell(
    written: str,
    schemas: Sequence[dict[str, Any]],
    quotable: Sequence[str],
    is_valid: Callable[[str], bool],
    is_whole: bool,
) -> Spellings:
    """`schemas` may apply to the value, and `is_valid` judges a JSON text in the value's place."""
    is_verbatim = any(schema.get("x-verbatim") for schema in schemas)
    quotations = _quotations(written, quotable, is_whole) if is_verbatim else []
    bare = _LETTERS.sub("", written)
    may_have_currency = is_verbatim and bare != written and (not is_whole or numbers(written))
    digits = _quotations(bare, quotable, is_whole) if may_have_currency else []
    listed = [one for schema in schemas for one in (*schema.get("enum", ()), schema.get("const"))]
    words = [word for word in listed if isinstance(word, str)]
    types = {name for schema in schemas for name in _as_list(schema.get("type"))}
    has_pattern = any("pattern" in schema for schema in schemas)
    has_time = has_pattern or any(schema.get("format") in _TIME_FORMATS for schema in schemas)
    has_number = bool(types & {"number", "integer"}) or any(type(v) in (int, float) for v in listed)
    if not is_whole:
        begins_word = any(folded(word).startswith(folded(written)) for word in words)
        is_currency = is_verbatim and numbers(f"{written}0")
        may_help = begins_word or quotations or digits or is_currency or has_time or has_number
        return Spellings(needs_rest=bool(may_help or not written))
    amounts = numbers(written) if has_number or has_pattern else []
    times = moments(written) if has_time else []
    dates = {date for date, _ in moments(written, any_order=True)} if times else set()
    # Each kind has its readings, each with its spellings, and says if it knows of other readings.
    kinds: list[tuple[list[Iterable[str]], bool]] = [
        ([] if has_number else [[_quoted(written)]], False),
        ([[_quoted(word)] for word in words if folded(word) == folded(written)], False),
        ([map(_quoted, quotations)], False),
        # Letters that the input lacks may be a currency, or a part of the value.
        ([map(_quoted, digits)], True),
        (list(map(_as_number, amounts)), len(amounts) > 1),
        (list(starmap(_as_time, times)), len(dates) > 1),
        ([map(_quoted, (written, written.upper(), written.lower()))], False),
    ]
    for readings, has_others in kinds:
        valid = (next(filter(is_valid, spellings), None) for spellings in readings)
        if texts := tuple(dict.fromkeys(filter(None, valid))):
            return Spellings(texts, is_ambiguous=has_others or len(texts) > 1)
    return Spellings()


def _quotations(written: str, quotable: Sequence[str], is_whole: bool) -> list[str]:
    """Find the text in the input, whatever its letter case and punctuation are there."""
    if not 0 < len(characters := re.findall(r"[^\W_]", written)) <= _MAX_QUOTED_CHARACTERS:
        return []
    pattern = f"(?i){_START}" + r"[\W_]{0,3}".join(characters) + _END * is_whole
    matches = (match for text in quotable for match in re.finditer(pattern, text))
    found = [match[0] for match in islice(matches, _MAX_QUOTATIONS)]
    if is_whole and (amounts := set(numbers(written))):
        return [text for text in found if amounts.intersection(numbers(text))]
    return found


def _as_number(number: Decimal) -> Iterator[str]:
    """The order suits a grammar, which takes `12` where only a validator takes `12.00`."""
    texts = [f"{number:f}"]
    if number == number.to_integral_value():
        texts.insert(0, f"{number.to_integral_value():f}")
    yield from texts
    yield from map(_quoted, reversed(texts))


def _as_time(date: str | None, time: str | None) -> Iterator[str]:
    local = time and time.removesuffix("Z")
    texts = [date and time and f"{date}T{time}", date, date and f"{date}T00:00:00Z"]
    texts += [time, local, local and local.removesuffix(":00")]
    return map(_quoted, filter(None, texts))


def _as_list(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
