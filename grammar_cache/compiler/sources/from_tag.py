"""Structural tags. xgrammar converts the frame, and our own rules stand in for its JSON."""

import copy
import hashlib
import json
import math
import re
from collections.abc import Iterator

import xgrammar

from grammar_cache.artifact import CheckedAfter
from grammar_cache.compiler.grammars.tokens import tokens_named_in
from grammar_cache.compiler.regular.expressions import is_plain
from grammar_cache.compiler.rules import cost
from grammar_cache.compiler.rules.ebnf import rule_name, to_ebnf, with_exact_escapes
from grammar_cache.compiler.rules.json_values import JsonRules
from grammar_cache.compiler.rules.lark import to_lark
from grammar_cache.compiler.rules.model import MAX_SPACE, Builder, any_orders
from grammar_cache.compiler.rules.strings import escaped
from grammar_cache.compiler.schema.plain import plain_schema
from grammar_cache.compiler.sources import from_rules
from grammar_cache.compiler.sources.source import Source, refusing
from grammar_cache.compiler.sources.strings import LlguidanceTrials, xgrammar_can_enforce
from grammar_cache.compiler.sources.tag_grammars import TagGrammars
from grammar_cache.compiler.tags import formats, wellformed
from grammar_cache.compiler.tags.frame import FrameRules, NeedsXgrammar
from grammar_cache.constraint import Constraint, ServerTag
from grammar_cache.engines.engines import Engines
from grammar_cache.errors import InvalidConstraint

# xgrammar's own converter cannot be told to write one line, only to keep its runs short.
_NATIVE_SPACE = 2
# It shares nothing between schemas, and each constrained string costs it up to half a second.
_MAX_DETAILED_SCHEMAS = 16
_MAX_SHORT_LITERALS = 32_768


def of_tag(constraint: Constraint, engines: Engines) -> Iterator[Source]:
    root = json.loads(constraint.text)["format"]
    wellformed.check(root)
    named = _named_tokens(root, constraint.server_tag, engines)
    return (source._replace(named_tokens=named) for source in _sources(root, constraint, engines))


def _sources(root: formats.Format, constraint: Constraint, engines: Engines) -> Iterator[Source]:
    server_tag = constraint.server_tag
    grammars = TagGrammars(engines.vocabulary, in_strings=set(server_tag.escaped))
    for_xgrammar, predicted = _for_xgrammar(root, constraint, engines, grammars)
    try:
        for_llguidance, has_any_order = _for_llguidance(root, constraint, engines, grammars)
    except NeedsXgrammar:
        yield for_xgrammar
        return
    enforces_as_much = set(for_xgrammar.checked_after) <= set(for_llguidance.checked_after)
    # xgrammar scans the vocabulary for each character of a raw string's end: a second in all.
    has_raw_strings = server_tag.arguments and server_tag.notation.inside.string
    if has_any_order:
        for_xgrammar = for_xgrammar._replace(handicap_ms=math.inf)  # It fixes the schema's order.
    suits_xgrammar = enforces_as_much and not (has_raw_strings or has_any_order)
    if suits_xgrammar and predicted.is_quick:
        yield from (for_xgrammar, for_llguidance)
    else:
        yield for_llguidance
        if predicted.compile_ms <= cost.MAX_COMPILE_MS:
            yield for_xgrammar


def _for_llguidance(
    root: formats.Format, constraint: Constraint, engines: Engines, grammars: TagGrammars
) -> tuple[Source, bool]:
    """Return the source, and whether some object's members come in any order."""
    can_enforce = LlguidanceTrials(engines).can_enforce
    values = JsonRules(constraint, can_enforce)
    start = FrameRules(values, constraint, grammars.for_llguidance).whole(root).rule
    rules, checked_after = values.finish([start])
    short = from_rules.has_short_forced_text(rules)
    source = Source(to_lark(rules, start), checked_after, (), short, grammars.handicap_ms)
    return source, bool(any_orders(rules))


