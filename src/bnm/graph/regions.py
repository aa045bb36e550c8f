"""Merges a large graph's nodes into regions, so that diffusion costs the same at any size."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from bnm.graph.diffusion import edge_matrix
from bnm.graph.threads import blocks, in_parallel

# A graph with up to this many nodes is kept whole: each node is its own region.
WHOLE_NODES = 12_000
REGIONS = 6_000
# Each region keeps its edges to this many others.
REGION_EDGES = 15
BLOCK_NODES = 2**15


def merge(ids: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each node's region (n,), numbered from 0, given its neighbours `ids` and their `weights` (n, k).

    Regions grow along edges from random seeds, so none spans two parts of the graph.
    """
    n = len(ids)
    if n <= WHOLE_NODES:
        return np.arange(n, dtype=np.int32)
    region = np.full(n, -1, np.int32)
    region[np.sort(rng.choice(n, REGIONS, replace=False))] = np.arange(REGIONS)
    left = np.flatnonzero(region < 0)
    while len(left):
        offers = np.where(weights[left] > 0, region[ids[left]], -1)
        region[left] = nearest = offers[np.arange(len(left)), (offers >= 0).argmax(axis=1)]
        if (nearest < 0).all():
            # These nodes point only at each other. Each group of them is a region.
            inner = edge_matrix(ids[left], weights[left], n)[:, left]
            inner.eliminate_zeros()
            region[left] = REGIONS + connected_components(inner, directed=False)[1]
            break
        left = left[nearest < 0]
    return region


def region_edges(ids: np.ndarray, weights: np.ndarray, region: np.ndarray) -> sp.csr_array:
    """The summed weights (m, m) of the edges from each region to each other."""
    m = int(region.max()) + 1

    def count(block: slice) -> sp.csr_array:
        return members(region[block], m) @ edge_matrix(region[ids[block]], weights[block], m)

    edges = sp.csr_array(sum(in_parallel(count, blocks(len(ids), BLOCK_NODES))))
    edges.eliminate_zeros()
    return edges


def members(region: np.ndarray, m: int) -> sp.csr_array:
    """The matrix (m, n) with a 1 where a node is in a region."""
    return edge_matrix(region[:, None], np.ones((len(region), 1)), m).T.tocsr()


def strongest(edges: sp.csr_array, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's k heaviest edges to other rows, as ids and weights (n, k). Spare places hold the row, at weight 0."""
    n = edges.shape[0]
    rows = np.repeat(np.arange(n), np.diff(edges.indptr))
    weight = np.where(edges.indices == rows, 0, edges.data)
    # One key sorts by row, and then by falling weight.
    order = np.argsort(rows - weight / (2.0 * weight.max(initial=0) or 1), kind="stable")
    rank = np.arange(len(rows)) - edges.indptr[rows]
    kept, place = order[rank < k], (rows[rank < k], rank[rank < k])
    ids, weights = np.repeat(np.arange(n, dtype=np.int32)[:, None], k, axis=1), np.zeros((n, k), np.float32)
    ids[place], weights[place] = edges.indices[kept], weight[kept]
    return ids, weights
