"""The benchmark sets, and the ways in which their labels are drawn."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

DRAWS = 5
# `corner`: clusters in a class, labels drawn from one of them, and the least size of a class.
CORNERS, CORNER_LABELS, CORNER_ROWS = 5, 16, 300
# `rare`: labelled positives and negatives, and the negatives for each positive in the pool.
RARE_POSITIVES, RARE_NEGATIVES, RARE_ODDS = 43, 300, 200
RARE_SETS = ("cifar10", "fashion", "thucnews", "stackoverflow", "agnews", "letter", "satellite")
FLIPPED = 0.1


@dataclass(frozen=True)
class Set:
    name: str
    X: np.ndarray
    y: np.ndarray
    kind: str
    draws: dict[int, np.ndarray]


@dataclass(frozen=True)
class Task:
    """`given` is -1 for an unlabelled row, and `truth` is -2 for a row of no class."""

    X: np.ndarray
    truth: np.ndarray
    given: np.ndarray
    variant: str = ""

    @property
    def pool(self) -> np.ndarray:
        return self.given < 0


def load_sets(folder: str | Path, names: list[str] | None = None) -> Iterator[Set]:
    for path in sorted((Path(folder) / "sets").glob("*.npz")):
        if not names or path.stem in names:
            with np.load(path) as data:
                draws = {size: data[f"draws_{size}"] for size in (1, 4, 16)}
                yield Set(path.stem, data["X"].astype(np.float32), data["y"].astype(int), str(data["kind"]), draws)


def reveal(X: np.ndarray, y: np.ndarray, rows: np.ndarray) -> Task:
    given = np.full(len(y), -1)
    given[rows] = y[rows]
    return Task(X, y, given)


def fresh_draw(y: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """`size` rows of each class, or half of a small one."""
    classes = [np.flatnonzero(y == label) for label in np.unique(y)]
    return np.concatenate([rng.choice(rows, min(size, max(len(rows) // 2, 1)), replace=False) for rows in classes])


def tasks(data: Set, protocol: str, folder: str | Path = "", draws: int = DRAWS, seed: int = 0) -> Iterator[Task]:
    """The tasks of a protocol on one set; none if it does not apply. `fresh_M` is `given_M` on new draws."""
    kind, _, size = protocol.partition("_")
    X, y = data.X, data.y
    for draw in range(draws):
        rng = np.random.default_rng([seed, draw])
        if kind == "given":
            yield reveal(X, y, data.draws[int(size)][draw])
        elif kind == "fresh":
            yield reveal(X, y, fresh_draw(y, int(size), rng))
        elif kind == "random" and int(size) < len(y):
            yield reveal(X, y, rng.permutation(len(y))[: int(size)])
        elif kind == "flipped":
            yield _flipped(reveal(X, y, data.draws[16][draw]), rng)
        elif kind == "corner" and np.bincount(y).min() >= CORNER_ROWS:
            yield reveal(X, y, np.concatenate([_corner(data, label, rng) for label in np.unique(y)]))
        elif kind == "rare":
            for label in (0, 1) if data.name in RARE_SETS else (1,) if data.name == "sms_spam" else ():
                yield replace(_rare(X, y == label, rng), variant=f" {label}")
        elif kind == "outside" and data.name == "clinc150":
            with np.load(Path(folder) / "clinc_out_of_scope.npz") as extra:
                strays = extra["X"].astype(np.float32)
            yield reveal(np.vstack([X, strays]), np.concatenate([y, np.full(len(strays), -2)]), data.draws[4][draw])


def _flipped(task: Task, rng: np.random.Generator) -> Task:
    given, labelled, classes = task.given.copy(), np.flatnonzero(~task.pool), task.truth.max() + 1
    rows = rng.choice(labelled, round(FLIPPED * len(labelled)), replace=False)
    given[rows] = (given[rows] + rng.integers(1, classes, len(rows))) % classes
    return Task(task.X, task.truth, given)


def _corner(data: Set, label: int, rng: np.random.Generator) -> np.ndarray:
    from sklearn.cluster import KMeans

    from benchmarks.peers import scaled

    rows = np.flatnonzero(data.y == label)
    cluster = KMeans(CORNERS, n_init=1, random_state=int(rng.integers(2**31))).fit_predict(
        scaled(data.X, data.kind)[rows]
    )
    chosen = rng.choice(np.flatnonzero(np.bincount(cluster) >= CORNER_LABELS))
    return rng.choice(rows[cluster == chosen], CORNER_LABELS, replace=False)


def _rare(X: np.ndarray, positive: np.ndarray, rng: np.random.Generator) -> Task:
    yes, no = rng.permutation(np.flatnonzero(positive)), rng.permutation(np.flatnonzero(~positive))
    hidden = (len(no) - RARE_NEGATIVES) // RARE_ODDS
    labelled = np.concatenate([yes[:RARE_POSITIVES], no[:RARE_NEGATIVES]])
    rows = np.concatenate([labelled, yes[RARE_POSITIVES : RARE_POSITIVES + hidden], no[RARE_NEGATIVES:]])
    order = rng.permutation(len(rows))
    return reveal(X[rows[order]], positive[rows[order]].astype(int), np.flatnonzero(order < len(labelled)))
