"""Sets each class's gates so that its accepted rows are right as often as was asked, at the pool's shares."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, expit

from bnm.learn.gates import SHUT, Gates, Opinion, top_two
from bnm.learn.sample import Sample
from bnm.learn.trust import Standing, log_odds

PRECISION = 0.9
# Confidence is an estimate. These are taken off its log odds before it is believed: for a class's few labels, for few
# held-out labels in all, for a labelling that cuts through the graph, and for classes that may have no label.
DOUBT_CLASS, DOUBT_RUN, DOUBT_CUT, DOUBT_MISSING = 0.45, 0.4, 1.2, 2.0
# Past this cut the classes do not follow the rows' clusters, and a few lucky held-out labels are all the evidence.
RAGGED, DOUBT_RAGGED = 0.35, 4.0
# The second and third fade as held-out labels outnumber these.
RUN_LABELS, CUT_LABELS = 4, 300
# No accepted row's own chance of being wrong is more than this many times the allowed share.
WORST_ROW = 2.7
# When so small a share of the pool passes, it is the tail of a fit that does not work, unless held-out labels agree.
LEAST_SHARE = 0.07
STABILITY = 0.8
# Held-out labels refute a claim if they would do as badly less often than this.
REFUTED = 0.01
# A class is rare if its share of the pool is under this, and it has this many times more of the labels.
RARE_SHARE, RARE_EXCESS = 0.05, 4
# A rare class is judged by where its held-out labels rank in the pool, which takes this many of them.
RARE_LABELS = 20
# Its rows are accepted down to the score that finds this share of those labels.
RARE_RECALL = 0.65
# If only true rows score so high, their count grows in step with that share: 1.9 times from 40% to 75%.
RARE_GROWTH = 3
# The score that finds 90% of them may let through this share of the other classes' labels.
RARE_ALARMS = 0.02
# False alarms inflate a rare class's estimated share, so a class with under this share of the largest one's labels is
# taken for rare already at this excess.
MINORITY, MINORITY_EXCESS = 0.25, 1.15
# Why a class has no accepted row.
HUDDLED = "huddled"
UNSURE, FEW_LABELS, RARE, CONTRADICTED, UNTESTED = "unsure", "few labels", "rare", "contradicted", "untested"


@dataclass(frozen=True)
class Acceptance:
    gates: Gates
    reasons: tuple[str, ...]  # for each class, why its gate is shut, or ""
    rare: np.ndarray  # (classes,)


def set_gates(sample: Sample, standing: Standing, opinion: Opinion, precision: float, veto: str) -> Acceptance:
    """Gates from the calibrated `opinion` on the sample. A `veto` is a reason to shut them all."""
    proba, eligible = opinion.proba, opinion.covered & opinion.reached
    classes, counts, held = sample.classes, sample.counts, sample.held
    label, confidence, _ = top_two(proba)
    heard = standing.weights.sum()
    doubt = (
        DOUBT_CLASS / np.sqrt(np.maximum(counts, 0.25))
        + DOUBT_RUN / np.sqrt(1 + heard / RUN_LABELS)
        + DOUBT_MISSING * standing.missing**0.5
    )
    raggedness = DOUBT_CUT * standing.cut + DOUBT_RAGGED * max(standing.cut - RAGGED, 0)
    doubt += raggedness / np.sqrt(1 + heard / CUT_LABELS)
    pool = eligible & (np.arange(len(label)) >= len(sample.y))
    excess = counts / max(len(sample.y), 1) / standing.shares
    rare = (standing.shares < RARE_SHARE) & (excess > RARE_EXCESS) & (counts > 4)
    rare |= (counts >= RARE_LABELS) & (counts < MINORITY * counts.max()) & (excess > MINORITY_EXCESS)

    lines, reasons = np.full(classes, np.inf), np.full(classes, "", object)
    for c in range(classes):
        lines[c] = _line(confidence[pool & (label == c)], doubt[c], precision)
        if rare[c] and counts[c] >= RARE_LABELS:
            lines[c] = _rare_line(proba[:, c], sample, c, precision)
        tested = (label[held] == c) & (confidence[held] >= lines[c])
        if _refuted(standing.right[tested], standing.weights[tested], precision):
            lines[c], reasons[c] = np.inf, CONTRADICTED
        elif not (pool & (label == c) & (confidence >= lines[c])).any():
            reasons[c] = RARE if rare[c] else FEW_LABELS if counts[c] < 4 else UNSURE

    passed = eligible & (confidence >= lines[label])
    tested = passed[held]
    proven = betainc(standing.right[tested].sum() + 1e-9, (~standing.right[tested]).sum() + 1, precision) < 0.1
    if len(sample.copies) and passed[sample.pool].mean() < LEAST_SHARE and not proven:
        lines[:], reasons[:] = np.inf, FEW_LABELS if sample.depth < 4 else UNSURE
    if veto or standing.huddle.found:
        lines[:], reasons[:] = np.inf, veto or HUDDLED
    # A row at the line leads the second class by at least 2 × line - 1; under one half, the margin must tell.
    margin = np.where(np.isfinite(lines), np.clip(2 * np.minimum(lines, precision) - 1.001, 0.1, None), 0)
    gates = Gates(np.minimum(lines, SHUT), margin, np.full(classes, STABILITY))
    return Acceptance(gates, tuple(reasons), rare)


def _line(confidence: np.ndarray, doubt: float, precision: float) -> float:
    """The least confidence at which the rows above it are, even when doubted, right `precision` of the time."""
    believed = expit(log_odds(-np.sort(-confidence)) - doubt)
    enough = np.cumsum(believed) >= precision * np.arange(1, len(believed) + 1)
    worst = believed[enough].min(initial=precision)
    return float(expit(log_odds(max(worst, 1 - WORST_ROW * (1 - precision))) + doubt))


def _rare_line(score: np.ndarray, sample: Sample, label: int, precision: float) -> float:
    """The line for a rare class, whose false alarms are far too few for held-out labels of other classes to show.

    The pool shows them instead. If the class stands apart, the pool's top rows thin out just as its own labels do.
    """
    held = sample.held
    own, others = score[held][sample.y[held] == label], score[held][sample.y[held] != label]
    if not len(own) or not len(others):
        return np.inf

    def above(scores: np.ndarray, recall: float) -> int:
        return int((scores >= np.quantile(own, 1 - recall)).sum())

    pool = score[sample.pool]
    apart = above(others, 0.7) == 0 and above(others, 0.9) <= RARE_ALARMS * len(others)
    if not apart or above(pool, 0.75) + 2 > RARE_GROWTH * (above(pool, 0.4) + 2):
        return np.inf
    return float(np.quantile(own, 1 - RARE_RECALL * min(1, (1 - precision) / (1 - PRECISION))))


def _refuted(right: np.ndarray, weights: np.ndarray, precision: float) -> bool:
    if right.all():
        return False
    # The exact tail, at the weighted share and the effective number of labels.
    size, share = weights.sum() ** 2 / (weights @ weights), np.average(right, weights=weights)
    return bool(betainc(size * (1 - share), size * share + 1, 1 - precision) < REFUTED)
