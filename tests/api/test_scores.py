import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.svm import SVC
from synthetic import blobs, digits, few

import bnm

X, Y = digits()
TAUGHT = few(Y, 4, seed=1) >= 0
WEAK = LogisticRegression(C=1000, max_iter=1000).fit(normalize(X[TAUGHT]), Y[TAUGHT]).predict_proba(normalize(X))
GIVEN = few(Y, 4)


@pytest.fixture(scope="module")
def graph():
    return bnm.build_graph(X)


@pytest.fixture(scope="module")
def result(graph):
    return bnm.run(X, GIVEN, graph, scores=WEAK)


def test_a_weak_model_is_corrected_and_the_changes_are_listed(result):
    before = WEAK.argmax(axis=1)
    assert np.mean(result.labels == Y) > np.mean(before == Y) + 0.05
    assert sorted(result.changed) == np.flatnonzero((result.labels != before) & (GIVEN < 0)).tolist()
    assert result.accepted.mean() > 0.3 and np.mean(result.labels[result.accepted] == Y[result.accepted]) > 0.9


def test_it_works_with_no_labels_but_vouches_for_none(graph, tmp_path):
    found = bnm.run(X, None, graph, scores=WEAK)
    assert np.mean(found.labels == Y) > np.mean(WEAK.argmax(axis=1) == Y) + 0.02
    assert set(found.status) == {"uncertain"} and found.estimate.accuracy is None
    found.save(tmp_path)
    assert (tmp_path / "changed.csv").read_text().count("\n") == len(found.changed) + 1


@pytest.mark.parametrize("classes", [[3], [3, 5]])
def test_labels_of_only_some_classes(graph, classes):
    found = bnm.run(X, few(Y, 4, classes=classes), graph, scores=WEAK)
    assert found.classes.tolist() == list(range(10))
    assert np.mean(found.labels == Y) > np.mean(WEAK.argmax(axis=1) == Y)


def test_a_strong_model_is_not_harmed(graph):
    logits = 2 * SVC().fit(X[::2], Y[::2]).decision_function(X)
    found = bnm.run(X, GIVEN, graph, scores=logits)
    assert np.mean(found.labels[1::2] == Y[1::2]) >= np.mean(logits.argmax(axis=1)[1::2] == Y[1::2]) - 0.005


def test_logits_percentages_and_named_columns_are_the_same_scores(graph, result):
    shuffled = pd.DataFrame(WEAK, columns=[str(c) for c in range(10)]).iloc[:, ::-1]
    for scores in (np.log(WEAK) + 3, 100 * WEAK, shuffled):
        assert (bnm.run(X, GIVEN, graph, scores=scores).labels == result.labels).all()


def test_one_column_scores_the_second_class():
    rows, y = blobs(2, apart=3)
    assert np.mean(bnm.run(rows, None, scores=0.2 + 0.6 * y).labels == y) > 0.95


def test_scores_on_the_models_own_training_rows_do_not_fool_it(graph, result):
    found = bnm.run(X, np.where(TAUGHT, Y, -1), graph, scores=WEAK)
    assert found.findings.get("scores seen") and not result.findings.get("scores seen")
    assert found.estimate.accuracy is None
    assert found.confidence[~TAUGHT].mean() < np.mean(found.labels[~TAUGHT] == Y[~TAUGHT]) + 0.05


def test_the_saved_model_needs_scores(result, tmp_path):
    result.model.save(tmp_path)
    model = bnm.load(tmp_path)
    assert (model.predict(X, WEAK).labels == result.labels).all()
    with pytest.raises(bnm.InputError, match="--scores"):
        model.predict(X)


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (WEAK[:-1], r"shape \(1796, 10\)"),
        (WEAK[:, :9], "9 columns, but there are 10 classes"),
        (np.where(np.arange(len(Y))[:, None] == 7, np.nan, WEAK), "NaN or infinite values in rows 7"),
        (pd.DataFrame(WEAK, columns=list("abcdefghij")), "columns 'a', 'b'.* none for 0, 1"),
    ],
)
def test_bad_scores_are_named(graph, scores, message):
    with pytest.raises(bnm.InputError, match=message):
        bnm.run(X, GIVEN, graph, scores=scores)
