"""Labels turn down the parts of a mixed table that are beside the point."""

import numpy as np
import polars as pl
import pytest
from scipy.linalg import null_space
from scipy.stats import multivariate_normal
from synthetic import few

import bnm
from bnm.api import assessing
from bnm.cli import app, labelling
from bnm.io import read_dataset
from bnm.io.store import PERSON, Store
from bnm.learn import relevance

N = 400


def clusters(which, width, seed, apart=1.0):
    rng = np.random.default_rng(seed)
    return (apart * rng.normal(size=(which.max() + 1, width))[which] + rng.normal(size=(N, width))).astype(np.float32)


def table(by_vector, by_numbers, **more):
    """A vector column and 30 numbers, each in clusters of its own."""
    numbers = {f"x{j}": column for j, column in enumerate(clusters(by_numbers, 30, 2).T)}
    return pl.DataFrame({"v": clusters(by_vector, 32, 1)} | numbers | more)


def weights(result):
    return result._problem.graph.encoded.parts.weights


def accuracy(result, y):
    return (result.labels == y)[result.status != "given"].mean()


Y, OTHER, THIRD = np.random.default_rng(0).integers(0, [[4], [8], [8]], (3, N))


@pytest.mark.parametrize(
    ("frame", "options", "named"),
    [
        (table(Y, OTHER), {}, "'x0', 'x1'"),
        (table(OTHER, Y)[:, :13], {"use": {"v": "vector"}}, "'v', so it was"),
        (table(OTHER, THIRD, w=clusters(Y, 32, 3)), {}, "'v', so it was"),
    ],
    ids=["numbers", "vector", "two of three"],
)
def test_a_part_with_unrelated_structure_is_turned_down_and_the_saved_model_agrees(frame, options, named, tmp_path):
    result = bnm.run(frame, few(Y, 4), **options)
    usual = bnm.run(None, few(Y, 4), bnm.build_graph(frame, **options))
    assert accuracy(result, Y) > accuracy(usual, Y) + 0.05
    assert f"less of {named}" in " ".join(result.summary()["notes"]) and "less of" not in " ".join(usual.notes)
    result.model.save(tmp_path / "model")
    loaded = bnm.load(tmp_path / "model")
    assert np.array_equal(loaded.encoder.encode(frame).vectors, result._problem.graph.encoded.vectors)
    assert (loaded.predict(frame).labels == result.labels).all()


@pytest.mark.parametrize(
    ("frame", "y", "each"),
    [
        (table(Y, Y), Y, 4),
        (table(Y // 2, Y % 2), Y // 2 ^ Y % 2, 16),
        (table(Y, OTHER), Y, 1),
    ],
    ids=["both tell", "only together", "one label a class"],
)
def test_the_usual_weights_stay(frame, y, each):
    assert bnm.build_graph(frame, y=few(y, each)).encoded.parts.weights == (1, 1)


def test_parts_that_each_tell_half_of_the_class_are_both_heard():
    frame, labels = table(Y // 2, Y % 2), few(Y, 4)
    assert accuracy(bnm.run(frame, labels), Y) >= accuracy(bnm.run(None, labels, bnm.build_graph(frame)), Y) > 0.5


def test_rows_of_one_part_are_not_weighed():
    frame = table(Y, OTHER, kind=np.array(["a", "b"])[Y % 2])
    for rows in (frame.select("v"), frame.drop("v"), frame["v"].to_numpy()):
        graph = bnm.build_graph(rows, y=few(Y, 4))
        assert graph.encoded.parts is None and not graph.saw_labels


def test_copies_and_groups_are_no_evidence():
    frame, labels = table(Y, OTHER), few(Y, 1)
    copies = pl.concat([frame, *[frame.filter(labels >= 0)] * 5])
    assert bnm.build_graph(copies, y=np.append(labels, [labels[labels >= 0]] * 5)).encoded.parts.weights == (1, 1)
    assert bnm.build_graph(frame, y=few(Y, 4), groups=Y).encoded.parts.weights == (1, 1)


def test_a_graph_built_with_the_labels_is_the_runs_own():
    frame, labels = table(Y, OTHER), few(Y, 4)
    assert np.array_equal(bnm.run(None, labels, bnm.build_graph(frame, y=labels)).proba, bnm.run(frame, labels).proba)
    with pytest.raises(bnm.InputError, match="400 rows, but y has 9 labels"):
        bnm.build_graph(frame, y=Y[:9])


def test_the_page_weighs_by_the_labels_in_its_store(tmp_path, monkeypatch):
    path, labels, tasks = tmp_path / "data.parquet", few(Y, 4), []
    table(Y, OTHER).write_parquet(path)
    store = Store(tmp_path / "data.parquet.labels.sqlite", read_dataset(path).identity, create=True)
    store.add({row: str(Y[row]) for row in np.flatnonzero(labels >= 0).tolist()}, PERSON)
    monkeypatch.setattr(labelling, "open_page", lambda task, *_: tasks.append(task))
    app(["label", str(path), "--out", str(tmp_path / "run")], standalone_mode=False)
    assert tasks[0].graph.encoded.parts.weights == weights(bnm.run(table(Y, OTHER), labels)) != (1, 1)


def test_a_tiny_table_with_empty_rows_is_weighed():
    frame = pl.DataFrame({"text": ["red cat", "red dog", "", "big car", "big bus"], "size": [1, 2, 3, 1, 2]})
    result = bnm.run(frame, ["pet", "pet", "pet", "ride", "ride"], encoder="tfidf")
    assert weights(result)[0] == 1


def test_evaluate_chooses_without_the_held_out_labels(monkeypatch):
    """With two labels a class there is evidence, and with one of them held out there is none."""
    frame, labels, fits, solve = table(Y, OTHER), few(Y, 2), [], assessing.solve
    monkeypatch.setattr(assessing, "solve", lambda *arguments: fits.append(solve(*arguments)) or fits[-1])
    assert min(weights(bnm.run(frame, labels))) < 1
    bnm.evaluate(frame, labels, folds=2)
    assert [weights(fit) for fit in fits] == [(1, 1)] * 2


def test_evidence_is_a_ratio_of_normal_likelihoods():
    y = np.arange(12) % 3
    rows = clusters(Y, 5, 0)[:12] + 3 * np.eye(5)[y]
    basis = null_space(np.ones((1, 12)))
    K, targets = basis.T @ rows @ rows.T @ basis, basis.T @ np.eye(3)[y] @ null_space(np.ones((1, 3)))

    def likelihood(share):
        shape = share * K / K.diagonal().mean() + (1 - share) * np.eye(11)
        scale = (targets * np.linalg.solve(shape, targets)).mean()
        return multivariate_normal(cov=scale * shape).logpdf(targets.T).sum()

    expected = max(map(likelihood, relevance.SIGNAL)) - likelihood(0)
    assert expected > 1 and relevance.evidence(rows @ rows.T, y) == pytest.approx(expected)
