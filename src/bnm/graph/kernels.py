"""The compiled loops. Importing this loads numba, so import it only where the data is large.

Indices are cast to unsigned in inner loops, which spares numba's test for negative ones.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from bnm.graph.simd import LANES, VISITORS, insert, lock, lowest_bit, mix, tile, unlock, within


def _kernel(function: Callable[..., None]) -> Any:
    try:
        return numba.njit(nogil=True, cache=True)(function)
    except RuntimeError:  # No folder is writable, so each process compiles for itself.
        return numba.njit(nogil=True)(function)


@_kernel
def scan(
    members: np.ndarray,
    bounds: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    visitors: np.ndarray,
    own: bool,
    mutual: bool,
    k: int,
    keys: np.ndarray,
    limits: np.ndarray,
    locks: np.ndarray,
    panel: np.ndarray,
    squares: np.ndarray,
    group: np.ndarray,
) -> None:
    """Compare each cell c, `members[bounds[c]:bounds[c + 1]]`, with `rows[visitors[starts[c]:starts[c + 1]]]`.

    Members are offered to the visitors' lists and, if `mutual`, visitors to the members'. `own` says that the rows are
    the members, so that none is offered to itself. `keys`, `limits` and `locks` are described by `Lists`; `panel`,
    `squares` and `group` are scratch space. Squares are held as their float32 bits, which sort as they do.
    """
    d = members.shape[1]
    for cell in range(len(bounds) - 1):
        begin, end = starts[cell], starts[cell + 1]
        if begin == end:
            continue
        first, size = bounds[cell], bounds[cell + 1] - bounds[cell]
        # Spare lanes repeat the last member, so that they keep no tile from giving up.
        for m in range(size + -size % LANES):
            at, source = m // LANES * LANES * d + m % LANES, np.uint64(first + min(m, size - 1))
            for j in range(d):
                panel[np.uint64(at + j * LANES)] = members[source, np.uint64(j)]
        for visit in range(begin, end, VISITORS):
            count = min(VISITORS, end - visit)
            for v in range(VISITORS):
                group[v] = visitors[visit + min(v, count - 1)]
            for m in range(0, size, LANES):
                # Past the rows' limits lie zeros, which stand for members that take no offers.
                theirs = first + m if mutual else len(rows)
                if not tile(panel, m * d, d, rows, group, limits, theirs, squares):
                    continue
                wanted = (1 << min(LANES, size - m)) - 1
                if mutual:
                    wanted |= wanted << LANES
                for v in range(count):
                    visitor = group[v]
                    offers = within(squares, v, limits, visitor, theirs) & wanted
                    while offers:
                        bit = lowest_bit(offers)
                        offers &= offers - 1
                        member = first + m + bit % LANES
                        if own and member == visitor:
                            continue
                        row = np.uint64(visitor if bit < LANES else member)
                        key = np.int64(squares[np.uint64(v * LANES + bit % LANES)]) << 32
                        key |= member if bit < LANES else visitor
                        lock(locks, row)
                        insert(keys, keys.shape[1], row, key)
                        limits[row] = keys[row, np.uint64(k - 1)] >> 32
                        unlock(locks, row)


def spread(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, X: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """`out[start:stop] = A[start:stop] @ X` for the CSR matrix A with float32 `data`.

    X and `out` are distinct C-ordered float32 arrays with the same number of columns.
    """
    # The kernel reads raw memory, so a wrong layout would give wrong numbers instead of an error.
    if not all(array.dtype == np.float32 and array.flags.c_contiguous for array in (data, X, out)):
        raise TypeError("spread takes C-ordered float32 arrays")
    if X.shape[1] != out.shape[1] or not 0 <= start <= stop <= min(len(out), len(indptr) - 1):
        raise ValueError(f"spread cannot write rows {start} to {stop} of {out.shape} from {X.shape}")
    _spread(indptr, np.ascontiguousarray(indices), data, X, out, start, stop)


@_kernel
def _spread(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, X: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    for row in range(start, stop):
        mix(indices, data, indptr[row], indptr[row + 1], X, X.shape[1], out, row)
