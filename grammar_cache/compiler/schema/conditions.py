"""Splitting a shape into conditions and their opposites, in order to negate it."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from grammar_cache.artifact import CheckedAfter
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.schema.intersection import admits_number, admits_string
from grammar_cache.compiler.schema.shapes import (
    ANY,
    NEVER,
    Array,
    Bound,
    Contains,
    KeyRule,
    Number,
    Object,
    Shape,
    String,
    none_of,
)


class Condition(NamedTuple):
    holds: Shape
    fails: tuple[Shape, ...] | None
    """These disjoint shapes cover the rest of the type. It is None if no shapes can."""


def conditions(rival: Shape, within: Shape, origin: CheckedAfter, closed: bool) -> list[Condition]:
    """Return what a value of `within` must satisfy to be in `rival` too.

    If `closed` is true, the value has only properties that `within` names.
    """
    match rival, within:
        case Number(), Number():
            return list(_of_number(rival, within))
        case String(), String():
            return list(_of_string(rival, within))
        case Array(), Array():
            return list(_of_array(rival, within, origin))
        case Object(), Object():
            return list(_of_object(rival, within, origin, closed))
    return []


def _of_number(rival: Number, within: Number) -> Iterator[Condition]:
    if within.values is not None:
        listed = set(within.values if rival.values is None else rival.values)
        others = tuple(v for v in within.values if v not in listed or not admits_number(rival, v))
        yield Condition(rival, (Number(others),))
    elif rival.values is not None:
        ends = [None, *(Bound(value, exclusive=True) for value in sorted(rival.values)), None]
        gaps = pairwise(ends)
        yield Condition(rival, tuple(Number(low=low, high=high) for low, high in gaps))
    else:
        if low := rival.low:
            yield Condition(Number(low=low), (Number(high=Bound(low.value, not low.exclusive)),))
        if high := rival.high:
            yield Condition(Number(high=high), (Number(low=Bound(high.value, not high.exclusive)),))
        if rival.step and not (within.step and within.step % rival.step == 0):
            fails = (Number(fractional=True),) if rival.step == 1 else None
            yield Condition(Number(step=rival.step), fails)
        if rival.fractional:
            yield Condition(Number(fractional=True), (Number(step=Fraction(1)),))


def _of_string(rival: String, within: String) -> Iterator[Condition]:
    if rival.verbatim and not within.verbatim:
        yield Condition(String(verbatim=True), None)
    if within.values is not None:
        listed = set(within.values if rival.values is None else rival.values)
        others = tuple(v for v in within.values if v not in listed or not admits_string(rival, v))
        yield Condition(rival, (String(others),))
    elif rival.values is not None:
        yield Condition(rival, (String(language=rx.complement(rx.any_text_of(rival.values))),))
    else:
        yield from _of_size(String, rival)
        if rival.language != rx.ANYTHING:
            fails = String(language=rx.complement(rival.language))
            yield Condition(String(language=rival.language), (fails,))
        if not rival.formats <= within.formats:
            yield Condition(String(formats=rival.formats), None)


def _of_size(
    kind: type[String | Array | Object], of: String | Array | Object
) -> Iterator[Condition]:
    if of.least:
        yield Condition(kind(least=of.least), (kind(most=of.least - 1),))
    if of.most is not None:
        yield Condition(kind(most=of.most), (kind(least=of.most + 1),))


def _of_array(rival: Array, within: Array, origin: CheckedAfter) -> Iterator[Condition]:
    yield from _of_size(Array, rival)
    for index, term in enumerate(rival.prefix):
        before = (ANY,) * index
        wrong = Array((*before, none_of(term, origin)), least=index + 1)
        yield Condition(Array((*before, term)), (wrong,))
    start = len(rival.prefix)
    if rival.rest != NEVER and not (
        set(rival.rest) <= set(within.rest) and len(within.prefix) <= start
    ):
        stray = Contains(none_of(rival.rest, origin), origin, start=start)
        yield Condition(Array((ANY,) * start, rival.rest), (Array(contains=(stray,)),))
    for count in rival.contains:
        fails = [replace(count, least=0, most=count.least - 1)] if count.least else []
        fails += [] if count.most is None else [replace(count, least=count.most + 1, most=None)]
        yield Condition(Array(contains=(count,)), tuple(Array(contains=(one,)) for one in fails))
    if rival.unique and not within.unique:
        yield Condition(Array(unique=True), None)


def _of_object(
    rival: Object, within: Object, origin: CheckedAfter, closed: bool
) -> Iterator[Condition]:
    values = dict(rival.properties)
    for name in values:
        if name in rival.required:
            present = Object(((name, ANY),), frozenset([name]))
            yield Condition(present, (Object(((name, NEVER),)),))
    for name, _ in within.properties:
        if name not in values:
            values[name] = rival.unlisted_value(name)
    for name, term in values.items():
        if term != ANY:
            wrong = Object(((name, none_of(term, origin)),), frozenset([name]))
            yield Condition(Object(((name, term),)), (wrong,))
    yield from _of_size(Object, rival)
    has_no_others = closed or KeyRule(rx.ANYTHING, NEVER) in within.rules
    if not has_no_others and not set(rival.rules) <= set(within.rules):
        yield Condition(rival, None)
    if not set(rival.names) <= set(within.names):
        yield Condition(rival, None)
