"""Checks of what a run produced: its reach, its accepted rows by class, and its rounds."""

import numpy as np

from bnm.assess.findings import Finding
from bnm.errors import first_few
from bnm.learn import acceptance
from bnm.learn.methods import Outcome
from bnm.learn.separation import NOISE

OFFERED = 10
OUT_OF_REACH = 0.6
# A class collapses the others if its share of the accepted rows is this far over its expected share.
COLLAPSE = 0.35
# A class is drowned if its rows pass this many times less often than others.
DROWNED = 5
FEW_ACCEPTED = 0.01
WHY = {
    NOISE: "the features do not separate the classes",
    acceptance.HUDDLED: "labels from one corner cannot vouch for the pool",
    acceptance.UNSURE: "no rows are sure enough",
    acceptance.FEW_LABELS: "too few labels vouch for them",
    acceptance.RARE: "they are too rare to stand apart from false alarms",
    acceptance.CONTRADICTED: "held-out labels contradict the confident rows",
    acceptance.UNTESTED: "no label is there to test the scores",
}


def reach(outcome: Outcome, usable: np.ndarray, spread: tuple[int, ...]) -> Finding | None:
    opinion, pool = outcome.opinion, usable & (outcome.codes < 0)
    unreached, beyond = pool & ~opinion.reached, pool & ~(opinion.reached & opinion.covered)
    share = beyond.sum() / max(pool.sum(), 1)
    lost = np.flatnonzero(unreached)
    rows = tuple(lost[:: len(lost) // OFFERED + 1].tolist()) or spread
    if share > OUT_OF_REACH:
        message = f"The labels cover too little: {share:.0%} of the rows are out of any label's reach."
        # The classic vote reaches only a label's own neighbours, by design.
        return Finding(
            "coverage", "grave" if outcome.evidence else "warning", message, "Label these rows.", float(share), rows
        )
    if len(lost):
        share = len(lost) / pool.sum()
        message = f"No label reaches {len(lost):,} rows ({share:.0%}). They may be a class not yet seen."
        return Finding(
            "unreached", "warning" if share > 0.02 else "note", message, "Label these rows.", float(share), rows
        )
    return None


def accepted(outcome: Outcome, classes: list[object], priors: np.ndarray | None) -> list[Finding]:
    """Nothing moving, one class swallowing the others, and classes with few accepted rows or none."""
    pool, picked, size = outcome.codes < 0, outcome.pseudo.labels, len(classes)
    if not pool.any():
        return []
    proba = outcome.opinion.proba
    guess = proba.argmax(axis=1)
    found, passed = (
        np.bincount(guess[pool & outcome.opinion.reached], minlength=size),
        np.bincount(picked[picked >= 0], minlength=size),
    )
    reasons, rare = np.full(size, "", object), np.zeros(size, bool)
    if outcome.evidence:
        present = outcome.labeller.present
        reasons[present], rare[present] = outcome.evidence.acceptance.reasons, outcome.evidence.acceptance.rare

    def doubtful(labels: np.ndarray) -> tuple[int, ...]:
        """The likeliest rows of these classes that are not accepted, a class at a time."""
        rows = np.flatnonzero(pool & (picked < 0))
        each = -(-OFFERED // len(labels))
        return tuple(
            dict.fromkeys(int(row) for c in labels[:OFFERED] for row in rows[np.argsort(-proba[rows, c])[:each]])
        )

    findings = []
    if rare.any():
        labels = np.flatnonzero(rare)
        odds = 1 / max(proba.mean(axis=0, where=pool[:, None], dtype=np.float64)[labels].min(), 1e-6)
        message = (
            f"{first_few(classes[c] for c in labels)} may be drowned: about 1 row in {odds:,.0f}, of which "
            f"{passed[labels].sum():,} are accepted."
        )
        advice = "Review its ranked rows (review.csv, or Result.review), or select by class with selection='crest'."
        findings.append(Finding("rare class", "warning", message, advice, float(1 / odds), doubtful(labels)))
    share = passed.sum() / pool.sum()
    if share < FEW_ACCEPTED:
        why = next((WHY[reason] for reason in reasons if reason), "few rows pass the gates")
        message = f"Nothing moves: {passed.sum():,} rows ({share:.1%}) are accepted, because {why}."
        advice = (
            "Label more rows, or lower precision."
            if outcome.evidence
            else "Label more rows, or loosen the gates and the cap."
        )
        return [*findings, Finding("nothing moves", "warning", message, advice, float(share))]
    expected = found / max(found.sum(), 1) if priors is None else priors
    excess = passed / passed.sum() - expected
    if excess.max() > COLLAPSE:
        top = int(excess.argmax())
        message = (
            f"Classes collapse: {classes[top]!r} has {passed[top] / passed.sum():.0%} of the accepted rows, but "
            f"about {expected[top]:.0%} of the pool."
        )
        advice = "Train on all rows by weight, cap each class, or give the class shares as priors."
        findings.append(Finding("collapse", "warning", message, advice, float(excess.max())))
    starved = np.flatnonzero((passed * DROWNED < share * found) & ~rare)
    if len(starved):
        why = next((WHY[reason] for reason in reasons[starved] if reason), WHY[acceptance.UNSURE])
        rate = passed[starved].sum() / found[starved].sum()
        message = (
            f"Only {rate:.0%} of the rows predicted as {first_few(classes[c] for c in starved)} are accepted, against "
            f"{share:.0%} of all, because {why}."
        )
        findings.append(
            Finding(
                "drowned class",
                "warning",
                message,
                "Label more such rows, like these.",
                float(rate),
                doubtful(starved),
            )
        )
    return findings


def rounds(outcome: Outcome) -> Finding | None:
    last = outcome.rounds[-1]
    if last.outcome == "rolled back":
        before = outcome.rounds[-2].probe
        message = (
            f"Gain, then loss: the probe fell from {before:.0%} to {last.probe:.0%} in round {last.number}, which "
            "was rolled back."
        )
        return Finding("gain, then loss", "note", message, "Use fewer rounds, or a stricter stability.", last.probe)
    if last.outcome == "discarded":
        message = f"Round {last.number} was discarded: its pseudo-labels were {last.precision:.0%} right on the probe."
        return Finding("gain, then loss", "warning", message, "Label more rows, or tighten the gates.", last.precision)
    return None


def scores(outcome: Outcome) -> Finding | None:
    if outcome.corrected is None or not outcome.corrected.seen:
        return None
    message = (
        "The scores look too good on the labelled rows: their model was probably trained on them, so they were "
        "not used to judge it."
    )
    return Finding("scores seen", "warning", message, "Label some rows that the model never saw.")
