"""The rules for an object, with its properties in the schema's order or in any order."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.derivatives import is_empty, matches
from grammar_cache.compiler.rules.context import MAX_COUNTING_RULES, Context, literals
from grammar_cache.compiler.rules.model import MAX_SLOTS, Alternative, AnyOrder, Provided, Ref, Slot
from grammar_cache.compiler.rules.strings import spell_keys
from grammar_cache.compiler.schema import string_formats
from grammar_cache.compiler.schema.shapes import ANY, NEVER, Object, String, Term, all_of
from grammar_cache.compiler.schema.strings import language_of
from grammar_cache.errors import ConstraintTooComplex
from grammar_cache.notation import Notation

_MAX_KEY_CLASSES = 32
# Each optional member may be skipped, and llguidance takes quadratic time over a chain of rules
# that says so. In a wide object the chain passes many members at a time.
_WIDE = 128
_STRIDE = 32
# Any of them may come next, so the time for a mask grows with their number.
MAX_OPTIONAL_IN_A_ROW = 4096
_NAME_KEYWORDS = ("additionalProperties", "patternProperties", "propertyNames")


class ObjectRules:
    def __init__(self, shape: Object, context: Context, notation: Notation) -> None:
        self._shape = shape
        self._context = context
        self._notation = notation
        self._punctuation = context.punctuation.within(notation)
        self._opening = (*literals(notation.braces[0]), *self._punctuation.padding)
        self._end = (*self._punctuation.padding, *literals(notation.braces[1]))
        self._allowed_names = self._read_names()
        self._members = [
            (name, value)
            for name, value in shape.in_order()
            if value != NEVER and (shape.names == ANY or matches(self._allowed_names, name))
        ]
        needed = [at for at, (name, _) in enumerate(self._members) if name in shape.required]
        self._is_possible = len(needed) == len(shape.required)
        self._last_required = max(needed, default=-1)
        if any(
            later - earlier - 1 > MAX_OPTIONAL_IN_A_ROW
            for earlier, later in pairwise([-1, *needed, len(self._members)])
        ):
            raise ConstraintTooComplex(
                f"an object lists more than the limit of {MAX_OPTIONAL_IN_A_ROW} optional "
                "properties in a row; group them into nested objects"
            )
        self._others = self._other_members()
        self._least, self._most = self._counts()

    def alternatives(self) -> Iterator[Alternative]:
        if not self._is_possible:
            return
        if self._may_end(0, 0):
            yield *literals(self._notation.braces[0]), *self._end
        if slots := self._slots():
            members = self._context.builder.choice(*slots).rule
            needed = (value for name, value in self._members if name in self._shape.required)
            yield (
                *self._opening,
                AnyOrder(members, self._punctuation.comma, self._end),
                *(Provided(self._value(value).rule) for value in needed),
            )
        elif self._most != 0:
            yield *self._opening, self._from(0, 0)

    def _read_names(self) -> rx.Regular:
        languages = []
        for case in self._context.normal_form.cases(self._shape.names):
            if isinstance(case.shape, String):
                languages.append(language_of(case.shape))
                if case.checked_after or not all(map(string_formats.is_exact, case.shape.formats)):
                    self._context.check_after(self._shape, "propertyNames")
        return rx.either(*languages)

    def _other_members(self) -> list[Alternative]:
        """Return one alternative for each class of unlisted names that have the same rules."""
        classes = [] if is_empty(self._allowed_names) else [(self._allowed_names, ANY)]
        for rule in sorted(self._shape.rules, key=lambda rule: rule.value != NEVER):
            if len(classes) > _MAX_KEY_CLASSES // 2:
                self._context.check_after(self._shape, "patternProperties")
                break
            split: list[tuple[rx.Regular, Term]] = []
            for names, value in classes:
                inside = rx.both(names, rule.names)
                outside = rx.both(names, rx.complement(rule.names))
                if is_empty(inside):
                    split.append((names, value))
                elif is_empty(outside):
                    split.append((names, all_of(value, rule.value)))
                else:
                    split += [(inside, all_of(value, rule.value)), (outside, value)]
            classes = [(names, value) for names, value in split if value != NEVER]
        members = []
        for names, value in classes:
            # Widened first: a name that could be read both as listed and as unlisted would double
            # the parser's states each time.
            names = self._enforceable(names)
            taken = [name for name, _ in self._shape.properties if matches(names, name)]
            if taken and is_empty(names := rx.both(names, rx.complement(rx.any_text_of(taken)))):
                continue
            key = spell_keys(self._notation, self._enforceable(names))
            members.append((key, *self._punctuation.colon, self._value(value)))
        return members

    def _enforceable(self, names: rx.Regular) -> rx.Regular:
        spell = partial(spell_keys, self._notation)
        return self._context.enforceable(names, spell, self._shape, *_NAME_KEYWORDS)

    def _value(self, term: Term) -> Ref:
        return self._context.value(term, self._notation.inside)

    def _counts(self) -> tuple[int, int | None]:
        """Return the bounds on the number of properties that the rules must enforce."""
        shape = self._shape
        least = shape.least if shape.least > len(shape.required) else 0
        most = shape.most
        if most is not None and not self._others and most >= len(self._members):
            most = None
        # Nothing stops an unlisted name from coming twice, and then it counts once.
        if self._others and least > len(shape.required) + 1:
            self._context.check_after(shape, "minProperties")
        if most is not None and most * (len(self._members) + 1) > MAX_COUNTING_RULES:
            self._context.check_after(shape, "maxProperties")
            most = None
        if least > 1 and least * (len(self._members) + 1) > MAX_COUNTING_RULES:
            self._context.check_after(shape, "minProperties")
            least = 1
        return least, most

    def _may_end(self, index: int, count: int) -> bool:
        return index > self._last_required and count >= self._least

    def _member(self, name: str, value: Term) -> Alternative:
        return (self._notation.name(name), *self._punctuation.colon, self._value(value))

    def _slots(self) -> list[Alternative]:
        """Return the members for `AnyOrder`, or none if there is only one or the order is fixed."""
        required = self._shape.required
        if not (self._notation.any_order and 0 < len(self._members) <= MAX_SLOTS):
            return []
        if self._least > 1 or self._most is not None:
            return []
        slots: list[Alternative] = [
            (Slot.ONCE if name in required else Slot.OPTIONAL, *self._member(name, value))
            for name, value in self._members
        ]
        slots += ((Slot.REPEATED, *member) for member in self._others)
        return slots if len(slots) > 1 else []

    def _from(self, index: int, count: int) -> Ref:
        """Match the members from `index` on and the object's end, after `count` are written."""

        def define() -> Iterator[Alternative]:
            if index == len(self._members):
                for other in self._others:
                    yield from self._followed(other, index, count)
                return
            name, value = self._members[index]
            yield from self._followed(self._member(name, value), index + 1, count)
            if name not in self._shape.required:
                yield (self._from(index + 1, count),)

        is_wide = len(self._members) > _WIDE and index < len(self._members)
        return self._context.builder.rule(
            (self, index, count), partial(self._stride, index, count) if is_wide else define
        )

    def _stride(self, index: int, count: int) -> Iterator[Alternative]:
        """Match as `_from` does, with one parser item a member and a short chain of rules."""
        end = min(index + (1 if index % _STRIDE else _STRIDE), len(self._members))
        for at, (name, value) in enumerate(self._members[index:end], index):
            key, *member = self._member(name, value)
            yield key, self._context.builder.choice(*self._followed(tuple(member), at + 1, count))
            if name in self._shape.required:
                return
        yield (self._from(end, count),)

    def _followed(self, member: Alternative, index: int, count: int) -> Iterator[Alternative]:
        count = min(count + 1, self._least) if self._most is None else count + 1
        if self._may_end(index, count):
            yield *member, *self._end
        if count != self._most:
            yield *member, *self._punctuation.comma, self._from(index, count)
