"""A quick map of a few thousand rows in the plane, on which neighbours lie together."""

import numpy as np

from bnm.graph.exact import exact
from bnm.graph.threads import serial

NEIGHBOURS = 8
# Rows that push each row away in a step, and the number of steps. Classes gain little from more of either.
STRANGERS, STEPS = 24, 120
# The deviation of the first places, and the first step's length, in units of the distance at which q is a half.
SPREAD, RATE = 2.0, 3.0
# The push, against a pull of 1, in the first and the last step. Clusters form while it is weak, and then open out.
FIRST_PUSH, LAST_PUSH = 5, 45
# The deviation of a random shake, in the same units. It parts copies, so that each can be seen.
SHAKE = 0.06
# Rounds of subspace iteration for the two principal axes. They only start the map off, so they may be rough.
POWER_STEPS = 4


@serial
def map2d(Z: np.ndarray, seed: int = 0) -> np.ndarray:
    """Places (n, 2) in the unit square for finite rows Z (n, d). Time grows as n², so pass a sample of large data.

    It starts from the principal plane. With t-SNE's q = 1 / (1 + distance²), each step pulls a row towards its
    nearest neighbours by q × distance, and pushes it from a few random rows by q² × distance.
    """
    n, rng = len(Z), np.random.default_rng(seed)
    if n < 2:
        return np.full((n, 2), 0.5, np.float32)
    # In a random order, the rows at any fixed offset are strangers, and a slice finds them without a gather.
    order = rng.permutation(n)
    rows = np.asarray(Z)[order]
    near = np.ascontiguousarray(exact(rows, min(NEIGHBOURS, max(n // 4, 1)))[0].T, np.intp)
    places = _principal_plane(rows, rng)
    for rate, push in np.linspace((RATE, FIRST_PUSH), (0, LAST_PUSH), STEPS, endpoint=False).tolist():
        gaps = places[:, None] - places.take(near, axis=1)
        pulls = gaps / (1 + gaps[0] ** 2 + gaps[1] ** 2)
        twice = np.tile(places, 2)
        gaps = places[:, None] - np.stack([twice[:, at : at + n] for at in rng.integers(1, n, STRANGERS)], axis=1)
        pushes = gaps / (1 + gaps[0] ** 2 + gaps[1] ** 2) ** 2
        places += rate * (push * pushes.mean(axis=1) - pulls.mean(axis=1))
    places = places.T[np.argsort(order)] + SHAKE * rng.standard_normal((n, 2), np.float32)
    # Each axis is stretched to fill the square: a map's long distances mean little anyway.
    return (places - places.min(axis=0)) / np.ptp(places, axis=0)


def _principal_plane(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Places (2, n) along the two leading axes, shaken a little so that copies can part."""
    centred = rows.astype(np.result_type(rows, np.float32)) - rows.mean(axis=0)
    centred /= np.abs(centred).max() or 1
    plane = rng.standard_normal((len(rows), 2), np.float32)
    for _ in range(POWER_STEPS):
        plane = np.linalg.qr(centred @ (centred.T @ plane))[0]
    shaken = SPREAD * np.sqrt(len(rows)) * plane + rng.normal(0, SHAKE, plane.shape)
    return np.ascontiguousarray(shaken.T, np.float32)
