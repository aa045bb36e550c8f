"""Cross-fits the experts and blends them: each label is scored by experts that never saw it."""

from dataclasses import dataclass

import numpy as np

from bnm.graph.build import Graph
from bnm.graph.threads import in_parallel
from bnm.learn import shares
from bnm.learn.blend import Blend, fit_blend, prior_weights
from bnm.learn.experts import FIRST, FirstExperts, SecondExperts, fit_first, fit_second
from bnm.learn.logistic import softmax
from bnm.learn.sample import Sample, by_depth
from bnm.learn.selection import rank_in_class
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
# The second experts follow single labels closely, so they skip those that are likelier wrong than right if this share
# of labels is mistaken; but at most one in so many of a class.
SLIP, DOUBTED_ONE_IN = 0.1, 5
STAGE = "Learning"


@dataclass(frozen=True)
class Panel:
    first: FirstExperts
    second: SecondExperts
    blend: Blend


@dataclass(frozen=True)
class CrossFit:
    """Scores (experts, rows, classes) on the sample. A label that can be held out has its held-out ones."""

    scores: np.ndarray
    prior: np.ndarray
    even: Blend  # the blend before class shares
    guesses: np.ndarray  # (folds + 1, rows) the label that each fold's experts give, and last that of all labels
    plain: np.ndarray  # (rows,) the label that the plain expert gives, at the same class shares


def fit_panel(
    graph: Graph, sample: Sample, priors: np.ndarray | None = None, progress: Progress = silent
) -> tuple[Panel, CrossFit]:
    """The experts fitted on all labels, with their blend, and what the folds showed."""
    sets, held = sample.training_sets(), sample.held

    def first_stage(taught: np.ndarray) -> tuple[FirstExperts | None, np.ndarray]:
        experts = fit_first(graph, sample, taught)
        return experts if taught is sets[-1] else None, experts.scores(sample.rows)

    firsts = in_parallel(first_stage, sets, lambda done, total: progress(STAGE, done, 2 * total))
    early = _crossed([scores for _, scores in firsts], sample)
    usual = by_depth(sample.depth, FIRST_WEIGHTS)
    teacher = fit_blend(early[:, held], sample.y[held], prior_weights(usual, early, sample))

    doubted = _doubted(teacher(early[:, held]), sample)

    def second_stage(fold: int) -> tuple[SecondExperts, np.ndarray]:
        return fit_second(sample, sets[fold][~doubted[sets[fold]]], teacher.mix(firsts[fold][1]), graph.atlas.lift)

    seconds = in_parallel(second_stage, range(len(sets)), lambda done, total: progress(STAGE, total + done, 2 * total))
    scores = np.concatenate([early, _crossed([scores for _, scores in seconds], sample)])
    prior = prior_weights(by_depth(sample.depth, WEIGHTS), scores, sample)
    even = fit_blend(scores[:, held], sample.y[held], prior)
    offsets = shares.offsets(even.mix(scores[:, sample.pool]), even.offsets, sample, priors)
    first = firsts[-1][0]
    assert first is not None
    blend = Blend(even.weights, offsets)
    guesses = [blend(np.concatenate([a[1], b[1]])).argmax(axis=1) for a, b in zip(firsts, seconds, strict=True)]
    plain = (PLAIN_WEIGHT * scores[FIRST.index("plain")] + offsets).argmax(axis=1)
    return Panel(first, seconds[-1][0], blend), CrossFit(scores, prior, even, np.stack(guesses), plain)


def _doubted(logits: np.ndarray, sample: Sample) -> np.ndarray:
    """The labels that are likelier wrong than right, given their held-out `logits`."""
    held, doubted = sample.held, np.zeros(len(sample.y), bool)
    y = sample.y[held]
    if len(held):
        own = softmax(logits + np.log(sample.counts))[np.arange(len(y)), y]
        slip = SLIP * (1 - own) / (sample.classes - 1)
        suspect = slip > (1 - SLIP) * own
        doubted[held] = suspect & (rank_in_class(y, own) < sample.counts[y] // DOUBTED_ONE_IN)
    return doubted


def _crossed(scores: list[np.ndarray], sample: Sample) -> np.ndarray:
    """The last scores, with each fold's own in place at the labels that it held out."""
    crossed = scores[-1].copy()
    for fold, own in enumerate(scores[:-1]):
        rows = np.flatnonzero(sample.fold == fold)
        crossed[:, rows] = own[:, rows]
    return crossed
