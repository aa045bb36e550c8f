"""How many rows would be accepted, and how rightly, at other settings."""

from dataclasses import dataclass, replace

import numpy as np

from bnm.learn.gates import Gates, Opinion
from bnm.learn.methods import Settings, choose

NEIGHBOURS = (10, 15, 20, 30)
CONFIDENCES = (0.80, 0.85, 0.90, 0.95)
MARGINS = (0.4, 0.6, 0.8, 0.9)
CAPS = (2.0, 10.0, 50.0, None)
# A cell's precision is judged only on at least this many held-out labels.
LEAST_PROBE = 5


@dataclass(frozen=True)
class Cell:
    k: int
    confidence: float
    margin: float
    cap: float | None
    """Accepted rows of a class, as a multiple of its labels."""
    count: int
    precision: float | None
    """Of the held-out labels that would pass, at the pool's class shares. None if too few would."""
    probed: int


@dataclass(frozen=True)
class Probe:
    """A fit at one k: its opinion on every row and on held-out labels, with their classes and weights."""

    k: int
    opinion: Opinion
    held: Opinion
    truth: np.ndarray
    weights: np.ndarray
    stability: float


def cell(probe: Probe, codes: np.ndarray, confidence: float, margin: float, cap: float | None) -> Cell:
    classes = probe.opinion.proba.shape[1]
    gates = Gates.at(classes, confidence, margin, probe.stability)
    picked = choose(probe.opinion, gates, codes, Settings(classes, cap=cap))
    if cap is not None:
        # A cap keeps the surest rows, so it raises each class's line.
        gates = replace(gates, confidence=picked.lines(classes))
    passed = gates.accept(probe.held)
    right = probe.held.proba.argmax(axis=1)[passed] == probe.truth[passed]
    precision = float(np.average(right, weights=probe.weights[passed])) if len(right) >= LEAST_PROBE else None
    return Cell(probe.k, confidence, margin, cap, int((picked.labels >= 0).sum()), precision, len(right))


def tables(probes: list[Probe], codes: np.ndarray, precision: float) -> tuple[list[Cell], list[Cell], Cell | None]:
    """k by confidence; margin by cap at the best of those; and that best: the most rows at the wanted precision."""
    first = [cell(probe, codes, confidence, 0.0, None) for probe in probes for confidence in CONFIDENCES]
    best = max((one for one in first if (one.precision or 0) >= precision), key=lambda one: one.count, default=None)
    at = best or first[len(CONFIDENCES) * (len(probes) // 2) + CONFIDENCES.index(0.9)]
    probe = next(probe for probe in probes if probe.k == at.k)
    return first, [cell(probe, codes, at.confidence, margin, cap) for margin in MARGINS for cap in CAPS], best
