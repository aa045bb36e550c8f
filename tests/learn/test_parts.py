import numpy as np
import pytest
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from synthetic import blobs, digits, few

import bnm
from bnm.learn import lens, shares
from bnm.learn.blend import fit_blend
from bnm.learn.gates import draw_resamples, stability
from bnm.learn.logistic import C, fit_logistic, one_hot
from bnm.learn.mistakes import suspected
from bnm.learn.sample import deal
from bnm.learn.trust import Trust


def drawn(proba, rng):
    return (proba.cumsum(axis=1) < rng.random((len(proba), 1))).sum(axis=1)


def test_logistic_regression_is_scikit_learns():
    X, y = blobs(apart=2)
    X, y = normalize(X[50:]).astype(np.float32), y[50:]
    expected = LogisticRegression(C=C, class_weight="balanced", tol=1e-8, max_iter=1000).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(softmax(fit_logistic(X, y, 3)(X), axis=1), expected, atol=0.01)


def test_the_discriminant_is_scikit_learns(monkeypatch):
    monkeypatch.setattr(lens, "SHRINKAGE", 0)
    X, y = blobs(apart=2)
    linear = lens.discriminant(X.astype(np.float32), one_hot(y, 3), 0)[1]
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(X, y).predict_proba(X)
    np.testing.assert_allclose(softmax(lens.TEMPERATURE * linear(X), axis=1), expected, atol=0.01)


def test_the_blend_recovers_the_weights_that_made_the_labels():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(3, 6000, 4)).astype(np.float32)
    y = drawn(softmax(1.2 * scores[0] + 0.4 * scores[1] - scores[2] * 0.01, axis=1), rng)
    np.testing.assert_allclose(fit_blend(scores, y, y >= 0, np.full(3, 0.5)).weights, [1.2, 0.4, 0], atol=0.06)


def test_em_recovers_the_shares_of_a_mixture_and_matching_imposes_any():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000) + 3 * (rng.random(20_000) < 0.1)
    logits = -(np.column_stack([x, x - 3]) ** 2) / 2
    np.testing.assert_allclose(shares.estimate(logits, np.full(2, 0.5), 0), [0.9, 0.1], atol=0.01)
    offsets = shares.matching(logits, np.array([0.85, 0.15]))
    np.testing.assert_allclose(softmax(logits + offsets, axis=1).mean(axis=0), [0.85, 0.15], atol=0.01)


def test_the_temperature_that_made_the_labels_is_found():
    rng = np.random.default_rng(0)
    logits = 6 * rng.normal(size=(8000, 4))
    assert bnm.fit_temperature(logits, drawn(softmax(logits / 2.5, axis=1), rng)) == pytest.approx(2.5, rel=0.05)
    with pytest.raises(bnm.InputError, match="rows 1"):
        bnm.fit_temperature(logits[:2], [0, 4])


def test_each_gate_stops_its_own_row():
    proba = np.array([[0.9, 0.1, 0], [0.89, 0.11, 0], [0.95, 0.05, 0], [0, 0.35, 0.65]])
    assert bnm.gate(proba, [1, 1, 0.8, 1]).tolist() == [True, False, False, False]
    assert bnm.gate(proba, min_confidence={2: 0.6}).tolist() == [True, False, True, False]
    assert bnm.gate(proba, min_confidence={2: 0.6}, min_margin=0.25).tolist() == [True, False, True, True]


def test_stability_is_that_of_a_plain_loop():
    rng = np.random.default_rng(0)
    table, ids = rng.normal(size=(50, 3)).astype(np.float32), rng.integers(50, size=(40, 6))
    weights, resamples = rng.random((40, 6)).astype(np.float32), draw_resamples(6, rng)
    logits = np.stack([np.average(table[ids[row]], axis=0, weights=weights[row]) for row in range(40)])
    expected = [
        np.mean([(keep * weights[row] @ table[ids[row]]).argmax() == logits[row].argmax() for keep in resamples])
        for row in range(40)
    ]
    np.testing.assert_allclose(stability(logits, [(ids, weights, table)], resamples), expected, atol=1e-6)
    assert (resamples.mean(axis=0) == np.float32(0.7)).all()


@pytest.mark.parametrize("classes", [2, 3, 20])
@pytest.mark.parametrize("shift", [-8, -1, 0, 4])
def test_confidence_never_changes_a_label(classes, shift):
    proba = np.random.default_rng(0).dirichlet(np.full(classes, 0.5), 500).astype(np.float32)
    found = Trust(np.zeros(4), np.full(classes, float(shift)), 1, 9)(proba, np.zeros((500, 4)))
    assert (found.argmax(axis=1) == proba.argmax(axis=1)).all() and found.min() >= 0
    np.testing.assert_allclose(found.sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("seed", range(20))
def test_folds_keep_groups_whole_and_never_take_a_whole_class(seed):
    rng = np.random.default_rng(seed)
    y, groups = rng.integers(8, size=25), rng.integers(15, size=25)
    fold = deal(y, 4, rng, groups)
    assert all(set(y[fold != number]) == set(y) for number in range(fold.max() + 1))
    assert all(len(set(fold[(groups == group) & (fold >= 0)])) <= 1 for group in groups)


@pytest.mark.parametrize("flipped", [0, 20])
def test_labels_are_skipped_only_where_many_are_wrong(flipped):
    X, truth = digits()
    y, rng = few(truth, 16), np.random.default_rng(0)
    wrong = rng.choice(np.flatnonzero(y >= 0), flipped, replace=False)
    y[wrong] = (y[wrong] + rng.integers(1, 10, flipped)) % 10
    learned = bnm.run(X, y)._outcome.learned
    skipped = learned.sample.rows.node[: 16 * 10][
        suspected(learned.crossed.even(learned.crossed.scores), learned.sample)
    ]
    assert np.isin(wrong, skipped).sum() >= 0.85 * flipped
    assert len(skipped) <= 1.3 * flipped
