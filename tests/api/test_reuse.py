import numpy as np
import pytest
import scipy.sparse as sp
from synthetic import blobs, few

import bnm
from bnm.graph import build, regions

X, Y = blobs(apart=4)


@pytest.fixture
def searches(monkeypatch):
    calls, search = [], build.search
    monkeypatch.setattr(build, "search", lambda *arguments: calls.append(1) or search(*arguments))
    return calls


def run(rows, labels, folder, **options):
    result = bnm.run(rows, few(Y, labels), earlier=folder, **options)
    result.save(folder)
    return result


@pytest.mark.parametrize("whole", [1000, 100])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_new_labels_reuse_the_graph_and_give_what_a_fresh_run_gives(form, whole, searches, tmp_path, monkeypatch):
    monkeypatch.setattr(regions, "WHOLE_NODES", whole)
    monkeypatch.setattr(regions, "REGIONS", 100)
    run(form(X), 3, tmp_path)
    run(form(X), 4, tmp_path)
    again = run(form(X), 6, tmp_path)
    assert len(searches) == 1
    assert "reused" in again.notes[-1]
    fresh = bnm.run(form(X), few(Y, 6))
    np.testing.assert_array_equal(again.proba, fresh.proba)
    np.testing.assert_array_equal(bnm.load(tmp_path).predict(X + 0.1).proba, fresh.model.predict(X + 0.1).proba)


def one_value_changed():
    rows = X.copy()
    rows[177, 3] += 1e-9
    return rows


@pytest.mark.parametrize(
    ("rows", "options"), [(one_value_changed(), {}), (X[::-1], {}), (X, {"k": 7}), (X, {"seed": 1})]
)
def test_other_rows_or_settings_get_their_own_graph(rows, options, searches, tmp_path):
    run(X, 3, tmp_path)
    run(rows, 3, tmp_path, **options)
    assert len(searches) == 2


@pytest.mark.parametrize("damage", [lambda data: data[:-8] + bytes(8), lambda data: data[:200]])
def test_a_damaged_graph_is_built_again(damage, searches, tmp_path):
    first = run(X, 3, tmp_path)
    stored = next(tmp_path.glob("model/labeller_atlas_Z-*"))
    stored.write_bytes(damage(stored.read_bytes()))
    np.testing.assert_array_equal(run(X, 3, tmp_path).proba, first.proba)
    run(X, 3, tmp_path)
    assert len(searches) == 2


def test_a_device_gives_the_same_labels():
    pytest.importorskip("torch", reason="needs the torch extra")
    np.testing.assert_allclose(bnm.run(X, few(Y, 4), device="cpu").proba, bnm.run(X, few(Y, 4)).proba, atol=1e-4)
    with pytest.raises(bnm.InputError, match="device is 'cuda:99'"):
        bnm.run(X, few(Y, 4), device="cuda:99")


def test_a_reused_graph_never_stands_in_for_a_changed_one(searches, tmp_path):
    run(X, 3, tmp_path)
    graph = bnm.build_graph(X, earlier=tmp_path)
    assert len(searches) == 1
    assert bnm.evaluate(X, few(Y, 4), graph, folds=2) == bnm.evaluate(X, few(Y, 4), folds=2)
    assert len(searches) == 5
