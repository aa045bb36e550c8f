"""The given labels, gathered by node, so that copies of a row count once and share its label."""

from dataclasses import dataclass

import numpy as np

from bnm.learn.gates import Opinion

# What the model's own opinion of a labelled row's copy weighs, against 1 for each label. Under 1, so a label wins.
OPINION_WEIGHT = 0.99


@dataclass(frozen=True)
class Given:
    """Distinct pairs of node and class, sorted by node and then commonest first, and the rows that say each."""

    nodes: np.ndarray
    labels: np.ndarray
    votes: np.ndarray

    @classmethod
    def of(cls, nodes: np.ndarray, labels: np.ndarray) -> "Given":
        pairs, votes = np.unique(np.column_stack([nodes, labels]), axis=0, return_counts=True)
        order = np.lexsort((-votes, pairs[:, 0]))
        return cls(pairs[order, 0], pairs[order, 1], votes[order])

    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """Each labelled node once, and its commonest label."""
        nodes, firsts = np.unique(self.nodes, return_index=True)
        return nodes, self.labels[firsts]

    def impose(self, opinion: Opinion, nodes: np.ndarray) -> None:
        """Let the labels vote, in place, on the rows that are copies of labelled ones."""
        start, stop = np.searchsorted(self.nodes, nodes), np.searchsorted(self.nodes, nodes, side="right")
        rows = np.flatnonzero(stop > start)
        votes = OPINION_WEIGHT * opinion.proba[rows]
        for place in range((stop - start).max(initial=0)):
            some = np.flatnonzero(start[rows] + place < stop[rows])
            pairs = start[rows[some]] + place
            votes[some, self.labels[pairs]] += self.votes[pairs]
        opinion.proba[rows] = votes / votes.sum(axis=1, keepdims=True)
        opinion.stability[rows], opinion.reached[rows], opinion.covered[rows] = 1, True, True
