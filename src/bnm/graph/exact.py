"""Exact neighbours by blocked matrix products. NumPy only, so that small data needs no compiling."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnm.graph.threads import blocks, in_parallel

# Scores in one block of queries: 8 MB of float32, which stays in the last-level cache.
BLOCK_SCORES = 2**21
# Values to convert or gather at a time, so that temporary arrays stay in a core's own cache.
BLOCK_VALUES = 2**17
# Fewer queries than this leave the matrix product bound by memory.
MIN_BLOCK = 32
# Candidates kept beyond k, so that measuring them again can mend the order where the product rounded badly.
SPARE = 3
# A bound seen in practice, with room, on the error of |q|^2 - 2 q.z + |z|^2 in float32, as a share of |q|^2.
ROUNDING = 2e-6
# Squared distances this close, relatively, count as tied.
TIE = 1e-4
# Rows are scaled to about 2^40: squares summed over millions of columns stay under float32's 2^128, and differences
# 10^30 times smaller than the largest value still have squares above zero.
MAGNITUDE = 40
# Rows enough for a median that lies among the data.
CENTRE_ROWS = 255


@dataclass(frozen=True)
class Frame:
    """Coordinates `(z - origin) * scale` that are safe to square in float32. The scale is a power of two."""

    origin: np.ndarray | None
    scale: float

    @classmethod
    def centred(cls, Z: np.ndarray) -> "Frame":
        """A frame around Z's median, which outliers cannot drag away."""
        origin = np.median(np.asarray(Z[:: len(Z) // CENTRE_ROWS + 1], np.float64), axis=0)
        return cls(origin, _scale(max(float(Z.max()) - origin.min(), origin.max() - float(Z.min())), np.float64))

    @classmethod
    def faithful(cls, Z: np.ndarray) -> "Frame":
        """The frame that rounds Z least. It has no origin, and rounds nothing, if float32 holds Z's values."""
        if not np.can_cast(Z.dtype, np.float32):
            return cls.centred(Z)
        return cls(None, _scale(max(float(Z.max()), -float(Z.min())), np.float32))

    def place(self, rows: np.ndarray, dtype: type = np.float32) -> np.ndarray:
        """A new C-ordered array of the rows in this frame."""
        if self.origin is None:
            return np.multiply(rows, self.scale, dtype=dtype, order="C")
        return ((rows - self.origin) * self.scale).astype(dtype, order="C", copy=False)

    def restore(self, rows: np.ndarray) -> np.ndarray:
        """Placed rows in their first coordinates, as float64."""
        return rows.astype(np.float64) / self.scale + (0 if self.origin is None else self.origin)


def _scale(largest: float, dtype: type[np.floating]) -> float:
    return 2.0 ** min(MAGNITUDE - int(np.frexp(largest)[1]), np.finfo(dtype).maxexp - 1)


def lowest(scores: np.ndarray, k: int) -> np.ndarray:
    """The columns (m, k) of each row's k lowest scores (m, n), in no order.

    The k lowest lie in the k groups of columns with the lowest minima. Taking minima is many times quicker than
    partitioning, and leaves only about 2 sqrt(n k) scores to partition.
    """
    m, n = scores.shape
    size = int(np.sqrt(n / k) / 2)
    if size < 2:
        return np.argpartition(scores, k - 1, axis=1)[:, :k]
    groups = n // size
    minima = scores[:, : size * groups].reshape(m, size, groups).min(axis=1)
    best = np.argpartition(minima, k - 1, axis=1)[:, :k]
    members = (best[:, None, :] + groups * np.arange(size)[:, None]).reshape(m, size * k)
    columns = np.hstack([members, np.broadcast_to(np.arange(size * groups, n), (m, n - size * groups))])
    kept = scores.ravel().take(columns + n * np.arange(m)[:, None])
    return np.take_along_axis(columns, np.argpartition(kept, k - 1, axis=1)[:, :k], axis=1)


def measure(Z: np.ndarray, Q: np.ndarray, ids: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The k nearest of each query's candidates `ids` (m, c), nearest first, and their float64 distances.

    Distances come from differences, which unlike products stay accurate for near-duplicates.
    """
    gaps = np.asarray(Z).take(ids, axis=0).astype(np.result_type(Z, Q, np.float32), copy=False)
    with np.errstate(over="ignore", under="ignore"):
        gaps -= Q[:, None, :]
        squares = np.einsum("mcd,mcd->mc", gaps, gaps).astype(np.float64)
    limits = np.finfo(gaps.dtype)
    distances = np.sqrt(squares)
    # Where squares overflowed or vanished, hypot is slower but needs none.
    unsafe = (squares < limits.tiny / limits.eps) | (squares > limits.max)
    if unsafe.any():
        unsafe[unsafe] = gaps[unsafe].any(axis=1)
        distances[unsafe] = np.hypot.reduce(np.abs(gaps[unsafe]), axis=1, dtype=np.float64)
    if k < ids.shape[1]:
        kept = lowest(distances, k)
        ids, distances = np.take_along_axis(ids, kept, axis=1), np.take_along_axis(distances, kept, axis=1)
    order = np.lexsort((ids, distances))
    return np.take_along_axis(ids, order, axis=1), np.take_along_axis(distances, order, axis=1)


def single(distances: np.ndarray) -> np.ndarray:
    """Distances as finite float32."""
    return np.minimum(distances, np.finfo(np.float32).max).astype(np.float32)


class _Scorer:
    """Ranks the rows z of Z by |z|^2 - 2 q.z, which orders them as their distances from q do."""

    def __init__(self, Z: np.ndarray, frame: Frame, dtype: type) -> None:
        self.Z, self.frame, self.dtype = Z, frame, dtype

    @cached_property
    def table(self) -> np.ndarray:
        """Rows (-2 z, |z|^2), so that one product with (q, 1) gives the whole score."""
        table: np.ndarray = np.empty((len(self.Z), self.Z.shape[1] + 1), self.dtype)
        for block in blocks(len(table), BLOCK_VALUES // table.shape[1] + 1):
            rows = self.frame.place(self.Z[block], self.dtype)
            table[block, :-1], table[block, -1] = -2 * rows, np.einsum("nd,nd->n", rows, rows)
        return table

    def nearest(self, Q: np.ndarray, count: int, own: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(over="ignore", invalid="ignore"):
            scores = np.hstack([self.frame.place(Q, self.dtype), np.ones((len(Q), 1), self.dtype)]) @ self.table.T
        if own is not None:
            scores[np.arange(len(Q)), own] = np.inf
        return measure(self.Z, Q, lowest(scores, count), count)


class Exact:
    """The rows Z (n, d), prepared once for any number of searches."""

    def __init__(self, Z: np.ndarray) -> None:
        self.Z = Z

    @cached_property
    def _scorers(self) -> tuple[_Scorer, _Scorer]:
        frame = Frame.centred(self.Z)
        return _Scorer(self.Z, frame, np.float32), _Scorer(self.Z, frame, np.float64)

    def nearest(self, k: int, Q: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        Z, (quick, careful) = self.Z, self._scorers
        queries, frame, count = Z if Q is None else Q, quick.frame, min(k + SPARE, len(Z) - (Q is None))
        ids, distances = np.empty((len(queries), k), np.int32), np.empty((len(queries), k), np.float32)

        def solve(block: slice) -> None:
            rows = np.asarray(queries[block])
            own = np.arange(block.start, block.stop) if Q is None else None
            found, apart = quick.nearest(rows, count, own)
            # Tight clusters far from the origin need float64: there, rounding can hide a neighbour behind the spares.
            with np.errstate(over="ignore", invalid="ignore"):
                kth, last = (apart[:, k - 1] * frame.scale) ** 2, (apart[:, -1] * frame.scale) ** 2
                error = ROUNDING * (frame.place(rows, np.float64) ** 2).sum(axis=1)
                doubtful = (kth > 0) & (error > TIE * kth) & (error > last - kth)
            if doubtful.any():
                found[doubtful], apart[doubtful] = careful.nearest(
                    rows[doubtful], count, None if own is None else own[doubtful]
                )
            ids[block], distances[block] = found[:, :k], single(apart[:, :k])

        in_parallel(solve, blocks(len(queries), max(MIN_BLOCK, BLOCK_SCORES // max(len(Z), count * Z.shape[1]))))
        return ids, distances


def exact(Z: np.ndarray, k: int, Q: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The k nearest rows of Z (n, d) to each row of Q (m, d): int32 ids and float32 distances (m, k), ascending.

    Without Q, the queries are Z's own rows, and none is its own neighbour.
    """
    return Exact(Z).nearest(k, Q)
