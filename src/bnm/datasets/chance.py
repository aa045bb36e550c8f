"""Random orders, and the fair division of a total among classes."""

import numpy as np

HOLDOUT, LABELS, EXPORT = range(3)


def shuffled(n: int, seed: int, purpose: int) -> np.ndarray:
    """A permutation of n. It comes from PCG64's raw bits, which NumPy keeps the same in every version."""
    return np.argsort(np.random.PCG64([int(seed), purpose]).random_raw(n))


def by_class(items: np.ndarray, classes: np.ndarray, count: int) -> list[np.ndarray]:
    """For each of `count` classes, the `items` whose entry in `classes` is that class, in their order."""
    own = classes[items].astype(np.min_scalar_type(count))
    return np.split(items[np.argsort(own, kind="stable")], np.cumsum(np.bincount(own, minlength=count))[:-1])


def apportion(total: int, sizes: np.ndarray, most: np.ndarray, one_each: bool = False) -> np.ndarray:
    """`total` divided in proportion to `sizes`, giving no class more than its `most`.

    By Sainte-Laguë's rule a class's j-th row comes at (j - 1/2) / size, so a larger total never gives a class less.
    """
    owner = np.repeat(np.arange(len(sizes)), most)
    turn = np.arange(len(owner)) - np.repeat(np.cumsum(most) - most, most)
    place = (turn + 0.5) / sizes[owner] - (one_each & (turn == 0))
    return np.bincount(owner[np.argsort(place, kind="stable")[:total]], minlength=len(sizes))


def fill(items: np.ndarray, sizes: np.ndarray, room: int) -> np.ndarray:
    """The `items`, in their order, that fit in `room` when those too large are passed over."""
    taken = [items[:0]]
    while room > 0 and len(items := items[sizes[items] <= room]):
        totals = np.cumsum(sizes[items])
        count = np.searchsorted(totals, room, side="right")
        taken.append(items[:count])
        items, room = items[count:], room - totals[count - 1]
    return np.concatenate(taken)
