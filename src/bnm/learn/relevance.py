"""Which parts of a mixed table the labels speak for, judged on a sample before the graph is built."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from bnm.graph.copies import digest
from bnm.graph.diffusion import Walk, edge_matrix
from bnm.graph.neighbors import search
from bnm.graph.scaling import unit
from bnm.graph.space import LIFT, on_sphere
from bnm.graph.threads import serial
from bnm.learn.logistic import TINY, one_hot
from bnm.learn.selection import rank_in_class

# The weights that a part can be turned down to, each with the evidence that it takes, in nats. They are few and far
# apart, so that one more label seldom changes them; and powers of two, so that they can be undone exactly.
STEPS = {1 / 4: 0.7, 1 / 16: 1.0}
# Rows enough to show the clusters, and labels enough to judge by. They fix the cost, whatever the table's length.
POOL_ROWS, MOST_LABELS = 1_000, 400
# A labelled row is averaged with those around it, since one row alone says little of a wide embedding.
NEIGHBOURS, SMOOTHING = 10, 2
# The shares of the labels' variance that the features may explain.
SIGNAL = np.array([0, 0.1, 0.3, 0.5, 0.7, 0.85, 0.95])


@serial
def part_weights(
    vectors: np.ndarray,
    usable: np.ndarray,
    part: np.ndarray,
    applied: Sequence[float],
    codes: np.ndarray,
    groups: np.ndarray | None,
    rng: np.random.Generator,
) -> list[float]:
    """A weight for each part: 1, or one of `STEPS` where the labels fit clearly better so.

    `part` (d,) numbers the part of each column of `vectors` (n, d), which already carry the weights `applied`. The
    parts are ranked by their evidence alone, and the weakest one, two and so on are tried at each step. Whole mixes
    are compared, so parts that help only together are kept; and a mix must also gain the evidence that the parts
    which it turns down have alone, so one that helps by itself is kept.
    """
    size = len(applied)
    judges = _judges(vectors, np.flatnonzero(usable & (codes >= 0)), codes, groups)
    y = np.unique(codes[judges], return_inverse=True)[1]
    if not 1 < y.max(initial=0) + 1 < len(y):
        return [1.0] * size
    pool = rng.choice(np.flatnonzero(usable), min(usable.sum(), POOL_ROWS), replace=False)
    sample = vectors[np.concatenate([judges, np.setdiff1d(pool, judges)])] / np.asarray(applied, np.float32)[part]
    sample -= sample.mean(axis=0)

    @cache
    def fit(weights: tuple[float, ...]) -> float:
        return evidence(_likeness(sample * np.array(weights, np.float32)[part], len(y), rng), y)

    def lowering(parts: np.ndarray, step: float) -> tuple[float, ...]:
        return tuple(step if one in parts else 1.0 for one in range(size))

    alone = np.array([fit(lowering(np.delete(np.arange(size), one), min(STEPS))) for one in range(size)])
    costs = {(1.0,) * size: 0.0}
    for count in range(1, size):
        weakest = np.argsort(alone, kind="stable")[:count]
        costs |= {lowering(weakest, step): needed + alone[weakest].sum() for step, needed in STEPS.items()}
    return list(max(costs, key=lambda weights: fit(weights) - costs[weights]))


def evidence(likeness: np.ndarray, y: np.ndarray) -> float:
    """How much likelier, in nats, the classes y (m,) are if alike rows share them than if they are noise.

    Each class's indicator, less its mean, is taken as normal with covariance σ² (s K + (1 - s) I), where K is
    `likeness` (m, m) at a mean variance of 1. σ and s are the likeliest. This is a Gaussian process's marginal
    likelihood, which scores every label by the ones before it, and so needs no folds.
    """
    from scipy.linalg import helmert

    contrasts, classes = helmert(len(y)), y.max() + 1
    variances, axes = np.linalg.eigh(contrasts @ likeness @ contrasts.T)
    variances = np.maximum(variances, 0)
    energy = ((axes.T @ contrasts @ one_hot(y, classes)) ** 2).sum(axis=1)
    spread = SIGNAL[:, None] * variances / (variances.mean() + TINY) + 1 - SIGNAL[:, None]
    misfit = len(energy) * np.log((energy / spread).sum(axis=1) / energy.sum()) + np.log(spread).sum(axis=1)
    return float(-(classes - 1) / 2 * misfit.min())


def _judges(vectors: np.ndarray, rows: np.ndarray, codes: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """The labelled rows to judge by. Copies, and a group's rows of one class, are alike anyway, so they count once."""
    rows = rows[np.sort(np.unique(digest(vectors[rows]), return_index=True)[1])]
    if groups is not None:
        rows = rows[np.sort(np.unique(np.column_stack([groups[rows], codes[rows]]), axis=0, return_index=True)[1])]
    # Shuffled, since a sheet may be sorted; then two of each class in turn, since only pairs show anything.
    rows = np.random.default_rng(0).permutation(rows)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    return rows[np.argsort(rank_in_class(codes[rows]) // 2, kind="stable")[:MOST_LABELS]]


def _likeness(rows: np.ndarray, labelled: int, rng: np.random.Generator) -> np.ndarray:
    """exp(cosine) between the first `labelled` of the centred `rows`, once smoothed over their neighbours."""
    Z = on_sphere(rows / (np.linalg.norm(rows) / len(rows) ** 0.5 + TINY), LIFT)
    # In a short table, more neighbours would average every row to the same.
    near = search(Z, int(np.clip(len(Z) // (4 * NEIGHBOURS), 1, NEIGHBOURS)), rng).ids
    near = np.column_stack([np.arange(len(Z)), near])
    walk = Walk.of(edge_matrix(near, np.ones(near.shape, np.float32), len(Z)))
    smooth = unit(walk.smooth(Z - Z.mean(axis=0), SMOOTHING)[:labelled]).astype(np.float64)
    return np.exp(smooth @ smooth.T)
