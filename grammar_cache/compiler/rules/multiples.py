"""`multipleOf`: as decimal places, as a short list, or by llguidance's division."""

import json
from fractions import Fraction

from msgspec.structs import replace

from grammar_cache.compiler.rules.model import Alternative, Multiples
from grammar_cache.compiler.rules.numbers import places_of
from grammar_cache.compiler.schema.intersection import admits_number, multiples_between
from grammar_cache.compiler.schema.shapes import Bound, Number

_DOUBLE_DIGITS = 15
_MAX_LISTED = 64
# llguidance's automaton has a state for each remainder, and it builds them all.
_MAX_REMAINDERS = 10_000
_MAX_PLACES = 4


def narrowed(shape: Number) -> Number:
    """Bound or list the multiples. Past a double's precision, one is read as another number."""
    if shape.step is None or shape.step == 1:
        return shape
    reach = max(Fraction(10) ** (_DOUBLE_DIGITS - places_of(shape.step)), shape.step * 1000)
    # The point of the range that is nearest to zero.
    centre = max(shape.low.value, Fraction(0)) if shape.low else Fraction(0)
    centre = min(shape.high.value, centre) if shape.high else centre
    low = shape.low if shape.low and shape.low.value >= centre - reach else Bound(centre - reach)
    high = (
        shape.high if shape.high and shape.high.value <= centre + reach else Bound(centre + reach)
    )
    first, last = multiples_between(low, high, shape.step)
    if last - first < _MAX_LISTED:
        values = (shape.step * count for count in range(first, last + 1))
        return Number(tuple(v for v in values if admits_number(shape, v)), point=shape.point)
    return replace(shape, low=Bound(shape.step * first), high=Bound(shape.step * last))


def needs_division(shape: Number) -> bool:
    return shape.step is not None and shape.step != Fraction(1, 10 ** places_of(shape.step))


def by_division(shape: Number) -> list[Alternative]:
    """Match a narrowed shape, or return no alternative if llguidance cannot enforce it."""
    step, low, high = shape.step, shape.low, shape.high
    if not (step and low and high) or max(high.value, -low.value) > 10**18:
        return []
    if places_of(step) > _MAX_PLACES or step * 10 ** places_of(step) > _MAX_REMAINDERS:
        return []

    def unsigned(least: Fraction, most: Fraction) -> Multiples:
        schema = {
            "type": "integer" if step.denominator == 1 else "number",
            "minimum": float(least),
            "maximum": float(most),
            "multipleOf": float(step),
            "x-guidance": {"whitespace_flexible": False},
        }
        return Multiples(json.dumps(schema))

    alternatives: list[Alternative] = []
    if high.value >= 0:
        alternatives.append((unsigned(max(low.value, Fraction(0)), high.value),))
    # Its multiples have no sign.
    if low.value < 0:
        alternatives.append(("-", unsigned(max(-high.value, step), -low.value)))
    if shape.point and step.denominator == 1:
        alternatives += [(*alternative, ".0") for alternative in alternatives]
    return alternatives
