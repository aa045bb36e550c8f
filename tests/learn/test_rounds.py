import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from synthetic import blobs, digits, few

import bnm
from bnm.learn.classic import neighbour_count


def loop(probes, precisions):
    def select(model, pseudo, number):
        labels = np.array([0, 1, 1, 1])
        return bnm.Pseudo(
            np.where(np.arange(4) < number + 2, labels, -1), np.ones(4), np.full(4, 0.9), precisions[number]
        )

    return bnm.self_train(lambda pseudo, number: bnm.Fit(number, probes[number]), select, 4, 2, 3)


def test_the_loop_needs_no_graph_and_records_each_round():
    model, pseudo, rounds = loop([0.5, 0.5, 0.6], [None, 1, 0.9])
    assert model == 2 and pseudo.labels.tolist() == [0, 1, 1, 1]
    assert [one.counts for one in rounds] == [(1, 1), (1, 2), (1, 3)]
    assert (rounds[0].entropy, rounds[0].confidence) == pytest.approx((np.log(2), 0.9))


@pytest.mark.parametrize(
    ("probes", "precisions", "outcome"), [([0.6, 0.5], [1, 1], "rolled back"), ([0.5, 0.6], [1, 0.89], "discarded")]
)
def test_a_round_that_hurts_returns_the_one_before(probes, precisions, outcome):
    model, pseudo, rounds = loop(probes, precisions)
    assert model == 0 and pseudo.labels.tolist() == [0, 1, -1, -1] and rounds[-1].outcome == outcome


def test_the_classic_neighbour_count():
    assert [neighbour_count(*sizes) for sizes in ((20, 999), (400, 9999), (9000, 9999), (20, 100_000))] == [
        10,
        30,
        50,
        30,
    ]


def test_one_classic_round_is_the_recipe_worked_densely():
    X, y = blobs(3, 80, 64, apart=5)
    given = few(y, 12)
    Z = normalize(PCA().fit(normalize(X[given < 0])).transform(normalize(X)))
    D = cdist(Z, Z) + np.diag(np.full(240, np.inf))
    kth = np.sort(D, axis=1)[:, 9:10]
    W = np.where(kth >= D, np.exp(-(D**2) / (2 * (0.6 * kth) ** 2)), 0)
    votes = (W + W.T) @ (given[:, None] == np.arange(3))
    reached = (votes.sum(axis=1) > 0) & (given < 0)

    result = bnm.run(X, given, method="classic", rounds=1)
    assert ((result.status == "unreached") == ((given < 0) & ~reached)).all()
    np.testing.assert_allclose(result.proba[reached], normalize(votes[reached], "l1"), atol=1e-3)
    accepted = result.accepted
    assert result.confidence[accepted].min() >= 0.9 and result.stability[accepted].min() >= 0.85
    assert np.bincount(result.labels[accepted]).max() <= 24
    lone = reached & (((W + W.T)[:, given >= 0] > 0).sum(axis=1) == 1)
    np.testing.assert_allclose(result.stability[lone], 0.7)


def test_classic_rounds_grow_under_the_cap_and_train_the_student():
    X, y = digits()
    result = bnm.run(X, few(y, 10), method="classic", student=LogisticRegression(max_iter=1000))
    seeds = np.full(10, 8)  # a fifth of the labels is the probe
    for before, one in zip([np.zeros(10), *(one.counts for one in result.rounds)], result.rounds, strict=False):
        assert (np.subtract(one.counts, before) <= 2 * (seeds + before)).all() and sum(one.counts) > sum(before)
    assert len(result.rounds) > 1 and result.rounds[0].probe is not None
    assert np.mean(result.labels[result.accepted] == y[result.accepted]) > 0.95
    assert result.student.score(X, y) > 0.85
