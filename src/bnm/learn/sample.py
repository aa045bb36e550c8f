"""The rows that learning looks at: every label, and a random sample of the pool."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bnm.graph.atlas import Rows
from bnm.graph.build import Graph
from bnm.graph.exact import exact
from bnm.graph.scaling import unit
from bnm.graph.space import off_sphere

# More pool rows than this add about 0.1 points of accuracy, for a cost that grows as their square.
POOL_ROWS = 2_500
# But a rare class must appear in the sample, so with many labels it is this many times their number, within a limit.
POOL_PER_LABEL = 16
MOST_POOL_ROWS = 6_000
FOLDS = 4
# Neighbours inside the sample, by which the smoothness of a labelling is judged.
CUT_NEIGHBOURS = 6
# Added to both sides of the cut ratio, so that it is 1 for a labelling with one class.
CUT_FLOOR = 0.003
# Rows are formless if shuffling each axis on its own adds less than this to the log volume of their neighbourhoods.
FORMLESS = 0.5
FORM_ROWS, LEAST_FORM_ROWS = 1_000, 60


@dataclass(frozen=True)
class Sample:
    """`rows` are the labelled nodes, one label each, and then the pool's."""

    rows: Rows
    y: np.ndarray  # (labels,)
    classes: int
    fold: np.ndarray  # (labels,) the fold that holds the label out; -1 for a class's only label, which none can spare
    copies: np.ndarray  # (pool,) how many rows each pool node stands for
    near: np.ndarray  # (pool, 6) neighbours, as positions in the pool
    formless: bool  # whether the pool shows no structure beyond that of each axis alone

    @property
    def pool(self) -> slice:
        return slice(len(self.y), None)

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.y, minlength=self.classes)

    @property
    def depth(self) -> float:
        """Labels a class: the geometric mean."""
        return float(np.exp(np.log(np.maximum(self.counts, 1)).mean()))

    @property
    def held(self) -> np.ndarray:
        """Positions of the labels that some fold holds out."""
        return np.flatnonzero(self.fold >= 0)

    def training_sets(self) -> list[np.ndarray]:
        """Positions of the labels that each fold learns from, and last of all of them."""
        return [np.flatnonzero(self.fold != fold) for fold in (*range(self.fold.max(initial=-1) + 1), -2)]

    def cut(self, logits: np.ndarray) -> float:
        """How often neighbours in the pool disagree under `logits` (pool, classes), as a share of chance."""
        if not self.near.size:
            return 1.0
        labels = logits.argmax(axis=1)
        shares = np.bincount(labels) / len(labels)
        return float((np.mean(labels[self.near] != labels[:, None]) + CUT_FLOOR) / (1 - shares @ shares + CUT_FLOOR))


def by_depth(depth: float, table: Mapping[int, tuple[float, ...]]) -> np.ndarray:
    """Constants that depend on the labels a class, interpolated in their logarithm."""
    places = np.log(list(table))
    return np.array([np.interp(np.log(depth), places, column) for column in zip(*table.values(), strict=True)])


def draw_sample(
    graph: Graph,
    nodes: np.ndarray,
    y: np.ndarray,
    classes: int,
    reached: np.ndarray,
    rng: np.random.Generator,
    groups: np.ndarray | None = None,
) -> Sample:
    """The sample for labels `y` at `nodes`. The pool is drawn from the other nodes that are `reached` (n,)."""
    free = reached.copy()
    free[nodes] = False
    size = np.clip(POOL_PER_LABEL * len(y) * (classes < 5), POOL_ROWS, MOST_POOL_ROWS)
    pool = rng.permutation(np.flatnonzero(free))[:size]
    rows = graph.atlas.rows(np.concatenate([nodes, pool]))
    enough = len(pool) > 2 * CUT_NEIGHBOURS
    near = exact(rows.Z[len(y) :], CUT_NEIGHBOURS)[0] if enough else np.empty((len(pool), 0), np.int32)
    return Sample(
        rows,
        y,
        classes,
        deal(y, FOLDS, rng, groups),
        np.bincount(graph.node)[pool],
        near,
        _formless(rows.Z[len(y) :], graph.atlas.lift, rng),
    )


def _formless(Z: np.ndarray, lift: float, rng: np.random.Generator) -> bool:
    if len(Z) < LEAST_FORM_ROWS:
        return False
    rows = off_sphere(Z[:FORM_ROWS], lift)
    # Cosine has made every row one length, which shuffled rows must be too.
    real, shuffled = (some if lift else unit(some) for some in (rows.copy(), rng.permuted(rows, axis=0)))
    near, far = (np.log(exact(some, 5)[1][:, -1] + 1e-9).mean() for some in (real, shuffled))
    return bool((far - near) * rows.shape[1] < FORMLESS)


def deal(y: np.ndarray, folds: int, rng: np.random.Generator, groups: np.ndarray | None = None) -> np.ndarray:
    """A fold (n,) for each label, with classes spread evenly and `groups` kept whole, numbered from 0 without gaps.

    Labels that a fold could not hold out without losing their whole class get -1.
    """
    unit = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
    kind = np.zeros(unit.max(initial=-1) + 1, int)
    kind[unit] = y
    turn = np.empty(len(kind), int)
    turn[np.lexsort((rng.random(len(kind)), kind))] = np.arange(len(kind)) % folds
    fold = turn[unit]
    spread = np.bincount(np.unique(y * folds + fold) // folds, minlength=1)
    fold[spread[y] < 2] = -1
    fold[fold >= 0] = np.unique(fold[fold >= 0], return_inverse=True)[1]
    return fold
