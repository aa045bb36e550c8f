import numpy as np
import pytest
from scipy.stats import binomtest
from synthetic import blobs, digits, few

import bnm
from bnm.assess.estimates import estimate, proportion
from bnm.graph import build

X, Y = digits()


@pytest.mark.parametrize("hits", [0, 13, 20])
def test_the_interval_is_clopper_and_pearsons(hits):
    found = proportion(np.arange(20) < hits, np.ones(20))
    assert (found.low, found.high) == pytest.approx(tuple(binomtest(hits, 20).proportion_ci()))


def test_even_labels_cover_the_accuracy_of_a_skewed_pool():
    rng, y = np.random.default_rng(0), np.repeat([0, 1, 2], 16)
    shares, recall, held = np.array([0.8, 0.15, 0.05]), np.array([0.6, 0.95, 0.95]), 0
    for _ in range(300):
        guess = np.where(rng.random(48) < recall[y], y, (y + 1) % 3)[:, None]
        found = estimate(y, guess, guess, shares, [0, 1, 2])
        held += found.accuracy.low <= shares @ recall <= found.accuracy.high
        assert found.verdict == "unsettled"
    assert held >= 0.95 * 300


@pytest.mark.parametrize(("ours", "alone", "verdict"), [(95, 70, "helps"), (70, 95, "hurts"), (82, 80, "unsettled")])
def test_the_verdict_follows_the_paired_difference(ours, alone, verdict):
    y = np.arange(100) % 2
    found = estimate(
        y, *(np.where(np.arange(100) < n, y, 1 - y)[:, None] for n in (ours, alone)), np.full(2, 0.5), [0, 1]
    )
    assert found.verdict == verdict and found.gain.value == pytest.approx((ours - alone) / 100)
    assert bool(found.labels_needed) == (verdict == "unsettled")


def test_it_holds_the_true_accuracy_beside_labels_alone():
    given = few(Y, 8)
    found, truth = bnm.evaluate(X, given), np.mean((bnm.run(X, given).labels == Y)[given < 0])
    assert found.accuracy.low <= truth <= found.accuracy.high and found.accuracy.value > found.baseline.value
    assert [one.labels for one in found.by_class] == [8] * 10 and "balanced accuracy" in str(found)


@pytest.mark.parametrize(("scheme", "folds", "fits"), [("splits", 6, 6), ("loo", None, 12), ("folds", 3, 3)])
def test_schemes(scheme, folds, fits):
    rows, y = blobs()
    found = bnm.evaluate(rows, few(y, 4), scheme=scheme, folds=folds)
    assert found.fits == (1.0,) * fits and found.accuracy.value == pytest.approx(1)


def test_held_out_rows_and_their_groups_never_enter_the_graph(monkeypatch):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 10)
    # Rows of a patient are alike, and the label is the patient's own: only a leak can find it.
    rows, y = rng.normal(size=(40, 30))[groups] + 0.1 * rng.normal(size=(400, 30)), groups % 2
    given = np.where(np.arange(400) % 10 < 4, y, -1)
    assert bnm.evaluate(rows, given).accuracy.value > 0.9
    seen, real = [], build.from_rows
    monkeypatch.setattr(build, "from_rows", lambda X, usable, *rest: seen.append(usable) or real(X, usable, *rest))
    assert bnm.evaluate(rows, given, groups=groups).accuracy.value < 0.75
    assert (np.sum(seen, axis=0) == 3).all()


def test_too_few_labels_give_no_figure():
    found = bnm.evaluate(X, few(Y, 1))
    assert found.verdict == "cannot tell yet" and found.accuracy is None


def test_a_test_set_is_scored_and_never_learned_from():
    given, shuffled = few(Y[:1200], 3), np.random.default_rng(0).permutation(Y[1200:])
    true, false = (bnm.evaluate(X[:1200], given, test=(X[1200:], labels)) for labels in (Y[1200:], shuffled))
    assert true.accuracy == false.accuracy
    guesses = bnm.run(X[:1200], given).model.predict(X[1200:]).labels
    assert (true.test.accuracy.value, false.test.accuracy.value) == pytest.approx(
        (np.mean(guesses == Y[1200:]), np.mean(guesses == shuffled))
    )


def test_a_test_set_that_shares_rows_is_refused():
    with pytest.raises(bnm.InputError, match=r"shares 2 rows with the data \(rows 0, 1\)"):
        bnm.evaluate(X[:1200], few(Y[:1200], 3), test=(X[1198:], Y[1198:]))


def test_a_sweep_searches_once_and_its_cells_are_what_a_run_gives(monkeypatch):
    given, calls, real = few(Y, 8), [], build.search
    monkeypatch.setattr(build, "search", lambda *arguments: calls.append(1) or real(*arguments))
    found = bnm.sweep(X, given)
    assert len(calls) == 1 and len(found.cells) == len(found.refined) == 16
    counts = np.reshape([cell.count for cell in found.cells], (4, 4))
    assert (np.diff(counts, axis=1) <= 0).all()
    result = bnm.run(X, given, k=15, min_confidence=0.9, min_margin=0)
    assert result.accepted.sum() == pytest.approx(counts[1, 2], rel=0.03)
    assert found.refined[0].count == 160 and f"--k {found.best.k}" in str(found)
