"""Nearest neighbours: exact for small data, and for large data by visits to nearby k-means cells."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields

import numpy as np

from bnm.graph import visits
from bnm.graph.cells import Cells, cut
from bnm.graph.copies import surplus
from bnm.graph.exact import BLOCK_VALUES, Frame, exact, measure, single
from bnm.graph.lists import Lists
from bnm.graph.threads import blocks, in_parallel
from bnm.progress import Progress, silent

STAGE = "Finding neighbours"
# Up to here, exact search takes no longer than loading the compiled kernel.
EXACT_ROWS = 15_000
# Rows in a cell at 100,000 rows. Smaller cells waste fewer comparisons, but take longer to make and choose among;
# the balance moves about as the fourth root of the rows.
CELL_ROWS = 500
# A cell holds at least this many times k, so that a row's own cell tells how far its neighbours are.
CELL_NEIGHBOURS = 4
# Rows whose exact neighbours set the effort. They measure recall to about 0.004.
SAMPLE = 768
# Copies of one row that take part in the search, if k needs no more. Queries can find this many.
COPIES = 64
# Visits are listed for this many cells at a time, and made once this many wait: it bounds memory on hard data.
BATCH_CELLS = 128
BATCH_VISITS = 2**22
# A query answered alone costs about as much as sorting this many fitted rows for the kernel.
ROWS_PER_QUERY = 1000
# Queries sent to the kernel at a time, to bound memory.
BATCH_QUERIES = 2**16


@dataclass(frozen=True)
class Index:
    """What `query` needs beside the fitted rows. After an exact search it has no cells."""

    centres: np.ndarray  # (cells, d) float64
    members: np.ndarray  # int32 ids; cell c holds members[bounds[c]:bounds[c + 1]]
    bounds: np.ndarray  # (cells + 1,) int64
    probes: np.ndarray  # (1,) int64: how many cells a query visits

    def arrays(self) -> dict[str, np.ndarray]:
        """The index as plain arrays, for saving."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Index":
        """The index that gave `arrays`."""
        return cls(*(np.asarray(arrays[field.name]) for field in fields(cls)))


@dataclass(frozen=True)
class Neighbors:
    """Every row's k nearest other rows."""

    ids: np.ndarray  # (n, k) int32
    distances: np.ndarray  # (n, k) float32, Euclidean, ascending
    order: np.ndarray  # (n,) int32: a permutation that puts nearby rows together
    index: Index
    recall: float = 1.0  # the share of true neighbours found, on a sample


def search(Z: np.ndarray, k: int, rng: np.random.Generator, progress: Progress = silent) -> Neighbors:
    """The k < n nearest other rows to each row of Z (n, d), which must be finite.

    Above EXACT_ROWS rows the search is approximate, and spends what it takes to find 95% of the true neighbours.
    """
    Z = np.asarray(Z)
    progress(STAGE, 0, len(Z))
    if len(Z) <= EXACT_ROWS:
        index = Index(np.empty((0, Z.shape[1])), np.empty(0, np.int32), np.zeros(1, np.int64), np.zeros(1, np.int64))
        found = Neighbors(*exact(Z, k), np.arange(len(Z), dtype=np.int32), index)
    else:
        found = _approximate(Z, k, rng, progress)
    progress(STAGE, len(Z), len(Z))
    return found


