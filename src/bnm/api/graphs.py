"""`build_graph` and `nearest_neighbors`."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from bnm.api.arguments import whole_number
from bnm.api.frames import count_rows, split_frame, take_rows
from bnm.api.groups import checked_groups
from bnm.api.reuse import earlier_graph, source_key
from bnm.encode import Encoded, EncodeOptions, Encoder, fit_encoder, with_weights
from bnm.encode.arrays import checked_matrix
from bnm.errors import InputError
from bnm.graph import build
from bnm.graph.device import torch_device
from bnm.graph.neighbors import search
from bnm.graph.space import fit_space
from bnm.graph.threads import serial
from bnm.io.labels import Labels, parse_labels
from bnm.learn.relevance import part_weights
from bnm.progress import Progress, silent

# Rows of X that are compared with a graph's, to tell that it was built from them.
SPOT_CHECKS = 16
SPOT_TOLERANCE = 1e-2


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Rows as vectors, and which lie near which. It holds no labels, so any number of runs can share it."""

    X: Any
    encoder: Encoder | None
    encoded: Encoded | None
    seed: int
    edges: sp.csr_array | None = None
    """Ready-made weights, if any."""
    k: int | None = None
    progress: Progress = silent
    device: str | None = None
    key: str | None = None
    """Of the rows and settings, if a later run is to know them again."""
    reused: bool = False
    saw_labels: bool = False
    """Whether labels chose the weights of a mixed table's parts."""

    def __len__(self) -> int:
        return len(self.usable)

    def __repr__(self) -> str:
        return f"Graph({len(self):,} rows)"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "progress": silent}

    @property
    def usable(self) -> np.ndarray:
        if self.edges is not None:
            return np.ones(self.edges.shape[0], bool)
        assert self.encoded is not None
        return self.encoded.usable

    @cached_property
    def core(self) -> build.Graph:
        """The neighbours themselves. The classic method finds its own, so they are found at first use."""
        rng, data = np.random.default_rng(self.seed), self.encoded
        if self.edges is not None:
            return build.from_edges(self.edges, rng, None if data is None else _placed(data, rng))
        assert data is not None
        return build.from_rows(data.vectors, data.usable, rng, data.kind, self.k, self.progress, self.device)

    @property
    def notes(self) -> tuple[str, ...]:
        data = self.encoded
        return () if data is None else (*(data.parts.notes if data.parts else ()), *data.notes)

    def weighed(self, codes: np.ndarray, groups: np.ndarray | None) -> "Graph":
        """This graph, with any part of a mixed table turned down that the labels `codes` speak against."""
        encoder, data = self.encoder, self.encoded
        if self.edges is not None or encoder is None or data is None or data.parts is None:
            return self
        rng, parts = np.random.default_rng(self.seed), data.parts
        weights = part_weights(data.vectors, data.usable, parts.of_feature, parts.weights, codes, groups, rng)
        if tuple(weights) != parts.weights:
            encoder, data = with_weights(encoder, data, weights)
        return replace(self, encoder=encoder, encoded=data, key=None, reused=False, saw_labels=True)

    def reusing(self, folder: str | Path) -> "Graph":
        """This graph, with the neighbours that the run in `folder` found, if that was on the same rows."""
        if self.edges is not None or self.encoded is None or "core" in vars(self):
            return self
        key = source_key(self.encoded, self.seed, self.k, self.device is None)
        core = earlier_graph(Path(folder), key)
        graph = replace(self, key=key, reused=core is not None)
        if core is not None:
            # As if `core` had built it, so that a changed copy of this graph builds its own.
            vars(graph)["core"] = core
        return graph


@serial
def _placed(data: Encoded, rng: np.random.Generator) -> np.ndarray:
    return fit_space(data.vectors, np.flatnonzero(data.usable), rng, data.kind).place(data.vectors).Z


def build_graph(
    X: Any,
    seed: int = 0,
    *,
    y: Any = None,
    groups: Any = None,
    edges: Any = None,
    k: int | None = None,
    earlier: str | Path | None = None,
    progress: Progress = silent,
    **encoding: Any,
) -> Graph:
    """Encode the rows of `X` and find their neighbours: the costly part of a run, to pass as `graph=`.

    `edges` is a ready-made matrix (rows, rows) of non-negative weights; `X` may then be None. `encoding` takes the
    fields of `EncodeOptions`. `earlier`, `y` and `groups` are as for `run`; the last two serve only to weigh the parts
    of a mixed table, as `run` would.
    """
    options = encoding_options(encoding)
    columns = split_frame(X, y, options.features)
    graph = graph_for(columns.features, edges, seed, k, options, progress)
    if y is not None:
        codes = (y if isinstance(y, Labels) else parse_labels(columns.y)).codes
        if len(codes) != len(graph):
            raise InputError(f"X has {len(graph):,} rows, but y has {len(codes):,} labels. Pass one for each row.")
        graph = graph.weighed(codes, checked_groups(groups, len(codes), len(codes)))
    if earlier is not None:
        graph = graph.reusing(earlier)
    graph.core  # noqa: B018 - built now, so that the cost falls here
    return graph


