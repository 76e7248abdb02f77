"""The spellings of the numbers in a range. Every part has a bounded length."""

import itertools
import math
from fractions import Fraction
from functools import lru_cache

from msgspec.structs import replace

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.classes import DIGIT
from grammar_cache.compiler.regular.expressions import Regular
from grammar_cache.compiler.regular.patterns import whole_match
from grammar_cache.compiler.schema.intersection import admits_number, multiples_between
from grammar_cache.compiler.schema.shapes import Bound, Number

MAX_DIGITS = 20
"""This many on each side of the point fit a 64-bit integer or a double. A bound can need more."""
_MAX_BOUND_DIGITS = 40
_DOUBLE_PLACES = 340
_MAX_EXPONENT = 307
_ZERO = Bound(Fraction(0))

_ANY_NUMBER = whole_match(
    rf"-?(?:0|[1-9]\d{{0,{MAX_DIGITS - 1}}})(?:\.\d{{1,{MAX_DIGITS}}})?"
    r"(?:[eE][+-]?(?:\d\d?|[01]\d\d|2[0-7]\d))?"
).expression
_MANTISSA = whole_match(rf"[1-9](?:\.\d{{1,{MAX_DIGITS}}})?[eE]").expression
_NOT_WHOLE = whole_match(r"-?\d+\.\d*[1-9]\d*|-?[1-9](?:\.\d+)?[eE]-0*[1-9]\d*").expression
_POINT_ZERO = rx.optional(rx.Text(".0"))


@lru_cache(maxsize=1024)
def spellings(shape: Number) -> Regular:
    """Match the shape's numbers. Its step, if any, must be 1, 0.1, 0.01 or the like."""
    if shape.values is not None:
        return rx.any_text_of(text for value in shape.values for text in _texts(value, shape.point))
    if shape.fractional:
        return rx.both(spellings(replace(shape, fractional=False)), _NOT_WHOLE)
    if shape == Number():
        return _ANY_NUMBER
    if shape.step == 1:
        return rx.concat(_signed(shape, 0), _POINT_ZERO if shape.point else rx.EMPTY)
    if shape.step:
        return _signed(shape, places_of(shape.step))
    low, high = _clear_of_rounding(shape.low, math.inf), _clear_of_rounding(shape.high, -math.inf)
    shape = replace(shape, low=low, high=high)
    found = _signed(shape, MAX_DIGITS)
    return _signed(shape, _DOUBLE_PLACES) if found == rx.NOTHING else found


def places_of(decimal: Fraction) -> int:
    return next(places for places in itertools.count() if (decimal * 10**places).denominator == 1)


def shortest_text(value: Fraction) -> str:
    return str(value) if value.denominator == 1 else repr(float(value))


def _texts(value: Fraction, point: bool) -> list[str]:
    as_double = point and abs(value) < 1e308 and Fraction(repr(float(value))) == value
    return [shortest_text(value), repr(float(value))] if as_double else [shortest_text(value)]


def _clear_of_rounding(bound: Bound | None, inward: float) -> Bound | None:
    """Move an exclusive bound inward, or a long decimal just inside would round to the bound."""
    if bound is None or not bound.exclusive or not 0 < abs(bound.value) < 1e308:
        return bound
    return Bound(Fraction(repr(math.nextafter(bound.value, inward))))


def _signed(shape: Number, places: int) -> Regular:
    def mirrored(bound: Bound | None) -> Bound | None:
        return bound and Bound(-bound.value, bound.exclusive)

    def magnitudes(low: Bound | None, high: Bound | None, zero: Bound) -> Regular:
        low = low if low and low.value > 0 else zero
        plain = _decimals(low, high, places)
        return plain if shape.step else rx.either(plain, _scientific(low, high))

    no_zero = Bound(Fraction(0), exclusive=True)
    zero = _ZERO if admits_number(shape, Fraction(0)) else no_zero
    positive = magnitudes(shape.low, shape.high, zero)
    if shape.low and shape.low.value >= 0:
        return positive
    negative = magnitudes(mirrored(shape.high), mirrored(shape.low), zero if places else no_zero)
    if negative == positive:
        return rx.concat(rx.optional(rx.Text("-")), positive)
    return rx.either(positive, rx.concat(rx.Text("-"), negative))


