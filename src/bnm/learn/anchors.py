"""The sample's rows as seen through a lens, and any row's neighbours among them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from bnm.graph.diffusion import edge_matrix
from bnm.graph.exact import lowest
from bnm.graph.neighbors import EXACT_ROWS, Index, search
from bnm.graph.queries import Finder
from bnm.graph.threads import blocks
from bnm.graph.weights import normalised, rank_weights

NEIGHBOURS = 15
# Neighbours are found on one axis for each class, and this many more.
SPARE_AXES = 32
BLOCK_SCORES = 2**19


@dataclass(frozen=True)
class Anchors:
    table: np.ndarray  # (r + 1, a): columns (-2 z, |z|²), so that one product with (q, 1) ranks them by distance
    nodes: np.ndarray  # (a,)
    index: Index | None = None  # where they are too many to rank them all

    @classmethod
    def of(cls, seen: np.ndarray, nodes: np.ndarray, classes: int) -> tuple["Anchors", np.ndarray]:
        """The anchors, and their own `nearest`."""
        rows = np.ascontiguousarray(seen[:, : classes + SPARE_AXES])
        table = np.ascontiguousarray(np.vstack([-2 * rows.T, np.einsum("ad,ad->a", rows, rows)]))
        if len(rows) <= EXACT_ROWS:
            anchors = cls(table, nodes)
            return anchors, anchors.nearest(seen, nodes)
        found = search(rows, NEIGHBOURS, np.random.default_rng(0))
        return cls(table, nodes, found.index), found.ids

    def nearest(self, seen: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """The nearest anchors (m, k) to each row, nearest first, other than the row itself."""
        k = min(NEIGHBOURS, max(len(self.nodes) // 4, 1))
        ids, gaps = self._ranked(seen[:, : len(self.table) - 1], min(k + 1, len(self.nodes)))
        gaps[self.nodes[ids] == nodes[:, None]] = np.inf
        return np.take_along_axis(ids, gaps.argsort(axis=1)[:, :k], axis=1)

    def _ranked(self, rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's k nearest anchors, and values that order them."""
        if self._finder is not None:
            return self._finder.query(rows, k)
        rows = np.hstack([rows, np.ones((len(rows), 1), np.float32)])
        ids, gaps = np.empty((len(rows), k), np.int32), np.empty((len(rows), k), np.float32)
        for block in blocks(len(rows), max(BLOCK_SCORES // len(self.nodes), 32)):
            scores = rows[block] @ self.table
            ids[block] = lowest(scores, k)
            gaps[block] = np.take_along_axis(scores, ids[block], axis=1)
        return ids, gaps

    @cached_property
    def _finder(self) -> Finder | None:
        return None if self.index is None else Finder(self.index, np.ascontiguousarray(self.table[:-1].T) / -2)

    def mean(self, near: np.ndarray) -> sp.csr_array:
        """The matrix (m, a) that takes each row's weighted mean over its `near` anchors."""
        return edge_matrix(near, near_weights(near), len(self.nodes))


def near_weights(near: np.ndarray) -> np.ndarray:
    return np.broadcast_to(normalised(rank_weights(near.shape[1])), near.shape)
