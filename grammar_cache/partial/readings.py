"""What a date, a time or a number can mean, as people write it. No locale is assumed."""

import re
import unicodedata
import warnings
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any

from dateutil import parser

# A part that the text lacks comes from the default, so two defaults show which parts it has.
_DEFAULTS = datetime(2000, 1, 1, 0), datetime(2004, 3, 3, 1)
PRINTED_DATE = re.compile(r"\b\d\d?(?:[/.-]\d\d?[/.-]|[ /-][A-Za-z]{3}[ /-])\d\d(?:\d\d)?\b")
_YEAR_FIRST = re.compile(r"\D*(?:\d{4}\D|(?:19|20)\d{6}(?!\d))")
_AMOUNT = re.compile(
    r"(?P<before>[-+(]? ?(?:[A-Za-z]{0,3}¤|[A-Z]{2,3}|(?i:rs|kr|fr|rp)\.?|R)? ?[-+]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?)(?:[.,]-)?"
    r"(?P<after> ?(?:¤|[A-Z]{3}|kr|zł|Kč|%)? ?[-)]?)"
)
# Each pair is the group separators and the decimal mark of some locales.
_NUMBER_STYLES = ((",' ", "."), (".' ", ","))


def moments(text: str, *, any_order: bool = False) -> list[tuple[str | None, str | None]]:
    """Return each reading as an RFC 3339 date and time, with None for a part that is absent.

    A year of two digits seldom comes first, so that reading is a last resort without `any_order`.
    """
    text = re.sub(r"\s*[年月]\s*", "-", _plain(text)).replace("日", " ")
    if _moment(text) is None and len(dates := PRINTED_DATE.findall(text)) == 1:
        text = dates[0]  # A receipt's line may also have a till's number or a weekday in brackets.
    found = []
    if not _YEAR_FIRST.match(text):
        found = [_moment(text, dayfirst=True), _moment(text, dayfirst=False)]
    if any_order or not any(found):
        found.append(_moment(text, yearfirst=True))
    return list(dict.fromkeys(filter(None, found)))


def _moment(text: str, **order: Any) -> tuple[str | None, str | None] | None:
    # The parser only warns of a time zone that it does not know.
    with suppress(ValueError, ArithmeticError, Warning), warnings.catch_warnings(action="error"):
        one, other = (parser.parse(text, default=default, **order) for default in _DEFAULTS)
        date = one.date().isoformat() if one.date() == other.date() else None
        # RFC 3339 has no time without an offset.
        time = one.timetz().isoformat() + "Z" * (one.tzinfo is None)
        return date, time.replace("+00:00", "Z") if one.hour == other.hour else None
    return None


def numbers(text: str) -> list[Decimal]:
    """Return each number that the text can be. A currency is dropped, and a unit is not."""
    text = "".join("¤" if unicodedata.category(char) == "Sc" else char for char in _plain(text))
    if (amount := _AMOUNT.fullmatch(text)) is None:
        return []
    is_negative = any(sign in amount["before"] + amount["after"] for sign in "-(")
    found = []
    for separators, mark in _NUMBER_STYLES:
        # Groups have three digits, but in India only the last one has, and the others have two.
        grouped = rf"[1-9]\d{{0,2}}(?:[{separators}]\d{{2,3}})*[{separators}]\d{{3}}"
        if parts := re.fullmatch(rf"(\d*|{grouped})(?:[{mark}](\d+))?", amount["digits"]):
            whole = re.sub(r"\D", "", parts[1])
            found.append(Decimal(f"{'-' * is_negative}0{whole}.{parts[2] or ''}"))
    if "%" in amount["after"]:
        found += [number / 100 for number in found]
    return list(dict.fromkeys(found))


def folded(word: str) -> str:
    """Return the word without its letter case, its word separators and a final full stop."""
    return re.sub(r"(?<=[^\W_])[\s_-]+(?!\d)|(?<=[^\W\d])[\s_-]+|\.$", "", _plain(word).casefold())


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'").strip()
