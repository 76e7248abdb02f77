"""Correct the scores of options for the model's bias toward some of them.

The prior is what the model says about an empty input. It mixes a bias for short and common words
with a right answer, since "no", "none" or "other" is true of an empty input. Dividing by it in full
therefore takes the usual answer away from ordinary inputs, and raises false alarms.
"""

import numpy as np
from numpy.typing import NDArray

Logprobs = NDArray[np.float64]

EMPTY_INPUTS = ("N/A", "", "[MASK]")
# The weight rises from 0 to 1 between these shares. Unrelated inputs explain about a tenth.
_NO_EVIDENCE, _FULL_EVIDENCE = 0.15, 0.5


def prior_weight(logprobs: Logprobs, prior: Logprobs) -> float:
    """Return how much of the prior to divide out, from 0 to 1. Neither array is normalized.

    The weight is 0 if the input does not speak for the option that would gain most, or if the model
    would write one of the options by itself.
    """
    gains = logprobs - prior
    best = gains.argmax()
    explained = gains[best] / max(-prior[best], 1e-9)  # This is a share of the option's surprisal.
    evidence = np.interp(explained, (_NO_EVIDENCE, _FULL_EVIDENCE), (0, 1))
    return float(evidence * max(1 - np.exp(logprobs).sum(), 0))
