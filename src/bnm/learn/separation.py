"""Whether the features tell the classes apart at all, judged against chance and the number of labels."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, betaincinv

from bnm.learn.logistic import balancing
from bnm.learn.sample import Sample

CLEAR, NOISE, UNKNOWN = "clear", "noise", "unknown"
# Held-out labels must do better than luck would this often; far better, where the rows show no structure of their own.
LUCK, LUCK_FORMLESS = 0.05, 0.0015
# They show that the features are useless if even their upper bound covers under this share of the way from chance to 1.
USELESS = 0.3
# Formless rows may still part along one axis. They do if under this share lie within 0.3 median margins of a border,
# where a single cloud has 16%. That takes this many rows a column to tell; with fewer, a cut this small must show it.
GAP_SHARE, GAP_ROWS, GAP_CUT = 0.1, 15, 0.1


@dataclass(frozen=True)
class Separation:
    verdict: str
    recall: float | None  # the held-out labels' mean recall by class; None if none could be held out
    chance: float


def separation(sample: Sample, logits: np.ndarray, linear: np.ndarray) -> Separation:
    """From the sample's `logits`, which are held out at the labels and assume even shares, and a `linear` expert's."""
    y, chance = sample.y[sample.held], 1 / sample.classes
    recall, luck, ceiling = None, 1.0, 1.0
    if len(y):
        weights = balancing(y)
        recall = float(np.average(logits[sample.held].argmax(axis=1) == y, weights=weights))
        size = len(y) ** 2 / float(weights @ weights)
        luck = betainc(size * recall, size * (1 - recall) + 1, chance) if recall else 1.0
        ceiling = betaincinv(size * recall + 1, size * (1 - recall), 0.95) if recall < 1 else 1.0
    if luck > LUCK_FORMLESS and sample.formless and not _has_gap(sample, linear[sample.pool]):
        return Separation(NOISE, recall, chance)
    if luck <= LUCK:
        return Separation(CLEAR, recall, chance)
    return Separation(NOISE if ceiling < chance + USELESS * (1 - chance) else UNKNOWN, recall, chance)


def _has_gap(sample: Sample, linear: np.ndarray) -> bool:
    if len(linear) < GAP_ROWS * sample.rows.Z.shape[1]:
        return sample.cut(linear) < GAP_CUT
    margins = np.diff(np.sort(linear, axis=1)[:, -2:], axis=1)
    return bool(np.mean(margins < 0.3 * np.median(margins)) < GAP_SHARE and sample.cut(linear) < 0.5)
