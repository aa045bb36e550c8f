"""How much each of a row's neighbours counts."""

import numpy as np

# An edge this many times longer than the usual spacing at both of its ends jumps between clusters, and is cut.
JUMP = 8
# Classic: the kernel's width, as a share of the distance to the k-th neighbour.
CLASSIC_WIDTH = 0.6


def rank_weights(k: int) -> np.ndarray:
    """1 / rank (k,). It needs no bandwidth, so near-copies and outliers give no trouble."""
    return 1 / np.arange(1, k + 1, dtype=np.float32)


def spacings(distances: np.ndarray) -> np.ndarray:
    """The usual gap (n,) around each row, from its neighbours' distances (n, k). It is never under the median."""
    near = distances[:, distances.shape[1] // 4]
    return np.maximum(near, np.median(near))


def edge_weights(distances: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Weights (n, k) by rank, and zero for an edge that is far longer than `spacing` (n, k)."""
    return rank_weights(distances.shape[1]) * (distances <= JUMP * spacing)


def classic_weights(distances: np.ndarray) -> np.ndarray:
    """exp(-d² / 2σ²), with σ = 0.6 of the row's distance to its k-th neighbour. Copies get weight 1."""
    width = CLASSIC_WIDTH * distances[:, -1:]
    return np.exp(-0.5 * (distances / np.where(width > 0, width, 1)) ** 2)


def normalised(weights: np.ndarray) -> np.ndarray:
    """Rows of `weights` scaled to sum to 1. A row of zeros stays so."""
    return weights / np.maximum(weights.sum(axis=-1, keepdims=True), np.finfo(np.float32).tiny)
