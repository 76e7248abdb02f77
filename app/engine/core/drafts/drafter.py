"""One sequence's drafter. It leaves the matcher as it found it."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from math import prod

from app.engine.core.drafts.candidates import Candidates, find_candidates
from app.engine.core.drafts.move_counts import GrammarMoveCounts, Move
from app.engine.core.drafts.position import PUNCTUATION, Position
from app.engine.core.drafts.source import Source
from app.engine.core.forced_text import Speller, trying
from grammar_cache.engines.matcher import Matcher

# Values are copied from this much of the prompt's end, which bounds each search.
_PROMPT_TOKENS = 4096
# A wrong guess takes the tokens drafted after it along: usually a key and its punctuation.
_TOKENS_LOST_WITH_A_GUESS = 4
# Even certain text takes a step now and then, since a draft has an end.
_CERTAIN_TOKENS_PER_STEP = 8
_NEWEST_TOKEN_WEIGHT = 0.1


def paying_length(chances: Sequence[float], step_share: float) -> int:
    """Return how many guesses of a chain to draft. The last chance is for the token after them.

    A rejected token wastes its arithmetic. An accepted one lets the model sample the next, which is
    worth a step only where that one is in doubt: a certain one could be drafted next time.
    """
    joint, gain, best = 1.0, 0.0, (0.0, 0)
    for length, (chance, following) in enumerate(pairwise(chances), 1):
        joint *= chance
        to_guess_it = (1 - following) * (step_share + _TOKENS_LOST_WITH_A_GUESS)
        worth = min(step_share, to_guess_it + step_share / _CERTAIN_TOKENS_PER_STEP)
        gain += joint * worth - (1 - joint)
        best = max(best, (gain, length))
    return best[1]


class Drafter:
    def __init__(
        self,
        matcher: Matcher,
        speller: Speller,
        counts: GrammarMoveCounts,
        prompt_tokens: Sequence[int],
        stop_tokens: Collection[int],
        prefix: Sequence[int] = (),
    ) -> None:
        self._matcher = matcher
        self._speller = speller
        self._counts = counts
        self._stop_tokens = stop_tokens
        texts = speller.texts
        prompt = (texts[token] for token in prompt_tokens[-_PROMPT_TOKENS:] if token < len(texts))
        self._source = Source(b"".join(prompt))
        self._position = Position().after(b"".join(texts[token] for token in prefix))
        self.hit_rate = 1.0
        """This share of the latest tokens were the drafter's first guess."""

    def propose(self, limit: int, step_share: float) -> list[int]:
        """Return the likeliest next tokens, as far as they pay.

        `step_share` is what one more step would cost this sequence, in drafted tokens.
        """
        position, chances = self._position, []
        with trying(self._matcher) as draft:
            while True:
                token, chance = self._likeliest(self._candidates(position))
                is_possible = token is not None and draft.accept(token)
                chances.append(chance * is_possible)
                if token is None or len(chances) > limit or prod(chances) * (1 + step_share) < 1:
                    break
                position = self._after(position, token)
        return draft.tokens[: paying_length(chances, step_share)]

    def observe(self, tokens: Sequence[int]) -> None:
        """Learn from new tokens, which the matcher has not taken yet."""
        with trying(self._matcher) as trial:
            for token in tokens:
                candidates = self._candidates(self._position)
                if not trial.accept(token) or token in self._stop_tokens:
                    return
                is_hit = self._likeliest(candidates)[0] == token
                self.hit_rate += _NEWEST_TOKEN_WEIGHT * (is_hit - self.hit_rate)
                self._learn(candidates, token)
                self._advance(token)

    def _advance(self, token: int) -> None:
        before, self._position = self._position, self._after(self._position, token)
        if before.in_string and _ends_value(before, self._position):
            self._source.add(before.word)

    def _after(self, before: Position, token: int) -> Position:
        after = before.after(self._speller.texts[token])
        if not _ends_value(before, after):
            return after
        cursor = self._source.cursor_after(before.word, before.cursor)
        return after._replace(cursor=cursor or before.cursor)

    def _candidates(self, position: Position) -> Candidates:
        return find_candidates(self._matcher, position, self._source, self._speller)

    def _likeliest(self, candidates: Candidates) -> tuple[int | None, float]:
        chances = self._counts.chances(candidates.kind, candidates.place, candidates.prior)
        best: tuple[int | None, float] = (None, 0.0)
        for move, chance in chances.items():
            token = candidates.tokens.get(move) if isinstance(move, str) else move
            if token is not None and chance > best[1]:
                best = (token, chance)
        return best

    def _learn(self, candidates: Candidates, token: int) -> None:
        text = self._speller.texts[token]
        at_choice = self._position.after(text[: len(candidates.forced)])
        chose_content = self._position.after(text).content_bytes > at_choice.content_bytes
        move: Move = "other" if chose_content else token
        move = next((name for name, known in candidates.tokens.items() if known == token), move)
        is_general = isinstance(move, str) or not text.strip(PUNCTUATION)
        self._counts.count(candidates.kind, candidates.place, move, is_general=is_general)


def _ends_value(before: Position, after: Position) -> bool:
    return bool(before.word and not (before.expects_key or after.word))
