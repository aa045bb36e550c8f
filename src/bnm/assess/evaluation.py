"""Honest evaluation: held-out rows enter neither the feature space nor the graph."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bnm.assess import labels as checks
from bnm.assess.estimates import Estimate, estimate
from bnm.assess.labels import Evidence
from bnm.graph.threads import in_parallel
from bnm.learn.coverage import missing_share
from bnm.learn.logistic import fit_logistic
from bnm.learn.methods import Outcome
from bnm.learn.sample import deal
from bnm.progress import Progress

SCHEMES = ("folds", "splits", "loo")
STAGE = "Evaluating"
FOLDS = 4
SPLITS = 20
# Labels alone: logistic regression in the same feature space, with this inverse penalty.
BASELINE_C = 30
# With more than this share of the pool unreached, the labels do not stand for it.
UNREACHED = 0.2


@dataclass(frozen=True)
class Trial:
    """One fit's guesses for the labels that it did not see, and its estimate of the pool's class shares."""

    ours: np.ndarray
    alone: np.ndarray
    shares: np.ndarray
    doubt: str


def labels_alone(Z: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The baseline's guesses for `new` rows, from labelled rows Z."""
    present, codes = np.unique(y, return_inverse=True)
    return present[fit_logistic(Z, codes, len(present), BASELINE_C, balanced=False)(new).argmax(axis=1)]


def held_out_sets(
    y: np.ndarray, units: np.ndarray, scheme: str, count: int | None, rng: np.random.Generator
) -> list[np.ndarray]:
    """Positions of the labels that each fit leaves out. Labels of one unit (copies, or a group) go together."""
    if scheme == "splits":
        sets = [deal(y, FOLDS, rng, units) == 0 for _ in range(count or SPLITS)]
    else:
        fold = deal(y, len(y) if scheme == "loo" else count or FOLDS, rng, units)
        sets = [fold == number for number in range(fold.max() + 1)]
    return [np.flatnonzero(held) for held in sets if held.any()]


def cross_validate(
    y: np.ndarray,
    sets: list[np.ndarray],
    trial: Callable[[np.ndarray], Trial],
    classes: list[object],
    progress: Progress,
) -> tuple[Estimate, tuple[float, ...]]:
    """The estimate from pooled guesses, and each fit's own accuracy."""
    ours, alone = np.full((2, len(y), len(sets)), -1, np.int32)
    shares, doubted = np.zeros(len(classes)), []
    for number, held in enumerate(sets):
        progress(STAGE, number, len(sets))
        found = trial(held)
        ours[held, number], alone[held, number] = found.ours, found.alone
        shares += found.shares / len(sets)
        doubted += [found.doubt] * bool(found.doubt)
    progress(STAGE, len(sets), len(sets))
    taught = 1 - float(np.mean([len(held) for held in sets] or [0])) / len(y)
    each = tuple(float(np.mean(ours[held, number] == y[held])) for number, held in enumerate(sets))
    doubt = doubted[0] if doubted and 2 * len(doubted) >= len(sets) else ""
    return estimate(y, ours, alone, shares, classes, taught, doubt, missing_share(np.bincount(y))), each


def doubts(evidence: Evidence, unreached: float) -> str:
    """Why the labels do not stand for the pool, or ""."""
    if evidence.learned.standing.huddle.found:
        return "the labels come from one corner or batch"
    if unreached > UNREACHED:
        return f"no label reaches {unreached:.0%} of the rows"
    shift = checks.shift(evidence)
    return "the pool differs from the labelled rows" if shift and shift.name == "pool differs" else ""


def quick_estimate(outcome: Outcome, evidence: Evidence | None, classes: list[object]) -> Estimate:
    """From the run's own cross-fitting. The blend has seen these labels, so it is a little optimistic."""
    if outcome.evidence is None:
        return Estimate("cannot tell yet", "The classic method does not measure itself. Use evaluate for that.", 0)
    if evidence is None:
        return Estimate("cannot tell yet", "Cannot tell yet: label a few rows of each class.", 0)
    sample, standing, present = outcome.evidence.sample, outcome.evidence.standing, outcome.labeller.present
    Z, held = sample.rows.Z[: len(sample.y)], sample.held
    ours, alone, shares = *np.full((2, len(sample.y), 1), -1), np.zeros(len(classes))

    def baseline(fold: int) -> None:
        out = sample.fold == fold
        alone[out, 0] = present[labels_alone(Z[~out], sample.y[~out], Z[out])]

    in_parallel(baseline, range(sample.fold.max() + 1))
    ours[held, 0], shares[present] = present[standing.guess[held]], standing.shares
    doubt = doubts(evidence, float(1 - outcome.opinion.reached.mean()))
    found = estimate(present[sample.y], ours, alone, shares, classes, 1 - 1 / FOLDS, doubt, standing.missing)
    if outcome.corrected is not None and outcome.corrected.seen:
        return replace(found, message="Cannot tell yet: the scores' model seems to have been trained on every label.")
    return found
