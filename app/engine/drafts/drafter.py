"""One sequence's drafter. It leaves the matcher as it found it."""

from collections.abc import Collection, Sequence

from app.engine.drafts.candidates import Candidates, find_candidates
from app.engine.drafts.move_counts import GrammarMoveCounts, Move
from app.engine.drafts.position import PUNCTUATION, Position
from app.engine.forced_text import MAX_FORCED_TOKENS, Speller, trying
from grammar_cache.engines.interface import Matcher

# Values are copied from this much of the prompt's end, which bounds each search.
_PROMPT_TOKENS = 4096


class Drafter:
    def __init__(
        self,
        matcher: Matcher,
        speller: Speller,
        counts: GrammarMoveCounts,
        prompt_tokens: Sequence[int],
        stop_tokens: Collection[int],
    ) -> None:
        self._matcher = matcher
        self._speller = speller
        self._counts = counts
        self._stop_tokens = stop_tokens
        texts = speller.texts
        self._prompt = b"".join(texts[t] for t in prompt_tokens[-_PROMPT_TOKENS:] if t < len(texts))
        self._position = Position()

    def propose(self, limit: int, threshold: float) -> list[int]:
        """The likeliest next tokens, for as long as their joint chance reaches the threshold."""
        position, chance = self._position, 1.0
        with trying(self._matcher) as draft:
            while len(draft.tokens) < limit:
                token, token_chance = self._likeliest(self._candidates(position))
                chance *= token_chance
                if token is None or chance < threshold or not draft.accept(token):
                    break
                position = position.after(self._speller.texts[token])
        return draft.tokens

    def observe(self, tokens: Sequence[int]) -> list[int] | None:
        """Learn from tokens that the matcher is about to get.

        Returns the rest of the answer, if after them only one text is left.
        """
        with trying(self._matcher) as trial:
            for token in tokens:
                candidates = self._candidates(self._position)
                if not trial.accept(token) or token in self._stop_tokens:
                    return None
                self._learn(candidates, token)
                self._position = self._position.after(self._speller.texts[token])
            run = self._speller.forced_run(self._matcher, self._stop_tokens, MAX_FORCED_TOKENS)
        return run.tokens if run.ends_answer else None

    def _candidates(self, position: Position) -> Candidates:
        return find_candidates(self._matcher, position, self._prompt, self._speller)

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
