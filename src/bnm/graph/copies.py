"""Exact copies of rows. They would fill each other's neighbour lists, and no cell can split them."""

from functools import lru_cache
from typing import Any

import numpy as np
import scipy.sparse as sp

from bnm.graph.exact import BLOCK_VALUES
from bnm.graph.threads import blocks, in_parallel

# Unit rows this close differ by rounding alone.
SAME = 1e-5


def digest(rows: Any) -> np.ndarray:
    """A hash (n,) of each dense or CSR row, equal for copies."""
    if sp.issparse(rows):
        return (rows.astype(np.float64) @ _factors(rows.shape[1]).astype(np.float64)).view(np.uint64)
    words = np.ascontiguousarray(rows).view(f"u{min(rows.itemsize, 4)}")
    return np.einsum("nd,d->n", words, _factors(words.shape[1]))


@lru_cache(maxsize=1)
def _factors(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64)


def distinct(Z: np.ndarray, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct unit rows (n, d) as they appear: each row's number, and each number's first row."""
    _, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    original, rows = firsts[inverse], np.arange(len(Z))
    later = np.flatnonzero(original != rows)
    for block in blocks(len(later), BLOCK_VALUES // Z.shape[1] + 1):
        # Equal hashes only suggest equal rows.
        unequal = later[block][np.abs(Z[later[block]] - Z[original[later[block]]]).max(axis=1) > SAME]
        original[unequal] = unequal
    is_first = original == rows
    return (np.cumsum(is_first, dtype=np.int32) - 1)[original], np.flatnonzero(is_first)


def surplus(Z: np.ndarray, keep: int, k: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows (s,) that come after `keep` >= k exact copies of themselves, and k of those copies (s, k) for each.

    Each gets the copies just before it, so that no copy becomes the neighbour of thousands.
    """
    step = BLOCK_VALUES // Z.shape[1] + 1
    hashes = np.concatenate(in_parallel(lambda block: digest(Z[block]), blocks(len(Z), step)))
    ranked = np.sort(hashes)
    if not np.any(ranked[keep:] == ranked[:-keep]):
        return np.empty(0, np.int32), np.empty((0, k), np.int32)

    order = np.argsort(hashes, kind="stable").astype(np.int32)
    # Equal hashes only suggest equal rows.
    repeats = np.flatnonzero(ranked[1:] == ranked[:-1]) + 1
    equal = in_parallel(
        lambda block: (Z[order[repeats[block]]] == Z[order[repeats[block] - 1]]).all(axis=1), blocks(len(repeats), step)
    )
    firsts = np.arange(len(Z))
    firsts[repeats[np.concatenate(equal)]] = 0
    late = np.flatnonzero(np.arange(len(Z)) - np.maximum.accumulate(firsts) >= keep)
    return order[late], np.lib.stride_tricks.sliding_window_view(order, k)[late - k]
