"""Temperature scaling, the gates and the selections, for a person's own loop. Classes are column numbers here."""

from typing import Any

import numpy as np

from bnm.api import arguments
from bnm.api.scores import probabilities, read_matrix
from bnm.errors import InputError, first_few
from bnm.learn import classic, temperature
from bnm.learn.gates import Gates
from bnm.learn.selection import Selection, soft_weights


def fit_temperature(logits: Any, y: Any) -> float:
    """The T for which softmax(logits / T) best fits the column numbers `y`. Use rows that the model never saw."""
    matrix, y = read_matrix(logits, len(y))[0], np.asarray(y)
    if len(wrong := np.flatnonzero(~np.isin(y, np.arange(matrix.shape[1])))) or not len(y):
        raise InputError(
            f"y must hold column numbers from 0 to {matrix.shape[1] - 1}, but not so in rows "
            f"{first_few(wrong.tolist())}."
        )
    return temperature.fit_temperature(np.nan_to_num(matrix, neginf=-1e3), y.astype(int))


def gate(
    proba: Any,
    stability: Any = None,
    min_confidence: arguments.Threshold = classic.FIRST_CONFIDENCE,
    min_margin: arguments.Threshold = classic.MARGIN,
    min_stability: arguments.Threshold = classic.STABILITY,
) -> np.ndarray:
    """The mask of the rows of `proba` that pass every gate. A threshold is a number, or {column number: number}."""
    matrix = _proba(proba)
    steadiness = np.ones(len(matrix)) if stability is None else np.asarray(stability, float)
    if steadiness.shape != (len(matrix),):
        raise InputError(
            f"stability has the shape {steadiness.shape}. Pass one value for each of {len(matrix):,} rows."
        )
    chosen = arguments.chosen_gates(np.arange(matrix.shape[1]), min_confidence, min_margin, min_stability)
    usual = Gates.at(matrix.shape[1], classic.FIRST_CONFIDENCE, classic.MARGIN, classic.STABILITY)
    return usual.overridden(chosen).passed(matrix, steadiness)


def select(
    proba: Any, counts: Any, selection: str | Selection = "cbst-adjust", round: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The mask of the unlabelled rows that a strategy keeps, and every row's training weight.

    `counts` are the labels of each class, and rounds are counted from 0.
    """
    matrix, chosen = _proba(proba), arguments.chosen_selection(selection or "")
    assert chosen is not None
    labels = np.nan_to_num(arguments.by_class(counts, np.arange(matrix.shape[1]), "counts"))
    return chosen(matrix, labels, arguments.whole_number(round, "round", 0)), soft_weights(matrix.max(axis=1))


def _proba(proba: Any) -> np.ndarray:
    matrix = read_matrix(proba, len(proba))[0]
    return probabilities(matrix, None, np.arange(max(matrix.shape[1], 2)))
