"""The pool's class shares, and the offsets that move evenly weighted scores to them.

Either the pool has the shares that the labels have, and then holding the predictions to them undoes the luck of the
draw; or it has not, and then holding them so would wreck a long tail. The evidence weighs the two.
"""

import numpy as np
from scipy.special import expit

from bnm.learn.logistic import TINY, softmax
from bnm.learn.sample import Sample, by_depth

EM_STEPS = 30
MATCHING_STEPS = 12
# The labels' shares count for this many labels a class against the estimate from the pool.
PRIOR_LABELS = 2.0
MOST_SHRINKAGE = 0.15
# The log odds that the pool's shares are not the labels': a constant, then slopes for how far the estimate strays from
# them and for how much smoother it makes the labelling. By labels a class.
SHIFT_ODDS = {1: (-4.2, 0.0, 15.0), 4: (-5.5, 8.0, 10.0), 16: (-4.0, 10.0, 8.0)}
# Formless rows have no cut to show a shift by, so it is granted this much more readily.
FORMLESS_ODDS = 3.0
# The share of the matching offsets that is applied, where labels were drawn evenly.
MATCHING = 0.8
# Where they were not, it falls off with this many times the mean of 1 / count.
UNEQUAL = 10
# With fewer pool rows a class than this, the pool says little of its own shares.
POOL_PER_CLASS = 10


def estimate(logits: np.ndarray, prior: np.ndarray, shrinkage: float) -> np.ndarray:
    """Shares (classes,) by EM (Saerens et al.), from logits (n, classes) that assume even ones, shrunk to `prior`."""
    likelihood, shares = softmax(logits), prior.astype(np.float32)
    for _ in range(EM_STEPS if len(logits) else 0):
        found = shares * ((1 / (likelihood @ shares + TINY)) @ likelihood) / len(logits)
        shares = ((1 - shrinkage) * found + shrinkage * prior).astype(np.float32)
    return shares


def matching(logits: np.ndarray, shares: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Offsets (classes,) under which the mean probabilities of `logits` (n, classes) are `shares` (Sinkhorn)."""
    likelihood, odds = softmax(logits.astype(np.float64)), shares + TINY
    weights = np.ones(len(logits)) if weights is None else weights
    for _ in range(MATCHING_STEPS if len(logits) else 0):
        # The floor keeps a class that no row resembles from being forced on rows that plainly are not of it.
        odds = (shares + TINY) / np.maximum(
            (weights / (likelihood @ odds)) @ likelihood / weights.sum(), 1e-3 * shares + TINY
        )
        odds /= odds.sum()
    return np.log(odds)


def label_shares(counts: np.ndarray) -> np.ndarray:
    """The labels' shares, shrunk to even by as much as a random draw from even classes would explain."""
    mean = counts.mean()
    kept = max(0.0, 1 - mean / counts.var(ddof=1)) if counts.var() > 0 else 0.0
    return (kept * counts + (1 - kept) * mean) / counts.sum()


def shrinkage(sample: Sample) -> float:
    return min(MOST_SHRINKAGE, PRIOR_LABELS / sample.depth)


def offsets(logits: np.ndarray, bias: np.ndarray, sample: Sample, priors: np.ndarray | None) -> np.ndarray:
    """What to add (classes,) to the pool sample's `logits`. `bias` evens the classes out on held-out labels."""
    heard = len(logits) / (len(logits) + POOL_PER_CLASS * sample.classes)
    if priors is not None:
        return heard * matching(logits, priors, sample.copies) + (1 - heard) * np.log(priors + TINY)
    counts = sample.counts
    prior = label_shares(counts)
    found = estimate(logits + bias, prior, shrinkage(sample))
    shifted = bias + np.log(found)
    # Unequal counts are themselves a noisy draw, which matching would copy into the pool. And formless rows can be
    # cut anywhere, so there it would only force the labels' shares on them.
    firm = MATCHING / (1 + np.mean(1 / counts) * UNEQUAL * (counts.var() > 0)) * (not sample.formless)
    steady = firm * matching(logits, prior) + (1 - firm) * np.log(prior)
    # Where classes overlap an even split has the smaller cut anyway, so a larger one is no evidence against a shift.
    smoother = max(np.log(sample.cut(logits + steady) / sample.cut(logits + shifted)), 0)
    evidence = (1, np.log(found / prior).std(), smoother)
    shift = expit(by_depth(sample.depth, SHIFT_ODDS) @ evidence + FORMLESS_ODDS * sample.formless)
    return heard * (shift * shifted + (1 - shift) * steady) + (1 - heard) * np.log(prior)
