"""Strings that can only be pieces of the request's text."""

import json
import re
from random import Random

import numpy as np
import pytest

from grammar_cache.check.verbatim import collapse, quoting
from grammar_cache.compiler.samples import judge_samples
from grammar_cache.engines.pieces import Pieces
from grammar_cache.engines.verbatim import Sources, VerbatimMatcher
from grammar_cache.errors import InvalidConstraint
from grammar_cache.partial.places import Places
from grammar_cache.partial.spans import Span, find_spans
from tests.grammar_cache.support import LIFTED, Compiled, dumps, record

TEXT = {"type": "string"}
PIECE = {**TEXT, "x-verbatim": True}
MESSAGES = ['Zoë said "go\\on"\n\tat 5 € 🚂\x01.', "Rail to Ely", "1\xa0274,00 C:\\new,\r\nnext"]
MESSAGES += ["$8.20 (x) #4 -5 /"]
SCHEMA = record(a=PIECE, free=TEXT, b={"anyOf": [{"$ref": "#/properties/a"}, {"type": "null"}]})


class Quoting(Compiled):
    def matcher(self):
        return VerbatimMatcher(super().matcher(), Sources(MESSAGES, self.engines.index, None))

    def allows(self, text):
        """A character at a time, through the masks."""
        matcher = self.matcher()
        for token in (token for each in text for token in self.engines.encode(each)):
            is_allowed = token in self.allowed(matcher)
            assert matcher.accept(token) == is_allowed
            if not is_allowed:
                return False
        return matcher.can_stop()


@pytest.fixture(scope="module", params=["xgrammar", "llguidance"])
def compiled(request, engines):
    return Quoting.on(request.param, SCHEMA, engines)


def test_each_piece_can_be_written(compiled):
    text, rng = MESSAGES[0], Random(0)
    for start in range(len(text)):
        piece = text[start : rng.randint(start, len(text))]
        assert compiled.allows(dumps({"a": piece, "free": "Oslo", "b": "to Ely"})), piece
    assert compiled.allows(dumps({"a": text, "free": "", "b": None}))


@pytest.mark.parametrize("other", ["Oslo", "rail", "Rail to Ely.", ".Rail", "n\t", "u0001", "\\\\"])
def test_no_other_string_can(compiled, other):
    assert not compiled.allows(dumps({"a": other, "free": "", "b": None}))
    assert not compiled.allows(dumps({"a": "", "free": "", "b": other}))


@pytest.mark.parametrize("flags", [{}, LIFTED])
def test_whatever_the_masks_allow_is_a_piece(engines, flags):
    compiled, rng = (
        Quoting.of({"json": SCHEMA | {"additionalProperties": False}, **flags}, engines),
        Random(0),
    )
    answers = list(filter(None, (compiled.walk(rng) for _ in range(30))))
    pieces = [json.loads(answer)[name] or "" for answer in answers for name in "ab"]
    assert any(pieces) and not compiled.checked_after
    assert all(
        any(collapse(piece) in collapse(message) for message in MESSAGES) for piece in pieces
    )


@pytest.mark.parametrize("piece", ["Rail to Ely", "$8.20", "(x)", "#4", "-5", "/", ""])
def test_the_usual_tokens_are_allowed_and_no_mark_is_forced(compiled, piece):
    """A tokenizer joins the opening quote to punctuation, and the model knows no other spelling."""
    matcher, masks = compiled.matcher(), []
    for token in compiled.engines.encode(dumps({"a": piece, "free": "x", "b": piece})):
        assert b"\x01" not in matcher.forced_bytes()
        masks.append(compiled.allowed(matcher))
        assert token in masks[-1] and matcher.accept(token)
    assert matcher.can_stop()
    for mask in reversed(masks):
        matcher.rollback(1)
        assert compiled.allowed(matcher) == mask


def test_a_token_that_opens_the_string_cannot_leave_the_text(compiled):
    matcher = compiled.matcher()
    *before, opening = compiled.engines.encode('{"a": "%')
    assert compiled.engines.vocabulary.tokens[opening] == b' "%'
    assert all(map(matcher.accept, before))
    assert opening not in compiled.allowed(matcher) and not matcher.accept(opening)


def test_other_keywords_hold_beside_it(engines):
    short = Quoting.of({"json": {**PIECE, "maxLength": 4}}, engines)
    assert short.allows('"Rail"') and not short.allows('"Rail "') and not short.checked_after
    digit = Quoting.of({"json": {**PIECE, "pattern": r"^\d"}}, engines)
    assert digit.allows('"5 €"') and not digit.allows('"6"') and not digit.allows('"at"')
    assert digit.checked_after == [("", "x-verbatim")]


def test_the_final_check_holds_it_too(compiled):
    with quoting(MESSAGES):
        assert compiled.is_valid(dumps({"a": "Ely", "free": "Oslo", "b": None}))
        assert not compiled.is_valid(dumps({"a": "Oslo", "free": "", "b": None}))


