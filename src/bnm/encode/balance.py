"""Scales the blocks of a mixed table against each other, so that no column drowns the rest."""

from dataclasses import dataclass

import numpy as np

from bnm.encode.plain import median_and_spread, sample_rows


@dataclass(frozen=True)
class Squash:
    """For numbers: z = (asinh((x - median) / spread) - mean) / deviation, column by column. Tames heavy tails."""

    median: np.ndarray
    spread: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray) -> "Squash":
        median, spread = np.array([median_and_spread(column) for column in features.T]).T.copy()
        tamed = np.arcsinh((features - median) / spread)
        deviation = tamed.std(axis=0)
        return cls(median, spread, tamed.mean(axis=0), np.where(deviation > 0, deviation, 1.0))

    def apply(self, features: np.ndarray, filled: np.ndarray) -> np.ndarray:
        return (np.arcsinh((features - self.median) / self.spread) - self.mean) / self.deviation


@dataclass(frozen=True)
class Weigh:
    """For a block that stands for one column: z = factor (x - mean), and 0 for an empty cell.

    The block moves the product of two random rows by the Frobenius norm of its covariance, which is 1 for a
    standardised number. `factor` makes that norm `weight`. Equal variance would not do: an embedding spreads its
    variance over so many directions that all its distances are alike, and any one category would pick the neighbours.
    """

    mean: np.ndarray
    factor: float
    by_cosine: bool

    @classmethod
    def fit(cls, features: np.ndarray, filled: np.ndarray, weight: float, by_cosine: bool) -> "Weigh":
        sample = features[sample_rows(np.flatnonzero(filled))].astype(np.float64)
        if not len(sample):
            return cls(np.zeros(features.shape[1], np.float32), 0.0, by_cosine)
        sample = unit_rows(sample) if by_cosine else sample
        mean = sample.mean(axis=0)
        sample -= mean
        norm = np.linalg.norm(sample.T @ sample) / len(sample)
        varies = norm > np.finfo(np.float32).eps
        return cls(mean.astype(np.float32), float(np.sqrt(weight / norm)) if varies else 0.0, by_cosine)

    def apply(self, features: np.ndarray, filled: np.ndarray) -> np.ndarray:
        centred = (unit_rows(features) if self.by_cosine else features) - self.mean
        centred *= (self.factor * filled)[:, None]
        return centred


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Each row at length 1; a zero row stays so."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
