"""Inputs of awkward shapes, at any size, for `benchmarks.wide`. No constant of BNM was chosen on them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.large_inputs import grow
from benchmarks.protocols import fresh_draw
from benchmarks.speed import LABELS_PER_CLASS
from bnm.graph.exact import exact


@dataclass(frozen=True)
class Input:
    X: Any
    truth: np.ndarray
    labelled: np.ndarray

    @classmethod
    def of(cls, X: Any, truth: np.ndarray) -> "Input":
        truth = np.unique(truth, return_inverse=True)[1]
        return cls(X, truth, fresh_draw(truth, LABELS_PER_CLASS, np.random.default_rng(0)))

    @property
    def y(self) -> np.ndarray:
        y = np.full(len(self.truth), -1)
        y[self.labelled] = self.truth[self.labelled]
        return y


def narrow_table(folder: Path, rows: int) -> Input:
    """Four jittered bands of the satellite set, with a category and a date that mean nothing."""
    rng = np.random.default_rng(0)
    with np.load(folder / "sets" / "satellite.npz") as data:
        picked = rng.integers(len(data["y"]), size=rows)
        bands, truth = data["X"][picked, 16:20] + rng.normal(size=(rows, 4)), data["y"][picked]
    days = np.datetime64("2024-01-01") + rng.integers(365, size=rows)
    return Input.of(pl.DataFrame(bands).with_columns(site=rng.choice(list("abcde"), rows), day=days), truth)


def sparse_text(folder: Path, rows: int) -> Input:
    """Each row is the sum of two news items of one class, as TF-IDF."""
    texts, rng = pl.read_csv(folder / "text" / "agnews.csv.gz").sort("label"), np.random.default_rng(0)
    words = sp.csr_array(TfidfVectorizer(dtype=np.float32).fit_transform(texts["text"]))
    _, starts, sizes = np.unique(texts["label"], return_index=True, return_counts=True)
    truth = rng.integers(len(sizes), size=rows)
    first, second = starts[truth] + rng.integers(sizes[truth], size=(2, rows))
    return Input.of(words[first] + words[second], truth)


def many_classes(folder: Path, rows: int) -> Input:
    """A class for each 200 rows, so 1,000 at 200,000: the nearest of that many rows."""
    X = grow(folder, rows)[0]
    return Input.of(X, exact(X[: rows // 200], 1, X)[0][:, 0])


def many_labels(folder: Path, rows: int) -> Input:
    """A quarter of the rows are labelled, so 50,000 of 200,000."""
    return Input(*grow(folder, rows), np.arange(rows // 4))


def half_duplicates(folder: Path, rows: int) -> Input:
    """Half the rows are copies, and half of those copy one row."""
    (X, truth), rng = grow(folder, rows // 2), np.random.default_rng(0)
    copied = rng.integers(len(X), size=rows - len(X)) * (np.arange(rows - len(X)) % 2)
    picked = rng.permutation(np.concatenate([np.arange(len(X)), copied]))
    return Input.of(X[picked], truth[picked])


SHAPES: dict[str, Callable[[Path, int], Input]] = {
    shape.__name__: shape for shape in (narrow_table, sparse_text, many_classes, many_labels, half_duplicates)
}
