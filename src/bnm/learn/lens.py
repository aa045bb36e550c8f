"""Re-embedding by discriminant analysis: the space as the pseudo-labels would have it."""

import numpy as np

from bnm.graph.space import Projection
from bnm.learn.logistic import TINY, Linear

# The within-class covariance gains this share of its mean variance on every axis.
SHRINKAGE = 0.3
# After whitening it, an axis is scaled by (between-class variance + floor) ** power. The floor keeps the axes that
# the pseudo-labels have no use for, since they may be wrong.
FLOOR = 0.03
POWER = 0.35
# Brings the discriminant's log odds, which are far too sure, to the scale of the other experts'.
TEMPERATURE = 3


def discriminant(Z: np.ndarray, membership: np.ndarray, lift: float) -> tuple[Projection, Linear]:
    """The lens, most telling axes first, and the linear discriminant, for rows with class weights (n, classes)."""
    mass = membership.sum(axis=0) + TINY
    means = (membership.T @ Z / mass[:, None]).astype(np.float64)
    second = (Z.T * membership.sum(axis=1)) @ Z / mass.sum()
    within = second - (means.T * mass) @ means / mass.sum()
    # The last term matters only where every class is a single point.
    ridge = SHRINKAGE * max(np.trace(within), 0) / len(within) + 1e-6
    variances, axes = np.linalg.eigh(within)
    whitening = axes / np.sqrt(np.maximum(variances, 0) + ridge)
    white = means @ whitening
    spread = white - white.mean(axis=0)
    # The small second term orders the axes that tell no class apart by their own variance.
    between, turn = np.linalg.eigh(spread.T @ spread / len(spread) + np.diag(1e-4 * variances / (variances + ridge)))
    lens = (whitening @ (turn * (np.maximum(between, 0) + FLOOR) ** POWER))[:, ::-1]
    slopes, intercepts = whitening @ white.T / TEMPERATURE, -(white**2).sum(axis=1) / (2 * TEMPERATURE)
    return Projection.of(Z, lens, lift), Linear(slopes.astype(np.float32), intercepts.astype(np.float32))
