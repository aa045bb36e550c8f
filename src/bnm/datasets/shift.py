"""Whether the unlabelled rows look like the labelled ones."""

from dataclasses import dataclass

import numpy as np

from bnm.datasets.source import Source
from bnm.datasets.vectors import rough_vectors
from bnm.graph.map2d import map2d
from bnm.learn.logistic import fit_logistic, softmax

# Rows of each side. They measure the AUC to about 0.015.
SAMPLE = 1500
FOLDS = 4
FEWEST = 2 * FOLDS
# A shift is reported if it is this large and this unlikely by chance. Folds share rows, so the level is strict.
LARGE_AUC, LEVEL = 0.7, 1e-4
LOW_CONFIDENCE = 0.3
MAP_POINTS = 600


@dataclass(frozen=True)
class Shift:
    """Measured on a sample of each side."""

    auc: float
    """How well a held-out linear model tells labelled rows from unlabelled ones: 0.5 not at all, 1 always."""
    shifted: bool
    sampled: tuple[int, int]
    confidence: dict[str, float] | None
    """A labels-only model's mean top probability on `labeled` rows that it did not see and on the `unlabeled`, and
    the share of the latter that are `low`. None unless two classes have labels."""
    points: dict[str, list[list[float]]]
    """A map, in the unit square, of some `labeled` and `unlabeled` rows."""


def measure_shift(
    source: Source,
    labeled: np.ndarray,
    labels: np.ndarray,
    pool: np.ndarray,
    encoder: str | None = None,
) -> Shift | None:
    """Compare the rows `labeled`, whose class ids are `labels`, with the rows `pool`. None if either are too few."""
    from scipy.stats import mannwhitneyu

    if min(len(labeled), len(pool)) < FEWEST:
        return None
    rng = np.random.default_rng(0)
    some = rng.permutation(len(labeled))[:SAMPLE]
    labeled, labels, pool = labeled[some], labels[some], rng.choice(pool, min(len(pool), SAMPLE), replace=False)
    vectors = rough_vectors(source.take(np.concatenate([labeled, pool])), encoder)
    side = np.repeat([0, 1], [len(labeled), len(pool)])
    scores = _held_out(vectors, side, 2, FOLDS)[:, 1]
    test = mannwhitneyu(scores[side == 1], scores[side == 0], alternative="greater")
    auc = float(test.statistic) / len(labeled) / len(pool)

    confidence = None
    classes, codes = np.unique(labels, return_inverse=True)
    if classes[0] >= 0 and len(classes) > 1:
        # One model scores both sides, since a model of more labels would be surer of either.
        unseen = _folds(codes, FOLDS) == 0
        model = fit_logistic(vectors[side == 0][~unseen], codes[~unseen], len(classes))
        top = softmax(model(vectors)).max(axis=1)
        confidence = {
            "labeled": float(top[side == 0][unseen].mean()),
            "unlabeled": float(top[side == 1].mean()),
            "low": float((top[side == 1] < LOW_CONFIDENCE).mean()),
        }
    shown = np.concatenate([np.flatnonzero(side == which)[:MAP_POINTS] for which in (0, 1)])
    places = map2d(vectors[shown]).astype(np.float64).round(4)
    points = {name: places[side[shown] == which].tolist() for which, name in enumerate(("labeled", "unlabeled"))}
    return Shift(auc, bool(auc >= LARGE_AUC and test.pvalue < LEVEL), (len(labeled), len(pool)), confidence, points)


def _folds(codes: np.ndarray, count: int) -> np.ndarray:
    """(n,) folds that share out each class."""
    return np.argsort(np.argsort(codes, kind="stable")) % count


def _held_out(vectors: np.ndarray, codes: np.ndarray, classes: int, count: int) -> np.ndarray:
    folds, proba = _folds(codes, count), np.empty((len(codes), classes))
    for fold in range(count):
        model = fit_logistic(vectors[folds != fold], codes[folds != fold], classes)
        proba[folds == fold] = softmax(model(vectors[folds == fold]))
    return proba
