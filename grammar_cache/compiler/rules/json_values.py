"""The rules for JSON values, from the normal form of their schemas."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from typing import Any

from msgspec.structs import replace

from grammar_cache.artifact import CheckedAfter
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.derivatives import is_empty
from grammar_cache.compiler.regular.printing import to_regex
from grammar_cache.compiler.rules import multiples, numbers, simplify
from grammar_cache.compiler.rules.arrays import ArrayRules
from grammar_cache.compiler.rules.context import FREE, ONE_LINE, literals
from grammar_cache.compiler.rules.model import Alternative, Builder, Ref, Rules
from grammar_cache.compiler.rules.objects import ObjectRules
from grammar_cache.compiler.rules.strings import mark_verbatim, spell_strings
from grammar_cache.compiler.schema import string_formats
from grammar_cache.compiler.schema.graph import Node
from grammar_cache.compiler.schema.linking import link
from grammar_cache.compiler.schema.normal_form import NormalForm
from grammar_cache.compiler.schema.shapes import (
    ANY,
    Array,
    Case,
    Cases,
    Number,
    Object,
    Shape,
    String,
    Term,
    Word,
    origins,
    term_of,
)
from grammar_cache.compiler.schema.strings import language_of
from grammar_cache.compiler.schema.unsatisfiable import why_unsatisfiable
from grammar_cache.constraint import Constraint
from grammar_cache.notation import JSON, Notation


class JsonRules:
    """Schemas that are added to one instance share the rules for their equal parts."""

    def __init__(
        self,
        options: Constraint,
        can_enforce: Callable[[rx.Regular], bool] = lambda _: True,
        *,
        xgrammar_only: bool = False,
        marks_verbatim: bool = True,
    ) -> None:
        """Leave to the final check what fails `can_enforce`, and with `xgrammar_only` also what
        needs llguidance."""
        self._server_tag = options.server_tag
        self._can_enforce = can_enforce
        self._marks_verbatim = marks_verbatim
        self.builder = Builder()
        self.normal_form = NormalForm(close_objects=options.disable_additional_properties)
        self.punctuation = ONE_LINE if options.disable_any_whitespace else FREE
        self._is_narrowed = options.disable_additional_properties
        self._xgrammar_only = xgrammar_only
        self._roots: dict[tuple[str, Notation], tuple[Node, Ref]] = {}
        self._terms: dict[int, tuple[Term, Notation]] = {}
        self._checked_after: defaultdict[Shape, set[str]] = defaultdict(set)

    def add(self, schema: Any, pointer: str = "") -> Ref:
        """Add a schema. One that comes twice is added once, under its first pointer."""
        is_arguments = pointer in self._server_tag.arguments
        notation = self._server_tag.notation if is_arguments else JSON
        if not self._xgrammar_only and (is_arguments or not self._is_narrowed):
            notation = notation.in_any_order()
        if (key := (json.dumps(schema), notation)) not in self._roots:
            root = link(schema, pointer)
            self._roots[key] = (root, self.value(term_of(root), notation))
        return self._roots[key][1]

    def finish(self, roots: list[int]) -> tuple[Rules, tuple[CheckedAfter, ...]]:
        """Return the simplified rules, and the keywords that they leave to the final check."""
        rules = self.builder.finish()
        shortest = simplify.shortest_lengths(rules)
        for node, root in self._roots.values():
            if root.rule not in shortest:
                satisfiable = {term for n, (term, _) in self._terms.items() if n in shortest}
                hopeless = {term for term, _ in self._terms.values()} - satisfiable
                raise why_unsatisfiable(node, self.normal_form, hopeless)
        rules = simplify.prune(rules, roots, shortest)
        checked_after: set[CheckedAfter] = set()
        for number in rules.keys() & self._terms.keys():
            term, notation = self._terms[number]
            for case in self._cases(term, notation):
                if self._shape(case.shape, notation).rule in rules:
                    checked_after |= case.checked_after
                    checked_after |= origins(term, self._checked_after.get(case.shape, ()))
        return simplify.compact(rules, roots), tuple(sorted(checked_after))

    def value(self, term: Term, notation: Notation = JSON) -> Ref:
        reference = self.builder.rule(
            ("term", term, notation),
            lambda: [(self._shape(case.shape, notation),) for case in self._cases(term, notation)],
        )
        self._terms[reference.rule] = (term, notation)
        return reference

    def enforceable(
        self,
        language: rx.Regular,
        spell: Callable[[rx.Regular], rx.Regular],
        shape: Shape,
        *keywords: str,
    ) -> rx.Regular:
        if self._can_enforce(spell(language)):
            return language
        self.check_after(shape, *keywords)
        # Of an intersection, keep the part that says most.
        parts = language.parts if isinstance(language, rx.Both) else ()
        kept = [part for part in parts if rx.is_plain(part) and self._can_enforce(spell(part))]
        return max(kept, key=_detail, default=rx.ANYTHING)

    def check_after(self, shape: Shape, *keywords: str) -> None:
        self._checked_after[shape].update(keywords)

    def _cases(self, term: Term, notation: Notation) -> Cases:
        cases = self.normal_form.cases(term)
        if not notation.braces[0]:  # Only a call's arguments lack braces, and they are an object.
            return tuple(case for case in cases if isinstance(case.shape, Object))
        if not notation.hides_types:
            return cases
        return (Case(String()),) if term == ANY else _told_apart(cases)

    def _shape(self, shape: Shape, notation: Notation) -> Ref:
        def define() -> Iterator[Alternative]:
            if isinstance(shape, String) or not any(notation.other):
                return self._alternatives(shape, notation)
            alternatives = self._alternatives(shape, notation.inside)
            return (_enclosed(alternative, *notation.other) for alternative in alternatives)

        return self.builder.rule((shape, notation), define)

    def _alternatives(self, shape: Shape, notation: Notation) -> Iterator[Alternative]:
        match shape:
            case Word(text):
                yield (notation.word(text),)
            case Number():
                yield from self._number(shape)
            case String(tuple(values)):
                yield self._string(shape, rx.any_text_of(map(notation.text, values)), notation)
            case String():
                if not all(map(string_formats.is_exact, shape.formats)):
                    self.check_after(shape, "format")
                if not is_empty(language := language_of(shape)):
                    keywords = ("pattern", "format", "minLength", "maxLength", "not", "oneOf")
                    spell = partial(spell_strings, notation)
                    language = self.enforceable(language, spell, shape, *keywords)
                    yield self._string(shape, spell(language), notation)
            case Array():
                yield from ArrayRules(shape, self, notation).alternatives()
            case Object():
                yield from ObjectRules(shape, self, notation).alternatives()

    def _string(self, shape: String, spelled: rx.Regular, notation: Notation) -> Alternative:
        if not (shape.verbatim and self._marks_verbatim):
            return (spelled,)
        # A model can begin a piece that the other keywords give no end.
        if shape.least > 1 or replace(shape, least=0, most=None) != String(verbatim=True):
            self.check_after(shape, "x-verbatim")
        return mark_verbatim(notation, spelled)

    def _number(self, shape: Number) -> Iterator[Alternative]:
        enforced = multiples.narrowed(shape)
        needs_division = multiples.needs_division(enforced)
        if enforced.fractional and (needs_division or self._xgrammar_only):
            self.check_after(shape, "not", "oneOf")
            enforced = replace(enforced, fractional=False)
        if needs_division:
            if not self._xgrammar_only and (alternatives := multiples.by_division(enforced)):
                yield from alternatives
                return
            self.check_after(shape, "multipleOf")
            is_whole = enforced.step and enforced.step.denominator == 1
            enforced = replace(enforced, step=Fraction(1) if is_whole else None)
        yield (numbers.spellings(enforced),)


def _told_apart(cases: Cases) -> Cases:
    """Keep an unquoted string from starting like an object or an array that is also allowed."""
    kinds = {type(case.shape) for case in cases}
    if not (brackets := "{" * (Object in kinds) + "[" * (Array in kinds)):
        return cases
    others = rx.optional(rx.concat(rx.other_than(rx.one_of(brackets)), rx.ANYTHING))
    return tuple(
        replace(case, shape=replace(case.shape, language=rx.both(case.shape.language, others)))
        if isinstance(case.shape, String) and case.shape.values is None
        else case
        for case in cases
    )


def _enclosed(value: Alternative, opening: str, end: str) -> Alternative:
    """Put delimiters around a value. A scalar becomes one terminal with them, as a raw string does,
    or llguidance would read on into the string and never come back."""
    match value:
        case (str(word),):
            return (opening + word + end,)
        case (rx.Concat() | rx.Either() | rx.Text() | rx.Chars() | rx.Repeat() as number,):
            return (rx.concat(rx.Text(opening), number, rx.Text(end)),)
    return (*literals(opening), *value, *literals(end))


def _detail(language: rx.Regular) -> tuple[int, str]:
    spelled = to_regex(language)
    is_only_a_length = isinstance(language, rx.Repeat) and language.body == rx.ANY_CHAR
    return 0 if is_only_a_length else len(spelled), spelled
