"""The feature space: one transform for labelled, unlabelled and new rows, fitted without labels."""

import mmap
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from bnm.graph.copies import digest
from bnm.graph.scaling import Scaling, fit_scaling, unit
from bnm.graph.threads import blocks, in_parallel
from bnm.progress import Progress, silent

DIMENSIONS = 128
# Each principal axis is scaled by its variance to this power: a quarter of the way to whitening.
WHITENING = -1 / 8
# Rows enough to fix 128 principal axes, and a column's median and spread.
SAMPLE_ROWS = 16_000
SCALING_ROWS = 4_000
SCALING_VALUES = 2**21
# With more columns than this, a randomised SVD is quicker than the covariance matrix, and sparse rows stay sparse.
DENSE_COLUMNS = 1_024
# A table's rows, at a mean square length of 1, are lifted this far along one more axis before they are made unit
# length. Outliers are drawn in, as with cosine, yet rows near the centre stay together.
LIFT = 0.7
OUTLIER = 3
# An axis with less than this share of the largest variance is rounding noise.
RANK_TOLERANCE = 1e-7
BLOCK_VALUES = 2**19


@dataclass(frozen=True)
class Projection:
    """z = unit([x @ axes - offset, lift])."""

    axes: np.ndarray  # (d, r) float32
    offset: np.ndarray  # (r,) float32
    lift: float

    @classmethod
    def of(cls, sample: np.ndarray, axes: np.ndarray, lift: float) -> "Projection":
        """The projection on `axes` that centres `sample` (n, d) and gives it a mean square length of 1."""
        rows = sample @ axes.astype(np.float32)
        offset = rows.mean(axis=0)
        size = float(np.sqrt(np.mean((rows - offset) ** 2) * rows.shape[1])) or 1.0
        return cls((axes / size).astype(np.float32), offset / size, lift)

    def __call__(self, X: Any) -> np.ndarray:
        return on_sphere(X @ self.axes - self.offset, self.lift)


@dataclass(frozen=True)
class Placed:
    """Rows in the feature space."""

    Z: np.ndarray  # (n, r) float32, unit length
    length: np.ndarray  # (n,) before any squashing: tells a zero row, and one far beyond the fitted data
    hashes: np.ndarray  # (n,) uint64, equal for copies


@dataclass(frozen=True)
class Space:
    scaling: Scaling
    projection: Projection
    columns: np.ndarray | None = None  # for wide sparse data, the columns in use

    def place(self, X: Any, progress: Progress = silent) -> Placed:
        """Dense, memory-mapped or CSR rows (n, d) in this space, a block at a time."""
        n = X.shape[0]
        Z = np.empty((n, self.projection.axes.shape[1] + bool(self.projection.lift)), np.float32)
        length, hashes = np.empty(n, np.float32), np.empty(n, np.uint64)

        def fill(block: slice) -> None:
            rows, length[block] = _scaled(X[block], self.scaling, self.columns)
            Z[block], hashes[block] = self.projection(rows), digest(rows)

        step = SAMPLE_ROWS if sp.issparse(X) and self.columns is not None else BLOCK_VALUES // X.shape[1] + 1
        in_parallel(fill, blocks(n, step), lambda done, total: progress("Projecting", done, total))
        _release(X)
        return Placed(Z, length, hashes)


def _release(X: Any) -> None:
    """Give back the memory that reading a mapped file took. Its pages stay in the system's cache."""
    if isinstance(X, np.memmap) and X.mode == "r" and isinstance(X.base, mmap.mmap) and hasattr(X.base, "madvise"):
        X.base.madvise(mmap.MADV_DONTNEED)


def on_sphere(rows: np.ndarray, lift: float) -> np.ndarray:
    """Rows (n, r) at unit length, after one more column of `lift` if that is not zero. May overwrite `rows`."""
    return unit(np.hstack([rows, np.full((len(rows), 1), lift, np.float32)]) if lift else rows)


def off_sphere(Z: np.ndarray, lift: float) -> np.ndarray:
    """Undo the lift, so that a row's distance from the centre counts in full, up to that of a plain outlier."""
    return Z[:, :-1] * (lift / np.maximum(Z[:, -1:], lift / OUTLIER)) if lift else Z


def fit_space(
    X: Any, rows: np.ndarray, rng: np.random.Generator, kind: str | None = None, plain: bool = False
) -> Space:
    """Fit the space on `X[rows]`. `plain` is the classic one: no whitening, no lift, no squashing of outliers."""
    sample = X[np.sort(rng.permutation(rows)[:SAMPLE_ROWS])]
    columns = None
    if sp.issparse(X) and X.shape[1] > DENSE_COLUMNS:
        columns = np.unique(sample.indices) if sample.nnz else np.zeros(1, np.intp)
        scaling = fit_scaling(np.array([[abs(sample).max()]]), "embedding")
    else:
        few = sample[:: -(-sample.shape[0] // min(SCALING_ROWS, SCALING_VALUES // X.shape[1] + 100))]
        scaling = fit_scaling(_dense(few), kind)
        if plain:
            scaling = _plain(scaling, _dense(sample))
    scaled = _scaled(sample, scaling, columns)[0]
    axes, variances = _principal_axes(scaled, rng)
    if not plain:
        axes = axes * variances**WHITENING
    return Space(scaling, Projection.of(scaled, axes, 0 if plain or scaling.by_cosine else LIFT), columns)


def _plain(scaling: Scaling, sample: np.ndarray) -> Scaling:
    if scaling.kind != "table":
        return Scaling("embedding" if scaling.by_cosine else "scaled", scaling.centre, scaling.spread, scaling.gain)
    spread = sample.std(axis=0, dtype=np.float64)
    return Scaling("scaled", sample.mean(axis=0, dtype=np.float64), np.where(spread > 0, spread, np.inf), scaling.gain)


def _dense(X: Any) -> np.ndarray:
    return X.toarray() if sp.issparse(X) else np.asarray(X)


def _scaled(X: Any, scaling: Scaling, columns: np.ndarray | None) -> tuple[Any, np.ndarray]:
    if columns is None:
        return scaling.apply(_dense(X))
    rows = sp.csr_array(X[:, columns]).astype(np.float64) / scaling.spread[0]
    length = np.sqrt(rows.multiply(rows).sum(axis=1))
    return (sp.diags_array(1 / np.where(length > 0, length, 1)) @ rows).astype(np.float32), length


def _principal_axes(rows: Any, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The leading axes (d, r) of rows (n, d), and the variances (r,) along them."""
    basis = None
    if rows.shape[1] > DENSE_COLUMNS or sp.issparse(rows):
        from sklearn.utils.extmath import randomized_svd

        # One axis more, since the mean takes one.
        rank = min(DIMENSIONS + 1, *rows.shape)
        basis = randomized_svd(rows, rank, n_iter=3, random_state=int(rng.integers(2**31)))[2].T
        rows = rows @ basis
    centred = rows - rows.mean(axis=0)
    parts = in_parallel(lambda block: centred[block].T @ centred[block], blocks(len(rows), SAMPLE_ROWS // 4))
    variances, axes = np.linalg.eigh(np.sum(parts, axis=0, dtype=np.float64) / len(rows))
    rank = int(np.clip((variances > RANK_TOLERANCE * variances[-1]).sum(), 1, DIMENSIONS))
    variances, axes = np.maximum(variances[::-1][:rank], np.finfo(np.float32).tiny), axes[:, ::-1][:, :rank]
    return (axes if basis is None else basis @ axes.astype(np.float32)), variances
