"""Small data sets with known answers."""

import numpy as np
from sklearn.datasets import load_digits


def blobs(classes=3, rows=100, columns=8, apart=20.0, seed=0):
    """Unit Gaussians around centres that lie about `apart` from the origin."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(classes, columns))
    centres *= apart / np.linalg.norm(centres, axis=1, keepdims=True)
    y = np.repeat(np.arange(classes), rows)
    return centres[y] + rng.normal(size=(len(y), columns)), y


def few(y, count, seed=0, classes=None):
    """`y` with all but `count` labels of each class hidden."""
    rng, given = np.random.default_rng(seed), np.full(len(y), -1)
    for label in np.unique(y) if classes is None else classes:
        given[rng.choice(np.flatnonzero(y == label), count, replace=False)] = label
    return given


def digits():
    return load_digits(return_X_y=True)
