"""The part of a graph that a saved model keeps: enough to place any row, fitted or new, among the fitted ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bnm.graph.copies import SAME
from bnm.graph.neighbors import Index
from bnm.graph.queries import Finder
from bnm.graph.space import Space
from bnm.graph.weights import classic_weights, edge_weights, normalised

# A new row this many times as long as the longest fitted one is beyond what the model has seen.
REMOTE = 20


@dataclass(frozen=True)
class Rows:
    """What the learners need to know of m rows."""

    Z: np.ndarray  # (m, d)
    node: np.ndarray  # (m,) the fitted node that the row is, or -1 for a new one
    regions: np.ndarray  # (m, k) the regions of its neighbours
    weights: np.ndarray  # (m, k) summing to 1, or all 0 for a row that is adrift
    radius: np.ndarray  # (m,) mean distance to its neighbours

    def __len__(self) -> int:
        return len(self.node)

    def __getitem__(self, which: Any) -> "Rows":
        return Rows(self.Z[which], self.node[which], self.regions[which], self.weights[which], self.radius[which])


@dataclass(frozen=True)
class Atlas:
    """A node is a distinct row: copies share one."""

    Z: np.ndarray  # (n, d) float32, unit length
    ids: np.ndarray  # (n, k) int32 neighbours, nearest first
    weights: np.ndarray  # (n, k) float32; all 0 for a node with nothing in it
    radius: np.ndarray  # (n,) mean distance to the neighbours
    spacing: np.ndarray  # (n,) the usual gap between rows around the node
    region: np.ndarray  # (n,) int32
    lift: float
    space: Space | None = None  # None for a ready-made graph, as is the index
    index: Index | None = None
    longest: float = 0.0  # the length of the longest fitted row
    gaussian: bool = False  # whether weights are the classic ones

    @property
    def linked(self) -> np.ndarray:
        """Which nodes (n,) have any edge."""
        return self.weights.sum(axis=1) > 0

    def rows(self, nodes: np.ndarray) -> Rows:
        """Fitted nodes."""
        regions = self.region[self.ids[nodes]]
        return Rows(self.Z[nodes], nodes, regions, normalised(self.weights[nodes]), self.radius[nodes])

    def locate(self, X: Any, usable: np.ndarray) -> Rows:
        """New rows (m, columns). One that was fitted gets exactly what it got then."""
        assert self.space is not None
        placed = self.space.place(X)
        ids, distances = self._finder.query(placed.Z, self.ids.shape[1])
        weights, radius = edge_weights(distances, self.spacing[ids]), distances.mean(axis=1)
        if self.gaussian:
            weights = classic_weights(distances) * (weights > 0)
        node = np.where(distances[:, 0] <= SAME, ids[:, 0], -1)
        adrift = ~usable | ~(placed.length <= REMOTE * self.longest)
        if self.space.scaling.by_cosine:
            adrift |= placed.length == 0
        node[adrift], weights[adrift] = -1, 0
        known = np.flatnonzero(node >= 0)
        for new, fitted in ((placed.Z, self.Z), (ids, self.ids), (weights, self.weights), (radius, self.radius)):
            new[known] = fitted[node[known]]
        return Rows(placed.Z, node, self.region[ids], normalised(weights), radius)

    @cached_property
    def _finder(self) -> Finder:
        assert self.index is not None
        return Finder(self.index, self.Z)