def encoding_options(encoding: dict[str, Any]) -> EncodeOptions:
    if unknown := sorted(set(encoding) - set(EncodeOptions.__dataclass_fields__)):
        raise TypeError(f"Unexpected keyword argument {unknown[0]!r}.")
    return EncodeOptions(**encoding)


def graph_for(X: Any, graph: Any, seed: int, k: int | None, options: EncodeOptions, progress: Progress) -> Graph:
    """The graph that a call works on: the one given, once it is known to fit `X`, or else a new one."""
    if isinstance(graph, Graph):
        if X is not None and X is not graph.X:
            _check_same_rows(X, graph)
        if k not in (None, graph.k):
            raise InputError(f"k is {k}, but the graph is already built. Pass k to build_graph.")
        return graph
    if X is None and graph is None:
        raise InputError("X is None. Pass the rows, or a ready-made graph as graph=.")
    if options.device is not None:
        torch_device(options.device)
    encoder, encoded = (None, None) if X is None else fit_encoder(X, options, progress)
    if encoded is not None and not encoded.usable.any():
        raise InputError("No row of X has anything to go by: every text is empty, or no picture can be read.")
    edges = None if graph is None else _checked_edges(graph, None if encoded is None else len(encoded.usable))
    seed, k = whole_number(seed, "seed", 0), None if k is None else whole_number(k, "k", 1)
    return Graph(X, encoder, encoded, seed, edges, k, progress, options.device)


def _checked_edges(graph: Any, rows: int | None) -> sp.csr_array:
    if not sp.issparse(graph) and not isinstance(graph, np.ndarray):
        raise InputError(f"graph is a {type(graph).__name__}. Pass what build_graph returned, or a matrix of weights.")
    edges = sp.csr_array(checked_matrix(graph, "graph"), dtype=np.float64)
    if edges.shape != (rows or edges.shape[0],) * 2:
        size = f"{rows} × {rows}" if rows else "square"
        raise InputError(f"graph has the shape {edges.shape}. It must be {size}: one row and column for each row.")
    if edges.nnz and edges.data.min() < 0:
        raise InputError(f"graph has negative weights, down to {edges.data.min():g}. Weights say how alike rows are.")
    return edges


def _check_same_rows(X: Any, graph: Graph) -> None:
    mend = "Build it from the same rows, in the same order, or leave graph= out."
    if count_rows(X) != len(graph):
        raise InputError(f"graph was built from {len(graph):,} rows, but X has {count_rows(X):,}. {mend}")
    atlas = graph.core.atlas
    if graph.encoder is None or atlas.space is None:
        return
    rows = np.flatnonzero(atlas.linked[graph.core.node])
    rows = rows[:: len(rows) // SPOT_CHECKS + 1]
    if len(rows):
        placed = atlas.space.place(graph.encoder.encode(take_rows(X, rows)).vectors)
        if len(moved := rows[np.abs(placed.Z - atlas.Z[graph.core.node[rows]]).max(axis=1) > SPOT_TOLERANCE]):
            raise InputError(f"graph was built from other rows than those of X: row {moved[0]} differs. {mend}")


def nearest_neighbors(Z: Any, k: int, seed: int = 0, *, device: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The ids (n, k) and Euclidean distances (n, k) of each row's k nearest other rows, nearest first.

    Exact for small data. For large data it finds at least 95% of the true neighbours, unless a PyTorch `device`
    compares every pair.
    """
    if sp.issparse(Z):
        raise InputError("Z is sparse. Pass Z.toarray(), or use build_graph, which reduces sparse rows first.")
    rows = checked_matrix(Z if isinstance(Z, np.ndarray) else np.asarray(Z), "Z")
    if whole_number(k, "k", 1) >= len(rows):
        raise InputError(f"k is {k}, but each row of Z has only {len(rows) - 1} others. Pass a smaller k.")
    rows = rows if rows.dtype.kind == "f" else rows.astype(np.float64)
    found = search(rows, k, np.random.default_rng(seed), device=device)
    return found.ids, found.distances
