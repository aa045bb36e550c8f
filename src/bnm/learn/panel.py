"""Cross-fits the experts and blends them: each label is scored by experts that never saw it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnm.graph.atlas import Rows
from bnm.graph.build import Graph
from bnm.graph.threads import in_parallel
from bnm.learn import mistakes, shares
from bnm.learn.anchors import near_weights
from bnm.learn.blend import Blend, fit_blend, prior_weights
from bnm.learn.experts import FIRST, SECOND, FirstExperts, SecondExperts, centred, fit_first, fit_second
from bnm.learn.gates import Neighbours
from bnm.learn.sample import Sample, by_depth
from bnm.progress import Progress, silent

# Prior weights by labels a class, in the order of `experts.FIRST` and `experts.SECOND`.
FIRST_WEIGHTS = {1: (0.3, 0.4, 0.35, 0.1), 4: (0.35, 0.35, 0.2, 0.7), 16: (0.45, 0.4, 0.1, 0.7)}
WEIGHTS = {
    1: (0.15, 0.3, 0.25, 0.0, 0.15, 0.03, 0.0, 0.05),
    4: (0.35, 0.15, 0.1, 0.85, 0.05, 0.15, 0.02, 0.05),
    16: (0.55, 0.2, 0.02, 0.2, 0.05, 0.25, 0.28, 0.08),
}
# The weight that the plain expert takes on its own.
PLAIN_WEIGHT = 1.5
# With this many regions a label, a region's rows would all find much the same anchors, which is most of their cost.
REGIONS_PER_LABEL = 4
STAGE = "Learning"


@dataclass(frozen=True)
class Panel:
    first: FirstExperts
    second: SecondExperts
    blend: Blend

    def mix(self, rows: Rows) -> tuple[np.ndarray, list[Neighbours]]:
        """The blend's logits (m, classes) before its offsets, and the neighbours whose votes are in them."""
        first, votes = self._weighted
        second, near = self.second.scores(rows)
        logits = Blend(self.blend.weights[len(FIRST) :], self.blend.offsets).mix(second)
        logits += first.logits(rows)
        if self.second.anchors is None:
            return logits, [(rows.regions, rows.weights, votes)]
        return logits, [(rows.regions, rows.weights, first.regional[0]), (near, near_weights(near), votes)]

    @cached_property
    def _weighted(self) -> tuple[FirstExperts, np.ndarray]:
        """The first experts at their weights, and what an anchor adds to a row that has no other neighbour."""
        first, weights = self.first.weighted(self.blend.weights), self.blend.weights.astype(np.float32)
        votes = weights[len(FIRST) + SECOND.index("refocused graph")] * self.second.anchor_scores
        return first, votes + first.regional[0] if self.second.anchors is None else votes


@dataclass(frozen=True)
class CrossFit:
    """Scores (experts, rows, classes) on the sample. A label that can be held out has its held-out ones."""

    scores: np.ndarray
    prior: np.ndarray
    even: Blend  # the blend before class shares
    guesses: np.ndarray  # (folds, pool) the label that each fold's experts give
    plain: np.ndarray  # (rows,) the label that the plain expert gives, at the same class shares


def fit_panel(
    graph: Graph, sample: Sample, priors: np.ndarray | None = None, progress: Progress = silent
) -> tuple[Panel, CrossFit]:
    """The experts fitted on all labels, with their blend, and what the folds showed.

    If many labels look wrong, the experts learn again without those.
    """
    panel, crossed = _cross_fit(graph, sample, np.zeros(len(sample.y), bool), priors, progress)
    skipped = mistakes.suspected(crossed.even(crossed.scores), sample)
    if not skipped.any():
        return panel, crossed
    del panel, crossed
    return _cross_fit(graph, sample, skipped, priors, progress)


def _cross_fit(
    graph: Graph, sample: Sample, skipped: np.ndarray, priors: np.ndarray | None, progress: Progress
) -> tuple[Panel, CrossFit]:
    sets = [taught[~skipped[taught]] for taught in sample.training_sets()]
    last, pool = len(sets) - 1, np.arange(len(sample.y), len(sample.rows))
    scores = np.empty((len(FIRST) + len(SECOND), len(sample.rows), sample.classes), np.float32)
    early, late = scores[: len(FIRST)], scores[len(FIRST) :]
    # Each fit scores the labels that it holds out, and the pool. The last holds out none, and takes those left over.
    own = [np.flatnonzero(sample.fold == fold) for fold in (*range(last), -1)]
    asked = [np.concatenate([labels, pool]) for labels in own]

    def keep(fold: int, found: np.ndarray, into: np.ndarray) -> np.ndarray:
        rows = asked[fold] if fold == last else own[fold]
        into[:, rows] = centred(found)[:, : len(rows)]
        return found[:, len(own[fold]) :].copy()

    def first_stage(fold: int) -> tuple[FirstExperts, np.ndarray]:
        experts = fit_first(graph, sample, sets[fold])
        return experts, keep(fold, experts.scores(sample.rows[asked[fold]]), early)

    firsts = in_parallel(first_stage, range(len(sets)), lambda done, total: progress(STAGE, done, 2 * total))
    usual = by_depth(sample.depth, FIRST_WEIGHTS)
    teacher = fit_blend(early, sample.y, sample.fold >= 0, prior_weights(usual, early, sample))
    # The second experts follow single labels closely, so they always skip some.
    doubted = skipped if skipped.any() else mistakes.doubted(teacher(early), sample)

    def second_stage(fold: int) -> tuple[SecondExperts | None, np.ndarray]:
        taught, first = sets[fold][~doubted[sets[fold]]], firsts[fold][0].weighted(teacher.weights).logits(sample.rows)
        experts, near = fit_second(sample, taught, first, graph.atlas.lift)
        if fold == last and graph.merged and len(sample.y) * REGIONS_PER_LABEL < len(graph.part):
            experts = experts.by_region(graph.centres)
        found = experts.scores(sample.rows[asked[fold]], near[asked[fold]])[0]
        return experts if fold == last else None, keep(fold, found, late)

    seconds = in_parallel(second_stage, range(len(sets)), lambda done, total: progress(STAGE, total + done, 2 * total))
    prior = prior_weights(by_depth(sample.depth, WEIGHTS), scores, sample)
    even = fit_blend(scores, sample.y, sample.fold >= 0, prior)
    blend = Blend(even.weights, shares.offsets(even.mix(scores[:, sample.pool]), even.offsets, sample, priors))
    guesses = np.empty((last, len(pool)), np.intp)
    for fold in range(last):
        guesses[fold] = blend(np.concatenate([firsts[fold][1], seconds[fold][1]])).argmax(axis=1)
    plain = (PLAIN_WEIGHT * scores[FIRST.index("plain")] + blend.offsets).argmax(axis=1)
    second = seconds[last][0]
    assert second is not None
    return Panel(firsts[last][0], second, blend), CrossFit(scores, prior, even, guesses, plain)
