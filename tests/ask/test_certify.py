from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy.stats import binom

import bnm
from bnm.api.certifying import Audit
from bnm.ask.bounds import allowed_errors, most_hits


def predictions(labels, confidence):
    return (
        pl.DataFrame({"label": labels, "confidence": confidence})
        .with_row_index("id")
        .with_columns(status=pl.lit("uncertain"))
    )


def pool(wrong):
    """Two even classes, surest first, with errors where `wrong` says."""
    guess = np.arange(len(wrong)) % 2
    return predictions(guess, np.linspace(0.999, 0.8, len(wrong))), guess ^ wrong


def test_no_order_of_a_bad_set_passes_more_often_than_the_risk():
    # Every way to place 5 errors among 20 rows, where 4 are allowed; drawing goes on past the plan, to a census.
    allowed = allowed_errors(20, 0.2, 0.1, 10, 20)
    errors = np.array([np.isin(np.arange(20), places) for places in combinations(range(20), 5)]).cumsum(axis=1)
    assert 0.05 < (errors <= allowed).any(axis=1).mean() <= 0.1
    assert allowed[-1] == 4


def test_the_bound_on_hits_holds_wherever_the_drawing_stops():
    rng, bounds = np.random.default_rng(0), {}
    false = 0
    for _ in range(300):
        hits = np.cumsum(rng.permutation(200)[:60] < 30)
        for draws in range(10, 61, 10):
            key = draws, int(hits[draws - 1])
            bounds[key] = bounds.get(key) or most_hits(200, *key, 0.1)
        false += any(bounds[draws, hits[draws - 1]] < 30 for draws in range(10, 61, 10))
    assert false <= 30 and most_hits(200, 200, 30, 0.1) == 30 and most_hits(200, 0, 0, 0.1) == 200


@pytest.mark.parametrize("bad_from", [0, 500])
def test_the_certificate_is_wrong_no_more_often_than_promised(bad_from):
    # The hardest case: every set past `bad_from` rows is only just over the target. And the auditor, who wants a
    # certificate, takes the first wrong one, and goes on past the budget.
    sizes = np.arange(2001)
    errors = np.where(sizes > bad_from, sizes // 20 + 1, 0)
    wrong = np.diff(np.minimum(errors, np.maximum(sizes - bad_from, 0))).astype(bool)
    table, truth = pool(wrong)
    false, trials = 0, 200
    for seed in range(trials):
        audit = Audit(table, budget=150, seed=seed)
        for audit.limit in (150, 300):
            while len(rows := audit.next(75)):
                for row in rows:
                    audit.answer(row, truth[row])
        accepted = audit.certificate(forecast=False).accepted
        # The rows found wrong are counted in, though the certificate leaves them out.
        top = np.flatnonzero(accepted).max(initial=-1) + 1
        false += wrong[:top].sum() > 0.05 * top
    assert false <= binom.ppf(0.99, trials, 0.1)


def test_a_good_result_is_certified_whole_and_early():
    table, truth = pool(np.zeros(5000, bool))
    found = bnm.certify(table, truth.take)
    assert found.accepted.all() and found.finished and found.asked < 250 and found.more is None


def test_a_bad_result_is_given_up_early_and_plainly():
    table, truth = pool(np.random.default_rng(0).random(5000) < 0.4)
    found = bnm.certify(table, truth.take)
    assert not found.accepted.any() and found.asked < 150
    assert "Nothing can be certified" in found.message and "unlikely" in found.message


def test_a_small_budget_says_what_more_would_buy():
    table, truth = pool(np.zeros(5000, bool))
    found = bnm.certify(table, truth.take, budget=80)
    assert found.asked <= 80 and 0 < found.certified < 5000 and found.more["rows"] > 0


def test_one_of_anything_is_singular():
    table, truth = pool(np.zeros(1, bool))
    assert "1 of 1 prediction:" in (message := bnm.certify(table, truth.take).message) and "in 1 row." in message


def test_cannot_tell_counts_as_wrong():
    table, _ = pool(np.zeros(1000, bool))
    assert not bnm.certify(table, lambda rows: [None] * len(rows)).certified


def test_an_audit_is_taken_up_again_from_its_answers():
    table, truth = pool(np.arange(3000) % 97 == 0)
    audit, again = Audit(table), Audit(table)
    for _ in range(120):
        (row,) = audit.next()
        audit.answer(row, truth[row])
    for row, label in audit.answers.items():
        again.answer(row, str(label))
    assert np.array_equal(again.next(30), audit.next(30))
    assert np.array_equal(again.certificate().accepted, audit.certificate().accepted)
    again.forget(row)
    assert again.next().tolist() == [row]


def test_answers_on_chosen_rows_are_no_audit():
    wrong = np.arange(3000) % 5 == 0
    table, truth = pool(wrong)
    audit = Audit(table)
    for row in np.flatnonzero(~wrong)[:290]:
        audit.answer(row, truth[row])
    assert not audit.certificate().certified


def test_a_rare_class_is_left_out_and_certified_by_itself():
    rows = np.arange(6000)
    guess, truth = (rows < 120).astype(int), ((rows < 40) | (rows % 500 == 499)).astype(int)
    table = predictions(guess, np.where(guess, 0.99 - rows / 1000, 0.98))
    overall = bnm.certify(table, truth.take)
    assert overall.certified > 5000 and not overall.accepted[:120].any() and overall.left_out == ("1",)
    own = bnm.certify(table, truth.take, label=1)
    assert own.certified >= 35 and truth[own.accepted].mean() >= 0.95
    assert truth[~own.accepted].sum() <= own.missed < 400 and f"At most {own.missed}" in own.message


def test_other_predictions_void_it_and_get_another_sample():
    table, truth = pool(np.zeros(1000, bool))
    other = table.with_columns(table["label"].clone().scatter(0, 1))
    found = bnm.certify(table, truth.take)
    assert found.holds_for(table) and not found.holds_for(other)
    assert set(Audit(table).next(20)) != set(Audit(other).next(20))


@pytest.mark.parametrize(
    "bad", [{"error": 0}, {"confidence": 90}, {"budget": 0}, {"label": "cat"}, {"ask": None}, {"ask": lambda _: [0]}]
)
def test_bad_arguments_are_named(bad):
    table, truth = pool(np.zeros(100, bool))
    with pytest.raises(bnm.InputError, match=next(iter(bad))):
        bnm.certify(table, **{"ask": truth.take, **bad})
