"""Trains a user's classifier on labels and pseudo-labels."""

import importlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from bnm.api.frames import take_rows
from bnm.api.graphs import Graph
from bnm.errors import InputError
from bnm.learn.logistic import one_hot, softmax


def training_rows(graph: Graph, raw: bool | None = None) -> Any:
    """What a model can be trained on: the rows as given if they are plain numbers or `raw`, and else their vectors."""
    if graph.encoded is None:
        raise InputError("This run had a ready-made graph and no X, so there are no features to train on. Pass X too.")
    plain = all(use.role == "number" for use in graph.encoded.columns) and graph.encoded.kind is None
    if raw is None:
        raw = plain and hasattr(graph.X, "shape") and not _has_gaps(graph.X)
    return graph.X if raw else graph.encoded.vectors


def _has_gaps(X: Any) -> bool:
    return hasattr(X, "columns") and bool(np.isnan(np.asarray(X, np.float64)).any())


@dataclass(frozen=True)
class Teaching:
    """A user's `student`, never itself changed, and the rows that copies of it learn from."""

    student: Any
    X: Any
    classes: np.ndarray
    seed: int

    @classmethod
    def of(cls, student: Any, graph: Graph, classes: np.ndarray, seed: int) -> "Teaching":
        if student is None:
            from sklearn.linear_model import LogisticRegression
            from sklearn.pipeline import make_pipeline
            from sklearn.preprocessing import MaxAbsScaler

            student = make_pipeline(MaxAbsScaler(), LogisticRegression(max_iter=200))
            return cls(student, training_rows(graph), classes, seed)
        if not hasattr(student, "fit") and hasattr(student, "state_dict"):
            student = importlib.import_module("bnm.torch").Student(student)
        if isinstance(student, type) or not hasattr(student, "fit"):
            raise InputError(
                f"student is {student!r}. Pass a classifier with fit and predict, such as LogisticRegression()."
            )
        # A pipeline brings its own steps for texts and columns.
        return cls(student, training_rows(graph, raw=hasattr(student, "steps") or None), classes, seed)

    def train(self, labels: np.ndarray, weights: np.ndarray) -> Any:
        """A copy of the student, fitted on the rows whose `labels` (n,) are not -1."""
        from sklearn.base import clone

        student, rows = clone(self.student, safe=False), np.flatnonzero((labels >= 0) & (weights > 0))
        if hasattr(student, "get_params"):
            unseeded = [
                name for name, value in student.get_params().items() if name.endswith("random_state") and value is None
            ]
            student.set_params(**dict.fromkeys(unseeded, self.seed))
        if name := _weight_argument(student):
            extra = {name: weights[rows].astype(np.float64)}
        else:
            # Keeping each row as often as its weight says gives the same loss on average.
            rows, extra = rows[np.random.default_rng(self.seed).random(len(rows)) < weights[rows]], {}
        student.fit(take_rows(self.X, rows), self.classes[labels[rows]], **extra)
        return student

    def embed(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Every row as a newly trained student sees it: its embedding, or else the roots of its probabilities."""
        student = self.train(labels, weights)
        if hasattr(student, "embed"):
            return np.asarray(student.embed(self.X))
        if hasattr(student, "predict_proba"):
            return np.sqrt(student.predict_proba(self.X))
        if hasattr(student, "decision_function"):
            scores = np.asarray(student.decision_function(self.X))
            return np.sqrt(softmax(scores if scores.ndim == 2 else np.column_stack([-scores, scores])))
        seen, guess = np.unique(student.predict(self.X), return_inverse=True)
        return one_hot(guess, len(seen))


def _weight_argument(student: Any) -> str | None:
    from sklearn.utils.validation import has_fit_parameter

    if hasattr(student, "steps"):
        name, last = student.steps[-1]
        return (inner := _weight_argument(last)) and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(student, "sample_weight") else None
