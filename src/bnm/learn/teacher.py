"""Corrects an existing model's probabilities over the graph, and blends them with the labels.

Smoothing lifts a weak model and harms a strong one, so two recipes are mixed by how weak the model looks.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from bnm.graph.atlas import Rows
from bnm.graph.build import Graph
from bnm.graph.diffusion import Walk, edge_matrix
from bnm.graph.regions import members
from bnm.graph.space import Projection
from bnm.graph.threads import serial
from bnm.graph.weights import normalised
from bnm.learn.acceptance import UNTESTED, Acceptance, set_gates
from bnm.learn.anchors import NEIGHBOURS, Anchors, near_weights
from bnm.learn.blend import Blend
from bnm.learn.default import Learned
from bnm.learn.experts import SHARPENING, centred
from bnm.learn.gates import Opinion, draw_resamples, stability
from bnm.learn.lens import discriminant
from bnm.learn.logistic import softmax
from bnm.learn.panel import Panel
from bnm.learn.sample import Sample, draw_sample
from bnm.learn.temperature import fit_temperature
from bnm.learn.trust import Standing, log_odds, stand

# Weights of: the model's log probabilities, the same with a floor, their mean over the graph, the labels' own logits,
# the log of the model's class shares, the labels' own offsets, and the mean over neighbours through a lens.
STRONG = (0.12, 0.36, 0.73, 0.0, -0.59, 0.11, 0.26)
WEAK = (-0.14, 0.09, 0.22, 0.52, 1.29, 0.17, 0.57)
# The first five, for the pseudo-labels that shape the lens.
EARLY = (0.2, 0.0, 0.6, 0.4, 0.3)
# The log odds that the model is weak: a constant, then slopes for the signs in `_weakness`.
WEAKNESS = (-3.5, 1.1, -2.35, 4.65, -1.3, 2.5)
SMOOTHING = (0.8, 10)
FLOOR = 0.01
LEAST_PROBABILITY = 1e-6
# The model was trained on the labelled rows if it backs their labels this much more, by rank, than its own guesses.
SEEN_RANK, SEEN_Z = 0.62, 2.0
# The fitted temperature counts as much as its prior of 1 at this many labels. The model may have been trained on some
# of them without showing it, so they can hardly sharpen it.
TEMPERATURE_LABELS = 30
COLDEST = 0.9


@dataclass(frozen=True)
class Corrector:
    """The model for `scores=`. It judges rows together with their own probabilities."""

    own: Panel | None
    present: np.ndarray  # the classes that `own` knows
    shares: np.ndarray  # (classes,) the model's mean probabilities
    smoothed: np.ndarray  # (regions, classes)
    weights: np.ndarray
    resamples: np.ndarray
    lens: Projection | None = None
    anchors: Anchors | None = None
    anchor_proba: np.ndarray | None = None

    def judge(self, rows: Rows, proba: np.ndarray) -> Opinion:
        assert self.lens is not None and self.anchors is not None and self.anchor_proba is not None
        own = None if self.own is None else self.own.mix(rows)[0]
        near = self.anchors.nearest(self.lens(rows.Z), rows.node)
        logits = self.logits(self.scores(rows, proba, own), near)
        # A row with no neighbours has only the model's word.
        adrift = rows.weights.sum(axis=1) == 0
        logits[adrift] = np.log(proba[adrift] + LEAST_PROBABILITY)
        voters = [(rows.regions, rows.weights, self._votes[0]), (near, near_weights(near), self._votes[1])]
        return Opinion(softmax(logits), stability(logits, voters, self.resamples), np.ones(len(rows), bool), ~adrift)

    @cached_property
    def _votes(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.anchor_proba is not None
        weights = self.weights.astype(np.float32)
        return weights[2] * _floored(self.smoothed), weights[-1] * _floored(self.anchor_proba)

    def scores(self, rows: Rows, proba: np.ndarray, own: np.ndarray | None) -> np.ndarray:
        """All but the last of the weighted scores (6, m, classes). `own` are the labels' logits, at even shares."""
        smooth = _floored(edge_matrix(rows.regions, rows.weights, len(self.smoothed)) @ self.smoothed)
        shares, offsets = np.log(self.shares), np.zeros(len(self.shares))
        even = softmax(smooth - shares)
        if own is not None and self.own is not None:
            # The labels speak only of how the classes that have one share their part.
            even[:, self.present] = softmax(own) * even[:, self.present].sum(axis=1, keepdims=True)
            offsets[self.present] = self.own.blend.offsets - self.own.blend.offsets.mean()
        parts = np.log(proba + LEAST_PROBABILITY), _floored(proba), smooth, np.log(even + 1e-9), shares, offsets
        return centred(np.stack(np.broadcast_arrays(*parts), dtype=np.float32))

    def logits(self, scores: np.ndarray, near: np.ndarray) -> np.ndarray:
        assert self.anchors is not None
        lensed = _floored(self.anchors.mean(near) @ self.anchor_proba)
        return Blend(self.weights, np.zeros(1)).mix(np.concatenate([scores, lensed[None]]))


