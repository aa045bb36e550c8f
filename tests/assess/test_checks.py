import numpy as np
import pytest
from synthetic import blobs, digits, few

import bnm

X, Y = digits()


@pytest.fixture(scope="module")
def graph():
    return bnm.build_graph(X)


def cornered(seed=0):
    """Each class's labels are the rows nearest to one of its rows."""
    rng, given = np.random.default_rng(seed), np.full(len(Y), -1)
    for label in range(10):
        rows = np.flatnonzero(label == Y)
        given[rows[np.argsort(np.linalg.norm(X[rows] - X[rng.choice(rows)], axis=1))[:12]]] = label
    return given


@pytest.mark.parametrize("seed", range(3))
def test_a_fair_draw_raises_no_alarm(graph, seed):
    found = bnm.check(X, few(Y, 8, seed), graph)
    assert not found.grave and not {one.name for one in found} & {"pool differs", "features", "nothing moves"}


def test_labels_from_one_corner_are_grave_and_the_run_stays_sound(graph):
    result = bnm.run(X, cornered(), graph)
    corner = bnm.check(result).get("corner")
    assert corner.severity == "grave" and (cornered()[list(corner.rows)] < 0).all()
    assert result.estimate.verdict == "withheld" == bnm.evaluate(X, cornered()).verdict
    assert np.sum(result.labels[result.accepted] != Y[result.accepted]) <= 0.1 * result.accepted.sum()


def test_flipped_labels_are_the_top_suspects(graph):
    given = few(Y, 16)
    flipped = np.flatnonzero(given >= 0)[::16]
    given[flipped] = (given[flipped] + 3) % 10
    found = bnm.check(X, given, graph)
    assert len({one.row for one in found.suspects[:10]} & set(flipped)) >= 8
    assert len(set(found.get("wrong labels").rows) & set(flipped)) >= 5


def test_one_label_a_class_cannot_tell_yet(graph):
    found = bnm.check(X, few(Y, 1), graph)
    assert not found.grave and found.get("features").severity == "undecided"


def test_shuffled_labels_on_real_features_accept_nothing(graph):
    result = bnm.run(X, few(np.random.default_rng(0).permutation(Y), 8), graph)
    assert result.findings[0].name == "features" and not result.accepted.any()


def test_an_unseen_class_is_pointed_out_and_not_accepted(graph):
    result = bnm.run(X, few(Y, 12, classes=range(1, 10)), graph)
    finding = result.findings.get("unseen class") or result.findings.get("unreached")
    assert np.mean(Y[list(finding.rows)] == 0) >= 0.8
    assert result.accepted[Y == 0].mean() < 0.1


def test_labels_that_reach_too_little_are_grave():
    rows, y = blobs(8, apart=60)
    assert bnm.check(rows, few(y, 4, classes=[0, 1])).get("coverage").severity == "grave"


def test_a_pool_from_another_source_differs():
    rows, y = blobs(3, 300, apart=4)
    given = few(y, 20)
    rows[given >= 0, 0] += 2
    assert bnm.check(rows, given).get("pool differs")


@pytest.mark.parametrize(("apart", "accepts"), [(8, True), (2.5, False)])
def test_a_rare_class_is_accepted_only_if_it_stands_apart(apart, accepts, tmp_path):
    y = (np.arange(6373) < 73).astype(int)
    rows = np.random.default_rng(0).normal(size=(len(y), 10)) + np.outer(y, np.full(10, apart / 10**0.5))
    result = bnm.run(rows, np.maximum(few(y, 43, classes=[1]), few(y, 300, classes=[0])))
    taken = result.accepted & (result.labels == 1)
    assert y[taken].all() and (taken.sum() > 10) == accepts
    assert result.findings.get("rare class") and y[result.review(1, 10)].mean() >= 0.3
    result.save(tmp_path)
    assert (tmp_path / "review.csv").read_text().splitlines()[1].startswith(f"{result.review(1)[0]},1,")


def test_predict_says_when_a_batch_has_drifted():
    model = bnm.run(X[::2], few(Y[::2], 5)).model
    assert model.predict(X[1::2]).drift is None
    assert "far" in model.predict(X[1::2, ::-1]).drift.message
    assert "looks like 4" in model.predict(X[1::2][Y[1::2] == 4]).drift.message
