"""The compiled loops. Importing this loads numba, so import it only where the data is large.

Indices are cast to unsigned in inner loops, which spares numba's test for negative ones.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numba
import numpy as np

from bnm.graph import simd
from bnm.graph.layout import SPAN, aligned
from bnm.graph.simd import BASE, BIAS, MEMBERS, NOTES, PACKED, SLACK, STEP, TOTAL, VISITORS

# Steps of the search for a first limit. More would spare few offers.
HALVINGS = 7


def _kernel(function: Callable[..., Any]) -> Any:
    # Kernels allocate nothing, so they do without numba's runtime, which would count references at every call.
    compiler = partial(numba.njit, function, nogil=True, _nrt=False)
    try:
        return compiler(cache=True)
    except RuntimeError:  # No folder is writable, so each process compiles for itself.
        return compiler()


class Codes(NamedTuple):
    """Scratch space for the codes of one cell and one group of visitors. `simd.tile` gives the layout."""

    panel: np.ndarray
    notes: np.ndarray
    group: np.ndarray
    guests: np.ndarray
    floors: np.ndarray


def codes_for(size: int, d: int) -> Codes:
    """Room for up to `size` members of d columns."""
    size += -size % SPAN
    panel, group = (aligned((rows * d // PACKED,), np.int32) for rows in (size, VISITORS))
    notes, guests = (aligned((NOTES, rows), np.float32) for rows in (size, VISITORS))
    return Codes(panel, notes, group, guests, aligned((VISITORS, size), np.float32))


@_kernel
def _pack(members: np.ndarray, centre: np.ndarray, codes: Codes) -> None:
    """Encode the members. Spare places in the last tile are infinitely far."""
    panel, notes, group, _, _ = codes
    size, d = members.shape
    words = d // PACKED
    for m in range(size):
        notes[STEP, m], notes[BASE, m], notes[SLACK, m], notes[TOTAL, m] = simd.encode(
            members, m, centre, d, 0, group, 0
        )
        for w in range(words):
            panel[np.uint64((m // MEMBERS * words + w) * MEMBERS + m % MEMBERS)] = group[np.uint64(w)]
    for m in range(size, size + -size % MEMBERS):
        notes[STEP, m], notes[BASE, m], notes[TOTAL, m] = 0, np.inf, 0


@_kernel
def _compare(rows: np.ndarray, queue: np.ndarray, centre: np.ndarray, size: int, codes: Codes) -> None:
    """Set `codes.floors[v, m]` for `rows[queue[v]]` and each packed member m, for the first VISITORS of the queue."""
    panel, notes, group, guests, floors = codes
    d = rows.shape[1]
    words = d // PACKED
    for v in range(min(VISITORS, len(queue))):
        guests[STEP, v], guests[BASE, v], guests[SLACK, v], _ = simd.encode(
            rows, queue[v], centre, d, BIAS, group, v * words
        )
        if v + VISITORS < len(queue):
            simd.prefetch(rows, queue[v + VISITORS], d)
    for m in range(0, size, MEMBERS):
        simd.tile(panel, notes, m, group, guests, words, floors, notes.shape[1])


@_kernel
def closest(
    rows: np.ndarray, ids: np.ndarray, origin: np.ndarray, centres: np.ndarray, codes: Codes, out: np.ndarray
) -> None:
    """out[i] is about the nearest centre to `rows[ids[i]]`. Errors grow with the distance from `origin`."""
    _pack(centres, origin, codes)
    # Without slack, floors are estimates.
    for m in range(len(centres)):
        codes.notes[BASE, m] += codes.notes[SLACK, m]
    for visit in range(0, len(ids), VISITORS):
        _compare(rows, ids[visit:], origin, len(centres), codes)
        for v in range(min(VISITORS, len(ids) - visit)):
            out[visit + v] = simd.least(codes.floors[v], len(centres))


@_kernel
def _first_limit(floors: np.ndarray, slacks: np.ndarray, k: int, ceilings: np.ndarray, zeros: np.ndarray) -> np.float32:
    """A value that more than k of `floors + 2 slacks` do not pass, and few more than that."""
    size = len(floors)
    for m in range(size):
        ceilings[m] = floors[m] + np.float32(2) * slacks[m]
    low = high = np.float32(0)
    for m in range(k + 1):
        high = max(high, ceilings[m])
    for _ in range(HALVINGS):
        middle, under = (low + high) * np.float32(0.5), 0
        for m in range(0, size, SPAN):
            under += simd.set_bits(simd.within(ceilings, m, size, middle, zeros, 0))
        low, high = (low, middle) if under > k else (middle, high)
    return high


@_kernel
def scan(
    members: np.ndarray,
    bounds: np.ndarray,
    centres: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    visitors: np.ndarray,
    own: bool,
    mutual: bool,
    k: int,
    keys: np.ndarray,
    limits: np.ndarray,
    locks: np.ndarray,
    codes: Codes,
    pairs: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Compare each cell c, `members[bounds[c]:bounds[c + 1]]`, with `rows[visitors[starts[c]:starts[c + 1]]]`.

    Members are offered to the visitors' lists and, if `mutual`, visitors to the members'. `own` says that the rows are
    the members, so that none is offered to itself. `keys`, `limits` and `locks` are described by `Lists`. The rest is
    scratch space, with a place for each pair of a group of visitors and a cell.
    """
    # Past the rows' limits lie zeros, which stand for members that take no offers.
    zeros = limits[len(rows) :]
    for cell in range(len(bounds) - 1):
        first, size, end = bounds[cell], bounds[cell + 1] - bounds[cell], starts[cell + 1]
        if starts[cell] < end:
            _pack(members[first : first + size], centres[cell], codes)
        for visit in range(starts[cell], end, VISITORS):
            _compare(rows, visitors[visit:end], centres[cell], size, codes)
            found = 0
            for v in range(min(VISITORS, end - visit)):
                visitor = visitors[visit + v]
                limit = limits[visitor]
                if limit == np.inf and size > k:
                    # An empty list would take every offer. One member more than k allows for the visitor itself.
                    limit = _first_limit(codes.floors[v, :size], codes.notes[SLACK], k, squares, zeros)
                    limit += np.float32(2) * codes.guests[SLACK, v]
                for m in range(0, size, SPAN):
                    near = simd.within(codes.floors[v], m, size, limit, limits, first + m if mutual else len(rows))
                    while near:
                        member = first + m + simd.lowest_bit(near)
                        near &= near - 1
                        pairs[0, np.uint64(found)], pairs[1, np.uint64(found)] = visitor, member
                        found += not (own & (member == visitor))
            # Measuring and offering in loops of their own lets the processor overlap many pairs.
            for p in range(found):
                squares[p] = simd.square(rows, pairs[0, p], members, pairs[1, p], members.shape[1])
            for side in range(1 + mutual):
                for p in range(found):
                    row = np.uint64(pairs[side, p])
                    if squares[p] <= limits[row]:
                        key = np.int64(np.float32(squares[p]).view(np.int32)) << 32 | pairs[1 - side, p]
                        simd.lock(locks, row)
                        simd.insert(keys, keys.shape[1], row, key)
                        limits[row] = np.int32(keys[row, np.uint64(k - 1)] >> 32).view(np.float32)
                        simd.unlock(locks, row)


@_kernel
def deal(values: np.ndarray, labels: np.ndarray, bounds: np.ndarray, out: np.ndarray) -> None:
    """Sort the values by label, stably, into `out`. `bounds` (labels + 2,) starts as zeros."""
    for label in labels:
        bounds[label + 2] += 1
    for label in range(2, len(bounds)):
        bounds[label] += bounds[label - 1]
    for i in range(len(values)):
        out[bounds[labels[i] + 1]] = values[i]
        bounds[labels[i] + 1] += 1


@_kernel
def add_up(rows: np.ndarray, ids: np.ndarray, labels: np.ndarray, sums: np.ndarray) -> None:
    """Add each `rows[ids[i]]` to `sums[labels[i]]`."""
    for i in range(len(ids)):
        row, total = rows[ids[i]], sums[labels[i]]
        for j in range(len(row)):
            total[j] += row[j]
