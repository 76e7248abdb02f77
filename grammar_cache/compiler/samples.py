"""Sample answers, judged by a compiled grammar and by the final check."""

import json
import re
from collections.abc import Sequence

from grammar_cache.artifact import Artifact
from grammar_cache.check import SampleVerdict, Violation, build_validator
from grammar_cache.constraint import Constraint, may_be_verbatim
from grammar_cache.engines.engines import Engines
from grammar_cache.engines.verbatim import Sources, VerbatimMatcher

_JSON_STRING = re.compile(r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+"')
_ENDS_EARLY = Violation("", "the text ends before the constraint is satisfied")


class GrammarValidator:
    """A text is judged by feeding its tokens to the grammar."""

    def __init__(self, artifact: Artifact, engines: Engines, is_verbatim: bool = False) -> None:
        """There is no request, so a verbatim string may quote the sample's own strings."""
        self._engines = engines
        self._is_verbatim = is_verbatim
        self._grammar = engines.load(artifact)
        tokens = engines.vocabulary.tokens
        self._named = {
            tokens[token].decode(errors="replace"): token for token in artifact.named_tokens
        }
        names = sorted(filter(None, self._named), key=len, reverse=True)
        self._splitter = re.compile(f"({'|'.join(map(re.escape, names)) or '(?!)'})")

    def violation(self, text: str, before: str = "", after: str = "") -> Violation | None:
        """Judge the text between the markup `before` and `after`, which no message shows."""
        vocabulary = self._engines.vocabulary
        matcher = self._grammar.matcher(vocabulary.stop_tokens)
        if self._is_verbatim:
            strings = [json.loads(found) for found in _JSON_STRING.findall(text)]
            matcher = VerbatimMatcher(matcher, Sources(strings, self._engines.index, None))
        taken = bytearray()
        for piece in self._splitter.split(before + text + after):
            if piece in self._named and matcher.accept(self._named[piece]):
                taken += piece.encode()
                continue
            expected = len(taken) + len(piece.encode(errors="surrogatepass"))
            for token in self._engines.encode(piece):
                if not matcher.accept(token):
                    break
                taken += vocabulary.tokens[token]
            if len(taken) != expected:
                at = max(len(taken.decode(errors="ignore")) - len(before), 0)
                if at >= len(text):
                    return _ENDS_EARLY
                found = f"{text[at : at + 20]!r} at character {at + 1}"
                return Violation("", f"the constraint does not allow {found}")
        return None if matcher.accept(vocabulary.stop_tokens[0]) else _ENDS_EARLY


def judge_samples(
    constraint: Constraint, artifact: Artifact, engines: Engines, samples: Sequence[str]
) -> list[SampleVerdict]:
    if not samples:
        return []
    grammar = GrammarValidator(artifact, engines, may_be_verbatim(constraint.text))
    validator = build_validator(constraint, engines.vocabulary)
    return [
        SampleVerdict(grammar.violation(text) is None, validator.violation(text) is None)
        for text in samples
    ]
