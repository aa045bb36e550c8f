"""Rows that repeat many times. No cell can split them, and comparing them all would take quadratic time."""

import numpy as np

from bnm.graph.exact import BLOCK_VALUES
from bnm.graph.threads import blocks, in_parallel


def surplus(Z: np.ndarray, keep: int, k: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows (s,) that come after `keep` >= k exact copies of themselves, and k of those copies (s, k) for each.

    Each gets the copies just before it, so that no copy becomes the neighbour of thousands.
    """
    words = np.dtype(f"u{min(Z.itemsize, 4)}")
    factors = rng.integers(2**64, size=Z.shape[1] * Z.itemsize // words.itemsize, dtype=np.uint64)
    step = BLOCK_VALUES // Z.shape[1] + 1

    def digest(block: slice) -> np.ndarray:
        return np.einsum("nd,d->n", np.ascontiguousarray(Z[block]).view(words), factors)

    hashes = np.concatenate(in_parallel(digest, blocks(len(Z), step)))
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
