"""The sample's rows as seen through a lens, and any row's neighbours among them."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from bnm.graph.diffusion import edge_matrix
from bnm.graph.exact import lowest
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

    @classmethod
    def of(cls, seen: np.ndarray, nodes: np.ndarray, classes: int) -> "Anchors":
        rows = seen[:, : classes + SPARE_AXES]
        return cls(np.ascontiguousarray(np.vstack([-2 * rows.T, np.einsum("ad,ad->a", rows, rows)])), nodes)

    def nearest(self, seen: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """The nearest anchors (m, k) to each row, nearest first, other than the row itself."""
        k = min(NEIGHBOURS, max(len(self.nodes) // 4, 1))
        rows = np.hstack([seen[:, : len(self.table) - 1], np.ones((len(seen), 1), np.float32)])
        found = np.empty((len(rows), k), np.int32)
        for block in blocks(len(rows), max(BLOCK_SCORES // len(self.nodes), 32)):
            gaps = rows[block] @ self.table
            ids = lowest(gaps, min(k + 1, len(self.nodes)))
            gaps = np.where(self.nodes[ids] == nodes[block, None], np.inf, np.take_along_axis(gaps, ids, axis=1))
            found[block] = np.take_along_axis(ids, gaps.argsort(axis=1)[:, :k], axis=1)
        return found

    def mean(self, near: np.ndarray) -> sp.csr_array:
        """The matrix (m, a) that takes each row's weighted mean over its `near` anchors."""
        return edge_matrix(near, near_weights(near), len(self.nodes))


def near_weights(near: np.ndarray) -> np.ndarray:
    return np.broadcast_to(normalised(rank_weights(near.shape[1])), near.shape)
