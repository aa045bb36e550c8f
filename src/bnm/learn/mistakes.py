"""Which given labels are likely to be mistakes, judged by experts that never saw them.

If the share e of labels is drawn at random from the other classes, a label that gets the probability p is wrong with
the odds e (1 - p) / (classes - 1) to (1 - e) p.
"""

import numpy as np

from bnm.learn.logistic import TINY, softmax
from bnm.learn.sample import Sample
from bnm.learn.selection import rank_in_class

# The share of mistakes that is assumed until it is estimated, and at most one label in so many of a class is doubted.
USUAL, DOUBTED_ONE_IN = 0.1, 5
# A blend that was fitted to noisy labels is this many times too timid.
TIMID = 1.3
EM_STEPS = 30
# Clean labels on fair features give an estimate under this; 10% flipped give about 8%.
NOISY = 0.04
# Among noisy labels, dropping a right one costs less than keeping a wrong one, so they are judged at this share. A
# class needs this many labels to spare any.
WARY, SUSPECTED_ONE_IN, LEAST_LABELS = 0.25, 4, 8


def doubted(logits: np.ndarray, sample: Sample) -> np.ndarray:
    """The labels that are likelier wrong than right, given the sample's held-out `logits` at even shares."""
    return _worst(_own(logits, sample), USUAL, sample, sample.counts // DOUBTED_ONE_IN)


def suspected(logits: np.ndarray, sample: Sample) -> np.ndarray:
    """The labels to learn without: none, unless the share of mistakes, estimated by EM, is high."""
    own, share = _own(logits, sample, TIMID), NOISY
    for _ in range(EM_STEPS if len(own) else 0):
        share = float(_wrong(own, share, sample.classes).mean())
    most = sample.counts // SUSPECTED_ONE_IN * (sample.counts >= LEAST_LABELS) * (share > NOISY)
    return _worst(own, WARY, sample, most)


def held_proba(logits: np.ndarray, sample: Sample, sharpness: float = 1) -> np.ndarray:
    """The held-out labels' probabilities (held, classes) at the labels' own shares, from `logits` at even ones."""
    return softmax(sharpness * (logits[sample.held] + np.log(sample.counts, dtype=np.float32)))


def _own(logits: np.ndarray, sample: Sample, sharpness: float = 1) -> np.ndarray:
    """The probability (held,) that each held-out label gets."""
    proba = held_proba(logits, sample, sharpness)
    return proba[np.arange(len(proba)), sample.y[sample.held]].astype(np.float64)


def _wrong(own: np.ndarray, share: float, classes: int) -> np.ndarray:
    slip = share * (1 - own) / (classes - 1)
    return slip / (slip + (1 - share) * own + TINY)


def _worst(own: np.ndarray, share: float, sample: Sample, most: np.ndarray) -> np.ndarray:
    found, y = np.zeros(len(sample.y), bool), sample.y[sample.held]
    if len(y):
        found[sample.held] = (_wrong(own, share, sample.classes) > 0.5) & (rank_in_class(y, own) < most[y])
    return found
