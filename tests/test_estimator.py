import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from synthetic import blobs, few

import bnm
from bnm.estimator import EXPECTED_FAILED_CHECKS

X, Y = blobs(apart=5)
GIVEN = few(Y, 8)


def test_scikit_learns_checks():
    results = check_estimator(
        bnm.BNMClassifier(), expected_failed_checks=EXPECTED_FAILED_CHECKS, on_fail=None, on_skip=None
    )
    assert {one["check_name"]: str(one["exception"])[:300] for one in results if one["status"] == "failed"} == {}
    assert sum(one["status"] == "passed" for one in results) > 40


def test_in_a_pipeline_on_unseen_rows():
    model = make_pipeline(StandardScaler(), bnm.BNMClassifier()).fit(X[::2], GIVEN[::2])
    assert np.mean(model.predict(X[1::2]) == Y[1::2]) > 0.97
    assert np.mean(model[-1].transduction_ == Y[::2]) > 0.97
    assert model[-1].label_distributions_.shape == (150, 3)


def test_unlabelled_rows_are_never_scored():
    names = np.array(["a", "b", "c", None], object)[GIVEN]
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    model = bnm.BNMClassifier().fit(frame, names)
    assert model.score(frame, names) == 1
    assert (model.predict(frame.iloc[:, ::-1]) == model.transduction_).all()
    with pytest.raises(bnm.InputError, match="no labels to score"):
        model.score(frame, [None] * 300)


def test_unlabelled_rows_stay_in_every_training_fold():
    folds = list(bnm.LabeledFolds().split(X, GIVEN))
    assert sorted(np.concatenate([test for _, test in folds])) == np.flatnonzero(GIVEN >= 0).tolist()
    assert all(len(train) + len(test) == 300 and not set(train) & set(test) for train, test in folds)
    assert cross_val_score(bnm.BNMClassifier(), X, GIVEN, cv=bnm.LabeledFolds()).min() > 0.8
    assert GridSearchCV(bnm.BNMClassifier(), {"k": [5, 10]}, cv=bnm.LabeledFolds(2)).fit(X, GIVEN).best_score_ > 0.9
