"""Builds the graph of a data set, from its rows or from ready-made edges."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from bnm.graph import regions
from bnm.graph.atlas import Atlas
from bnm.graph.copies import distinct
from bnm.graph.diffusion import Walk, edge_matrix
from bnm.graph.neighbors import search
from bnm.graph.scaling import unit
from bnm.graph.space import fit_space, on_sphere
from bnm.graph.threads import serial
from bnm.graph.weights import edge_weights, spacings
from bnm.progress import Progress, silent

NEIGHBOURS = 24
# In a merged graph a region pools the edges of many nodes, so each needs fewer.
NEIGHBOURS_MERGED = 12
# Steps over which the features are smoothed. Each row takes one more, from its neighbours.
SMOOTHING = 7
SMOOTHING_MERGED = 3
# A ready-made graph's nodes get this many random values, smoothed this many steps, as their features.
SKETCH_COLUMNS = 64
SKETCH_STEPS = 12


@dataclass(frozen=True)
class Graph:
    """Which rows lie near which. It holds no labels, so one graph serves any number of runs."""

    atlas: Atlas
    node: np.ndarray  # (rows,) each row's node
    walk: Walk  # over the m regions
    smooth: np.ndarray  # (m, d) the regions' features, smoothed over the graph, at unit length
    part: np.ndarray  # (m,) the connected part of the graph that each region is in
    centres: np.ndarray  # (m, d) the mean of each region's nodes

    def __len__(self) -> int:
        return len(self.node)

    def __repr__(self) -> str:
        return f"Graph({len(self):,} rows, {len(self.atlas.Z):,} distinct, {self.atlas.ids.shape[1]} neighbours each)"

    @property
    def merged(self) -> bool:
        return len(self.part) < len(self.atlas.Z)


@serial
def from_rows(
    X: Any,
    usable: np.ndarray,
    rng: np.random.Generator,
    kind: str | None = None,
    k: int | None = None,
    progress: Progress = silent,
    device: str | None = None,
) -> Graph:
    """The graph of dense or CSR rows (n, d). Rows that are not `usable` (n,) get no edges."""
    space = fit_space(X, np.flatnonzero(usable), rng, kind)
    placed = space.place(X, progress)
    blank = ~usable | (space.scaling.by_cosine & (placed.length == 0))
    placed.Z[blank], placed.hashes[blank] = 0, 0
    node, firsts = distinct(placed.Z, placed.hashes)
    Z, blank = (placed.Z, blank) if len(firsts) == len(node) else (placed.Z[firsts], blank[firsts])
    longest = float(placed.length[np.isfinite(placed.length)].max())
    del placed

    n = len(Z)
    # Among a handful of rows, so many neighbours would join everything to everything.
    k = min(k or min(NEIGHBOURS if n <= regions.WHOLE_NODES else NEIGHBOURS_MERGED, max(n // 4, 2)), max(n - 1, 1))
    # A lone node finds itself.
    found = search(Z if n > 1 else np.vstack([Z, Z]), k, rng, progress, device)
    ids, distances = found.ids[:n] % n, found.distances[:n]
    spacing = spacings(distances)
    weights = edge_weights(distances, np.maximum(spacing[:, None], spacing[ids]))
    weights[blank[ids] | blank[:, None]] = 0
    region, lift = regions.merge(ids, weights, rng), space.projection.lift
    atlas = Atlas(Z, ids, weights, distances.mean(axis=1), spacing, region, lift, space, found.index, longest)
    return from_atlas(atlas, node)


@serial
def from_edges(edges: sp.csr_array, rng: np.random.Generator, features: np.ndarray | None = None) -> Graph:
    """The graph with the given non-negative weights (n, n), and unit-length `features` (n, d) if there are any."""
    n = edges.shape[0]
    edges = sp.csr_array(edges / (edges.max() or 1), dtype=np.float32)
    edges.eliminate_zeros()
    walk = Walk.of(edges)
    sketch = rng.standard_normal((n, SKETCH_COLUMNS), np.float32)
    for _ in range(SKETCH_STEPS):
        # Half steps, because whole ones would swing for ever between the two sides of a bipartite graph.
        sketch = (sketch + walk.P @ sketch) / 2
    Z = unit(sketch - sketch.mean(axis=0))
    if features is not None:
        Z = unit(np.hstack([Z, features]))
    ids, weights = regions.strongest(walk.P, NEIGHBOURS)
    # A node with no edge is its own neighbour, so that its label, if it has one, reaches it.
    weights[~weights.any(axis=1), 0] = 1
    ones = np.ones(n, np.float32)
    nodes = np.arange(n, dtype=np.int32)
    return _complete(Atlas(Z, ids, weights, ones, ones, nodes, 0), nodes, edges)


def narrowed(graph: Graph, k: int) -> Graph:
    """The graph with only each node's k nearest neighbours, without a new search."""
    atlas = replace(graph.atlas, ids=graph.atlas.ids[:, :k], weights=graph.atlas.weights[:, :k])
    return from_atlas(atlas, graph.node)


@serial
def from_atlas(atlas: Atlas, node: np.ndarray) -> Graph:
    """The graph of rows whose neighbours are already found."""
    return _complete(atlas, node, regions.region_edges(atlas.ids, atlas.weights, atlas.region))


def _complete(atlas: Atlas, node: np.ndarray, edges: sp.csr_array) -> Graph:
    m = edges.shape[0]
    part = connected_components(edges, directed=False)[1]
    features, steps = atlas.Z, SMOOTHING
    if m < len(features):
        sums = regions.members(atlas.region, m)
        features, steps = (sums @ features) / sums.sum(axis=1)[:, None], SMOOTHING_MERGED
        edges = edge_matrix(*regions.strongest(edges + edges.T, regions.REGION_EDGES), m)
    walk = Walk.of(edges)
    smooth = walk.smooth(features - features.mean(axis=0), steps)
    smooth /= np.sqrt(np.mean(smooth**2) * smooth.shape[1]) or 1
    return Graph(atlas, node, walk, on_sphere(smooth, atlas.lift), part, features)
