"""Whether a new batch still looks like the rows that a model was fitted on."""

from dataclasses import dataclass

import numpy as np

from bnm.assess.findings import Finding
from bnm.learn.gates import Opinion

QUANTILES = np.linspace(0, 1, 201)
# A batch has drifted if it is off by this much, and by this many standard errors: in its rows' mean rank by distance to
# their neighbours (0.5 if alike), in its share of far or unreached rows, or in one class's share.
RANK, FAR_SHARE, CLASS_SHARE, Z = 0.1, 0.1, 0.2, 3.5
FAR = 0.99


@dataclass(frozen=True)
class Reference:
    radii: np.ndarray  # quantiles of the fitted rows' mean distance to their neighbours
    shares: np.ndarray  # (classes,) of their labels
    unreached: float

    @classmethod
    def of(cls, radius: np.ndarray, opinion: Opinion) -> "Reference":
        return cls(np.quantile(radius, QUANTILES), _shares(opinion), float(1 - opinion.reached.mean()))


def _shares(opinion: Opinion) -> np.ndarray:
    return np.bincount(opinion.proba.argmax(axis=1), minlength=opinion.proba.shape[1]) / len(opinion.proba)


def drift(reference: Reference, radius: np.ndarray, opinion: Opinion, classes: list[object]) -> Finding | None:
    n = len(radius)
    if not n:
        return None

    def beyond(found: np.ndarray | float, usual: np.ndarray | float, least: float) -> np.ndarray:
        return np.abs(found - usual) > np.maximum(least, Z * np.sqrt(usual * (1 - usual) / n) + 1 / n)

    ranks = np.interp(radius, reference.radii, QUANTILES)
    far, usual = float(np.mean((ranks > FAR) | ~opinion.reached)), min(1 - FAR + reference.unreached, 1)
    advice = "Its confidence may be too high. Label some of its rows, and run again with them."
    if far > usual and beyond(far, usual, FAR_SHARE):
        message = (
            f"This batch has drifted: {far:.0%} of it lies far from the fitted rows, against {usual:.0%} of those."
        )
        return Finding("drift", "warning", message, advice, far)
    if ranks.mean() - 0.5 > max(RANK, Z / np.sqrt(12 * n)):
        message = (
            f"This batch has drifted: its rows lie farther from the fitted ones than {ranks.mean():.0%} of those do."
        )
        return Finding("drift", "warning", message, advice, float(ranks.mean()))
    shares = _shares(opinion)
    if beyond(shares, reference.shares, CLASS_SHARE).any():
        label = int(np.abs(shares - reference.shares).argmax())
        message = (
            f"This batch has drifted: {shares[label]:.0%} of it looks like {classes[label]!r}, against "
            f"{reference.shares[label]:.0%} of the fitted rows."
        )
        return Finding("drift", "warning", message, advice, float(shares[label]))
    return None
