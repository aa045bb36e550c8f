"""BNM as a scikit-learn classifier."""

from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import check_cv
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from bnm.api.frames import as_frame, take_rows
from bnm.api.model import NewPrediction
from bnm.api.running import run
from bnm.errors import InputError
from bnm.io.labels import label_key, parse_labels
from bnm.learn.acceptance import PRECISION

# scikit-learn exempts its own semi-supervised estimators from this check, by name.
EXPECTED_FAILED_CHECKS = {"check_classifiers_classes": "It uses -1 as a class, which here means no label."}


class BNMClassifier(ClassifierMixin, BaseEstimator):
    """Semi-supervised classifier. `fit` takes every row, with -1, None or NaN as the label of an unlabelled one.

    The parameters are those of `bnm.run`. Fitted, it has `classes_`; `transduction_` and `label_distributions_`, the
    labels and probabilities of the fitted rows; `result_`, the whole `Result`; and `model_`, which can be saved.
    """

    def __init__(
        self,
        method: str = "auto",
        precision: float = PRECISION,
        priors: Any = None,
        k: int | None = None,
        min_confidence: Any = None,
        min_margin: Any = None,
        min_stability: Any = None,
        selection: Any = None,
        student: Any = None,
        encoder: str | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.method = method
        self.precision = precision
        self.priors = priors
        self.k = k
        self.min_confidence = min_confidence
        self.min_margin = min_margin
        self.min_stability = min_stability
        self.selection = selection
        self.student = student
        self.encoder = encoder
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> "BNMClassifier":
        if y is None:
            raise InputError("BNMClassifier requires y to be passed, but the target y is None.")
        X, options = self._rows(X, reset=True), self.get_params(deep=False)
        if not isinstance(y, list) and not hasattr(y, "to_list"):
            y = column_or_1d(np.asarray(y), warn=True)
            if y.dtype.kind == "f" and np.isfinite(y).any():
                check_classification_targets(y[np.isfinite(y)])
        state = options.pop("random_state")
        seed = int(state.randint(2**31)) if isinstance(state, np.random.RandomState) else state or 0
        self.result_ = run(X, y, seed=seed, **options)
        self.classes_, self.transduction_ = self.result_.classes, self.result_.labels
        self.label_distributions_ = self.result_.proba.astype(np.float64)
        # Matrix products round by the size of a batch, so the fitted rows' own figures are kept, and given back.
        self.model_ = self.result_.model
        if self.method == "auto":
            firsts = np.unique(self.result_._problem.graph.core.node, return_index=True)[1]
            labeller = replace(self.model_.labeller, settled=self.result_._outcome.opinion[firsts])
            self.model_ = replace(self.model_, labeller=labeller)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.predict_result(X).labels

    def predict_proba(self, X: Any) -> np.ndarray:
        proba = self.predict_result(X).proba.astype(np.float64)
        return proba / proba.sum(axis=1, keepdims=True)

    def predict_result(self, X: Any) -> NewPrediction:
        """Labels for new rows, with their confidence and status."""
        check_is_fitted(self)
        return self.model_.predict(self._rows(X, reset=False))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy on the labelled rows. Unlabelled ones are never scored."""
        check_is_fitted(self)
        labels = parse_labels(y, minus_one_is_class=-1 in self.classes_.tolist())
        rows = np.flatnonzero(labels.codes >= 0)
        if not len(rows):
            raise InputError("y has no labels to score. In cross-validation, pass cv=bnm.LabeledFolds().")
        guesses = self.predict(take_rows(X if hasattr(X, "__getitem__") else np.asarray(X), rows)).tolist()
        right = [
            label_key(a) == label_key(b)
            for a, b in zip(guesses, labels.classes[labels.codes[rows]].tolist(), strict=True)
        ]
        return float(np.average(right, weights=None if sample_weight is None else np.asarray(sample_weight)[rows]))

    def _rows(self, X: Any, reset: bool) -> Any:
        """Numbers are checked as scikit-learn checks them. Frames, texts and paths are left to the encoder."""
        if as_frame(X) is not None:
            return validate_data(self, X, reset=True, skip_check_array=True) if reset else X
        flat = isinstance(X, list | tuple) or getattr(X, "ndim", None) == 1
        if flat and any(isinstance(row, str | PathLike) for row in X):
            return X
        return validate_data(self, X, reset=reset, accept_sparse="csr")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LabeledFolds:
    """Cross-validation that tests only labelled rows, and keeps every unlabelled row in each training fold.

    `cv` is a number of stratified folds, or any scikit-learn splitter.
    """

    def __init__(self, cv: Any = 4) -> None:
        self.cv = cv

    def split(self, X: Any, y: Any, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        codes = parse_labels(y).codes
        rows = np.flatnonzero(codes >= 0)
        splitter = check_cv(self.cv, codes[rows], classifier=True)
        for train, test in splitter.split(rows, codes[rows], None if groups is None else np.asarray(groups)[rows]):
            yield np.union1d(rows[train], np.flatnonzero(codes < 0)), rows[test]

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return check_cv(self.cv).get_n_splits() if y is None else sum(1 for _ in self.split(X, y, groups))
