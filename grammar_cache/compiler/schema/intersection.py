"""Intersecting two shapes, which merges `allOf` and the keywords beside a `$ref`."""

import math
from fractions import Fraction

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.derivatives import matches
from grammar_cache.compiler.schema import string_formats
from grammar_cache.compiler.schema.shapes import (
    EVERYTHING,
    NEVER,
    Array,
    Bound,
    Case,
    Number,
    Object,
    Shape,
    String,
    all_of,
)

_UNCONSTRAINED = frozenset(case.shape for case in EVERYTHING)


def meet_cases(one: Case, other: Case) -> Case | None:
    shape = meet(one.shape, other.shape)
    if shape is None:
        return None
    excluded = tuple(dict.fromkeys(one.excluded + other.excluded))
    return Case(shape, one.checked_after | other.checked_after, excluded)


def meet(one: Shape, other: Shape) -> Shape | None:
    """Return the intersection, or None if it is plainly empty."""
    if type(one) is not type(other):
        return None
    match one, other:
        case (Number(None), Number(tuple())) | (String(None), String(tuple())):
            return meet(other, one)
        case Number(), Number():
            return _meet_numbers(one, other)
        case String(), String():
            return _meet_strings(one, other)
        case Array(), Array():
            return _meet_arrays(one, other)
        case Object(), Object():
            return _meet_objects(one, other)
    return one if one == other else None


def admits_number(shape: Number, value: Fraction) -> bool:
    low, high = shape.low, shape.high
    return (
        (low is None or value > low.value or (value == low.value and not low.exclusive))
        and (high is None or value < high.value or (value == high.value and not high.exclusive))
        and (shape.step is None or value % shape.step == 0)
        and not (shape.fractional and value.denominator == 1)
    )


def admits_string(shape: String, value: str) -> bool:
    return (
        shape.least <= len(value)
        and (shape.most is None or len(value) <= shape.most)
        and (shape.language == rx.ANYTHING or matches(shape.language, value))
        and all(string_formats.admits(name, value) for name in shape.formats)
    )


def multiples_between(low: Bound, high: Bound, step: Fraction) -> tuple[int, int]:
    """Return the least and greatest k for which k * step lies within the bounds."""
    first = low.value // step + 1 if low.exclusive else math.ceil(low.value / step)
    last = math.ceil(high.value / step) - 1 if high.exclusive else high.value // step
    return first, last


def _meet_numbers(one: Number, other: Number) -> Number | None:
    point = one.point and other.point
    if one.values is not None:
        allowed = set(one.values if other.values is None else other.values)
        kept = tuple(v for v in one.values if v in allowed and admits_number(other, v))
        return Number(kept, point=point) if kept else None
    lows = [bound for bound in (one.low, other.low) if bound]
    highs = [bound for bound in (one.high, other.high) if bound]
    low = max(lows, key=lambda bound: (bound.value, bound.exclusive), default=None)
    high = min(highs, key=lambda bound: (bound.value, not bound.exclusive), default=None)
    step = one.step or other.step
    if one.step and other.step:
        step = one.step * (other.step / one.step).numerator
    met = Number(None, low, high, step, one.fractional or other.fractional, point)
    if met.fractional and step and step.denominator == 1:
        return None
    if low and high and low.value >= high.value:
        return Number((low.value,), point=point) if admits_number(met, low.value) else None
    if low and high and step:
        first, last = multiples_between(low, high, step)
        return met if first <= last else None
    return met


def _meet_strings(one: String, other: String) -> String | None:
    verbatim = one.verbatim or other.verbatim
    if one.values is not None:
        allowed = set(one.values if other.values is None else other.values)
        kept = tuple(v for v in one.values if v in allowed and admits_string(other, v))
        return String(kept, verbatim=verbatim) if kept else None
    language = rx.both(one.language, other.language)
    least, most = max(one.least, other.least), lower(one.most, other.most)
    if language == rx.NOTHING or (most is not None and least > most):
        return None
    return String(None, language, one.formats | other.formats, least, most, verbatim)


def _meet_arrays(one: Array, other: Array) -> Array | None:
    length = max(len(one.prefix), len(other.prefix))
    prefix = tuple(all_of(one.item(index), other.item(index)) for index in range(length))
    rest = all_of(one.rest, other.rest)
    least, most = max(one.least, other.least), lower(one.most, other.most)
    if NEVER in (*prefix, rest):
        most = lower(most, (*prefix, rest).index(NEVER))
    if most is not None and least > most:
        return None
    contains = tuple(dict.fromkeys(one.contains + other.contains))
    return Array(prefix, rest, least, most, one.unique or other.unique, contains)


def _meet_objects(one: Object, other: Object) -> Object | None:
    ours, theirs = dict(one.properties), dict(other.properties)
    if other in _UNCONSTRAINED or one in _UNCONSTRAINED:
        properties = ours | theirs
    else:
        properties = {
            name: all_of(
                ours[name] if name in ours else one.unlisted_value(name),
                theirs[name] if name in theirs else other.unlisted_value(name),
            )
            for name in ours | theirs
        }
    required = one.required | other.required
    least, most = max(one.least, other.least), lower(one.most, other.most)
    if any(properties[name] == NEVER for name in required):
        return None
    if most is not None and max(least, len(required)) > most:
        return None
    listed = None
    if one.listed is not None or other.listed is not None:
        listed = tuple(dict.fromkeys((one.listed or ()) + (other.listed or ())))
    return Object(
        tuple(properties.items()),
        required,
        tuple(dict.fromkeys(one.rules + other.rules)),
        all_of(one.names, other.names),
        least,
        most,
        listed,
        one.mentions_unlisted or other.mentions_unlisted,
        rx.either(one.patterns, other.patterns),
    )


def lower(*limits: int | None) -> int | None:
    return min((limit for limit in limits if limit is not None), default=None)
