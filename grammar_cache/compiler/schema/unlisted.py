"""The default that an object which lists its properties gets no others.

The default is applied last. Inside a negation it would widen the language, and before a merge it
would empty it.
"""

from msgspec.structs import replace

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.schema.shapes import NEVER, KeyRule, Object, Shape


def has_only_named_properties(shape: Shape) -> bool:
    return isinstance(shape, Object) and _takes_default(shape) and shape.patterns == rx.NOTHING


def forbid_unlisted(shape: Shape) -> Shape:
    if not isinstance(shape, Object) or not _takes_default(shape):
        return shape
    return replace(shape, rules=(*shape.rules, KeyRule(rx.complement(shape.patterns), NEVER)))


def _takes_default(shape: Object) -> bool:
    usable = sum(value != NEVER for _, value in shape.properties)
    return shape.listed is not None and not shape.mentions_unlisted and shape.least <= usable
