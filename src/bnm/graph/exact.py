"""Exact neighbours by blocked matrix products. NumPy only, so that small data needs no compiling."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnm.graph.threads import blocks, in_parallel

# Scores in one block of queries: 8 MB of float32, which stays in the last-level cache.
BLOCK_SCORES = 2**21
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


def frame(Z: np.ndarray) -> tuple[np.ndarray, float]:
    """An origin (d,) and a scale that make `(Z - origin) * scale` safe to square in float32.

    The origin is a median, which outliers cannot drag away. The scale is a power of two, so it rounds nothing.
    """
    origin = np.median(np.asarray(Z[:: len(Z) // CENTRE_ROWS + 1], np.float64), axis=0)
    reach = max(float(Z.max()) - origin.min(), origin.max() - float(Z.min()))
    return origin, 2.0 ** min(MAGNITUDE - int(np.frexp(reach)[1]), np.finfo(np.float64).maxexp - 1)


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
    members = (best[:, None, :] + groups * np.arange(size)[:, None]).reshape(m, -1)
    columns = np.hstack([members, np.broadcast_to(np.arange(size * groups, n), (m, n - size * groups))])
    kept = scores.ravel().take(columns + n * np.arange(m)[:, None])
    return np.take_along_axis(columns, np.argpartition(kept, k - 1, axis=1)[:, :k], axis=1)


def measure(Z: np.ndarray, Q: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each query's candidates `ids` (m, c), nearest first, and their float64 distances.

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
    order = np.lexsort((ids, distances))
    return np.take_along_axis(ids, order, axis=1), np.take_along_axis(distances, order, axis=1)


def single(distances: np.ndarray) -> np.ndarray:
    """Distances as finite float32."""
    return np.minimum(distances, np.finfo(np.float32).max).astype(np.float32)


@dataclass(frozen=True)
class _Scorer:
    """Scores |z|^2 - 2 q.z for every row z of Z, which rank them as their distances from q do."""

    Z: np.ndarray
    origin: np.ndarray
    scale: float
    dtype: type

    @cached_property
    def table(self) -> np.ndarray:
        """Rows (z, |z|^2), so that one product gives the whole score."""
        table = self.extended(self.Z, self.scale)
        table[:, -1] = np.einsum("nd,nd->n", table[:, :-1], table[:, :-1])
        return table

    def extended(self, rows: np.ndarray, scale: float) -> np.ndarray:
        """The rows moved to the origin and scaled, with a last column of ones."""
        out: np.ndarray = np.ones((len(rows), rows.shape[1] + 1), self.dtype)
        np.multiply(rows - self.origin, scale, out=out[:, :-1], casting="same_kind")
        return out

    def nearest(self, Q: np.ndarray, count: int, own: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(over="ignore", invalid="ignore"):
            scores = self.extended(Q, -2 * self.scale) @ self.table.T
        if own is not None:
            scores[np.arange(len(Q)), own] = np.inf
        return measure(self.Z, Q, lowest(scores, count))


def exact(Z: np.ndarray, k: int, Q: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The k nearest rows of Z (n, d) to each row of Q (m, d): int32 ids and float32 distances (m, k), ascending.

    Without Q, the queries are Z's own rows, and none is its own neighbour.
    """
    queries = Z if Q is None else Q
    count = min(k + SPARE, len(Z) - (Q is None))
    origin, scale = frame(Z)
    quick, careful = _Scorer(Z, origin, scale, np.float32), _Scorer(Z, origin, scale, np.float64)
    ids, distances = np.empty((len(queries), k), np.int32), np.empty((len(queries), k), np.float32)

    def solve(block: slice) -> None:
        rows = np.asarray(queries[block])
        own = np.arange(block.start, block.stop) if Q is None else None
        found, apart = quick.nearest(rows, count, own)
        # Tight clusters far from the origin need float64: there, rounding can hide a neighbour behind the spares.
        with np.errstate(over="ignore", invalid="ignore"):
            kth, last = (apart[:, k - 1] * scale) ** 2, (apart[:, -1] * scale) ** 2
            error = ROUNDING * (((rows - origin) * scale) ** 2).sum(axis=1)
            doubtful = (kth > 0) & (error > TIE * kth) & (error > last - kth)
        if doubtful.any():
            found[doubtful], apart[doubtful] = careful.nearest(
                rows[doubtful], count, None if own is None else own[doubtful]
            )
        ids[block], distances[block] = found[:, :k], single(apart[:, :k])

    in_parallel(solve, blocks(len(queries), max(MIN_BLOCK, BLOCK_SCORES // max(len(Z), count * Z.shape[1]))))
    return ids, distances
