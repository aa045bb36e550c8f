"""Inputs that break similar tools."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression
from synthetic import blobs, digits, few

import bnm


@pytest.mark.parametrize("columns", [2, 8, 64])
@pytest.mark.parametrize("classes", [2, 3])
def test_far_apart_blobs_are_mostly_accepted(classes, columns):
    X, y = blobs(classes, columns=columns, seed=2)
    result = bnm.run(X, few(y, 5))
    assert (result.labels == y).all()
    assert result.accepted.mean() > 0.8


def test_blobs_apart_along_one_column_of_many():
    y = np.repeat([0, 1], 150)
    X = np.random.default_rng(0).normal(size=(300, 30))
    X[:, 0] += 40 * y
    result = bnm.run(X, few(y, 3))
    assert (result.labels == y).all()
    assert result.accepted.mean() > 0.8


@pytest.mark.parametrize(("count", "least"), [(1, 0.95), (4, 0.99)])
def test_two_moons_follow_the_graph(count, least):
    X, y = make_moons(1500, noise=0.05, random_state=0)
    assert np.mean(bnm.run(X, few(y, count)).labels == y) > least


@pytest.mark.parametrize("rows", [1, 2, 3, 5])
@pytest.mark.parametrize("method", ["auto", "classic"])
def test_fewer_rows_than_neighbours(rows, method):
    X, y = blobs(2, rows)
    assert (bnm.run(X, few(y, 1), method=method).labels == y).all()


@pytest.mark.parametrize("rows", [12, 100])
@pytest.mark.parametrize("columns", [2, 16, 64])
def test_a_blob_with_no_label_is_unreached(columns, rows):
    X, y = blobs(rows=rows, columns=columns, apart=60, seed=2)
    result = bnm.run(X, few(y, 5, classes=[0, 1]))
    assert np.isfinite(result.proba).all()
    assert (result.status[y == 2] == "unreached").all()
    assert (result.labels[y < 2] == y[y < 2]).all()
    assert set(y[list(result.findings.get("unreached").rows)]) == {2}


@pytest.mark.parametrize("columns", [2, 64])
@pytest.mark.parametrize("method", ["auto", "classic"])
def test_a_row_a_million_units_away_is_unreached(columns, method):
    X, y = blobs(columns=columns)
    found = bnm.run(X, few(y, 5), method=method).model.predict(np.vstack([X[0] * 1e6, np.full(columns, 1e300)]))
    assert found.status.tolist() == ["unreached"] * 2
    np.testing.assert_allclose(found.proba.sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("columns", [6, 64])
def test_the_scale_of_the_features_does_not_matter(columns):
    X, y = blobs(columns=columns, apart=2.5)
    small, plain, large = (bnm.run(X * factor, few(y, 5)).labels for factor in (0.001, 1, 1000))
    assert (small == plain).all() and (large == plain).all()


@pytest.mark.parametrize("method", ["auto", "classic"])
def test_many_copies_of_one_row(method):
    X, y = blobs()
    X, y, given = np.vstack([X, np.repeat(X[:1], 31, axis=0)]), np.append(y, [0] * 31), np.append(few(y, 5), [-1] * 31)
    result = bnm.run(X, given, k=10, method=method)
    assert np.isfinite(result.proba).all() and np.isfinite(result.weight).all()
    assert (result.labels[-31:] == 0).all()
    assert method == "classic" or (result.status[-31:] == "accepted").all()


def test_copies_share_a_label_and_do_not_inflate_the_estimate():
    X, y = blobs(apart=1.5)
    given = few(y, 10)
    once, twice = bnm.run(X, given), bnm.run(np.vstack([X, X]), np.tile(given, 2))
    assert (twice.labels[:300] == twice.labels[300:]).all()
    assert twice.estimate.labels == once.estimate.labels == 30
    assert twice.estimate.accuracy.value == pytest.approx(once.estimate.accuracy.value, abs=0.1)
    assert bnm.evaluate(np.vstack([X, X]), np.tile(given, 2)).accuracy.value < 0.9


def test_a_copy_of_a_labelled_row_takes_its_label():
    X, y = blobs()
    given = np.append(few(y, 5), -1)
    given[0] = 2
    assert bnm.run(np.vstack([X, X[:1]]), given).labels[-1] == 2


def test_wide_sparse_rows_stay_sparse():
    rng, y = np.random.default_rng(0), np.arange(2000) % 2
    columns = np.hstack([rng.integers(200_000, size=(2000, 10)), 50 * y[:, None] + rng.integers(50, size=(2000, 10))])
    values = np.ones((2000, 20)) * (np.arange(2000) < 1980)[:, None]
    X = sp.csr_array((values.ravel(), columns.ravel(), np.arange(2001) * 20), shape=(2000, 200_000))
    given = np.append(few(y[:1980], 5), [-1] * 20)
    tracemalloc.start()
    result = bnm.run(X, given)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400e6  # dense float32 would be 1.6 GB
    assert np.isfinite(result.proba).all()
    assert np.mean(result.labels[:1980] == y[:1980]) > 0.98
    assert (result.status[1980:] == "unreached").all()
    assert (result.model.predict(X[:50]).labels == result.labels[:50]).all()


@pytest.mark.parametrize("features", [None, "noise"])
@pytest.mark.parametrize("method", ["auto", "classic"])
def test_a_ready_made_graph_of_two_cliques(features, method):
    edges = sp.block_diag([np.ones((10, 10)) - np.eye(10)] * 2, format="csr")
    X = features and np.random.default_rng(0).normal(size=(20, 3))
    result = bnm.run(X, ["a", *[None] * 18, "b"], graph=edges, method=method)
    assert result.labels.tolist() == ["a"] * 10 + ["b"] * 10
    with pytest.raises(bnm.InputError, match="ready-made graph"):
        result.model.predict(np.zeros((1, 3)))


@pytest.mark.parametrize(
    "wrap",
    [list, lambda y: np.array(y, object), lambda y: pd.Series(y, dtype=object), lambda y: pd.DataFrame({"y": y})],
)
def test_strings_mixed_with_marks_for_no_label(wrap):
    result = bnm.run(np.array([[0.0], [0.1], [5.0], [5.1]]), wrap(["cat", -1, "dog", None]))
    assert result.labels.tolist() == ["cat", "cat", "dog", "dog"]


@pytest.mark.parametrize(
    ("y", "labels"), [(np.array([0, np.nan, 1, np.nan]), [0, 0, 1, 1]), ([-1, None, 1, None], [-1, -1, 1, 1])]
)
def test_numbers_with_empty_cells(y, labels):
    assert bnm.run(np.array([[0.0], [0.1], [5.0], [5.1]]), y).labels.tolist() == labels


def test_minus_one_is_a_class_beside_unlabeled():
    result = bnm.run(np.array([[0.0], [5.0]]), [-1, 1], unlabeled=np.array([[0.1], [5.1]]))
    assert result.labels.tolist() == [-1, 1, -1, 1]
    assert "-1 was read as a class" in " ".join(result.notes)


def test_a_frame_with_a_shuffled_repeated_index_is_the_array():
    X, y = blobs(apart=2.5)
    index, given = np.random.default_rng(0).integers(20, size=len(y)), few(y, 5)
    result, plain = bnm.run(pd.DataFrame(X, index), pd.Series(given, index)), bnm.run(X, given)
    np.testing.assert_allclose(result.proba, plain.proba, atol=1e-3)
    assert result.ids.tolist() == [str(row) for row in range(len(y))]
    assert (bnm.run(pl.DataFrame(X), given).labels == plain.labels).all()


def test_a_declared_class_with_no_label_and_one_with_a_single_label():
    X, y = blobs()
    given = np.maximum(few(y, 10, classes=[0, 1]), few(y, 1, classes=[2]))
    result = bnm.run(X, given, classes=[0, 1, 2, 7])
    assert result.classes.tolist() == [0, 1, 2, 7] and not result.proba[:, 3].any()
    assert (result.labels == y).all()
    assert "7 (no label); 2 (one label)" in result.findings.get("too few labels").message


def test_a_new_class_between_two_runs_on_one_graph():
    X, y = blobs()
    graph = bnm.build_graph(X)
    first, second = bnm.run(X, few(y, 5, classes=[0, 2]), graph), bnm.run(X, few(y, 5), graph)
    assert first.proba.shape[1] == 2 and second.proba.shape[1] == 3
    assert (second.labels == y).all() and second.confidence.mean() > 0.9


def test_thirty_well_separated_classes_are_confident():
    X, y = blobs(30, 40, 64, apart=20)
    result = bnm.run(X / np.linalg.norm(X, axis=1, keepdims=True), few(y, 3))
    assert (result.labels == y).all()
    assert result.confidence.mean() > 0.9 and result.accepted.mean() > 0.7


def test_overlapping_classes_at_95_to_5_are_not_forced_even():
    ours, alone, shares = [], [], []
    for seed in range(6):
        y = (np.arange(2000) < 100).astype(int)
        X = np.random.default_rng(seed).normal(size=(2000, 5)) + np.outer(y, [2.5, 0, 0, 0, 0])
        given = few(y, 5, seed)
        labels = bnm.run(X, given).labels
        ours.append(np.mean(labels == y)), shares.append(labels.mean())
        alone.append(LogisticRegression().fit(X[given >= 0], y[given >= 0]).score(X, y))
    assert np.mean(shares) < 0.25 and max(shares) < 0.42
    assert np.mean(ours) > np.mean(alone) and min(np.subtract(ours, alone)) > -0.1


@pytest.mark.parametrize(
    ("classes", "count", "columns"), [(2, 5, 2), (3, 4, 20), (2, 16, 100), (10, 4, 384), (4, 1, 30)]
)
def test_pure_noise_accepts_nothing_and_says_why(classes, count, columns):
    for seed in range(3):
        X = np.random.default_rng(seed).normal(size=(800, columns))
        result = bnm.run(X, few(np.arange(800) % classes, count, seed))
        assert not result.accepted.any()
        assert result.findings[0].name == "features" and result.findings.grave


def test_the_same_labels_after_another_fit_in_a_fresh_process_and_on_one_core(tmp_path):
    X, y = digits()
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    bnm.run(*blobs())
    result = bnm.run(X, few(y, 3))
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002
    np.savez(tmp_path / "in.npz", X=X, y=few(y, 3))
    pin = "os.sched_setaffinity(0, {min(os.sched_getaffinity(0))}); " * hasattr(os, "sched_setaffinity")
    code = (
        f"import os; {pin}import bnm, numpy as np; d = np.load('in.npz'); np.save('p', bnm.run(d['X'], d['y']).proba)"
    )
    subprocess.run(
        [sys.executable, "-c", f"{code}; import sys; assert 'numba' not in sys.modules"], cwd=tmp_path, check=True
    )
    assert (np.load(tmp_path / "p.npy") == result.proba).all()


def test_many_narrow_rows_take_memory_by_rows_and_report_progress():
    X, y = blobs(4, 20_000, 15, apart=6)
    stages = set()
    tracemalloc.start()
    result = bnm.run(X, few(y, 5), progress=lambda stage, done, total: stages.add(stage))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6 + 1_000 * len(y)
    assert stages >= {"Projecting", "Finding neighbours", "Learning", "Labelling"}
    assert np.mean(result.labels == y) > 0.97
    assert np.mean(result.model.predict(X[:5000] + 0.01).labels == y[:5000]) > 0.97
