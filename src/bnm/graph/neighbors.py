"""Nearest neighbours: exact for small data, and for large data by visits to nearby k-means cells."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from bnm.graph import visits
from bnm.graph.cells import Cells, cut
from bnm.graph.copies import surplus
from bnm.graph.device import compare_all
from bnm.graph.exact import exact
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


@dataclass(frozen=True)
class Index:
    """What a `Finder` needs beside the fitted rows. After an exact search it has no cells."""

    centres: np.ndarray  # (cells, d) float64
    members: np.ndarray  # int32 ids; cell c holds members[bounds[c]:bounds[c + 1]]
    bounds: np.ndarray  # (cells + 1,) int64
    probes: np.ndarray  # (1,) int64: how many cells a query visits


@dataclass(frozen=True)
class Neighbors:
    """Every row's k nearest other rows."""

    ids: np.ndarray  # (n, k) int32
    distances: np.ndarray  # (n, k) float32, Euclidean, ascending
    index: Index
    recall: float = 1.0  # the share of true neighbours found, on a sample


def search(
    Z: np.ndarray, k: int, rng: np.random.Generator, progress: Progress = silent, device: str | None = None
) -> Neighbors:
    """The k < n nearest other rows to each row of Z (n, d), which must be finite.

    Above EXACT_ROWS rows the search is approximate, and spends what it takes to find 95% of the true neighbours.
    On a PyTorch `device` it compares every pair.
    """
    Z = np.asarray(Z)
    progress(STAGE, 0, len(Z))
    if len(Z) <= EXACT_ROWS:
        index = Index(np.empty((0, Z.shape[1])), np.empty(0, np.int32), np.zeros(1, np.int64), np.zeros(1, np.int64))
        pairs = exact(Z, k) if device is None else compare_all(Z, k, device, partial(progress, STAGE))
        found = Neighbors(*pairs, index)
    elif device is not None:
        found = _on_device(Z, k, rng, progress, device)
    else:
        found = _approximate(Z, k, rng, progress)
    progress(STAGE, len(Z), len(Z))
    return found


def _approximate(Z: np.ndarray, k: int, rng: np.random.Generator, progress: Progress) -> Neighbors:
    ids, distances = np.empty((len(Z), k), np.int32), np.zeros((len(Z), k), np.float32)
    copies, originals = surplus(Z, max(COPIES, k + 1), k, rng)
    ids[copies] = originals
    kept = np.delete(np.arange(len(Z), dtype=np.int32), copies)
    n = len(kept)
    cells, nearby = cut(Z, kept, _cell_rows(n, k), rng)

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

    lists.collect(Z, Z, cells.ids, ids, distances)
    return Neighbors(ids, distances, _index(Z, cells, sample, truth), plan.recall)


def _on_device(Z: np.ndarray, k: int, rng: np.random.Generator, progress: Progress, device: str) -> Neighbors:
    """The cells serve only the saved model, which may predict where there is no such device."""
    ids, distances = compare_all(Z, k, device, partial(progress, STAGE))
    cells = cut(Z, np.arange(len(Z), dtype=np.int32), _cell_rows(len(Z), k), rng)[0]
    sample = rng.choice(len(Z), SAMPLE, replace=False)
    return Neighbors(ids, distances, _index(Z, cells, sample, np.argsort(cells.ids)[ids[cells.ids[sample]]]))


def _cell_rows(n: int, k: int) -> int:
    return max(round(CELL_ROWS * (n / 100_000) ** 0.25), CELL_NEIGHBOURS * k)


def _index(Z: np.ndarray, cells: Cells, sample: np.ndarray, truth: np.ndarray) -> Index:
    probes = np.array([visits.probes(cells, sample, truth)])
    return Index(cells.frame.restore(cells.centres[:, : Z.shape[1]]), cells.ids, cells.bounds, probes)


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