def _for_xgrammar(
    root: formats.Format, constraint: Constraint, engines: Engines, grammars: TagGrammars
) -> tuple[Source, cost.Cost]:
    tag = {"type": "structural_tag", "format": copy.deepcopy(root)}
    values = JsonRules(constraint, xgrammar_can_enforce, xgrammar_only=True)
    # No tag can contain its own hash, so this text is found only where it was put.
    marker = hashlib.sha256(constraint.text.encode()).hexdigest()[:24]
    roots: list[int] = []
    of_converter: list[CheckedAfter] = []
    is_bounded = True
    forms = list(formats.walk(tag["format"]))
    schemas = sum("json_schema" in form for _, form in forms)
    for pointer, form in forms:
        rule = None
        if formats.is_ordinary_json(form, constraint):
            rule = values.add(form["json_schema"], f"{pointer}/json_schema").rule
        elif "json_schema" in form:
            of_converter += _hand_to_converter(form, pointer, constraint, schemas)
        elif form["type"] == "regex":
            is_in_string = pointer in grammars.in_strings
            rule = _regex_rule(form["pattern"], f"{pointer}/pattern", values.builder, is_in_string)
        elif form["type"] == "grammar":
            rule = grammars.for_xgrammar(form, pointer, values)
        if rule is not None:
            roots.append(rule)
            form.clear()
            form.update(type="const_string", value=f"{marker}{rule}")
        is_bounded &= "json_schema" not in form and form["type"] not in ("grammar", "repeat")
        formats.number_tokens(form, pointer, engines.vocabulary)
    rules, checked_after = values.finish(roots)
    with refusing("`structural_tag`"):
        frame = with_exact_escapes(str(xgrammar.Grammar.from_structural_tag(tag)))
        frame = re.sub(f'"{marker}(\\d+)"', lambda found: rule_name(int(found[1])), frame)
        grammar = xgrammar.Grammar.from_ebnf(frame + to_ebnf(rules))
    own = cost.of_rules(rules)
    frame_edges = sum(map(len, re.findall(r'"(?:[^"\\]|\\.)*"', frame)))
    predicted = own._replace(
        edges=own.edges + frame_edges, rules=own.rules + frame.count("TagDispatch") + 2
    )
    texts = (text for _, form in formats.walk(tag["format"]) for text in formats.literals(form))
    is_bounded &= sum(map(len, texts)) <= _MAX_SHORT_LITERALS
    short = is_bounded and from_rules.has_short_forced_text(rules)
    return Source(grammar, (*checked_after, *of_converter), short_forced_text=short), predicted


def _hand_to_converter(
    form: formats.Format, pointer: str, constraint: Constraint, schemas: int
) -> list[CheckedAfter]:
    """Change the format for xgrammar's converter, which alone has XML styles and some options."""
    if form["type"] == "qwen_xml_parameter":
        form.update(type="json_schema", style="qwen_xml")
    where = f"{pointer}/json_schema"
    values = JsonRules(constraint)
    # This refuses an unsatisfiable schema.
    values.finish([values.add(form["json_schema"], where).rule])
    bare = schemas > _MAX_DETAILED_SCHEMAS or form.get("style") == "minimax_m3_xml"
    form["json_schema"], checked_after = plain_schema(
        form["json_schema"], where, values.normal_form, bare_strings=bare
    )
    if form.get("max_whitespace_cnt") is None:
        form["max_whitespace_cnt"] = (
            _NATIVE_SPACE if constraint.disable_any_whitespace else MAX_SPACE // 4
        )
    if form.get("any_order"):
        checked_after.append(CheckedAfter(where, "required"))
    return checked_after


def _regex_rule(source: str, pointer: str, builder: Builder, is_in_string: bool) -> int:
    language = from_rules.regex_language(source, pointer)
    if not is_plain(language):
        raise InvalidConstraint(
            "the regex has a lookahead, which a structural tag cannot enforce", pointer
        )
    return builder.choice((escaped(language) if is_in_string else language,)).rule


def _named_tokens(root: formats.Format, tag: ServerTag, engines: Engines) -> tuple[int, ...]:
    forms = [form for _, form in formats.walk(root)]
    wanted = [token for form in forms for token in formats.tokens(form)]
    texts = [text for form in forms for text in formats.literals(form)]
    texts += tag.markers
    texts += [token for token in wanted if isinstance(token, str)]
    numbers = {token for token in wanted if isinstance(token, int)}
    by_number = numbers.intersection(engines.vocabulary.special_tokens)
    return tuple(sorted({*tokens_named_in(texts, engines.vocabulary), *by_number}))