def _decimals(low: Bound, high: Bound | None, places: int) -> Regular:
    """Match unsigned decimals with no exponent."""
    digits = max(_MAX_BOUND_DIGITS if high else MAX_DIGITS, len(str(int(low.value))) + 1)
    if high is None or high.value >= 10**digits:
        high = Bound(Fraction(10**digits), exclusive=True)
    if not places:
        return _integers(*multiples_between(low, high, Fraction(1)))
    first, last = math.floor(low.value), math.floor(high.value)
    options = []
    for whole in {first, last} if first <= last else ():
        stops, goes_on = _fraction(_shifted(low, 1, whole), _shifted(high, 1, whole), places)
        tail = rx.either(stops, rx.concat(rx.Text("."), goes_on))
        options.append(rx.concat(rx.Text(str(whole)), tail))
    any_fraction = rx.optional(rx.concat(rx.Text("."), rx.repeat(DIGIT, 1, places)))
    return rx.either(*options, rx.concat(_integers(first + 1, last - 1), any_fraction))


def _shifted(bound: Bound, scale: int, offset: int) -> Bound:
    """Return the bound on the digits that follow a prefix, clamped to the unit interval."""
    value = bound.value * scale - offset
    if value >= 1:
        return Bound(Fraction(1), exclusive=True)
    return Bound(value, bound.exclusive) if value >= 0 else _ZERO


def _fraction(low: Bound, high: Bound, places: int) -> tuple[Regular, Regular]:
    """Match the digits after the point: first the case of none, then the case of some."""
    if high.value == 0:
        fits = low == high == _ZERO
        return (rx.EMPTY, rx.repeat(rx.Text("0"), 1, places)) if fits else (rx.NOTHING, rx.NOTHING)
    stops = rx.EMPTY if low == _ZERO else rx.NOTHING
    if not places or (low == _ZERO and high.value == 1):
        return stops, rx.repeat(DIGIT, 1, places)
    digits: dict[tuple[Bound, Bound], str] = {}
    for digit in range(math.floor(low.value * 10), min(math.floor(high.value * 10), 9) + 1):
        rest = (_shifted(low, 10, digit), _shifted(high, 10, digit))
        digits[rest] = digits.get(rest, "") + str(digit)
    return stops, rx.either(
        *(
            rx.concat(rx.one_of(group), rx.either(*_fraction(*rest, places - 1)))
            for rest, group in digits.items()
        )
    )


def _scientific(low: Bound, high: Bound | None) -> Regular:
    """Match scientific notation, for each power of ten that lies wholly inside the range."""
    inside = Number(low=low, high=high)
    near = [0.0 if not b or not b.value else _log10(b.value) for b in (low, high)]
    first = max(math.floor(near[0]), -_MAX_EXPONENT) if low.value else -_MAX_EXPONENT
    last = min(math.ceil(near[1]), _MAX_EXPONENT) if high else _MAX_EXPONENT
    if high and high.value <= 0:
        return rx.NOTHING
    while first <= last and not admits_number(inside, Fraction(10) ** first):
        first += 1
    while first <= last and not admits_number(inside, Fraction(10) ** (last + 1)):
        last -= 1
    padding = rx.optional(rx.Text("0"))
    exponents = rx.either(
        rx.concat(rx.Text("-"), padding, _integers(max(-last, 1), -first)),
        rx.concat(rx.optional(rx.Text("+")), padding, _integers(max(first, 0), last)),
    )
    return rx.concat(_MANTISSA, exponents)


def _log10(value: Fraction) -> float:
    return math.log10(abs(value.numerator)) - math.log10(value.denominator)


def _integers(first: int, last: int) -> Regular:
    if first > last:
        return rx.NOTHING
    low, high = str(first), str(last)
    if len(low) == len(high):
        return _same_length(low, high)
    # The lengths from `shortest` to `longest` are there in full.
    shortest = len(low) + (first > 1 and low.rstrip("0") != "1")
    longest = len(high) - (set(high) != {"9"})
    return rx.either(
        rx.Text("0") if first == 0 else rx.NOTHING,
        _same_length(low, "9" * len(low)) if shortest > len(low) else rx.NOTHING,
        rx.concat(rx.chars([(0x31, 0x39)]), rx.repeat(DIGIT, shortest - 1, longest - 1)),
        _same_length("1".ljust(len(high), "0"), high) if longest < len(high) else rx.NOTHING,
    )


def _same_length(low: str, high: str) -> Regular:
    if low == high:
        return rx.Text(low)
    shared = next(at for at, (one, other) in enumerate(zip(low, high, strict=True)) if one != other)
    start, low, high = low[:shared], low[shared:], high[shared:]
    rest = len(low) - 1
    first, last = ord(low[0]), ord(high[0])
    options = []
    if low[1:].strip("0"):
        options.append(rx.concat(rx.Text(low[0]), _same_length(low[1:], "9" * rest)))
        first += 1
    if high[1:].strip("9"):
        options.append(rx.concat(rx.Text(high[0]), _same_length("0" * rest, high[1:])))
        last -= 1
    options.append(rx.concat(rx.chars([(first, last)]), rx.repeat(DIGIT, rest, rest)))
    return rx.concat(rx.Text(start), rx.either(*options))
