"""An earlier run's graph, for a run on the same rows. A saved model holds nearly all of it."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from bnm import __version__
from bnm.encode import Encoded
from bnm.errors import InputError
from bnm.graph import build
from bnm.graph.atlas import Atlas
from bnm.io.models import fingerprint, intact, load_arrays
from bnm.io.records import rebuild


@dataclass(frozen=True)
class Source:
    """What a model's atlas was built from."""

    key: str
    node: np.ndarray  # (rows,) each row's node


def source_key(data: Encoded, *settings: object) -> str:
    """Equal only where the same release would build the same graph."""
    X = data.vectors
    parts = (X.data, X.indices, X.indptr) if sp.issparse(X) else (X,)
    described = (__version__, X.shape, data.kind, settings, [fingerprint(part) for part in (*parts, data.usable)])
    return hashlib.sha256(repr(described).encode()).hexdigest()


def earlier_graph(folder: Path, key: str) -> build.Graph | None:
    """The graph of the model in `folder`, if there is a sound one with this key."""
    try:
        manifest, arrays = load_arrays(folder)
        source = rebuild(Source, manifest["source"], arrays)
        if source is None or source.key != key or not all(intact(name, array) for name, array in arrays.items()):
            return None
        if os.name == "nt":  # Windows cannot move a mapped file, and this run will replace these.
            arrays = {name: np.array(array) for name, array in arrays.items()}
        return build.from_atlas(rebuild(Atlas, manifest["labeller"]["atlas"], arrays), source.node)
    except (InputError, KeyError, TypeError):
        return None
