"""Large inputs grown from real embeddings."""

from pathlib import Path

import numpy as np

from bnm.graph.exact import exact
from bnm.graph.threads import blocks

# A new row starts at a real one and strays along directions between real rows near it. Steps of many directions, as
# long in all as the gaps between real rows, make neighbouring rows' offspring mingle instead of forming clumps.
NEARBY = 100
PARENTS = 3
DIRECTIONS = 6
STRAY = 0.5
# Rows made at a time, to bound memory.
BLOCK = 2048


def grow(data_folder: str | Path, rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Unit rows X (rows, 384) float32 and their classes y, grown from the 20 classes of Stack Overflow titles.

    Each row is a random mix of a few nearby real rows of one class, plus noise with the covariance of the real rows
    around them.
    """
    with np.load(Path(data_folder) / "sets" / "stackoverflow.npz") as data:
        real, classes = data["X"].astype(np.float32), data["y"]
    nearby = np.empty((len(real), NEARBY), np.intp)
    for label in np.unique(classes):
        members = np.flatnonzero(classes == label)
        nearby[members] = members[exact(real[members], NEARBY)[0]]

    rng = np.random.default_rng(seed)
    anchors = rng.integers(len(real), size=rows)
    X = np.empty((rows, real.shape[1]), np.float32)
    for block in blocks(rows, BLOCK):
        anchor = anchors[block, None]
        others = nearby[anchor, rng.integers(NEARBY, size=(len(anchor), PARENTS - 1 + DIRECTIONS))]
        steps = rng.normal(scale=STRAY / np.sqrt(DIRECTIONS), size=(len(anchor), DIRECTIONS))
        # Steps that sum to zero move along differences between rows, so they have the rows' local covariance.
        steps -= steps.mean(axis=1, keepdims=True)
        weights = np.hstack([rng.dirichlet(np.ones(PARENTS), len(anchor)), steps]).astype(np.float32)
        mixed = np.einsum("mp,mpd->md", weights, real[np.hstack([anchor, others])])
        X[block] = mixed / np.linalg.norm(mixed, axis=1, keepdims=True)
    return X, classes[anchors]
