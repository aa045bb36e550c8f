"""Each row's nearest members so far, improved by visits to cells."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from bnm.graph.cells import Cells, group_by
from bnm.graph.exact import BLOCK_VALUES, measure, single
from bnm.graph.layout import LINE, SPAN, aligned, padded
from bnm.graph.threads import blocks, cores, in_parallel

# The bits of float32's infinity: the squared distance in an empty place.
FAR = int(np.float32(np.inf).view(np.int32))
# Multiply-adds in one task: about 10 ms, so that Ctrl-C is prompt and threads finish together.
TASK_WORK = 2**31
# Small jobs are still cut into this many tasks a core.
TASKS_PER_CORE = 8


class Lists:
    """The k nearest members of `cells` found for each of `queries` (m, d), or for each member if there are none.

    A place in `keys` holds a squared distance's bits above a member's position, so integer order is order by
    distance, then position. A list is the k lowest keys ever offered, in whatever order the threads offered them.
    `limits` repeats the last distance of each list where it can be read in bulk and without `locks`: a stale limit
    is only ever too high.
    """

    def __init__(self, cells: Cells, k: int, queries: np.ndarray | None = None) -> None:
        self.cells, self.k = cells, k
        self.own = queries is None
        self.rows = cells.rows if queries is None else padded(queries)
        # Lists fill whole cache lines, because the kernel reads whole vectors.
        self.keys = aligned((len(self.rows), k + -k % (LINE // 2)), np.int64)
        self.keys[:] = FAR << 32
        self.limits = np.repeat(np.array([np.inf, 0], np.float32), [len(self.rows), SPAN])
        self.locks = np.zeros(len(self.rows), np.int32)

    def visit(
        self, rows: np.ndarray, cells: np.ndarray, mutual: bool, report: Callable[[int, int], None] | None = None
    ) -> None:
        """Show each `rows[i]` the members of `cells[i]`. If `mutual`, the members see that row too."""
        from bnm.graph import kernels

        members, bounds = self.cells.rows, self.cells.bounds
        visitors, starts = group_by(rows, cells, len(bounds) - 1)
        sizes = np.diff(bounds)

        def scan(span: tuple[int, int]) -> None:
            edges = slice(span[0], span[1] + 1)
            hosts = members, bounds[edges], self.cells.centres[edges]
            state = self.k, self.keys, self.limits, self.locks
            codes = kernels.codes_for(sizes[edges].max(), members.shape[1])
            scratch = codes, np.empty((2, codes.floors.size), np.int32), np.empty(codes.floors.size, np.float32)
            kernels.scan(*hosts, self.rows, starts[edges], visitors, self.own, mutual, *state, *scratch)

        work = np.cumsum(sizes * np.diff(starts) * members.shape[1])
        tasks = max(work[-1] // TASK_WORK, TASKS_PER_CORE * cores())
        cuts = np.searchsorted(work, np.linspace(0, work[-1], tasks, endpoint=False)[1:])
        in_parallel(scan, pairwise(np.unique([0, *cuts, len(sizes)])), report)

    def visit_all(self, rows: np.ndarray) -> None:
        """Make these rows' lists exact."""
        count = len(self.cells.centres)
        if len(rows):
            self.visit(np.tile(rows, count), np.repeat(np.arange(count), len(rows)), mutual=False)

    def radii(self) -> np.ndarray:
        """The distance (m,) to the last of each list; infinite while the list has room."""
        return np.sqrt(self.limits[: len(self.rows)])

    def read(self, rows: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These rows' neighbours as positions in `cells.rows`, and their distances in its frame."""
        keys = self.keys[rows, : self.k]
        return keys.astype(np.int32), np.sqrt((keys >> 32).astype(np.int32).view(np.float32))

    def collect(self, Z: np.ndarray, Q: np.ndarray, owners: np.ndarray, ids: np.ndarray, distances: np.ndarray) -> None:
        """Write the list of each row `Q[owners[i]]` into `ids` and `distances`, in Z's ids and units."""
        cells, k = self.cells, self.k
        rounded = cells.frame.origin is not None or not np.can_cast(Q.dtype, np.float32)

        def write(block: slice) -> None:
            positions, apart = self.read(block)
            found, full = cells.ids[positions], np.isfinite(apart[:, -1:])
            if rounded:
                found, apart = measure(Z, Q[owners[block]], found, k)
            else:
                apart = apart.astype(np.float64) / cells.frame.scale
            ids[owners[block]], distances[owners[block]] = found, np.where(full, single(apart), np.inf)

        in_parallel(write, blocks(len(owners), BLOCK_VALUES // (k * Z.shape[1] if rounded else k) + 1))
