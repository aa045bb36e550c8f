"""An existing model's outputs as probabilities, in the order of the classes."""

from typing import Any

import numpy as np

from bnm.api.arguments import positions
from bnm.api.frames import as_frame
from bnm.errors import InputError, first_few
from bnm.io.labels import label_key, parse_labels
from bnm.learn.logistic import softmax

# Probabilities that were rounded for a file may miss a sum of 1 by this much.
SUM_TOLERANCE = 0.05


def read_matrix(scores: Any, rows: int) -> tuple[np.ndarray, list[Any] | None]:
    """The finite matrix (rows, columns), and its columns' names if it has any."""
    frame, names = as_frame(scores), None
    if frame is not None:
        names = [column for column in frame.columns if str(column).strip().lower() != "id"]
        scores = frame[:, [frame.columns.index(name) for name in names]].to_numpy()
    elif hasattr(scores, "items"):
        names, scores = list(scores), np.transpose(list(scores.values()))
    try:
        matrix = np.array(scores, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"scores must hold numbers, one column for each class ({error}).") from None
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or len(matrix) != rows:
        raise InputError(f"scores has the shape {matrix.shape}, but there are {rows:,} rows. Pass one row for each.")
    # The logarithm of a probability of 0 is a fair logit.
    bad = np.isnan(matrix) | (matrix == np.inf) | (matrix == -np.inf).all(axis=1, keepdims=True)
    if bad.any():
        where = first_few(np.flatnonzero(bad.any(axis=1)).tolist())
        raise InputError(f"scores has NaN or infinite values in rows {where}. Score every row.")
    return matrix, names


def scored_classes(matrix: np.ndarray, names: list[Any] | None, labelled: np.ndarray) -> np.ndarray:
    """The classes of a run with scores, where none were declared: the scores' columns, if they say which they are."""
    if matrix.shape[1] == 1:
        return labelled if len(labelled) == 2 else np.arange(2)
    if names is not None and not (len(labelled) == len(names) and names == list(range(len(names)))):
        spelled = {label_key(value): value for value in labelled.tolist()}
        if spelled and not spelled.keys() <= set(map(label_key, names)):
            lacking = [value for key, value in spelled.items() if key not in set(map(label_key, names))]
            raise InputError(
                f"scores has the columns {first_few(names)}, but none for {first_few(lacking)}. Name them as the "
                "labels are."
            )
        return parse_labels(
            [spelled.get(label_key(name), name) for name in names], minus_one_is_class=True, from_text=True
        ).classes
    numbered = labelled.dtype.kind in "iuf" and np.isin(labelled, np.arange(matrix.shape[1])).all()
    return np.arange(matrix.shape[1]) if numbered or not len(labelled) else labelled


def probabilities(matrix: np.ndarray, names: list[Any] | None, classes: np.ndarray) -> np.ndarray:
    """Float32 probabilities (rows, classes), from probabilities or logits. One column scores the second of two."""
    if matrix.shape[1] == 1 and len(classes) == 2:
        bounded = matrix.min() >= 0 and matrix.max() <= 1
        matrix = np.hstack([1 - matrix if bounded else np.zeros_like(matrix), matrix])
        first = names is not None and label_key(names[0]) == label_key(classes.tolist()[0]) and names != [0]
        matrix, names = matrix[:, ::-1] if first else matrix, None
    if matrix.shape[1] != len(classes):
        raise InputError(
            f"scores has {matrix.shape[1]} columns, but there are {len(classes)} classes "
            f"({first_few(classes.tolist())}). "
            "Pass one column for each, and name the columns or declare classes= if some class has no label."
        )
    if names is not None and (names != list(range(len(names))) or set(names) == set(classes.tolist())):
        matrix = matrix[:, np.argsort(positions(names, classes, "scores"))]
    totals = matrix.sum(axis=1, keepdims=True)
    # Percentages, and one-against-the-rest probabilities, are no logits either.
    bounded = matrix.max() <= 1 or np.allclose(totals, 100, rtol=SUM_TOLERANCE)
    if matrix.min() >= 0 and bounded:
        return ((matrix + 1e-12) / (totals + 1e-12 * len(classes))).astype(np.float32)
    return softmax(matrix).astype(np.float32)
