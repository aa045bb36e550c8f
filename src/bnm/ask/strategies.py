"""Chooses the next rows to label, from plain arrays."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from bnm.ask.greedy import facility_location
from bnm.graph.threads import blocks, serial

# Coverage is measured on this many rows, and picks among them: its cost grows as their square.
MEASURED = 3_000
# The kernel's width, as a share of the mean squared distance between rows.
WIDTH = 0.25
# A near-copy is within this share of the usual squared gap between GAUGE random rows and their nearest fellows.
NEAR_COPY, GAUGE = 0.05, 256
# A batch looks at this many rows for each one wanted, and this many more, before it settles for near-copies.
PATIENCE_EACH, PATIENCE = 20, 2_000
BLOCK_ROWS = 4_096


@dataclass(frozen=True)
class Pool:
    """What a strategy may know of m rows. Positions count these rows."""

    features: np.ndarray  # (m, d), compared by Euclidean distance
    free: np.ndarray  # positions that may be picked
    labelled: np.ndarray  # positions
    doubt: np.ndarray  # (m,) one minus the margin; all 1 where there is no model yet
    positives: np.ndarray | None = None  # positions of the known rows of the class that FLQMI seeks


Strategy = Callable[[Pool, int, np.random.Generator], Iterator[int]]
"""Yields free positions, best first, given how many are wanted. It need not yield them all."""


def coverage(pool: Pool, n: int, rng: np.random.Generator) -> Iterator[int]:
    """UHerding (Bae et al.): the j that maximises Σ_i u_i max(K_ij - m_i, 0).

    u is the doubt, K a Gaussian kernel, and m_i row i's best kernel value to a labelled or picked row.
    """
    rows = rng.permutation(pool.free)[: max(MEASURED, n)]
    points, width = pool.features[rows], WIDTH * _spread(pool.features[rows])
    measured = points[:MEASURED]
    covered = np.exp(-nearest(measured, pool.features[pool.labelled]) / width)
    kernel = squared_distances(points, measured)
    np.exp(np.divide(kernel, -width, out=kernel), out=kernel)
    return (rows[pick] for pick in facility_location(kernel, pool.doubt[rows[:MEASURED]], covered))


def margin(pool: Pool, n: int, rng: np.random.Generator) -> Iterator[int]:
    """The rows whose two likeliest classes are closest."""
    rows = rng.permutation(pool.free)
    return iter(rows[np.argsort(-pool.doubt[rows], kind="stable")])


def flqmi(pool: Pool, n: int, rng: np.random.Generator) -> Iterator[int]:
    """The batch S that maximises Σ_q max_s K_qs + Σ_s max_q K_sq over known positives q. With none, `coverage`."""
    if pool.positives is None or not len(pool.positives):
        return coverage(pool, n, rng)
    queries, rows = pool.features[rng.permutation(pool.positives)[:MEASURED]], rng.permutation(pool.free)
    width = WIDTH * _spread(pool.features[rows[:MEASURED]])
    rows = rows[np.argsort(nearest(pool.features, queries)[rows], kind="stable")[: max(MEASURED, n)]]
    kernel = np.exp(-squared_distances(pool.features[rows], queries) / width)
    ones = np.ones(len(queries))
    return (rows[pick] for pick in facility_location(kernel, ones, 0 * ones, kernel.max(axis=1)))


def random(pool: Pool, n: int, rng: np.random.Generator) -> Iterator[int]:
    return iter(rng.permutation(pool.free))


STRATEGIES: dict[str, Strategy] = {"coverage": coverage, "margin": margin, "flqmi": flqmi, "random": random}


@serial
def choose(
    pool: Pool, n: int, rng: np.random.Generator, strategy: str = "coverage", plain: np.ndarray | None = None
) -> np.ndarray:
    """n free positions, best first, or all there are. Near-copies of labelled or picked rows come last.

    Near-copies are told on the features `plain` (m, d), if the pool's own are smoothed.
    """
    n = min(n, len(pool.free))
    if not n:
        return np.empty(0, np.intp)
    plain = pool.features if plain is None else plain
    limit, offers = _near_copy_limit(plain, rng), STRATEGIES[strategy](pool, n, rng)
    taken = np.concatenate([plain[pool.labelled], np.empty((n, plain.shape[1]), plain.dtype)])
    picked: list[int] = []
    passed: list[int] = []
    for row in islice(offers, PATIENCE + PATIENCE_EACH * n):
        count = len(pool.labelled) + len(picked)
        if count and np.square(taken[:count] - plain[row]).sum(axis=1).min() <= limit:
            passed.append(row)
            continue
        taken[count] = plain[row]
        picked.append(row)
        if len(picked) == n:
            break
    return np.array([*picked, *passed][:n], np.intp)


def squared_distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(len(rows), len(others)), as float32."""
    centre = others.mean(axis=0)
    rows, others = (rows - centre).astype(np.float32), (others - centre).astype(np.float32)
    found = rows @ (-2 * others.T)
    found += np.square(rows).sum(axis=1)[:, None]
    found += np.square(others).sum(axis=1)
    return np.maximum(found, 0, out=found)


def nearest(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Each row's squared distance to the nearest of `others`; infinite if there are none."""
    if not len(others):
        return np.full(len(rows), np.inf, np.float32)
    return np.concatenate([squared_distances(rows[some], others).min(axis=1) for some in blocks(len(rows), BLOCK_ROWS)])


def _spread(points: np.ndarray) -> float:
    """The mean squared distance between rows."""
    return 2 * float(points.var(axis=0, dtype=np.float64).sum()) or 1.0


def _near_copy_limit(plain: np.ndarray, rng: np.random.Generator) -> float:
    some = plain[rng.choice(len(plain), min(GAUGE, len(plain)), replace=False)]
    gaps = np.sort(squared_distances(some, some), axis=1)[:, min(1, len(some) - 1)]
    # An upper quantile, since the gaps of the near-copies themselves are next to nothing.
    return NEAR_COPY * float(np.quantile(gaps, 0.75))
