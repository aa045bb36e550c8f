"""Cut the rows into small k-means cells."""

from dataclasses import dataclass

import numpy as np

from bnm.graph.exact import BLOCK_VALUES, Frame
from bnm.graph.threads import blocks, in_parallel

# Rough centres serve as well as converged ones: the search pays for a poor cell with a few more visits.
ITERATIONS = 4
ROWS_PER_CENTRE = 64
# A part this many times the wanted size is split again.
OVERSIZE = 2
# A row may move to any of this many cells around the one that the splits gave it.
MOVES = 128
# No row looks beyond this many cells around its own. It bounds the time on data with no structure.
MAX_NEARBY = 1024


@dataclass(frozen=True)
class Cells:
    """Rows sorted by cell: cell c is `rows[bounds[c]:bounds[c + 1]]`, and may be empty."""

    rows: np.ndarray  # (n, d) float32, in `frame`
    ids: np.ndarray  # (n,) int32: where each came from in Z
    bounds: np.ndarray  # (cells + 1,) int64
    centres: np.ndarray  # (cells, d) float32, in `frame`
    frame: Frame

    @classmethod
    def gather(cls, Z: np.ndarray, frame: Frame, ids: np.ndarray, bounds: np.ndarray, centres: np.ndarray) -> "Cells":
        rows = np.empty((len(ids), Z.shape[1]), np.float32)

        def fill(block: slice) -> None:
            rows[block] = frame.place(Z[ids[block]])

        in_parallel(fill, blocks(len(ids), BLOCK_VALUES // Z.shape[1] + 1))
        return cls(rows, ids, np.array(bounds, np.int64), centres, frame)

    def homes(self) -> np.ndarray:
        """Each row's cell (n,)."""
        return np.repeat(np.arange(len(self.centres), dtype=np.int32), np.diff(self.bounds))


def group_by(labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The stable order that sorts labels from `range(count)`, and the bounds (count + 1,) of each label in it."""
    # NumPy sorts 8 and 16 bits by radix, in linear time.
    order = np.argsort(labels.astype(np.min_scalar_type(count), copy=False), kind="stable")
    return order, np.concatenate([[0], np.cumsum(np.bincount(labels, minlength=count))])


def cut(Z: np.ndarray, ids: np.ndarray, size: int, rng: np.random.Generator) -> tuple[Cells, np.ndarray]:
    """Cells of about `size` from the rows `Z[ids]`, and each cell's nearest cells (cells, at most MAX_NEARBY).

    Splitting twice, by the square root of the number of cells, costs far less than one flat k-means. It leaves many
    rows across a border from their nearest centre, so each then moves to the nearest of the centres around it.
    """
    frame = Frame.faithful(Z)
    top = _split(Z, frame, ids, int(np.ceil(np.sqrt(len(ids) / size))), rng)

    def refine(part: _Part, rng: np.random.Generator) -> list[_Part]:
        done, waiting = [], [part]
        while waiting:
            part = waiting.pop()
            count = len(part.ids) / size
            parts = _split(Z, frame, part.ids, min(round(count), MOVES), rng) if count > OVERSIZE else [part]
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
        # Working from the cell's own centre keeps float32 accurate in tight clusters.
        options = nearby[cell, :MOVES]
        rows = frame.place(Z[parts[cell].ids]) - centres[cell]
        return options[_closest(rows, centres[options] - centres[cell])]

    order, bounds = group_by(np.concatenate(in_parallel(move, range(len(parts)))), len(parts))
    return Cells.gather(Z, frame, np.concatenate([part.ids for part in parts])[order], bounds, centres), nearby


@dataclass(frozen=True)
class _Part:
    ids: np.ndarray
    centre: np.ndarray


def _split(Z: np.ndarray, frame: Frame, ids: np.ndarray, count: int, rng: np.random.Generator) -> list[_Part]:
    """At most `count` parts of the rows `Z[ids]`, by k-means on a sample."""
    from scipy.sparse import csc_array

    sample = frame.place(Z[rng.choice(ids, min(len(ids), count * ROWS_PER_CENTRE), replace=False)])
    origin = sample[0].copy()
    sample -= origin

    def fit(centres: np.ndarray) -> np.ndarray:
        for _ in range(ITERATIONS):
            labels = _closest(sample, centres)
            sizes = np.bincount(labels, minlength=count)
            belongs = np.ones(len(sample), np.float32), labels, np.arange(len(sample) + 1)
            sums = csc_array(belongs, shape=(count, len(sample))) @ sample
            centres = sums[sizes > 0] / sizes[sizes > 0, None].astype(np.float32)
        return centres

    # Inside `in_parallel` BLAS has one thread, so the centres do not depend on the machine's cores.
    [centres] = in_parallel(fit, [sample[:count]])
    labels = in_parallel(
        lambda block: _closest(frame.place(Z[ids[block]]) - origin, centres),
        blocks(len(ids), BLOCK_VALUES // max(Z.shape[1], count) + 1),
    )
    order, bounds = group_by(np.concatenate(labels), len(centres))
    groups = np.split(ids[order], bounds[1:-1])
    return [_Part(group, centre) for group, centre in zip(groups, centres + origin, strict=True) if len(group)]


def _closest(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    scores = rows @ centres.T
    scores -= np.einsum("cd,cd->c", centres, centres) / 2
    return scores.argmax(axis=1)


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
