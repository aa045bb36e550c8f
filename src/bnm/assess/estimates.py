"""Accuracy with intervals from held-out labels, at the pool's class shares, and whether a gain is real."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

LEVEL = 0.95
Z = 1.96
# With fewer held-out labels than this, any figure would be made up.
LEAST_LABELS = 6
# Error falls about as this power of the number of labels, so a fit on fewer of them scores a little too low.
LEARNING_POWER = 0.35
# Folds learn from each other's labels, so their errors go together: the variance grows by this over the labels a class.
SHARED = 1.8
# A gain smaller than this is not worth labels to settle.
SMALLEST_GAIN = 0.02


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"


@dataclass(frozen=True)
class ClassFigures:
    label: object
    labels: int
    share: float
    recall: Interval | None
    precision: Interval | None
    baseline_recall: Interval | None


@dataclass(frozen=True)
class Estimate:
    """BNM beside labels alone, on the same held-out labels. A figure that cannot be told is None."""

    verdict: str
    """`helps`, `hurts`, `unsettled`, `withheld` or `cannot tell yet`."""
    message: str
    labels: int
    accuracy: Interval | None = None
    balanced_accuracy: Interval | None = None
    baseline: Interval | None = None
    baseline_balanced: Interval | None = None
    gain: Interval | None = None
    labels_needed: int | None = None
    """About how many more labels would settle an unsettled gain."""
    by_class: tuple[ClassFigures, ...] = ()


def effective_size(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def proportion(hits: np.ndarray, weights: np.ndarray, taught: float = 1.0, worth: float = 1.0) -> Interval | None:
    """The weighted mean of `hits`, with Clopper and Pearson's interval at the effective size.

    `taught` is the share of the labels that the scored fits learned from, and `worth` what a hit counts for.
    """
    if not weights.any():
        return None
    size, value = worth * effective_size(weights), float(np.clip(np.average(hits, weights=weights), 0, 1))
    low = betaincinv(size * value, size * (1 - value) + 1, (1 - LEVEL) / 2) if value > 0 else 0.0
    high = betaincinv(size * value + 1, size * (1 - value), (1 + LEVEL) / 2) if value < 1 else 1.0
    return Interval(value, float(low), float(1 - (1 - high) * taught**LEARNING_POWER))


def estimate(
    y: np.ndarray,
    ours: np.ndarray,
    alone: np.ndarray,
    shares: np.ndarray,
    classes: list[object],
    taught: float = 1.0,
    doubt: str = "",
    missing: float = 0.0,
) -> Estimate:
    """From true classes `y` (n,), and the guesses (n, repeats) of both methods, -1 where a label was not held out.

    `doubt` says why the labels do not stand for the pool. `missing` is the share of it that may be of unseen classes.
    """
    tried = (ours >= 0).any(axis=1)
    y, ours, alone = y[tried], ours[tried], alone[tried]
    if len(y) < LEAST_LABELS or len(np.unique(y)) < 2:
        message = f"Cannot tell yet: too few labels ({len(y)}) can be held out. Label at least four rows of each class."
        return Estimate("cannot tell yet", message, len(y))

    def rate(hit: np.ndarray) -> np.ndarray:
        return (hit & (ours >= 0)).sum(axis=1) / (ours >= 0).sum(axis=1)

    counts = np.bincount(y, minlength=len(classes))
    right, base, even = rate(ours == y[:, None]), rate(alone == y[:, None]), 1 / counts[y]
    weights = (shares[y] + 1e-9) * even
    # Rows of classes that were never held out, or never seen, may be all wrong.
    blind = min(1.0, max(float(shares[counts == 0].sum()) / 2, missing))

    worth = 1 / (1 + SHARED * (taught < 1) / counts[counts > 0].mean())

    def pooled(hits: np.ndarray) -> Interval:
        found = proportion(hits, weights, taught, worth)
        assert found is not None
        return Interval(found.value * (1 - blind), found.low * (1 - blind) ** 1.5, found.high * (1 - blind / 2))

    by_class = []
    for c, name in enumerate(classes):
        called, own = np.flatnonzero((ours == c).any(axis=1)), y == c
        often = (ours[called] == c).sum(axis=1) / (ours[called] >= 0).sum(axis=1)
        precision = proportion(own[called], weights[called] * often) if counts[c] else None
        recalls = [proportion(hits[own], np.ones(counts[c])) for hits in (right, base)]
        by_class.append(ClassFigures(name, int(counts[c]), float(shares[c]), recalls[0], precision, recalls[1]))

    # Agresti and Min's paired interval: half a label is added to each kind of disagreement.
    size, gain = effective_size(weights), float(np.average(right - base, weights=weights))
    square = (size * np.average((right - base) ** 2, weights=weights) + 1) / (size + 2)
    centre = gain * size / (size + 2)
    error = Z * float(np.sqrt((square - centre**2) / (size + 2)))
    change = Interval(gain, min(centre - error, gain), max(centre + error, gain))
    accuracy, baseline, needed = pooled(right), pooled(base), None
    figures = (
        f"about {accuracy.value:.0%} right ({accuracy.low:.0%} to {accuracy.high:.0%}), against {baseline.value:.0%} "
        "from the labels alone"
    )
    points = f"{100 * gain:+.1f} points ({100 * change.low:+.1f} to {100 * change.high:+.1f})"
    if doubt:
        verdict, message = (
            "withheld",
            f"No verdict: {doubt}, so held-out labels say little of the pool. Label across it first.",
        )
    elif change.low > 0:
        verdict, message = "helps", f"It helps: {figures}. The gain of {points} is real."
    elif change.high < 0:
        verdict, message = "hurts", f"It hurts: {figures}. The loss of {points} is real, so train on the labels alone."
    else:
        needed = max(int(np.ceil(len(y) * ((error / max(abs(centre), SMALLEST_GAIN)) ** 2 - 1))), 0)
        more = f"about {needed:,} more labels would settle it" if needed else "any gain is too small to matter"
        if needed and abs(centre) < SMALLEST_GAIN:
            more = (
                f"about {needed:,} more labels would show a gain of {100 * SMALLEST_GAIN:.0f} points, if there is one"
            )
        verdict, message = (
            "unsettled",
            f"Not settled: {figures}. The difference of {points} is inside the noise; {more}.",
        )
    balanced = [proportion(hits, even, taught) for hits in (right, base)]
    return Estimate(
        verdict, message, len(y), accuracy, balanced[0], baseline, balanced[1], change, needed, tuple(by_class)
    )
