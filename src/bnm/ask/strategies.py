"""Chooses the next rows to label, from plain arrays."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from bnm.ask.variance import Process, conditioned
from bnm.graph.threads import blocks, serial

# Coverage is measured on a sample of rows, and picks among them. Its cost grows as their square, so there are
# MEASURED_EACH for each label, within these limits.
MEASURED, MOST_MEASURED, MEASURED_EACH = 2_000, 3_000, 8
# It heeds at most this many labels, and this many picks; later picks are random.
CONDITIONED = 1_000
# The kernels' widths, as shares of the mean squared distance between rows. FLQMI's must tell near from nearer.
WIDTH, FLQMI_WIDTH = 0.7, 0.25
# A row's own doubt counts to this power; and no row is without doubt, so that coverage still ranks a sure pool.
OWN_DOUBT, LEAST_DOUBT = 0.25, 1e-3
# An exploring pick's distance from the labels is cut by this share of that to its FELLOWS-th nearest row.
LONELY, FELLOWS = 0.4, 3
# New classes lie beside seldom-met ones, so that distance is also divided by this power of the number of labels in the
# nearest label's class.
FAMILIAR = 0.3
# FLQMI compares rows with at most this many positives.
QUERIES = 250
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
    explore: float = 0.0  # the share of coverage's picks that look for classes with no label
    familiar: np.ndarray | None = None  # (m,) at a labelled row, how many labels its class has; 1 elsewhere


Strategy = Callable[[Pool, int, np.random.Generator], Iterator[int]]
"""Yields free positions, best first, given how many are wanted. It need not yield them all."""


def coverage(pool: Pool, n: int, rng: np.random.Generator) -> Iterator[int]:
    """The j whose label would remove the most variance from the doubtful rows: u_j^¼ Σ_i u_i C_ij² / (C_jj + noise).

    u is the doubt, and C the covariance of a Gaussian process, given the labelled and picked rows. The share
    `pool.explore` of the picks go to the row that is farthest from all of those instead, which finds small classes.
    """
    size = int(np.clip(MEASURED_EACH * (n + len(pool.labelled)), MEASURED, MOST_MEASURED))
    rows, rest = np.split(rng.permutation(pool.free), [size])
    points, doubt = pool.features[rows], pool.doubt[rows].astype(np.float32) + LEAST_DOUBT
    width, distances = WIDTH * _spread(points), squared_distances(points, points)
    # A lone row is far from everything, but stands for no class.
    fellows = min(FELLOWS, len(rows) - 1)
    lonely = LONELY * np.partition(distances, fellows, axis=1)[:, fellows] if pool.explore else 0
    heeded = rng.permutation(pool.labelled)[:CONDITIONED]
    covariance, gap, novelty = np.exp(distances / -width), nearest(points, pool.features[pool.labelled]), 1.0
    if len(heeded):
        among, across = (squared_distances(pool.features[heeded], others) for others in (pool.features[heeded], points))
        covariance = conditioned(covariance, np.exp(among / -width), np.exp(across / -width))
        if pool.familiar is not None:
            novelty = pool.familiar[heeded[across.argmin(axis=0)]] ** -FAMILIAR
    process, taken = Process(covariance, doubt), np.zeros(len(rows), bool)
    # Turns count on from the labels, so that batches of one row explore too.
    for turn in len(pool.labelled) + np.arange(min(len(rows), CONDITIONED)):
        explores = int((turn + 1) * pool.explore) > int(turn * pool.explore)
        scores = (gap - lonely) * novelty if explores else process.gains() * doubt**OWN_DOUBT
        pick = int(np.where(taken, -np.inf, scores).argmax())
        yield rows[pick]
        taken[pick], gap = True, np.minimum(gap, distances[pick])
        process.observe(pick)
    yield from np.concatenate([rows[~taken], rest])


def margin(pool: Pool, n: int, rng: np.random.Generator) -> Iterator[int]:
    """The rows whose two likeliest classes are closest."""
    rows = rng.permutation(pool.free)
    return iter(rows[np.argsort(-pool.doubt[rows], kind="stable")])


def flqmi(pool: Pool, n: int, rng: np.random.Generator) -> Iterator[int]:
    """The batch S that maximises Σ_q max_s K_qs + Σ_s max_q K_sq over known positives q. With none, `coverage`."""
    if pool.positives is None or not len(pool.positives):
        yield from coverage(pool, n, rng)
        return
    queries, rows = pool.features[rng.permutation(pool.positives)[:QUERIES]], rng.permutation(pool.free)
    width = FLQMI_WIDTH * _spread(pool.features[rows[:MEASURED]])
    rows = rows[np.argsort(nearest(pool.features, queries)[rows], kind="stable")[: max(MEASURED, n)]]
    kernel = np.exp(-squared_distances(pool.features[rows], queries) / width)
    likeness, covered = kernel.max(axis=1), np.zeros(len(queries), np.float32)
    for _ in rows:
        pick = int((np.maximum(kernel - covered, 0).sum(axis=1) + likeness).argmax())
        yield rows[pick]
        likeness[pick], covered = -np.inf, np.maximum(covered, kernel[pick])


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
