"""The self-training loop. It takes its steps as functions, and knows of no graph and no kind of model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from scipy.special import entr

from bnm.learn.gates import SHUT

Model = TypeVar("Model")

# A round whose pseudo-labels are less often right than this on the probe is discarded.
LEAST_PRECISION = 0.9


@dataclass(frozen=True)
class Pseudo:
    """Pseudo-labels: class numbers (n,), or -1 where there is none, and their training weights (n,)."""

    labels: np.ndarray
    weights: np.ndarray
    confidence: np.ndarray
    precision: float | None = None
    """The share of the probe's rows that were right, among those that would have been picked."""

    def lines(self, classes: int) -> np.ndarray:
        """The least confidence (classes,) of a pseudo-label in each class."""
        lines = np.full(classes, SHUT)
        np.minimum.at(lines, self.labels[self.labels >= 0], self.confidence[self.labels >= 0])
        return lines

    @classmethod
    def none(cls, n: int) -> "Pseudo":
        return cls(np.full(n, -1), np.zeros(n, np.float32), np.zeros(n, np.float32))


@dataclass(frozen=True)
class Fit(Generic[Model]):
    """A round's model, and its score on true labels that it did not learn from, if there are any."""

    model: Model
    probe: float | None = None
    needed: float = 0.0
    """How much better than the last round's the probe must be for this round to be kept."""


@dataclass(frozen=True)
class Round:
    """What a round did. `counts` are its pseudo-labels by class, and `entropy` is that of their shares, in nats."""

    number: int
    counts: tuple[int, ...]
    probe: float | None
    precision: float | None
    confidence: float | None
    entropy: float
    outcome: str  # "kept", "rolled back" (the probe fell), "no gain", or "discarded" (imprecise pseudo-labels)

    @property
    def kept(self) -> bool:
        return self.outcome == "kept"


def record(number: int, pseudo: Pseudo, classes: int, probe: float | None, outcome: str = "kept") -> Round:
    picked = pseudo.labels >= 0
    counts = np.bincount(pseudo.labels[picked], minlength=classes)
    confidence = float(pseudo.confidence[picked].mean()) if picked.any() else None
    entropy = float(entr(counts / max(counts.sum(), 1)).sum())
    return Round(number, tuple(counts.tolist()), probe, pseudo.precision, confidence, entropy, outcome)


def self_train(
    fit: Callable[[Pseudo, int], Fit[Model]],
    select: Callable[[Model, Pseudo, int], Pseudo],
    rows: int,
    classes: int,
    rounds: int,
) -> tuple[Model, Pseudo, list[Round]]:
    """Alternate `fit(pseudo, round)` and `select(model, pseudo, round)`, with rounds counted from 0.

    Returns the last round that did no harm: its model, its pseudo-labels, and the record of every round tried.
    """
    pseudo, history = Pseudo.none(rows), []
    best: Fit[Model] | None = None
    for number in range(rounds):
        tried = fit(pseudo, number)
        picked = select(tried.model, pseudo, number)
        gain = 0.0 if best is None or best.probe is None or tried.probe is None else tried.probe - best.probe
        imprecise = picked.precision is not None and picked.precision < LEAST_PRECISION
        outcome = (
            "rolled back" if gain < 0 else "no gain" if gain < tried.needed else "discarded" if imprecise else "kept"
        )
        history.append(record(number + 1, picked, classes, tried.probe, outcome))
        if outcome != "kept":
            return (best or tried).model, pseudo, history
        best, pseudo = tried, picked
    assert best is not None
    return best.model, pseudo, history
