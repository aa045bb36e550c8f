"""How well the labels cover the pool: which rows they reach, how far each row is from one, and whether they huddle."""

from dataclasses import dataclass

import numpy as np

from bnm.graph.atlas import Rows
from bnm.graph.build import Graph
from bnm.graph.threads import blocks
from bnm.learn.logistic import one_hot
from bnm.learn.sample import Sample
from bnm.learn.selection import rank_in_class

# Distances are measured to at most this many labels, each class's first ones first.
LANDMARKS = 3_000
# The squared distance between opposite unit rows.
FARTHEST = 4.0
BLOCK_ROWS = 1_024
# A class needs this many pool rows for its labels to be ranked among them.
RANKED_AMONG = 5
# Labels huddle if their mean rank is this many standard errors above a random draw's, and at least this high.
HUDDLE_Z = 2.4
HUDDLE_RANK = 0.58


@dataclass(frozen=True)
class Coverage:
    landmarks: np.ndarray  # (l, d) labelled rows
    labels: np.ndarray  # (l,) ascending
    nodes: np.ndarray  # (l,)
    remoteness: np.ndarray  # (regions,) squared distance to the nearest label, on smoothed features
    reached: np.ndarray  # (regions,) whether a path leads to a label

    def gaps(self, rows: Rows, guess: np.ndarray) -> np.ndarray:
        """Each row's squared distance (m,) to the nearest label of its class `guess`, other than itself."""
        nearest, order = np.full(len(rows), -1, np.float32), np.argsort(guess, kind="stable")
        labels, starts = np.unique(guess[order], return_index=True)
        spans = np.searchsorted(self.labels, [labels, labels + 1]).T
        for (first, end), some in zip(spans, np.split(order, starts[1:]), strict=False):
            cosines = self.landmarks[first:end] @ rows.Z[some].T
            cosines[self.nodes[first:end, None] == rows.node[some]] = -1
            nearest[some] = cosines.max(axis=0, initial=-1)
        return (2 - 2 * nearest).clip(0, FARTHEST)

    def reaches(self, rows: Rows) -> np.ndarray:
        return (self.reached[rows.regions] & (rows.weights > 0)).any(axis=1)


def missing_share(counts: np.ndarray) -> float:
    """The share of the pool expected to be of classes with no label: that of the labels whose class was met only once.

    This is Good and Turing's estimate. Equal counts were chosen, not drawn, and tell nothing.
    """
    counts = counts[counts > 0]
    return float((counts == 1).sum() / counts.sum()) if len(set(counts)) > 1 else 0.0


def reached_regions(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    """The regions (m,) in the same part of the graph as one of the labelled `nodes`."""
    return np.isin(graph.part, graph.part[graph.atlas.region[nodes]])


def fit_coverage(graph: Graph, sample: Sample) -> Coverage:
    some = np.argsort(rank_in_class(sample.y), kind="stable")[: max(LANDMARKS, sample.classes)]
    some = some[np.argsort(sample.y[some], kind="stable")]
    nodes = sample.rows.node[some]
    marks = graph.smooth[graph.atlas.region[nodes]]
    nearest = [(graph.smooth[block] @ marks.T).max(axis=1) for block in blocks(len(graph.smooth), BLOCK_ROWS)]
    reached = reached_regions(graph, sample.rows.node[: len(sample.y)])
    return Coverage(sample.rows.Z[some], sample.y[some], nodes, 2 - 2 * np.concatenate(nearest), reached)


@dataclass(frozen=True)
class Huddle:
    """`rank` is the mean share of a class's pool rows that are less like its labels than a label is: 0.5 if random."""

    rank: float
    labels: int

    @property
    def z(self) -> float:
        return float((self.rank - 0.5) * np.sqrt(12 * self.labels))

    @property
    def found(self) -> bool:
        return self.z > HUDDLE_Z and self.rank > HUDDLE_RANK


def huddle(sample: Sample, guess: np.ndarray) -> Huddle:
    """A rank test of whether labels are more like the others of their class than the pool rows guessed to be of it."""
    y, Z, counts = sample.y, sample.rows.Z, sample.counts
    sums = one_hot(y, sample.classes).T @ Z[: len(y)]
    # A label is left out of its own class's mean.
    own = (np.einsum("nd,nd->n", Z[: len(y)], sums[y]) - 1) / np.maximum(counts[y] - 1, 1)
    pool = np.einsum("nd,nd->n", Z[sample.pool], sums[guess]) / np.maximum(counts[guess], 1)
    # Rows of classes with no label are guessed to be of some class too, and are the least like it.
    known = 1 - missing_share(counts)
    ranks = [
        (np.searchsorted(np.sort(pool[guess == label]), own[y == label]) / size - 1 + known).clip(0) / known
        for label, size in enumerate(np.bincount(guess, minlength=sample.classes))
        if size >= RANKED_AMONG and counts[label] > 1
    ]
    return Huddle(float(np.concatenate(ranks).mean()), sum(map(len, ranks))) if ranks else Huddle(0.5, 0)
