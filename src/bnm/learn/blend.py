"""The log-linear blend of the experts, fitted on held-out labels."""

from dataclasses import dataclass

import numpy as np

from bnm.learn.logistic import log_loss, minimise, score_blocks
from bnm.learn.sample import Sample, by_depth

# How far a weight is expected to lie from its prior, alone and together with the others.
WEIGHT_SPREAD = 0.2
SCALE_SPREAD = 0.3
# How far a class's scores are expected to be off, in log odds.
BIAS_SPREAD = 0.7
# An expert's prior weight goes as its cut to minus this power, by labels a class: held-out labels know better.
SMOOTHNESS = {1: (4.0,), 4: (1.0,), 16: (0.0,)}
# Among formless rows, up to this share of the weight moves to the plain expert, in full from this cut.
GUESSED, GAPLESS_CUT = 0.8, 0.04
# The plain expert's place among the scores.
PLAIN = 3
ITERATIONS = 50
# The count that stands in for a class with no held-out label.
ABSENT = 0.3


@dataclass(frozen=True)
class Blend:
    """logits = Σ weight × expert's scores + offsets."""

    weights: np.ndarray  # (experts,)
    offsets: np.ndarray  # (classes,)

    def mix(self, scores: np.ndarray) -> np.ndarray:
        """The weighted sum (n, classes) of scores (experts, n, classes), without the offsets."""
        experts, n, classes = scores.shape
        return (self.weights.astype(np.float32) @ scores.reshape(experts, n * classes)).reshape(n, classes)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return self.mix(scores) + self.offsets.astype(np.float32)


def prior_weights(usual: np.ndarray, scores: np.ndarray, sample: Sample) -> np.ndarray:
    """The `usual` weights, moved towards the experts whose labelling of the pool follows its clusters best."""
    cuts = np.array([sample.cut(expert[sample.pool]) for expert in scores])
    moved = usual * cuts ** -by_depth(sample.depth, SMOOTHNESS)[0]
    if sample.formless:
        # With no clusters to follow, a labelling that has no clear gap is only a guess at where to cut the cloud.
        guessed = min(cuts.min() / GAPLESS_CUT, 1) * GUESSED
        moved = (1 - guessed) * moved / moved.sum() + guessed * (np.arange(len(usual)) == PLAIN)
    return moved * usual.sum() / moved.sum()


def fit_blend(scores: np.ndarray, y: np.ndarray, held: np.ndarray, prior: np.ndarray) -> Blend:
    """The most probable non-negative weights and class biases, given the labels `y` and the mask of the `held` ones.

    `scores` (experts, rows, classes) start with those of the labels. The labels' own shares are allowed for, so the
    blend assumes even ones.
    """
    experts, _, classes = scores.shape
    if not held.any():
        return Blend(prior, np.zeros(classes))
    precision = np.linalg.inv(WEIGHT_SPREAD**2 * np.eye(experts) + SCALE_SPREAD**2 * np.outer(prior, prior))
    drawn, counted = np.log(np.maximum(np.bincount(y[held], minlength=classes), ABSENT)), held.astype(np.float32)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, bias = point[:experts], point[experts:]
        blend, pull, push = Blend(weights, BIAS_SPREAD * bias + drawn), precision @ (weights - prior), bias.copy()
        total = (pull @ (weights - prior) + bias @ bias) / 2
        for block in score_blocks(len(y), classes):
            some = scores[:, block]
            loss, gradient = log_loss(blend(some), y[block], counted[block])
            total += loss
            pull += some.reshape(experts, -1) @ gradient.ravel()
            push += BIAS_SPREAD * gradient.sum(axis=0)
        return total, np.append(pull, push)

    bounds: list[tuple[float | None, float | None]] = [(0, None)] * experts + [(None, None)] * classes
    point = minimise(objective, np.concatenate([prior, np.zeros(classes)]), ITERATIONS, bounds)
    return Blend(point[:experts], BIAS_SPREAD * point[experts:])
