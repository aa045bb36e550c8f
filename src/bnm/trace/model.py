"""A commit chooses among its candidates, or none: P(issue) = exp(s) / (1 + Σ exp(s)), with s linear in the features."""

import json
from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from bnm.learn.logistic import TINY, minimise
from bnm.trace.pairs import Features

Weights = dict[str, float]

# With the pull towards the prior, more iterations change no ranking.
ITERATIONS = 30
# No score is taken to be more extreme, so that exp() is finite.
EXTREME = 60


@dataclass(frozen=True)
class Prior:
    """What holds across projects. `python -m benchmarks.trace fit` writes it to prior.json."""

    alone: Weights
    """For a pair's own features."""
    together: Weights
    """For those and its context."""
    neutral: Weights
    """What a missing feature is taken to be: half way between its means in links and in other pairs."""
    pull: float
    """The penalty on moving a weight away from `together`."""
    gain: float
    offset: float
    """How scores follow the share of a project's commits that seem to have an issue."""

    @classmethod
    def shipped(cls) -> "Prior":
        return cls(**json.loads(files(__package__).joinpath("prior.json").read_bytes()))

    def filled(self, features: Features) -> Features:
        missing = {name: np.isnan(value) for name, value in features.items()}
        return features | {
            name: np.where(mask, np.float32(self.neutral[name]), features[name])
            for name, mask in missing.items()
            if mask.any()
        }


def scored(features: Features, weights: Weights) -> np.ndarray:
    total = sum(np.float32(weight) * features[name] for name, weight in weights.items())
    return np.clip(total, -EXTREME, EXTREME).astype(np.float64)


def odds(commit: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each pair (n,), its commit's odds of having an issue: Σ exp(s)."""
    return np.bincount(commit, np.exp(scores))[commit]


def chances(commit: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return np.exp(scores) / (1 + odds(commit, scores))


def fit_choice(rows: np.ndarray, commit: np.ndarray, taught: np.ndarray, start: np.ndarray, pull: float) -> np.ndarray:
    """The weights w with the least loss + pull |w - start|² / 2, from features (n, d) of whole commits' candidates.

    `taught` (n,) is a link's weight, minus a non-link's, or 0. A link costs -log of its share of its commit's odds, so
    that links alone cannot teach that every commit has an issue. A non-link costs -log(1 - P).
    """
    commit, links, refused = np.unique(commit, return_inverse=True)[1], np.maximum(taught, 0), np.maximum(-taught, 0)
    linked = np.bincount(commit, links)[commit]

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = np.clip(rows @ weights.astype(np.float32), -EXTREME / 2, EXTREME / 2).astype(np.float64)
        each, total, moved = np.exp(scores), odds(commit, scores), weights - start
        chance = each / (1 + total)
        against = refused * each / (1 + total - each)
        loss = links @ (np.log(total) - scores) - refused @ np.log(1 - chance + TINY) + pull * moved @ moved / 2
        slope = linked * each / total - links + against - chance * np.bincount(commit, against)[commit]
        return loss, slope.astype(np.float32) @ rows + pull * moved

    return minimise(objective, start, ITERATIONS)