def test_a_sample_has_no_request_to_be_held_to(compiled):
    sample = dumps({"a": "$5 in Oslo", "free": "", "b": "Å\n"})
    (verdict,) = judge_samples(compiled.constraint, compiled.artifact, compiled.engines, [sample])
    assert verdict.accepted and verdict.valid


def test_a_span_counts_code_points_and_prefers_whole_words():
    text = dumps({"a": "🚂", "free": "Ely", "b": "on"})
    spans = find_spans(text, Places(SCHEMA), {1: "é 🚂", 3: "onto, on"})
    assert spans == {"/a": Span(1, 2, 3), "/b": Span(3, 6, 8)}


def test_its_value_is_true_or_false(engines):
    assert Compiled.of({"json": {**TEXT, "x-verbatim": False}}, engines).accepts('"any"')
    with pytest.raises(InvalidConstraint, match="`x-verbatim` must be true or false"):
        Compiled.of({"json": {**TEXT, "x-verbatim": "yes"}}, engines)


@pytest.mark.parametrize("space", [" ", "\xa0", "\u202f", "\u3000", "\n", "\r\n", " \t ", "\x0b"])
def test_any_run_of_white_space_matches_any_other(compiled, space):
    pieces = {"a": f"1{space}274,00{space}", "free": "", "b": f"{space}to{space}Ely"}
    for text in (dumps(pieces), json.dumps(pieces)):
        assert compiled.allows(text)
        with quoting(MESSAGES):
            assert compiled.is_valid(text)
    for other in ("1274", f"Ra{space}il", f"Ely{space}", f"C:{space}ew"):
        text = dumps(pieces | {"a": other})
        assert not compiled.allows(text)
        with quoting(MESSAGES):
            assert not compiled.is_valid(text)


def test_white_space_cannot_go_on_for_ever(compiled, engines):
    assert not compiled.allows(dumps({"a": "Rail" + " " * 17, "free": "", "b": None}))
    column = Pieces(["a" + " " * 40 + "b"], engines.index, None)
    progress = column.start
    for byte in b"a" + b" " * 40 + b"b":
        progress = column.after(progress, bytes([byte]))
    assert not progress.has_strayed


@pytest.mark.parametrize("raw_end", [None, "\n</parameter>"])
@pytest.mark.parametrize("piece", ["1 274,00 C:\\new,\nnext", "1\u2009274", 'said\n\n"go\\on"  at'])
def test_the_mask_has_the_tokens_that_keep_a_piece(engines, raw_end, piece):
    pieces, texts = Pieces(MESSAGES, engines.index, raw_end), engines.vocabulary.tokens
    spelled, progress = piece + raw_end if raw_end else dumps(piece)[1:], pieces.start
    for token in engines.encode(spelled):
        bits = np.unpackbits(pieces.allowed(progress).view(np.uint8), bitorder="little")
        assert bits[token], texts[token]
        for other in np.flatnonzero(bits):
            following = pieces.after(progress, texts[other])
            assert following is None or not following.has_strayed, texts[other]
        progress = pieces.after(progress, texts[token])
    assert progress is None


def with_spans_marked(message, answer):
    schema = record(**{key: {"x-verbatim": True, "items": PIECE} for key in answer})
    spans = find_spans(dumps(answer), Places(schema), {0: message})
    for pointer, span in sorted(spans.items(), key=lambda item: -item[1].start):
        inside = message[span.start : span.end]
        message = f"{message[: span.start]}[{pointer}={inside}]{message[span.end :]}"
    return message


@pytest.mark.parametrize(
    ("marked", "answer"),
    [
        ("To:\r\n  [/to=Ely\r\n   East\xa0End]\n\n.", {"to": "Ely East End"}),
        ("a  b [/to=Ely East]", {"to": "Ely\n East"}),
        ("Subtotal: 9.50\nTax: 0\nTotal: [/total=9.50]\nCash: 9.50", {"total": "9.50"}),
        ("SUB TOTAL 9.50\nTOTAL (INCL. VAT) [/total=9.50]", {"total": "9.50"}),
        ("Sub-total\n$9.50\nTotal\n$[/total=9.50]", {"total": "9.50"}),
        ("Subtotal 9.50, to pay [/total=9.50]", {"total": "9.50"}),
        ("Total [/total=9]\nSub total [/sub_total=9]", {"sub_total": "9", "total": "9"}),
        ("Due date 1 May\nShip date [/shipDate=1 May]", {"shipDate": "1 May"}),
        ("Netto [/net=9] Summe [/gross=9]", {"net": "9", "gross": "9"}),
        ("Tea 2\n[/item=Cake] [/price=2]", {"item": "Cake", "price": "2"}),
        ("9.50, 1,9 and [/n=9].", {"n": "9"}),
        ("[/x/0=ha], [/x/1=ha]", {"x": ["ha", "ha"]}),
    ],
)
def test_a_span_is_the_occurrence_that_the_value_means(marked, answer):
    message = re.sub(r"\[/[\w/]+=|\]", "", marked)
    assert with_spans_marked(message, answer) == marked
