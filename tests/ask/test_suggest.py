import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from synthetic import blobs, few

import bnm
from bnm.ask.strategies import STRATEGIES, Pool, choose
from bnm.ask.variance import NOISE, Process, conditioned

every_strategy = pytest.mark.parametrize("strategy", STRATEGIES)


@every_strategy
@pytest.mark.parametrize("one_class", [False, True])
def test_five_rounds_give_fifty_distinct_stable_rows(strategy, one_class):
    X, y = blobs(apart=4)
    graph, given = bnm.build_graph(X), np.full(len(y), -1)
    for _ in range(5):
        found = bnm.suggestions(X, given, 10, graph, strategy=strategy, exclude=range(20))
        assert (given[found.rows] < 0).all() and found.rows.min() >= 20
        assert len(found.reasons) == 10 and found.ids == list(map(str, found.rows))
        given[found.rows] = 0 if one_class else y[found.rows]
    assert (given >= 0).sum() == 50
    assert np.array_equal(*(bnm.suggest(X, given, 10, on, strategy=strategy) for on in (graph, None)))


@every_strategy
@pytest.mark.parametrize("columns", [2, 32])
def test_at_most_one_of_a_hundred_near_copies_on_a_boundary(strategy, columns):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 200)
    X = rng.normal(size=(400, columns))
    X[:, 0] += 4 * y
    copies = X.mean(axis=0) + rng.normal(scale=1e-3, size=(100, columns))
    rows = bnm.suggest(np.vstack([X, copies]), np.append(few(y, 4), [-1] * 100), 10, strategy=strategy)
    assert len(set(rows)) == 10 and (rows >= 400).sum() <= 1


@every_strategy
def test_asking_for_more_than_is_left_gives_what_is_left(strategy):
    X = np.repeat(np.eye(4), 3, axis=0)
    given = [0, None, None, 1, *[None] * 8]
    assert sorted(bnm.suggest(X, given, 50, strategy=strategy)) == [1, 2, *range(4, 12)]
    assert not len(bnm.suggest(X, np.arange(12) // 6, 5, strategy=strategy))


def test_a_group_that_no_label_reaches_comes_first():
    X, y = blobs()
    given = few(y, 5, classes=[0, 1])
    found = bnm.suggestions(bnm.run(X, given), n=5)
    assert y[found.rows[0]] == 2 and "no label reaches" in found.reasons[0]
    assert np.array_equal(found.rows, bnm.suggest(X, given, 5))


def test_with_no_labels_every_class_is_met_however_small():
    X, y = blobs(classes=6, rows=200, columns=16, apart=8)
    keep = (y < 3) | (np.arange(len(y)) % 200 < 10)
    assert len(set(y[keep][bnm.suggest(X[keep], None, 25)])) == 6


def test_one_row_at_a_time_explores_too():
    # The model is sure of the small far group, so only an exploring pick can reach it.
    X, y = blobs(classes=2, rows=1000, apart=12)
    X, y, known, rng = X[:1005], y[:1005], [0, 1], np.random.default_rng(0)
    for _ in range(2):
        pool = Pool(X, np.setdiff1d(np.arange(1005), known), np.array(known), 1.0 - y, explore=0.5)
        known += choose(pool, 1, rng).tolist()
    assert y[known].sum() == 1


def test_flqmi_finds_rare_positives_in_plain_arrays():
    X, y = blobs(classes=2, rows=1000, apart=5)
    X, y, known = X[:1020], y[:1020], np.array([0, 1, 2, 1000, 1001])
    pool = Pool(X, np.setdiff1d(np.arange(1020), known), known, np.ones(1020), known[3:])
    assert y[choose(pool, 10, np.random.default_rng(0), "flqmi")].sum() >= 9


def test_gains_match_a_dense_solve():
    rng = np.random.default_rng(0)
    points, weights, seen = rng.normal(size=(40, 3)), rng.random(40), [3, 17, 8, 30]
    kernel = np.exp(-cdist(points, points, "sqeuclidean") / 4)
    process = Process(conditioned(kernel, kernel[np.ix_(seen[:2], seen[:2])], kernel[seen[:2]]), weights)
    for row in seen[2:]:
        process.observe(row)

    def variance(rows):
        inverse = np.linalg.inv(kernel[np.ix_(rows, rows)] + NOISE * np.eye(len(rows)))
        return weights @ np.diag(kernel - kernel[:, rows] @ inverse @ kernel[rows])

    assert process.gains() == pytest.approx([variance(seen) - variance([*seen, row]) for row in range(40)])


@pytest.mark.parametrize(
    "bad", [{"n": -1}, {"strategy": "best"}, {"exclude": [300]}, {"positive": 1}, {"strategy": "flqmi", "positive": 9}]
)
def test_bad_arguments_are_named(bad):
    X, y = blobs()
    with pytest.raises(bnm.InputError, match=list(bad)[-1]):
        bnm.suggest(X, few(y, 2), **bad)


def test_ids_come_from_the_frame():
    X, _ = blobs()
    found = bnm.suggestions(pl.DataFrame(X).with_columns(id=pl.Series([f"{row:05}" for row in range(300)])), n=3)
    assert found.ids == [f"{row:05}" for row in found.rows]
