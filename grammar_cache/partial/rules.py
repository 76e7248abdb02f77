"""Turning a constraint into rules for the Earley parser, which has no engine's limits to suit."""

import json

from grammar_cache.compiler.grammars.model import Unreadable, names_tokens
from grammar_cache.compiler.grammars.reading import add_productions, read
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.patterns import whole_match
from grammar_cache.compiler.rules.json_values import JsonRules
from grammar_cache.compiler.rules.model import Ref, Rules
from grammar_cache.compiler.tags import formats
from grammar_cache.compiler.tags.frame import FrameRules, NeedsXgrammar
from grammar_cache.constraint import Constraint
from grammar_cache.errors import InvalidConstraint
from grammar_cache.vocabulary import Vocabulary


def rules_of(constraint: Constraint, vocabulary: Vocabulary) -> tuple[Rules, int]:
    """Return the rules and the root rule. The constraint must have compiled."""
    try:
        values, root = _add(constraint, vocabulary)
    except (NeedsXgrammar, Unreadable):
        raise InvalidConstraint(
            '`railbed.on_limit: "close"` cannot find the end of this constraint. It takes no '
            "grammar in an engine's own dialect or with tokens, no XML style, and no custom tool "
            "with a format."
        ) from None
    return values.finish([root.rule])[0], root.rule


def _add(constraint: Constraint, vocabulary: Vocabulary) -> tuple[JsonRules, Ref]:
    tag = json.loads(constraint.text) if constraint.kind == "structural_tag" else {}
    values = JsonRules(constraint, marks_verbatim=False)

    def add_grammar(text: str, pointer: str) -> Ref:
        productions = read(text, pointer, vocabulary).productions
        if names_tokens(productions):
            raise NeedsXgrammar
        return add_productions(productions, values)

    def add_tags_grammar(pointer: str, end: rx.Regular, _: JsonRules) -> Ref:
        text = dict(formats.walk(tag["format"]))[pointer]["grammar"]
        return values.builder.choice((add_grammar(text, f"{pointer}/grammar"), end))

    match constraint.kind:
        case "json":
            return values, values.add(json.loads(constraint.text))
        case "regex":
            return values, values.builder.choice((whole_match(constraint.text).expression,))
        case "choice":
            return values, values.builder.choice((rx.any_text_of(json.loads(constraint.text)),))
        case "grammar":
            return values, add_grammar(constraint.text, "")
    if constraint.server_tag.escaped:
        raise NeedsXgrammar
    frame = FrameRules(values, constraint, add_tags_grammar, backs_up=True)
    return values, frame.whole(tag["format"])
