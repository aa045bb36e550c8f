"""Pairs of rows with similar sketches, found by sorting. The work grows as n log n, however alike the rows are."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bnm.graph.threads import in_parallel

SKETCH_BYTES = 32
# Each pass sorts by four other bytes of the sketch. A pair that meets in a quarter of passes is missed once in 1,000.
PASSES = 24
# A row is compared with this many that follow it in a pass. Larger sets of copies join up as chains.
WINDOW = 4
# Fixed, so that a split and its audit find the same copies.
SEED = 0


def similar_pairs(sketches: np.ndarray, most_bits: int, passes: int = PASSES, among: int | None = None) -> np.ndarray:
    """Distinct pairs (p, 2) of rows whose `sketches` (n, SKETCH_BYTES) of uint8 differ in at most `most_bits` bits.

    The lower row of a pair comes first. With `among`, it is one of that many first rows.
    """
    n = len(sketches)
    words = np.ascontiguousarray(sketches).view(np.uint64)
    columns, first_words = np.ascontiguousarray(sketches.T), words[:, 0].copy()
    positions = np.arange(n, dtype=np.uint64)
    keys = np.random.PCG64(SEED).random_raw((passes, SKETCH_BYTES)).argsort(axis=1)[:, :4]

    def one_pass(key: np.ndarray) -> np.ndarray:
        packed = positions.copy()
        packed.view(np.uint32)[1::2] = np.stack(list(columns[key]), axis=1).view(np.uint32)[:, 0]
        packed.sort()
        order = packed.astype(np.uint32).astype(np.int64)
        first, wanted, found = first_words[order], order < (among or n), []
        for step in range(1, WINDOW + 1):
            # A quarter of the bits, held to 1.5 times their share of the limit, turns nearly all pairs away.
            hopeful = np.bitwise_count(first[step:] ^ first[:-step]) <= most_bits * 3 // 8
            near = np.flatnonzero(hopeful & (wanted[step:] | wanted[:-step]))
            a, b = order[near], order[near + step]
            close = np.bitwise_count(words.take(a, axis=0) ^ words.take(b, axis=0)).sum(axis=1) <= most_bits
            found.append((np.minimum(a, b) * n + np.maximum(a, b))[close])
        return np.concatenate(found)

    return np.column_stack(np.divmod(np.unique(np.concatenate(in_parallel(one_pass, keys))), max(n, 1)))


def components(n: int, pairs: np.ndarray) -> np.ndarray:
    """(n,) a number from 0 for each row, shared by rows that `pairs` (p, 2) join, directly or through others."""
    edges = sparse.coo_array((np.ones(len(pairs), bool), (pairs[:, 0], pairs[:, 1])), shape=(n, n))
    return connected_components(edges, directed=False)[1]
