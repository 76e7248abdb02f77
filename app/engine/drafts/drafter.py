"""One sequence's drafter. It leaves the matcher as it found it."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from app.engine.drafts.habits import GrammarHabits, Move
from app.engine.drafts.position import PUNCTUATION, Position
from app.engine.drafts.situation import Situation, Speller, read_situation
from grammar_cache.engines.interface import Matcher

# Values are copied from this much of the prompt's end, which bounds each search.
_PROMPT_TOKENS = 4096
_MAX_ENDING_TOKENS = 64


def least_chance(batch_size: int, step_cost_tokens: float) -> float:
    """The chance of acceptance from which a drafted token pays.

    Accepted, it saves its sequence's share of a step's fixed cost. Rejected, it wastes one
    token's arithmetic.
    """
    return batch_size / (batch_size + step_cost_tokens)


class Drafter:
    def __init__(
        self,
        matcher: Matcher,
        speller: Speller,
        habits: GrammarHabits,
        prompt_tokens: Sequence[int],
        stop_tokens: Collection[int],
    ) -> None:
        self._matcher = matcher
        self._speller = speller
        self._habits = habits
        self._stop_tokens = stop_tokens
        texts = speller.texts
        self._prompt = b"".join(texts[t] for t in prompt_tokens[-_PROMPT_TOKENS:] if t < len(texts))
        self._position = Position()

    def propose(self, limit: int, threshold: float) -> list[int]:
        """The likeliest next tokens, for as long as their joint chance reaches the threshold."""
        position, chance = self._position, 1.0
        with self._trial() as draft:
            while len(draft) < limit:
                token, token_chance = self._likeliest(self._situation(position))
                chance *= token_chance
                if token is None or chance < threshold or not self._try(token, draft):
                    break
                position = position.after(self._speller.texts[token])
        return draft

    def observe(self, tokens: Sequence[int]) -> list[int] | None:
        """Learn from tokens that the matcher is about to get.

        Returns the rest of the answer, if after them only one text is left.
        """
        with self._trial() as tried:
            for token in tokens:
                situation = self._situation(self._position)
                if not self._try(token, tried) or token in self._stop_tokens:
                    return None
                self._learn(situation, token)
                self._position = self._position.after(self._speller.texts[token])
            while len(tried) - len(tokens) < _MAX_ENDING_TOKENS and (
                forced := self._matcher.forced_bytes()
            ):
                spelled = self._speller.first_token(forced[:32])
                if spelled is None or not self._try(spelled, tried):
                    return None
            return tried[len(tokens) :] if self._can_only_stop() else None

    def _situation(self, position: Position) -> Situation:
        return read_situation(self._matcher, position, self._prompt, self._speller)

    def _likeliest(self, situation: Situation) -> tuple[int | None, float]:
        chances = self._habits.chances(situation.kind, situation.place, situation.prior)
        best: tuple[int | None, float] = (None, 0.0)
        for move, chance in chances.items():
            token = situation.tokens.get(move) if isinstance(move, str) else move
            if token is not None and chance > best[1]:
                best = (token, chance)
        return best

    def _learn(self, situation: Situation, token: int) -> None:
        text = self._speller.texts[token]
        at_choice = self._position.after(text[: len(situation.forced)])
        chose_content = self._position.after(text).content_bytes > at_choice.content_bytes
        move: Move = "other" if chose_content else token
        move = next((name for name, known in situation.tokens.items() if known == token), move)
        is_general = isinstance(move, str) or not text.strip(PUNCTUATION)
        self._habits.count(situation.kind, situation.place, move, is_general=is_general)

    def _can_only_stop(self) -> bool:
        if not self._matcher.can_stop():
            return False
        mask = np.empty(-(-len(self._speller.texts) // 32), np.int32)
        self._matcher.fill_mask(mask)
        return int(np.bitwise_count(mask.view(np.uint32)).sum()) == len(self._stop_tokens)

    def _try(self, token: int, tried: list[int]) -> bool:
        if accepted := self._matcher.accept(token):
            tried.append(token)
        return accepted

    @contextmanager
    def _trial(self) -> Iterator[list[int]]:
        tried: list[int] = []
        try:
            yield tried
        finally:
            self._matcher.rollback(len(tried))
