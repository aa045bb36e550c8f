"""When to refresh pseudo-labels, which to accept, and the signs that training has gone wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from bnm.errors import InputError

# FixMatch's.
THRESHOLD = 0.95
# Collapse: the entropy of the classes' shares is under this part of what is expected, or one class's odds are this
# many times too high.
COLLAPSE_ENTROPY, COLLAPSE_ODDS = 0.6, 5.0
# A class under this share has not taken over, however rare it should be.
COLLAPSE_SHARE = 0.1
# A stall: over this many refreshes, the mean confidence gained less than this, and it is still under that.
STALL_REFRESHES, STALL_GAIN, STALL_BELOW = 3, 0.005, 0.9


@dataclass(frozen=True)
class Schedule:
    """Refresh `every` so many epochs, and every `later` once validation has levelled off.

    It has levelled off once `patience` scores in a row have not beaten the best before them by `gain`.
    """

    every: int = 5
    later: int = 10
    patience: int = 5
    gain: float = 0.001

    def __post_init__(self) -> None:
        if min(self.every, self.later, self.patience) < 1:
            raise InputError(f"every, later and patience must be 1 or more, but this is {self}.")

    def interval(self, scores: Sequence[float] = ()) -> int:
        """The epochs between refreshes, after the validation `scores` so far. Higher scores are better."""
        best = np.fmax.accumulate(np.asarray(scores, np.float64))
        return self.later if (best[self.patience :] - best[: -self.patience] < self.gain).any() else self.every


@dataclass(frozen=True)
class EpochStats:
    """One refresh's pseudo-labels."""

    epoch: int
    confidence: float
    """Their mean."""
    entropy: float
    """Of the classes' `shares`, from 0 for one class to 1 for even shares."""
    accepted: float
    """The share at or over the store's thresholds."""
    shares: np.ndarray


def even_entropy(shares: np.ndarray) -> float:
    return float(entr(shares).sum() / np.log(len(shares))) if len(shares) > 1 else 1.0


def threshold_factors(confident: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Factors (classes,) that lower the thresholds of classes that lag, after FlexMatch: b / (2 - b), at least 1/2.

    b is a class's count of `confident` rows over its `expected` share, relative to the highest such ratio.
    """
    learned = np.divide(confident, expected, out=np.zeros(len(expected)), where=expected > 0)
    if not learned.any():
        return np.ones(len(expected))
    progress = learned / learned.max()
    return np.where(expected > 0, np.maximum(progress / (2 - progress), 0.5), 1)


def warnings_of(history: Sequence[EpochStats], expected: np.ndarray, classes: Sequence[str]) -> list[str]:
    """Sentences on the latest refresh: a collapse onto few classes, or stalled confidence."""
    if not history:
        return []
    last, sentences = history[-1], []
    shares = last.shares
    swollen = shares * (1 - expected) > COLLAPSE_ODDS * expected * (1 - shares)
    if (swollen & (shares > COLLAPSE_SHARE)).any() or last.entropy < COLLAPSE_ENTROPY * even_entropy(expected):
        top = (shares - expected).argmax()
        sentences.append(
            f"Collapse at epoch {last.epoch}: {classes[top]!r} has {shares[top]:.0%} of the pseudo-labels, where "
            f"{expected[top]:.0%} is expected. Raise its threshold or weight the loss; if the pool really is so "
            "uneven, pass priors."
        )
    before = history[-STALL_REFRESHES:]
    if len(before) == STALL_REFRESHES and last.confidence < min(STALL_BELOW, before[0].confidence + STALL_GAIN):
        sentences.append(
            f"Stalled: the mean confidence was {before[0].confidence:.3f} at epoch {before[0].epoch} and is "
            f"{last.confidence:.3f} at epoch {last.epoch}. Add labels, or soften the strong augmentation."
        )
    return sentences
