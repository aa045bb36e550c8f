"""Turns the blend's top probability into a confidence: the chance that the row's label is right.

The blend is calibrated on held-out labels, but those are few, say nothing of classes that have no label, and do not
exist at one label a class. So its log odds are corrected by signs that need no labels:

    logit(confidence) = Σ coefficient × term
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, rel_entr

from bnm.graph.atlas import Rows
from bnm.learn.coverage import Coverage, Huddle, huddle, missing_share
from bnm.learn.logistic import TINY, softmax
from bnm.learn.panel import CrossFit
from bnm.learn.sample import Sample

# Chosen with `benchmarks/fit_trust.py`, on other draws than those that the figures are measured on. The last two are
# firmer than it finds, since the benchmark sets hold few runs that need them.
COEFFICIENTS = {
    "odds": 0.94,
    "odds, skewed": -0.07,
    "odds, classes missing": -1.12,
    "gap": -0.24,
    "relative gap": -0.81,
    "remote, classes missing": -5.78,
    "constant": 0.39,
    "few labels": -0.62,
    "dimension": 0.64,
    "weight": -0.32,
    "plain agrees": 0.3,
    "folds agree": 0.1,
    "ragged class": -0.14,
    "held-out class": 0.2,
    "huddle": -4.0,
}
# Keeps log odds within about ±9, and the logarithm of a squared distance finite.
ODDS_FLOOR = 1e-4
GAP_FLOOR = 0.02
# The effective dimension of a middling data set.
USUAL_DIMENSION = 20
# The usual lead of the folds' agreement over the blend's confidence, in log odds.
USUAL_AGREEMENT = 0.8
# The weight of the prior, in units of Fisher information, against held-out surprises overall and in one class.
RUN_PRIOR, CLASS_PRIOR = 5, 3
# The terms may lower the log odds freely, but raise them by only this, plus that over the labels a class.
LIFT, LIFT_FEW = 0.2, 1.5
# Confidence keeps at least this share of the blend's lead over an even guess, so that the label stays on top.
LEAST_LEAD = 0.1


@dataclass(frozen=True)
class Standing:
    """What the sample shows of a fit as a whole."""

    proba: np.ndarray  # (sample, classes) the blend's, held out where it can be
    guess: np.ndarray  # (sample,)
    shares: np.ndarray  # (classes,) estimated, of the pool
    weights: np.ndarray  # (held,) bring held-out labels to the pool's shares, and sum to their effective number
    right: np.ndarray  # (held,)
    cut: float
    missing: float  # the share of the pool that is expected to be of classes with no label
    huddle: Huddle


def stand(sample: Sample, logits: np.ndarray) -> Standing:
    proba, held, counts = softmax(logits), sample.held, sample.counts
    guess = proba.argmax(axis=1)
    shares = (proba[sample.pool].sum(axis=0) + (counts + 1) / (counts + 1).sum()) / (len(sample.copies) + 1)
    weights = (shares / np.maximum(counts, 1))[sample.y[held]]
    weights *= weights.sum() / (weights @ weights + TINY)
    cut, right = sample.cut(logits[sample.pool]), guess[held] == sample.y[held]
    return Standing(
        proba, guess, shares, weights, right, cut, missing_share(counts), huddle(sample, guess[sample.pool])
    )


@dataclass(frozen=True)
class Trust:
    """logit(confidence) = `slopes` · the row's signs + `intercepts`[label]."""

    slopes: np.ndarray  # (4,)
    intercepts: np.ndarray  # (classes,)
    usual_gap: float
    most_lift: float

    def __call__(self, proba: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """`proba` (m, classes) with the confidence in place of its top value."""
        rows, label, even = np.arange(len(proba)), proba.argmax(axis=1), 1 / proba.shape[1]
        top = proba[rows, label]
        odds = np.minimum(signs @ self.slopes + self.intercepts[label], signs[:, 0] + self.most_lift)
        confidence = np.maximum(expit(odds), even + LEAST_LEAD * (top - even))
        others = proba + np.float32(TINY)
        others[rows, label] = 0
        others *= ((1 - confidence) / others.sum(axis=1)).astype(np.float32)[:, None]
        # Where the second class would now overtake, the others are evened out just enough.
        second, level = others.max(axis=1), (1 - confidence) / (proba.shape[1] - 1)
        ceiling = level + (1 - LEAST_LEAD) * (confidence - level)
        crowded = np.flatnonzero(second > np.maximum(ceiling, level + 1e-6))
        kept = ((ceiling - level)[crowded] / (second - level)[crowded])[:, None]
        others[crowded] = kept * others[crowded] + (1 - kept) * level[crowded, None]
        others[rows, label] = confidence
        return others


def log_odds(p: np.ndarray | float) -> np.ndarray:
    return np.log((p + ODDS_FLOOR) / (1 - p + ODDS_FLOOR))


def row_signs(proba: np.ndarray, gaps: np.ndarray, rows: Rows, coverage: Coverage, usual_gap: float) -> np.ndarray:
    """(m, 4): the blend's log odds, the gap to a label of the class, that gap against the usual one, and remoteness."""
    relative = np.log((gaps + GAP_FLOOR) / (usual_gap + GAP_FLOOR))
    remote = (coverage.remoteness[rows.regions] * rows.weights).sum(axis=1)
    return np.column_stack([log_odds(proba.max(axis=1)), gaps, relative, remote])


def terms(sample: Sample, fit: CrossFit, standing: Standing) -> dict[str, np.ndarray]:
    """Each term, as its factors (4 + classes,) on a row's signs and on its label."""
    classes, pool, few = sample.classes, sample.pool, 1 / sample.depth
    guess, top = standing.guess[pool], standing.proba.max(axis=1)

    def on_sign(sign: int, factor: float) -> np.ndarray:
        return np.concatenate([np.eye(4)[sign] * factor, np.zeros(classes)])

    def on_label(value: np.ndarray | float) -> np.ndarray:
        return np.concatenate([np.zeros(4), np.broadcast_to(value, classes)])

    def agreement(same: np.ndarray) -> float:
        return float(log_odds((same.sum() + 1) / (same.size + 2) * 0.995))

    folds = agreement(fit.guesses == guess) - log_odds((top[pool].sum() + 1) / (len(guess) + 2))
    return {
        "odds": on_sign(0, 1),
        "odds, skewed": on_sign(0, min(rel_entr(standing.shares, 1 / classes).sum(), 1.5)),
        "odds, classes missing": on_sign(0, min(standing.missing, 0.5)),
        "gap": on_sign(1, 1),
        "relative gap": on_sign(2, few**0.5),
        "remote, classes missing": on_sign(3, standing.missing),
        "constant": on_label(1),
        "few labels": on_label(few**0.5),
        "dimension": on_label(few * np.log(_dimension(sample.rows.Z) / USUAL_DIMENSION)),
        "weight": on_label(np.log(fit.even.weights.sum() + 0.01)),
        "plain agrees": on_label(few * agreement(fit.plain[pool] == guess)),
        "folds agree": on_label((folds - USUAL_AGREEMENT) * (len(fit.guesses) > 0)),
        "ragged class": on_label(few**0.5 * np.log(_class_cuts(sample, guess, standing.shares) / standing.cut)),
        "held-out class": on_label(_surprise(sample, standing)),
        "huddle": on_label((standing.huddle.rank - 0.5) * standing.huddle.found),
    }


def fit_trust(terms: dict[str, np.ndarray], usual_gap: float, depth: float) -> Trust:
    total = np.sum([COEFFICIENTS[name] * factors for name, factors in terms.items()], axis=0)
    return Trust(total[:4], total[4:], usual_gap, LIFT + LIFT_FEW / depth)


def _dimension(Z: np.ndarray) -> float:
    """The participation ratio (Σλ)² / Σλ² of the variances along the principal axes."""
    centred = Z - Z.mean(axis=0)
    covariance = (centred.T @ centred).astype(np.float64)
    return float(max(np.trace(covariance) ** 2 / ((covariance**2).sum() + TINY), 1))


def _class_cuts(sample: Sample, guess: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """For each class, how often its pool rows' neighbours are guessed otherwise, as a share of chance."""
    strays = (guess[sample.near] != guess[:, None]).sum(axis=1) / max(sample.near.shape[1], 1)
    rate = (np.bincount(guess, strays, sample.classes) + 1) / (np.bincount(guess, minlength=sample.classes) + 3)
    return rate / (1.02 - shares)


def _surprise(sample: Sample, standing: Standing) -> np.ndarray:
    """How much more often than expected, in log odds, held-out guesses of each class were right: one Newton step."""
    expected, guess = standing.proba[sample.held].max(axis=1), standing.guess[sample.held]
    information = standing.weights * expected * (1 - expected)
    residual = standing.weights * (standing.right - expected)
    residual -= information * residual.sum() / (information.sum() + RUN_PRIOR)
    return np.bincount(guess, residual, sample.classes) / (
        np.bincount(guess, information, sample.classes) + CLASS_PRIOR
    )
