"""The log-linear blend of the experts, fitted on held-out labels."""

from dataclasses import dataclass

import numpy as np

from bnm.learn.logistic import log_loss, minimise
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
        return np.tensordot(self.weights.astype(np.float32), scores, 1)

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


def fit_blend(held: np.ndarray, y: np.ndarray, prior: np.ndarray, spread: float = WEIGHT_SPREAD) -> Blend:
    """The most probable non-negative weights and class biases, given held-out scores (experts, n, classes) of `y`.

    The labels' own shares are allowed for, so the blend assumes even ones.
    """
    experts, n, classes = held.shape
    if n == 0:
        return Blend(prior, np.zeros(classes))
    precision = np.linalg.inv(spread**2 * np.eye(experts) + SCALE_SPREAD**2 * np.outer(prior, prior))
    drawn = np.log(np.maximum(np.bincount(y, minlength=classes), ABSENT))
    flat, ones = held.reshape(experts, -1), np.ones(n, np.float32)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, bias = point[:experts], point[experts:]
        loss, gradient = log_loss(Blend(weights, BIAS_SPREAD * bias + drawn)(held), y, ones)
        pull = precision @ (weights - prior)
        full = np.concatenate([flat @ gradient.ravel() + pull, BIAS_SPREAD * gradient.sum(axis=0) + bias])
        return loss + (pull @ (weights - prior) + bias @ bias) / 2, full

    bounds: list[tuple[float | None, float | None]] = [(0, None)] * experts + [(None, None)] * classes
    point = minimise(objective, np.concatenate([prior, np.zeros(classes)]), ITERATIONS, bounds)
    return Blend(point[:experts], BIAS_SPREAD * point[experts:])
