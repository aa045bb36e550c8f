import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from synthetic import blobs, digits, few

import bnm

X, Y = digits()
GIVEN = few(Y, 4)


@pytest.fixture(scope="module")
def graph():
    return bnm.build_graph(X)


@pytest.fixture(scope="module")
def result(graph):
    return bnm.run(X, GIVEN, graph)


def test_it_beats_labels_alone_and_its_confidence_is_near_the_truth(result):
    pool, right = GIVEN < 0, result.labels == Y
    alone = LogisticRegression(C=30).fit(normalize(X[~pool]), Y[~pool]).score(normalize(X[pool]), Y[pool])
    assert right[pool].mean() > alone + 0.05
    assert result.confidence[pool].mean() == pytest.approx(right[pool].mean(), abs=0.08)
    assert result.accepted.mean() > 0.6 and right[result.accepted].mean() > 0.95


def test_the_arrays_agree_with_each_other(result):
    ranked = np.sort(result.proba, axis=1)
    np.testing.assert_allclose(result.proba.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(result.margin, ranked[:, -1] - ranked[:, -2], atol=1e-6)
    assert (result.confidence == ranked[:, -1]).all()
    assert (result.labels == result.classes[result.proba.argmax(axis=1)]).all()
    assert (result.accepted == (result.status == "accepted")).all()
    assert ((result.status == "given") == (GIVEN >= 0)).all()
    np.testing.assert_allclose(result.weight, result.confidence * result.margin * result.stability, atol=1e-6)
    for gate, lines in result.thresholds.items():
        assert all(
            value >= lines[label] - 1e-6
            for value, label in zip(getattr(result, gate)[result.accepted], result.labels[result.accepted], strict=True)
        )


def test_a_wrong_given_label_is_kept_and_inputs_are_untouched(graph):
    given, rows = GIVEN.copy(), X.copy()
    row = np.flatnonzero(given == 0)[0]
    given[row] = 1
    before = given.copy()
    assert bnm.run(rows, given, graph).labels[row] == 1
    assert (given == before).all() and (rows == X).all()


def test_a_reused_graph_a_memory_map_and_a_sparse_matrix_change_nothing(result, tmp_path):
    np.save(tmp_path / "X.npy", X)
    for rows in (X, np.load(tmp_path / "X.npy", mmap_mode="r"), sp.csr_matrix(X)):
        assert (bnm.run(rows, GIVEN).proba == result.proba).all()


def test_concurrent_callers_get_the_same_result(graph, result):
    with ThreadPoolExecutor(3) as pool:
        assert all((one.proba == result.proba).all() for one in pool.map(lambda _: bnm.run(X, GIVEN, graph), range(3)))


def test_gates_can_be_overridden_for_all_classes_or_one(graph, result):
    strict = bnm.run(X, GIVEN, graph, min_confidence={3: 1.0}, min_stability=1.0)
    assert not strict.accepted[strict.labels == 3].any() and (strict.stability[strict.accepted] == 1).all()
    assert strict.thresholds["confidence"][4] == result.thresholds["confidence"][4]
    assert bnm.run(X, GIVEN, graph, precision=0.99).accepted.sum() < result.accepted.sum()
    capped = bnm.run(X, GIVEN, graph, cap=2)
    assert np.bincount(capped.labels[capped.accepted]).tolist() == [8] * 10


def test_priors_move_the_shares():
    rows, y = blobs(2, 500, apart=1.0)
    for share in (0.2, 0.8):
        assert bnm.run(rows, few(y, 8), priors={0: share}).shares[0] == pytest.approx(share, abs=0.12)


def test_training_sets(result):
    rows, labels, weights = result.training_set()
    chosen = result.accepted | (GIVEN >= 0)
    assert (
        (rows == X[chosen]).all()
        and (labels == result.labels[chosen]).all()
        and (weights == result.weight[chosen]).all()
    )
    assert (result.training_set("all").sample_weight == result.confidence).all()
    assert (
        LogisticRegression(max_iter=1000).fit(*result.training_set("all")).score(X, Y)
        > np.mean(result.labels == Y) - 0.03
    )


def test_frames(result):
    frame = result.to_frame(proba=True)
    assert frame.columns[:4] == ["id", "label", "confidence", "status"] and frame.width == 17
    assert frame["label"].to_list() == result.labels.tolist() == result.to_pandas()["label"].tolist()
    assert frame["status"].to_list() == result.status.tolist()


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frames_id_and_label_columns_are_never_features(library):
    rows, y = blobs(apart=2.5)
    given = few(y, 5)
    frame = library.DataFrame(
        {"ID": [f"{row:05}" for row in range(300)], "kind": given} | {f"x{c}": rows[:, c] for c in range(8)}
    )
    for labels in ("kind", frame["kind"]):
        found = bnm.run(frame, labels)
        assert (found.labels == bnm.run(rows, given).labels).all() and found.ids[42] == "00042"
    stacked = bnm.run(frame[:200], y[:200] * 0 + np.arange(200) // 100, unlabeled=frame[200:])
    assert stacked.ids[299] == "00299"


def test_unseen_rows_are_as_accurate_as_fitted_ones():
    new = (GIVEN < 0) & (np.arange(len(Y)) % 4 == 0)
    found = bnm.run(X[~new], GIVEN[~new])
    assert np.mean(found.model.predict(X[new]).labels == Y[new]) > np.mean(found.labels == Y[~new]) - 0.03


@pytest.mark.parametrize("method", ["auto", "classic"])
def test_what_was_reported_is_what_was_saved(method, tmp_path):
    found, pool = bnm.run(X, GIVEN, method=method), GIVEN < 0
    found.save(tmp_path / "run")
    (tmp_path / "run").rename(tmp_path / "moved")
    for model in (bnm.load(tmp_path / "moved"), pickle.loads(pickle.dumps(found)).model):
        again = model.predict(X)
        assert (again.labels == found.labels).all()
        assert (again.status[pool] == found.status[pool]).all()
        np.testing.assert_allclose(again.proba[pool], found.proba[pool], atol=1e-4)
    summary = json.loads((tmp_path / "moved" / "summary.json").read_text())
    assert (
        summary["counts"]["accepted"]
        == found.accepted.sum()
        == pl.read_csv(tmp_path / "moved" / "pseudo_labels.csv").height
    )


def test_a_row_is_explained_by_labels_of_its_class_nearest_first():
    rows, y = blobs(apart=6)
    given = few(y, 5)
    label = np.flatnonzero(given == 1)[2]
    found = bnm.run(np.vstack([rows, rows[label] + 0.01]), np.append(given, -1)).explain(300)
    assert found[0].row == label and {one.label for one in found} == {1}
    assert sum(one.share for one in found) == pytest.approx(1)


def test_nearest_neighbors_are_those_of_brute_force():
    Z = np.random.default_rng(0).normal(size=(200, 5))
    ids, distances = bnm.nearest_neighbors(Z, 4)
    assert (ids == cdist(Z, Z).argsort(axis=1)[:, 1:5]).all()
    np.testing.assert_allclose(distances, np.sort(cdist(Z, Z), axis=1)[:, 1:5], rtol=1e-5)
    with pytest.raises(bnm.InputError, match="k is 200"):
        bnm.nearest_neighbors(Z, 200)


def spoiled(value):
    rows = X.copy()
    rows[[5, 9], 3] = value
    return rows


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": GIVEN[:-1]}, "X has 1,797 rows, but y has 1,796"),
        ({"y": np.full(len(Y), -1)}, "y .* has no labels"),
        ({"y": np.where(GIVEN == 3, 3, -1)}, "only one class, 3 .rows"),
        ({"X": spoiled(np.inf)}, "X has infinite values in rows 5, 9"),
        ({"X": spoiled(np.nan)}, "X has NaN in rows 5, 9"),
        ({"X": np.ones_like(X)}, "copies of each other"),
        ({"ids": [0, *range(len(Y) - 1)]}, r"ids repeats '0' \(rows 0, 1\)"),
        ({"unlabeled": X[:, :5], "y": Y}, "unlabeled"),
        ({"method": "best"}, "method is 'best'"),
        ({"selection": "all"}, "selection is 'all'"),
        ({"precision": 90}, "precision is 90"),
        ({"priors": [0.5, 0.5]}, "priors has 2 values for 10 classes"),
        ({"min_margin": {"cat": 0.5}}, "min_margin names 'cat'"),
        ({"graph": sp.eye(5)}, "graph has the shape"),
        ({"graph": -sp.eye(len(Y))}, "negative weights"),
        ({"student": LogisticRegression}, "student is"),
    ],
)
def test_bad_input_names_the_argument_and_the_rows(arguments, message):
    with pytest.raises(bnm.InputError, match=message):
        bnm.run(**({"X": X, "y": GIVEN} | arguments))


def test_a_graph_of_other_rows_is_refused(graph):
    with pytest.raises(bnm.InputError, match="other rows"):
        bnm.run(X[::-1], GIVEN, graph)
    with pytest.raises(bnm.InputError, match="1,797 rows, but X has 1,000"):
        bnm.run(X[:1000], GIVEN[:1000], graph)


def test_more_rows_and_classes_than_memory_holds_are_refused_before_any_is_read():
    rows = np.broadcast_to(np.float32(np.nan), (5_000_000, 3))
    y = np.full(len(rows), -1)
    y[:90_000] = np.arange(90_000)
    with pytest.raises(bnm.InputError, match=r"5,000,000 rows in 90,000 classes need [\d,.]+ GB.*--scheduler"):
        bnm.run(rows, y)
