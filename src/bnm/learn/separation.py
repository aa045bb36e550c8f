"""Whether the features tell the classes apart at all, judged against chance and the number of labels."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, betaincinv

from bnm.graph.exact import exact
from bnm.graph.scaling import unit
from bnm.learn.logistic import balancing
from bnm.learn.sample import Sample

CLEAR, NOISE, UNKNOWN = "clear", "noise", "unknown"
# Held-out labels must do better than luck would this often; far better, where the rows show no structure of their own.
LUCK, LUCK_FORMLESS = 0.05, 2e-4
# They show that the features are useless if even their upper bound covers under this share of the way from chance to 1.
USELESS = 0.3
# Rows are formless if their nearest neighbours are this nearly as far as when each axis is shuffled on its own, and the
# labelling cuts at least this share of the edges that chance would.
FORMLESS, FORMLESS_CUT = 0.96, 0.04
FORM_ROWS = 1_000
LEAST_FORM_ROWS = 60


@dataclass(frozen=True)
class Separation:
    verdict: str
    recall: float | None  # the held-out labels' mean recall by class; None if none could be held out
    chance: float


def separation(sample: Sample, logits: np.ndarray, rng: np.random.Generator) -> Separation:
    """From the sample's `logits`, which are held out at the labels and assume even shares."""
    y, chance = sample.y[sample.held], 1 / sample.classes
    recall, luck, ceiling = None, 1.0, 1.0
    if len(y):
        weights = balancing(y)
        recall = float(np.average(logits[sample.held].argmax(axis=1) == y, weights=weights))
        size = len(y) ** 2 / float(weights @ weights)
        luck = betainc(size * recall, size * (1 - recall) + 1, chance) if recall else 1.0
        ceiling = betaincinv(size * recall + 1, size * (1 - recall), 0.95) if recall < 1 else 1.0
    if (
        luck > LUCK_FORMLESS
        and sample.cut(logits[sample.pool]) > FORMLESS_CUT
        and _formless(sample.rows.Z[sample.pool], rng)
    ):
        return Separation(NOISE, recall, chance)
    if luck <= LUCK:
        return Separation(CLEAR, recall, chance)
    return Separation(NOISE if ceiling < chance + USELESS * (1 - chance) else UNKNOWN, recall, chance)


def _formless(Z: np.ndarray, rng: np.random.Generator) -> bool:
    if len(Z) < LEAST_FORM_ROWS:
        return False
    # Shuffled rows keep the lifted axis's length only on average, so both are measured as directions from the centre.
    rows = Z[:FORM_ROWS, :-1] if Z.shape[1] > 2 else Z[:FORM_ROWS]
    rows = rows - rows.mean(axis=0)
    real, shuffled = (exact(unit(some), 3)[1].mean() for some in (rows.copy(), rng.permuted(rows, axis=0)))
    return bool(real >= FORMLESS * shuffled)
