"""Checks of the labels themselves: whether the features bear them out, and whether they stand for the pool."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from bnm.assess.findings import Finding, Suspect
from bnm.errors import first_few
from bnm.graph.diffusion import edge_matrix
from bnm.learn.coverage import LANDMARKS
from bnm.learn.default import Learned
from bnm.learn.logistic import one_hot
from bnm.learn.mistakes import held_proba
from bnm.learn.separation import NOISE, UNKNOWN

# Rows that a finding offers for labelling, and those that they are chosen from.
OFFERED, CANDIDATES = 10, 300
# A label looks wrong if experts that never saw it give it under this, and another class over that.
SUSPECT, RIVAL = 0.05, 0.8
# The pool differs from the labels if one direction tells them apart this well (AUC), by this many standard errors.
SHIFT_AUC, SHIFT_Z = 0.72, 3.5
# Or if most of its confidences are under this.
LOW_CONFIDENCE = 0.3
# A region may be an unseen class if it is farther from the labels than this share of them are from each other, and
# holds at least this share of the pool and this many sampled rows.
REMOTE, REGION_SHARE, REGION_ROWS = 0.95, 0.02, 15
MISSING = 0.1


@dataclass(frozen=True)
class Evidence:
    """A fit, with what it takes to name its rows and classes."""

    learned: Learned
    classes: list[object]  # those with a label
    rows: np.ndarray  # (sample,) the input row of each of the sample's rows
    smooth: np.ndarray  # (sample, d) their smoothed features

    @property
    def marks(self) -> np.ndarray:
        """The smoothed features of the labels that distances are measured to."""
        labels = len(self.learned.sample.y)
        return self.smooth[: labels : labels // LANDMARKS + 1]

    def spread(self, among: np.ndarray | None = None) -> tuple[int, ...]:
        """Typical pool rows that are far from the labels and from each other, of those `among` (pool,)."""
        sample = self.learned.sample
        pool = np.arange(len(sample.y), len(self.rows))[slice(None) if among is None else among]
        rows, picked = self.smooth[pool], []
        if len(pool):
            nearest = (rows @ self.marks.T).max(axis=1)
            offers = rows[:CANDIDATES]
            alike = offers @ rows.T
            for _ in range(min(OFFERED, len(offers))):
                best = int(np.maximum(alike - nearest, 0).sum(axis=1).argmax())
                picked.append(int(self.rows[pool[best]]))
                nearest = np.maximum(nearest, alike[best])
        return tuple(dict.fromkeys(picked))


def features(evidence: Evidence) -> Finding | None:
    found = evidence.learned.separation
    figure = (
        "no label can be held out"
        if found.recall is None
        else f"held-out labels are {found.recall:.0%} right by class, against {found.chance:.0%} by chance"
    )
    if found.verdict == NOISE:
        message = f"The features do not separate the classes, and cannot be told from noise: {figure}."
        return Finding(
            "features", "grave", message, "Change the features or the encoder, not the settings.", found.recall
        )
    if found.verdict == UNKNOWN:
        message = f"Cannot tell yet whether the features separate the classes: {figure}."
        return Finding("features", "undecided", message, "Label a few more rows of each class.", found.recall)
    return None


def suspects(evidence: Evidence) -> tuple[list[Suspect], Finding | None]:
    """Every held-out label, least likely first, and the finding on those that look wrong."""
    sample, crossed, names = evidence.learned.sample, evidence.learned.crossed, evidence.classes
    held = sample.held
    proba = held_proba(crossed.even(crossed.scores), sample)
    own = proba[np.arange(len(held)), sample.y[held]]
    order = np.argsort(own / proba.max(axis=1, initial=0) + own, kind="stable")
    ranked = [
        Suspect(int(evidence.rows[held[i]]), names[sample.y[held[i]]], names[proba[i].argmax()], float(own[i]))
        for i in order
    ]
    wrong = [
        suspect.row for suspect, i in zip(ranked, order, strict=True) if own[i] < SUSPECT and proba[i].max() > RIVAL
    ]
    if not wrong:
        return ranked, None
    message = f"{len(wrong):,} of {len(sample.y):,} given labels look wrong: held out, they get under {SUSPECT:.0%}."
    advice = "Look at those rows again. They are kept as given, and some will be right but unusual."
    return ranked, Finding("wrong labels", "warning", message, advice, len(wrong) / len(sample.y), tuple(wrong))


def corner(evidence: Evidence) -> Finding | None:
    huddle = evidence.learned.standing.huddle
    if not huddle.found:
        return None
    message = (
        "The labels come from one corner or batch: a label is more like its class's other labels than "
        f"{huddle.rank:.0%} "
        "of that class's rows are, where a random draw gives 50%. Held-out figures will be too high."
    )
    return Finding(
        "corner", "grave", message, "Label these rows, from across the pool.", huddle.rank, evidence.spread()
    )


def shift(evidence: Evidence) -> Finding | None:
    """A nearest-mean classifier of labelled against unlabelled rows, within classes, leaving each label out."""
    learned = evidence.learned
    sample, labels = learned.sample, len(learned.sample.y)
    pool = len(sample.copies)
    if pool < REGION_ROWS:
        return None
    classes = np.concatenate([sample.y, learned.standing.guess[sample.pool]])
    membership = one_hot(classes, sample.classes)
    rest = sample.rows.Z - (membership.T @ sample.rows.Z / membership.sum(axis=0)[:, None])[classes]
    along = rest @ rest[:labels].sum(axis=0)
    own = (along[:labels] - np.einsum("nd,nd->n", rest[:labels], rest[:labels])) / (labels - 1)
    auc = float(np.searchsorted(np.sort(along[labels:] / labels), own).mean() / pool)
    advice = "Label these rows, from across the pool, or rebalance it by scene."
    if auc > SHIFT_AUC and (auc - 0.5) * np.sqrt(12 * labels * pool / (labels + pool)) > SHIFT_Z:
        message = f"The pool differs from the labelled rows: within a class, they can be told apart with AUC {auc:.2f}."
        return Finding("pool differs", "warning", message, advice, auc, evidence.spread())
    low = float(np.mean(learned.opinion.proba[sample.pool].max(axis=1) < LOW_CONFIDENCE))
    if low > 0.5:
        message = f"The pool is unlike the labelled rows: {low:.0%} of its confidences are under {LOW_CONFIDENCE}."
        return Finding("low confidence", "warning", message, advice, low, evidence.spread())
    return None


def unseen(evidence: Evidence) -> Finding | None:
    """A clump of pool rows that is farther from every label than labels are from each other."""
    learned = evidence.learned
    sample, labels = learned.sample, len(learned.sample.y)
    advice = "Label these rows, and add a class if they need one."
    if learned.standing.missing > MISSING:
        message = (
            f"About {learned.standing.missing:.0%} of the pool may be of classes with no label, to judge by the "
            f"{(sample.counts == 1).sum()} classes that were met only once."
        )
        return Finding("unseen class", "warning", message, advice, learned.standing.missing, evidence.spread())
    if not sample.near.size or sample.depth < 2:
        return None
    marks = evidence.marks
    among = marks @ marks.T
    np.fill_diagonal(among, -1)
    far = (evidence.smooth[labels:] @ marks.T).max(axis=1) < np.quantile(among.max(axis=1), 1 - REMOTE)
    clump = connected_components(_among(sample.near, far), directed=False)[1]
    largest = far & (clump == np.bincount(clump, far).argmax())
    if largest.sum() < max(REGION_ROWS, len(far) * max(REGION_SHARE, 3 / labels)):
        return None
    message = (
        f"A region with {largest.mean():.0%} of the pool lies far from every label, and may be a class not yet seen."
    )
    return Finding("unseen class", "warning", message, advice, float(largest.mean()), evidence.spread(largest))


def _among(near: np.ndarray, chosen: np.ndarray) -> object:
    edges = edge_matrix(near, chosen[:, None] & chosen[near], len(near))
    edges.eliminate_zeros()
    return edges


def unjudged(counts: np.ndarray, classes: list[object]) -> Finding | None:
    """Classes with too few labels to hold any out."""
    parts = [
        f"{first_few(classes[c] for c in np.flatnonzero(counts == count))} ({words})"
        for count, words in ((0, "no label"), (1, "one label"))
        if (counts == count).any()
    ]
    if not parts:
        return None
    message = f"Cannot tell yet how well these classes are found: {'; '.join(parts)}."
    return Finding(
        "too few labels", "undecided", message, "Label at least four distinct rows of each.", float((counts < 2).sum())
    )
