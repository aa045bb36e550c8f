"""Nearest neighbours."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bnm.graph.exact import exact
from bnm.progress import Progress, silent


@dataclass(frozen=True)
class Index:
    """What `query` needs beside the fitted rows."""

    order: np.ndarray

    def arrays(self) -> dict[str, np.ndarray]:
        return dict(vars(self))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Index":
        return cls(arrays["order"])


@dataclass(frozen=True)
class Neighbors:
    ids: np.ndarray
    distances: np.ndarray
    order: np.ndarray
    index: Index


def search(Z: np.ndarray, k: int, rng: np.random.Generator, progress: Progress = silent) -> Neighbors:
    order = np.arange(len(Z), dtype=np.int32)
    return Neighbors(*exact(Z, k), order, Index(order))


def query(index: Index, Z: np.ndarray, Q: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    return exact(Z, k, Q)
