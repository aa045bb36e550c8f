"""The nearest fitted rows to new ones."""

from functools import cached_property

import numpy as np

from bnm.graph.cells import Cells
from bnm.graph.exact import Exact, Frame, measure, single
from bnm.graph.lists import Lists
from bnm.graph.neighbors import CELL_ROWS, EXACT_ROWS, Index
from bnm.graph.threads import blocks

# A query answered alone costs about as much as sorting this many fitted rows for the kernel.
ROWS_PER_QUERY = 1000
# Fewer queries than this do not repay the kernel for encoding every fitted row.
LEAST_QUERIES = 256
# Queries sent to the kernel at a time, to bound memory.
BATCH_QUERIES = 2**16


class Finder:
    """Answers queries on the fitted rows Z (n, d). What it prepares for one call serves the later ones."""

    def __init__(self, index: Index, Z: np.ndarray) -> None:
        self.index, self.Z = index, np.asarray(Z)
        self._rows, self._centres = Exact(self.Z), Exact(index.centres)
        self._asked = 0

    def __reduce__(self) -> tuple[type, tuple[Index, np.ndarray]]:
        return Finder, (self.index, self.Z)

    def query(self, Q: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The k <= n nearest fitted rows to each row of Q (m, d): int32 ids and float32 distances, ascending."""
        Q, indexed = np.asarray(Q), len(self.index.members) > 0
        self._asked += len(Q)
        # With no index both ways are exact. The kernel is loaded once NumPy would have spent as long as that takes.
        worthwhile = len(Q) >= LEAST_QUERIES and self._asked * len(self.Z) > EXACT_ROWS**2
        if len(Q) == 0 or not (indexed or worthwhile):
            return self._rows.nearest(k, Q)
        ids, distances = np.empty((len(Q), k), np.int32), np.full((len(Q), k), np.inf, np.float32)
        if indexed and len(Q) * ROWS_PER_QUERY < len(self.Z):
            self._each(Q, ids, distances)
        else:
            self._together(Q, ids, distances)
        # The cells visited held too few rows, or the query is so remote that its squares overflowed.
        short = np.flatnonzero(np.isinf(distances[:, -1]))
        if len(short):
            ids[short], distances[short] = self._rows.nearest(k, Q[short])
        return ids, distances

    def _hosts(self, Q: np.ndarray) -> np.ndarray:
        """The cells (m, probes) that each query visits, nearest first. Without an index, that is all of them."""
        if len(self.index.members):
            return self._centres.nearest(int(self.index.probes[0]), Q)[0]
        return np.broadcast_to(np.arange(len(self._cells.centres)), (len(Q), len(self._cells.centres)))

    def _each(self, Q: np.ndarray, ids: np.ndarray, distances: np.ndarray) -> None:
        """Answer a few queries in NumPy, touching only the rows of the cells that they visit."""
        k, index = ids.shape[1], self.index
        for row, cells in enumerate(self._hosts(Q)):
            members = np.concatenate([index.members[index.bounds[cell] : index.bounds[cell + 1]] for cell in cells])
            if len(members) >= k:
                found, apart = measure(self.Z, Q[row, None], members[None], k)
                ids[row], distances[row] = found[0], single(apart[0])

    def _together(self, Q: np.ndarray, ids: np.ndarray, distances: np.ndarray) -> None:
        """Answer many queries with the kernel."""
        for block in blocks(len(Q), BATCH_QUERIES):
            hosts = self._hosts(Q[block])
            # Sorted by cell, a cell's visitors lie near each other in memory.
            order = np.argsort(hosts[:, 0], kind="stable")
            hosts, rows = hosts[order], np.arange(len(order))
            with np.errstate(over="ignore"):
                lists = Lists(self._cells, ids.shape[1], self._cells.frame.place(Q[block][order]))
            # The nearest cell goes first: it leaves tight limits, which few rows of the others pass.
            lists.visit(rows, hosts[:, 0], mutual=False)
            lists.visit(np.repeat(rows, hosts.shape[1] - 1), hosts[:, 1:].ravel(), mutual=False)
            lists.collect(self.Z, Q, block.start + order, ids, distances)

    @cached_property
    def _cells(self) -> Cells:
        index, Z, frame = self.index, self.Z, Frame.faithful(self.Z)
        if len(index.members):
            return Cells.gather(Z, frame, index.members, index.bounds, frame.place(index.centres))
        bounds = np.append(np.arange(0, len(Z), CELL_ROWS), len(Z))
        centres = np.tile(Z.mean(axis=0), (len(bounds) - 1, 1))
        return Cells.gather(Z, frame, np.arange(len(Z), dtype=np.int32), bounds, frame.place(centres))