@dataclass(frozen=True)
class Corrected:
    corrector: Corrector
    acceptance: Acceptance
    sample: Sample
    standing: Standing
    opinion: Opinion
    weakness: float
    temperature: float
    seen: bool  # whether the model seems to have been trained on the labelled rows


@serial
def fit_corrector(
    graph: Graph,
    proba: np.ndarray,
    learned: Learned | None,
    present: np.ndarray,
    labelled: tuple[np.ndarray, np.ndarray],
    precision: float,
    rng: np.random.Generator,
) -> Corrected:
    """From the model's `proba` (rows, classes), and what was `learned` from the labels of the classes `present`."""
    atlas, classes = graph.atlas, proba.shape[1]
    by_node = normalised(members(graph.node, len(atlas.Z)) @ proba)
    smoothed = normalised(graph.walk.diffuse(normalised(members(atlas.region, len(graph.part)) @ by_node), *SMOOTHING))
    if learned is None:
        sample, own, panel = draw_sample(graph, *labelled, classes, np.ones(len(atlas.Z), bool), rng), None, None
    else:
        sample = replace(learned.sample, y=present[learned.sample.y], classes=classes)
        own, panel = learned.crossed.even.mix(learned.crossed.scores), learned.judge.panel
    rows, mine = sample.rows, by_node[sample.rows.node]
    resamples = draw_resamples(max(atlas.ids.shape[1], NEIGHBOURS), rng)
    corrector = Corrector(panel, present, proba.mean(axis=0) + 1e-4, smoothed, np.array(STRONG), resamples)
    scores = corrector.scores(rows, mine, own)

    early = Blend(np.array(EARLY), np.zeros(1)).mix(scores[: len(EARLY)])
    lens = discriminant(rows.Z, softmax(SHARPENING * early), atlas.lift)[0]
    anchors, near = Anchors.of(lens(rows.Z), rows.node, classes)
    anchor_proba = normalised(Walk.of(anchors.mean(near)).diffuse(mine, *SMOOTHING))

    seen = _was_trained_on(sample, mine)
    if seen:
        sample = replace(sample, fold=np.full(len(sample.y), -1))
    weakness = _weakness(sample, mine, scores)
    weights = weakness * np.array(WEAK) + (1 - weakness) * np.array(STRONG)
    corrector = replace(corrector, weights=weights, lens=lens, anchors=anchors, anchor_proba=anchor_proba)
    logits, held, temperature = corrector.logits(scores, near), sample.held, 1.0
    if len(held):
        # Held-out labels come at their own shares, not at the pool's.
        drawn = np.log((sample.counts + 0.5) / (softmax(logits).mean(axis=0) + 1e-4))
        fitted = np.clip(fit_temperature(logits[held] + drawn, sample.y[held]), 0.5, 10)
        temperature = max(float(fitted ** (len(held) / (len(held) + TEMPERATURE_LABELS))), COLDEST)
    logits /= temperature

    everywhere = np.ones(len(rows), bool)
    standing, opinion = (
        stand(sample, logits),
        Opinion(softmax(logits), everywhere.astype(np.float32), everywhere, everywhere),
    )
    standing = replace(standing, missing=0.0)
    acceptance = set_gates(sample, standing, opinion, precision, UNTESTED if not len(held) else "")
    corrector = replace(corrector, weights=weights / temperature)
    return Corrected(corrector, acceptance, sample, standing, opinion, weakness, temperature, seen)


def _floored(proba: np.ndarray) -> np.ndarray:
    return np.log(proba + np.float32(FLOOR / proba.shape[1]))


def _was_trained_on(sample: Sample, proba: np.ndarray) -> bool:
    """A rank test: on rows that it never saw, a model backs the truth no more firmly than its own guesses."""
    pool, ranks = proba[sample.pool], []
    guess = pool.argmax(axis=1)
    for label in np.intersect1d(sample.y, guess):
        usual, own = np.sort(pool[guess == label, label]), proba[: len(sample.y)][sample.y == label, label]
        ranks += list((np.searchsorted(usual, own) + np.searchsorted(usual, own, side="right")) / (2 * len(usual)))
    return bool(ranks and np.mean(ranks) > SEEN_RANK and (np.mean(ranks) - 0.5) * np.sqrt(12 * len(ranks)) > SEEN_Z)


def _weakness(sample: Sample, proba: np.ndarray, scores: np.ndarray) -> float:
    """The chance that the model is one that smoothing helps."""
    pool = sample.pool if len(sample.copies) else slice(None)
    confidence, guess = proba[pool].max(axis=1), scores.argmax(axis=2)
    disputed = guess[2, pool] != guess[0, pool]
    cut, right = sample.cut(scores[0, sample.pool]), guess[:, sample.held] == sample.y[sample.held]
    signs = (
        1,
        log_odds(0.995 * confidence.mean()) - 2,
        # A strong model is sure of itself even where its neighbours disagree.
        log_odds((confidence[disputed].sum() + 0.5) / (disputed.sum() + 1)) - 1,
        # A weak model's borders are more ragged than the smoothed ones.
        np.log(cut / sample.cut(scores[2, sample.pool])),
        5 * (right[0].sum() - right[3].sum()) / (len(sample.held) + 10),
        np.log(cut) + 1.5,
    )
    return float(expit(np.dot(WEAKNESS, signs)))
