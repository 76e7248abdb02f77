"""Correct the scores of options for the model's bias toward some of them.

The prior is what the model says about an empty input. It mixes a bias for short and common words
with a right answer, since "no", "none" or "other" is true of an empty input. Dividing by it in full
therefore takes the usual answer away from ordinary inputs, and raises false alarms.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Logprobs = NDArray[np.float64]

EMPTY_INPUTS = ("N/A", "", "[MASK]")
# The weight rises from 0 to 1 between these shares. Unrelated inputs explain about a tenth.
_NO_EVIDENCE, _FULL_EVIDENCE = 0.15, 0.5


def calibrate_unlisted(logprobs: Logprobs, prior: Logprobs) -> Logprobs:
    """Correct the bias toward short and common labels. Neither array may be normalized.

    Nothing is corrected if the model would write one of the options by itself.
    """
    unwritten = max(1 - float(np.exp(logprobs).sum()), 0)
    return logprobs - prior * _evidence(logprobs, prior) * unwritten


def calibrate_listed(
    logprobs: Logprobs, prior: Logprobs, answers: Sequence[str], text: str
) -> Logprobs:
    """Correct the bias toward stopping at "3" before "3.5". Each family keeps its raw total."""
    corrected = logprobs.copy()
    for family in families(answers):
        own, own_prior = normalized(logprobs[family]), normalized(prior[family])
        is_mentioned = [answers[index] in text for index in family]
        shares = normalized(own - own_prior * _evidence(own, own_prior, is_mentioned))
        corrected[family] = np.logaddexp.reduce(logprobs[family]) + shares
    return corrected


def families(answers: Sequence[str]) -> list[list[int]]:
    """Group the indexes of answers that begin one another in whole words, as "C" and "C++" do."""
    groups = defaultdict(list)
    for index, answer in enumerate(answers):
        beginnings = filter(answer.startswith, answers)
        whole = (each for each in beginnings if not answer[len(each) :][:1].isalnum())
        groups[min(whole, key=len)].append(index)
    return [group for group in groups.values() if len(group) > 1]


def normalized(logprobs: Logprobs) -> Logprobs:
    shifted: Logprobs = logprobs - np.logaddexp.reduce(logprobs)
    return shifted


def _evidence(logprobs: Logprobs, prior: Logprobs, is_mentioned: Sequence[bool] = ()) -> float:
    """Return how far the input speaks for an unusual option, from 0 to 1."""
    gains = logprobs - prior
    best = int(gains.argmax())
    if best == prior.argmax():
        return 0
    if is_mentioned and is_mentioned[best]:
        return 1
    explained = gains[best] / -prior[best]  # This is a share of the option's surprisal.
    return float(np.interp(explained, (_NO_EVIDENCE, _FULL_EVIDENCE), (0, 1)))
