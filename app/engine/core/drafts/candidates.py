"""Listing what could come next at one place in an answer, before anything is known of the model."""

import re
from collections.abc import Hashable, Mapping
from itertools import chain, islice
from typing import NamedTuple

from app.engine.core.drafts.move_counts import Move
from app.engine.core.drafts.position import PUNCTUATION, Position
from app.engine.core.drafts.source import LOOKAHEAD_BYTES, Source
from app.engine.core.forced_text import Speller, trying
from grammar_cache.engines.matcher import Matcher

_STRING_ENDS = (b'",', b'"}', b'"]', b'"')
_VALUE_ENDS = (b",", b"}", b"]")
_PROPERTY = re.compile(rb'"([^"\\]{1,48})": ?\{')
_LINE_BREAK = re.compile(rb" *[\r\n\t]\s*")
_MAX_KEYS_TRIED = 48
_SHAPES = bytes.maketrans(
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789" + bytes(range(128, 256)),
    b"A" * 26 + b"a" * 26 + b"0" * 10 + b"a" * 128,
)


class Candidates(NamedTuple):
    forced: bytes
    kind: Hashable
    """Counts under this key are shared by all grammars."""
    place: Hashable
    """Counts under this key are shared by the answers to one grammar."""
    tokens: Mapping[str, int]
    prior: Mapping[Move, float]


def find_candidates(
    matcher: Matcher, position: Position, source: Source, speller: Speller
) -> Candidates:
    if forced := matcher.forced_bytes()[:LOOKAHEAD_BYTES]:
        return _before_null(forced, matcher, position, speller) or _in_forced_text(forced, speller)
    if position.word and not position.expects_key:
        return _in_value(matcher, position, source, speller)
    if position.in_string and position.expects_key:
        return _in_key(matcher, position, source, speller)
    kind = ("between", position.in_string, position.expects_key, position.brackets[-1:])
    tokens = {} if position.expects_key else _value_starts(matcher, position, source, speller)
    return Candidates(b"", (*kind, *tokens), (position.key, position.brackets), tokens, {})


def _value_starts(
    matcher: Matcher, position: Position, source: Source, speller: Speller
) -> dict[str, int]:
    """In the prompt, a value often follows the one that was copied last, or its own key."""
    tokens = {}
    after_key = source.cursor_after(position.key, position.cursor)
    for move, cursor in (("next", position.cursor), ("labelled", after_key)):
        starts = filter(None, map(speller.first_token, source.words_at(cursor)))
        if token := next((start for start in starts if _is_allowed(start, matcher)), None):
            tokens[move] = token
    return tokens


def _in_forced_text(forced: bytes, speller: Speller) -> Candidates:
    """The text is certain, and only its split into tokens is not."""
    rest = forced.lstrip(PUNCTUATION)
    kind = ("forced", forced[: len(forced) - len(rest)][:4], bool(rest))
    token = speller.first_token(forced)
    if token is None:
        return Candidates(forced, kind, forced, {}, {})
    # The last forced token may well merge with what follows it.
    chance = 0.6 if speller.texts[token] == forced else 0.9
    return Candidates(forced, kind, forced, {"usual": token}, {"usual": chance})


def _before_null(
    forced: bytes, matcher: Matcher, position: Position, speller: Speller
) -> Candidates | None:
    """Offer `null` at the space after a key whose value may be null."""
    token = speller.first_token(b" null") if forced == b" " and not position.in_string else None
    if token is None or not _is_allowed(token, matcher):
        return None
    return Candidates(forced, ("nullable", position.after_null), position.key, {"null": token}, {})


def _is_allowed(token: int, matcher: Matcher) -> bool:
    with trying(matcher) as trial:
        return trial.accept(token)


def _in_key(matcher: Matcher, position: Position, source: Source, speller: Speller) -> Candidates:
    """Where several keys may come, a model tends to follow the schema that its prompt shows."""
    text = source.text
    last = max(text.find(b'"%b": {' % position.key), 0)
    names = chain(_PROPERTY.finditer(text, last), _PROPERTY.finditer(text, 0, last))
    tokens = {}
    for name in (found[1] for found in islice(names, _MAX_KEYS_TRIED)):
        if name.startswith(position.word):
            spelled = speller.spell(name[len(position.word) :] + b'":')
            with trying(matcher) as trial:
                if spelled and all(map(trial.accept, spelled)):
                    tokens["copy"] = spelled[0]
                    break
    kind = ("key", bool(position.word))
    return Candidates(b"", kind, position.key, tokens, {"copy": 0.7} if tokens else {})


def _in_value(matcher: Matcher, position: Position, source: Source, speller: Speller) -> Candidates:
    """A value either ends, or goes on as it does earlier in the same request."""
    tokens = {}
    for end in _STRING_ENDS if position.in_string else _VALUE_ENDS:
        if (token := speller.first_token(end)) is not None and _is_allowed(token, matcher):
            tokens["usual"] = token
            break
    following = source.following(position.word, position.cursor)
    if (token := speller.first_token(_LINE_BREAK.sub(b" ", following))) is not None:
        tokens["copy"] = token
    shape = following[:2].translate(_SHAPES)
    shape = shape[:1] if shape[:1].isalnum() else shape
    goes_on = shape[-1:] in (b"A", b"0") or shape == b"a"
    prior: dict[Move, float] = {}
    if following:
        prior = {"copy": 0.7, "usual": 0.1} if goes_on else {"copy": 0.2, "usual": 0.5}
    words = min(position.word.count(b" "), 3)
    return Candidates(
        b"", ("value", position.in_string, shape), (position.key, words), tokens, prior
    )
