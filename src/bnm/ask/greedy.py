"""Lazy greedy facility location. Gains only fall as rows are picked, so a stale gain is an upper bound."""

import heapq
from collections.abc import Iterator

import numpy as np

from bnm.graph.threads import blocks

# Stale gains are refreshed this many at a time, since one NumPy call costs as much as several rows.
REFRESHED = 16
BLOCK_ROWS = 256


def facility_location(
    kernel: np.ndarray, weights: np.ndarray, covered: np.ndarray, bonus: np.ndarray | None = None
) -> Iterator[int]:
    """The rows j of `kernel` (candidates, targets) in greedy order of bonus_j + Σ_i weights_i max(K_ji - m_i, 0).

    m starts as `covered` (targets,), and rises to each picked row's kernel values.
    """
    weights, covered = weights.astype(np.float32), covered.astype(np.float32)
    bonus = np.zeros(len(kernel)) if bonus is None else bonus

    def losses(rows: slice | list[int]) -> list[float]:
        return (-(np.maximum(kernel[rows] - covered, 0) @ weights) - bonus[rows]).tolist()

    first = (loss for block in blocks(len(kernel), BLOCK_ROWS) for loss in losses(block))
    heap = sorted((loss, row, 0) for row, loss in enumerate(first))
    for turn in range(len(kernel)):
        while heap[0][2] < turn:
            stale = [heapq.heappop(heap)[1] for _ in range(min(REFRESHED, len(heap)))]
            for loss, row in zip(losses(stale), stale, strict=True):
                heapq.heappush(heap, (loss, row, turn))
        row = heapq.heappop(heap)[1]
        np.maximum(covered, kernel[row], out=covered)
        yield row
