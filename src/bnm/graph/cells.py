"""Cut the rows into small k-means cells."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bnm.graph.exact import BLOCK_VALUES, Frame
from bnm.graph.layout import LINE, aligned, padded
from bnm.graph.threads import blocks, in_parallel

# Rough centres serve as well as converged ones: the search pays for a poor cell with a few more visits.
ITERATIONS = 6
ROWS_PER_CENTRE = 64
# A part this many times the wanted size is split again.
OVERSIZE = 2
# A row may move to any of this many cells around the one that the splits gave it.
MOVES = 128
# No row looks beyond this many cells around its own. It bounds the time on data with no structure.
MAX_NEARBY = 1024
# Rows given to centres in one task: about a millisecond.
TASK_ROWS = 2**13


@dataclass(frozen=True)
class Cells:
    """Rows sorted by cell: cell c is `rows[bounds[c]:bounds[c + 1]]`, and may be empty.

    Rows and centres have columns of zeros added, up to a multiple of LINE.
    """

    rows: np.ndarray  # (n, d) float32, in `frame`
    ids: np.ndarray  # (n,) int32: where each came from in Z
    bounds: np.ndarray  # (cells + 1,) int64
    centres: np.ndarray  # (cells, d) float32, in `frame`
    frame: Frame

    @classmethod
    def gather(cls, Z: np.ndarray, frame: Frame, ids: np.ndarray, bounds: np.ndarray, centres: np.ndarray) -> "Cells":
        return cls(_placed(Z, frame, ids), ids, np.array(bounds, np.int64), padded(centres), frame)

    def homes(self) -> np.ndarray:
        """Each row's cell (n,)."""
        return np.repeat(np.arange(len(self.centres), dtype=np.int32), np.diff(self.bounds))


def group_by(values: np.ndarray, labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The values as int32, stably sorted by their labels from `range(count)`, and each label's bounds (count + 1,)."""
    from bnm.graph import kernels

    bounds, grouped = np.zeros(count + 2, np.int64), np.empty(len(values), np.int32)
    kernels.deal(np.ascontiguousarray(values, np.int32), np.ascontiguousarray(labels, np.int32), bounds, grouped)
    return grouped, bounds[:-1]


def cut(Z: np.ndarray, ids: np.ndarray, size: int, rng: np.random.Generator) -> tuple[Cells, np.ndarray]:
    """Cells of about `size` from the rows `Z[ids]`, and each cell's nearest cells (cells, at most MAX_NEARBY).

    Splitting twice, by the square root of the number of cells, costs far less than one flat k-means. It leaves many
    rows across a border from their nearest centre, so each then moves to the nearest of the centres around it.
    """
    frame = Frame.faithful(Z)
    rows = _placed(Z, frame, ids)
    top = _split(rows, np.arange(len(ids), dtype=np.int32), int(np.ceil(np.sqrt(len(ids) / size))), rng)

    def refine(part: _Part, rng: np.random.Generator) -> list[_Part]:
        done, waiting = [], [part]
        while waiting:
            part = waiting.pop()
            count = len(part.ids) / size
            parts = _split(rows, part.ids, min(round(count), MOVES), rng) if count > OVERSIZE else [part]
            if len(parts) == 1:
                done += parts
            else:
                waiting += parts
        return done

    jobs = zip(top, map(np.random.default_rng, rng.integers(2**63, size=len(top))), strict=True)
    parts = [part for done in in_parallel(lambda job: refine(*job), jobs) for part in done]
    centres = np.array([part.centre for part in parts])
    nearby = _nearby(centres)

    def move(cell: int) -> np.ndarray:
        # Working from the cell's own centre keeps the codes accurate in tight clusters.
        options = nearby[cell, :MOVES]
        return options[_closest(rows, parts[cell].ids, centres[cell], centres[options])]

    homes = np.concatenate(in_parallel(move, range(len(parts))))
    members, bounds = group_by(ids[np.concatenate([part.ids for part in parts])], homes, len(parts))
    # Sorting into the same array keeps one copy of the rows in memory, not two.
    return Cells(_placed(Z, frame, members, rows), members, bounds, centres, frame), nearby


def _placed(Z: np.ndarray, frame: Frame, ids: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """`Z[ids]` in the frame, padded."""
    d = Z.shape[1]
    rows = aligned((len(ids), d + -d % LINE), np.float32) if out is None else out

    def fill(block: slice) -> None:
        rows[block, :d], rows[block, d:] = frame.place(Z[ids[block]]), 0

    in_parallel(fill, blocks(len(ids), BLOCK_VALUES // d + 1))
    return rows


@dataclass(frozen=True)
class _Part:
    ids: np.ndarray  # int32 positions among the rows being cut
    centre: np.ndarray


def _split(rows: np.ndarray, ids: np.ndarray, count: int, rng: np.random.Generator) -> list[_Part]:
    """At most `count` parts of `rows[ids]`, by k-means on a sample."""
    from bnm.graph import kernels

    sample = rng.choice(ids, min(len(ids), count * ROWS_PER_CENTRE), replace=False)
    centres = rows[sample[:count]]
    origin = centres[0].copy()
    for _ in range(ITERATIONS):
        labels = _closest(rows, sample, origin, centres)
        sizes, sums = np.bincount(labels, minlength=len(centres)), np.zeros(centres.shape)
        kernels.add_up(rows, sample, labels, sums)
        centres = (sums[sizes > 0] / sizes[sizes > 0, None]).astype(np.float32)
    homes = in_parallel(lambda block: _closest(rows, ids[block], origin, centres), blocks(len(ids), TASK_ROWS))
    grouped, bounds = group_by(ids, np.concatenate(homes), len(centres))
    return [_Part(grouped[a:b], centre) for (a, b), centre in zip(pairwise(bounds), centres, strict=True) if a < b]


def _closest(rows: np.ndarray, ids: np.ndarray, origin: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The nearest centre, or one almost as near, to each of `rows[ids]`, which should lie around `origin`."""
    from bnm.graph import kernels

    labels = np.empty(len(ids), np.int32)
    kernels.closest(rows, ids, origin, centres, kernels.codes_for(*centres.shape), labels)
    return labels


def _nearby(centres: np.ndarray) -> np.ndarray:
    """Each cell's nearest cells, itself first."""
    points = centres.astype(np.float64) - np.median(centres[:: len(centres) // MOVES + 1], axis=0)
    halves = np.einsum("cd,cd->c", points, points) / 2
    count = min(len(points), MAX_NEARBY)

    def rank(block: slice) -> np.ndarray:
        scores = halves - points[block] @ points.T
        np.fill_diagonal(scores[:, block], -np.inf)
        near = np.argpartition(scores, count - 1, axis=1)[:, :count]
        return np.take_along_axis(near, np.take_along_axis(scores, near, axis=1).argsort(axis=1), axis=1)

    ranked = in_parallel(rank, blocks(len(points), BLOCK_VALUES // len(points) + 1))
    return np.vstack(ranked, dtype=np.int32, casting="same_kind")
