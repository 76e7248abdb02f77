"""Measuring what this engine's steps cost, to tell whether a draft or a jump pays."""

from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np

_KEPT_PER_SHAPE = 9
# The median of fewer could be a first step of its shape, which may have compiled kernels.
_NEEDED_PER_SHAPE = 3
_STEPS_BETWEEN_FITS = 16
# Where tokens are all but free, as in a GPU's small batches, noise decides the ratio.
_MAX_STEP_TOKENS = 1000
_NEWEST_OFFER_WEIGHT = 0.1


class Prices(NamedTuple):
    """Each part of a step's time is priced in tokens' worth of arithmetic."""

    step: float
    """Reading the weights and launching the kernels cost this, whatever the batch."""
    sequence: float = 0
    """Each sequence costs this for its logits, its sampling and reading its context."""
    uneven: float = 0
    """A step costs this if a sequence has several tokens, since a GPU then loses its CUDA graph."""


_UNTIL_MEASURED = Prices(step=10)


class _Step(NamedTuple):
    seconds: float
    tokens: int
    sequences: int


class StepCosts:
    def __init__(self, step_cost_tokens: float | None) -> None:
        self.prices = _UNTIL_MEASURED if step_cost_tokens is None else Prices(step_cost_tokens)
        self._measures = step_cost_tokens is None
        self._by_shape: dict[tuple[int, int, bool], deque[_Step]] = defaultdict(
            lambda: deque(maxlen=_KEPT_PER_SHAPE)
        )
        self._steps = 0
        self._offered = 0.0
        self._usually_offered = 0.0

    def record(self, seconds: float, tokens: int, sequences: int) -> None:
        """Call it after each step, once that step's jumps have been weighed."""
        if self._offered:
            self._usually_offered += _NEWEST_OFFER_WEIGHT * (self._offered - self._usually_offered)
            self._offered = 0
        if not self._measures or seconds <= 0:
            return
        # By shape, so that a long run of like steps does not push out the others.
        shape = (tokens.bit_length(), sequences.bit_length(), tokens > sequences)
        self._by_shape[shape].append(_Step(seconds, tokens, sequences))
        self._steps += 1
        if self._steps % _STEPS_BETWEEN_FITS == 0:
            self.prices = self._fit() or self.prices

    def step_share(self, batch_size: int) -> float:
        """Return one sequence's share of a step, in drafted tokens, which also pay for logits."""
        return self.prices.step / batch_size / (1 + self.prices.sequence)

    def weigh_jump(self, saved_passes: float, batch_size: int) -> bool:
        """Return whether a jump pays. The jumps of one step share the price of making it uneven."""
        self._offered += saved_passes
        prices = self.prices
        saved = max(saved_passes, self._usually_offered)
        # Even where uneven steps are free, a jump sends its request to the workers again.
        return saved * (prices.step / batch_size + prices.sequence) > max(prices.uneven, 1)

    def _fit(self) -> Prices | None:
        steps = [
            sorted(kept)[len(kept) // 2]
            for kept in self._by_shape.values()
            if len(kept) >= _NEEDED_PER_SHAPE
        ]
        if len({step.tokens for step in steps if step.tokens > step.sequences}) < 2:
            return None  # Nothing tells a token's cost from that of an uneven step.
        seconds, tokens, sequences = np.array(steps, dtype=float).T
        uneven = tokens > sequences
        # A column that does not vary is all zeros, so that it takes nothing from the first.
        parts = np.column_stack(
            [np.ones(len(steps)), tokens, sequences - sequences.min(), uneven * (not uneven.all())]
        )
        first, token, sequence, uneven_step = _fit_without_negatives(parts / seconds[:, None])
        step = first - sequence * float(sequences.min())
        token = max(token, first / _MAX_STEP_TOKENS)
        if step <= token + sequence:
            # Reading the weights costs more than using them once, so other work on the machine has
            # bent these timings. Such prices would end the drafts whose steps could correct them.
            return None
        return Prices(step / token, sequence / token, uneven_step / token)


def _fit_without_negatives(shares: np.ndarray) -> list[float]:
    """Fit weights that bring each row's sum near 1, so that short steps count as long ones do."""
    for _ in shares.T:
        weights = np.linalg.lstsq(shares, np.ones(len(shares)))[0]
        if weights.min() >= 0:
            break
        shares[:, weights.argmin()] = 0
    return [max(float(weight), 0) for weight in weights]
