"""Class-balanced selection of pseudo-labels: CBST, CReST, SimiS and CBST-Adjust."""

from dataclasses import dataclass

import numpy as np

STRATEGIES = ("cbst", "crest", "simis", "cbst-adjust")


@dataclass(frozen=True)
class Selection:
    """A strategy and its constants. The defaults are those of Dong, Zhang, Meng and Kuang."""

    strategy: str
    p_initial: float = 0.2
    increase_rate: float = 0.05
    alpha: float = 1 / 3
    beta: float | None = None
    """SimiS's size. None is the number of labels, which evens the classes."""

    def share(self, round: int) -> float:
        """p = p_initial + increase_rate × round, at most 1, with rounds counted from 0."""
        return min(1.0, self.p_initial + self.increase_rate * round)

    def quotas(self, counts: np.ndarray, predicted: np.ndarray, round: int) -> np.ndarray:
        """How many rows (classes,) to keep, given each class's labels and the rows predicted as it.

        μ_c = (N_r / N_max)^α, where r is the class at c's mirrored rank by size. Classes of equal size share the mean
        of their μ, so that their order does not matter.
        """
        mirrored = np.empty(len(counts))
        mirrored[np.argsort(counts)] = (np.sort(counts)[::-1] / max(counts.max(), 1)) ** self.alpha
        size = np.unique(counts, return_inverse=True)[1]
        mu = (np.bincount(size, mirrored) / np.bincount(size))[size]
        scale = 1 if self.beta is None else self.beta / max(counts.sum(), 1)
        wanted = {
            "cbst": self.share(round) * predicted,
            "crest": mu * predicted,
            "simis": scale * (counts.max() - counts),
            "cbst-adjust": self.share(round) * mu * predicted,
        }[self.strategy]
        return np.minimum(np.floor(wanted + 0.5), predicted).astype(int)

    def __call__(self, proba: np.ndarray, counts: np.ndarray, round: int = 0) -> np.ndarray:
        """The mask (n,) of the rows to keep, from probabilities (n, classes) of unlabelled rows."""
        labels = proba.argmax(axis=1)
        quotas = self.quotas(counts, np.bincount(labels, minlength=len(counts)), round)
        return rank_in_class(labels, -proba.max(axis=1)) < quotas[labels]


def rank_in_class(labels: np.ndarray, *keys: np.ndarray) -> np.ndarray:
    """Each row's place (n,) from 0 among the rows of its class, by rising `keys`, and then by order."""
    order = np.lexsort((*keys[::-1], labels))
    rank = np.empty(len(labels), int)
    rank[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return rank


def soft_weights(confidence: np.ndarray) -> np.ndarray:
    """SoftMatch's weights: 1 at or above the pool's mean confidence m, and exp(-(q - m)² / 2s²) under it."""
    if not len(confidence):
        return confidence
    shortfall = np.minimum(confidence - confidence.mean(), 0)
    return np.exp(-0.5 * (shortfall / (confidence.std() or 1)) ** 2)
