"""Random walks over a graph, and what spreads along them."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from bnm.graph.threads import blocks, in_parallel

# A walk that has not yet met every node it can meet goes on for at most this many times the steps asked for.
PATIENCE = 10
# Columns that walk together, so that they stay in the cache from step to step.
COLUMNS = 64


@dataclass(frozen=True)
class Walk:
    """P = D⁻¹ W, for symmetric weights W with row sums D."""

    P: sp.csr_array  # (n, n) float32
    degree: np.ndarray  # (n,) float32

    @classmethod
    def of(cls, edges: sp.csr_array) -> "Walk":
        """The walk on `edges + edges.T`. A node with no edge stays where it is."""
        W = edges + edges.T
        W = W + sp.diags_array((W.sum(axis=1) == 0).astype(np.float32))
        degree = W.sum(axis=1).astype(np.float32)
        return cls(sp.csr_array(sp.diags_array(1 / degree) @ W, dtype=np.float32), degree)

    def smooth(self, values: np.ndarray, steps: int) -> np.ndarray:
        """Pᵗ values, for values (n, c)."""
        return _repeat(self.P, values, steps)

    def diffuse(self, sources: np.ndarray, decay: float, steps: int) -> np.ndarray:
        """U = Σₜ (decay P)ᵗ sources, for t from 0 to `steps`: the series of (I - decay P)⁻¹ sources.

        On a long, thin graph it goes on, `steps` at a time, until it meets no new node.
        """
        step = self.P * np.float32(decay)
        U = sources
        for _ in range(PATIENCE):
            U = _repeat(step, U, steps, sources)
            met = U.any(axis=1)
            if not (self.P @ met)[~met].any():
                break
        return U


def _repeat(P: sp.csr_array, values: np.ndarray, steps: int, sources: np.ndarray | None = None) -> np.ndarray:
    """`steps` times: values = P values + sources."""

    def some(columns: slice) -> np.ndarray:
        U, added = values[:, columns], None if sources is None else np.ascontiguousarray(sources[:, columns])
        for _ in range(steps):
            U = P @ U
            if added is not None:
                U += added
        return U

    return np.hstack(in_parallel(some, blocks(values.shape[1], COLUMNS)))


def edge_matrix(ids: np.ndarray, weights: np.ndarray, columns: int) -> sp.csr_array:
    """The matrix (n, columns) with `weights[i, j]` at (i, ids[i, j]), for ids and weights (n, k)."""
    n, k = ids.shape
    starts = np.arange(n + 1, dtype=np.int32 if n * k < 2**31 else np.int64) * k
    return sp.csr_array((weights.astype(np.float32).ravel(), ids.flatten(), starts), shape=(n, columns))