def query(index: Index, Z: np.ndarray, Q: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The k <= n nearest fitted rows Z (n, d) to each row of Q (m, d): int32 ids and float32 distances, ascending."""
    Z, Q = np.asarray(Z), np.asarray(Q)
    if len(index.members) < k or len(Q) == 0:
        return exact(Z, k, Q)
    ids, distances = np.empty((len(Q), k), np.int32), np.full((len(Q), k), np.inf, np.float32)
    if len(Q) * ROWS_PER_QUERY < len(Z):
        _query_each(index, Z, Q, ids, distances)
    else:
        _query_together(index, Z, Q, ids, distances)
    # The cells visited held too few rows, or the query is so remote that its squares overflowed.
    short = np.flatnonzero(np.isinf(distances[:, -1]))
    if len(short):
        ids[short], distances[short] = exact(Z, k, Q[short])
    return ids, distances


def _approximate(Z: np.ndarray, k: int, rng: np.random.Generator, progress: Progress) -> Neighbors:
    ids, distances = np.empty((len(Z), k), np.int32), np.zeros((len(Z), k), np.float32)
    copies, originals = surplus(Z, max(COPIES, k + 1), k, rng)
    ids[copies] = originals
    kept = np.delete(np.arange(len(Z), dtype=np.int32), copies)
    n = len(kept)
    cells, nearby = cut(Z, kept, max(round(CELL_ROWS * (n / 100_000) ** 0.25), CELL_NEIGHBOURS * k), rng)

    lists = Lists(cells, k)
    lists.visit(np.arange(n), cells.homes(), mutual=False)
    radii = lists.radii()
    # Recall falls with a row's radius, so a sample spread evenly over the radii measures it best.
    sample = np.unique(np.argsort(radii)[((np.arange(SAMPLE) + rng.random()) * n / SAMPLE).astype(np.intp)])
    lists.visit_all(sample)
    truth = lists.read(sample)[0]
    plan = visits.plan(cells, nearby, radii, sample, truth)
    for start, stop, rows, hosts in _batches(plan, cells):
        lists.visit(rows, hosts, True, _reporter(progress, start, stop, len(Z)))
    lists.visit_all(np.flatnonzero(np.isinf(lists.radii())))

    _collect(lists, Z, Z, cells.ids, ids, distances)
    probes = np.array([visits.probes(cells, sample, truth)])
    index = Index(cells.frame.restore(cells.centres[:, : Z.shape[1]]), cells.ids, cells.bounds, probes)
    return Neighbors(ids, distances, np.concatenate([cells.ids, copies]), index, plan.recall)


def _batches(plan: visits.Plan, cells: Cells) -> Iterator[tuple[int, int, np.ndarray, np.ndarray]]:
    """The plan's visits in batches: the range of rows that make them, and the pairs of row and cell."""
    homes = range(len(cells.centres))
    start, waiting = 0, []
    for block in blocks(len(homes), BATCH_CELLS):
        waiting += in_parallel(lambda home: plan.visits(cells, home), homes[block])
        if block.stop == len(homes) or sum(len(rows) for rows, _ in waiting) >= BATCH_VISITS:
            rows, hosts = map(np.concatenate, zip(*waiting, strict=True))
            stop, waiting = int(cells.bounds[block.stop]), []
            yield start, stop, rows, hosts
            start = stop


def _reporter(progress: Progress, start: int, stop: int, n: int) -> Callable[[int, int], None]:
    return lambda done, total: progress(STAGE, start + (stop - start) * done // total, n)


def _collect(
    lists: Lists, Z: np.ndarray, Q: np.ndarray, owners: np.ndarray, ids: np.ndarray, distances: np.ndarray
) -> None:
    """Write the list of each row `Q[owners[i]]` into `ids` and `distances`, in Z's ids and units."""
    cells, k = lists.cells, ids.shape[1]
    rounded = cells.frame.origin is not None or not np.can_cast(Q.dtype, np.float32)

    def write(block: slice) -> None:
        positions, apart = lists.read(block)
        found, full = cells.ids[positions], np.isfinite(apart[:, -1:])
        if rounded:
            found, apart = measure(Z, Q[owners[block]], found, k)
        else:
            apart = apart.astype(np.float64) / cells.frame.scale
        ids[owners[block]], distances[owners[block]] = found, np.where(full, single(apart), np.inf)

    in_parallel(write, blocks(len(owners), BLOCK_VALUES // (k * Z.shape[1] if rounded else k) + 1))


def _query_each(index: Index, Z: np.ndarray, Q: np.ndarray, ids: np.ndarray, distances: np.ndarray) -> None:
    """Answer a few queries in NumPy, touching only the rows of the cells that they visit."""
    k = ids.shape[1]
    for row, cells in enumerate(exact(index.centres, int(index.probes[0]), Q)[0]):
        members = np.concatenate([index.members[index.bounds[cell] : index.bounds[cell + 1]] for cell in cells])
        if len(members) >= k:
            found, apart = measure(Z, Q[row, None], members[None], k)
            ids[row], distances[row] = found[0], single(apart[0])


def _query_together(index: Index, Z: np.ndarray, Q: np.ndarray, ids: np.ndarray, distances: np.ndarray) -> None:
    """Answer many queries with the kernel."""
    frame = Frame.faithful(Z)
    cells = Cells.gather(Z, frame, index.members, index.bounds, frame.place(index.centres))
    for block in blocks(len(Q), BATCH_QUERIES):
        hosts = exact(index.centres, int(index.probes[0]), Q[block])[0]
        # Sorted by cell, a cell's visitors lie near each other in memory.
        order = np.argsort(hosts[:, 0], kind="stable")
        hosts, rows = hosts[order], np.arange(len(order))
        with np.errstate(over="ignore"):
            lists = Lists(cells, ids.shape[1], frame.place(Q[block][order]))
        # The nearest cell goes first: it leaves tight limits, which few rows of the others pass.
        lists.visit(rows, hosts[:, 0], mutual=False)
        lists.visit(np.repeat(rows, hosts.shape[1] - 1), hosts[:, 1:].ravel(), mutual=False)
        _collect(lists, Z, Q, block.start + order, ids, distances)
