"""Decides what kind of numbers a matrix holds, and puts its columns or rows on one scale."""

from dataclasses import dataclass

import numpy as np

# "embedding": compared by cosine. "counts": pixels or frequencies, compared by the cosine of their square roots.
# "table": columns in units of their own. "scaled": already weighed against each other, and left so.
KINDS = ("embedding", "counts", "table", "scaled")
# Fewer columns than this are read as a table, whatever they hold: cosine needs many to mean much.
WIDE = 48
# An embedding's widest column spreads at most this many times as much as its median one; a table's often 1,000 times.
COLUMN_RATIO = 10
# An embedding's long rows are at most this many times as long as its short ones. Beyond it, length carries meaning.
LENGTH_RATIO = 4
# A gap this many standard deviations wide parts a continuous column into clusters.
GAP = 0.5
# A column is continuous if this share of its values is distinct.
CONTINUOUS = 0.9
# The ratio of a column's spread to the spread inside its clusters that standardising may cost without harm.
HARMLESS_SQUEEZE = 3


@dataclass(frozen=True)
class Scaling:
    """A table's column x becomes `asinh((x - centre) / spread) * gain`; other kinds have no use for `gain`."""

    kind: str
    centre: np.ndarray  # (d,) float64
    spread: np.ndarray  # (d,) float64
    gain: np.ndarray  # (d,) float32

    @property
    def by_cosine(self) -> bool:
        return self.kind in ("embedding", "counts")

    def apply(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """New float32 rows (n, d), and each row's length (n,) before anything was squashed."""
        with np.errstate(over="ignore", invalid="ignore"):
            if self.by_cosine:
                rows = np.divide(X, self.spread[0], dtype=np.promote_types(X.dtype, np.float32))
            else:
                rows = (X - self.centre) / self.spread
            rows = np.ascontiguousarray(rows, np.float32)
            length = np.sqrt(np.einsum("nd,nd->n", rows, rows))
        if not np.isfinite(length).all():
            rows[~np.isfinite(length)] = 0
        if self.kind == "table":
            return np.arcsinh(rows, out=rows) * self.gain, length
        if self.kind == "counts":
            return unit(np.copysign(np.sqrt(np.abs(rows)), rows)), length
        if self.kind == "embedding":
            rows /= np.maximum(length, np.finfo(np.float32).tiny)[:, None]
        return rows, length


def unit(rows: np.ndarray) -> np.ndarray:
    """Scale rows (n, d) to length 1, in place. A zero row stays zero."""
    rows /= np.maximum(np.sqrt(np.einsum("nd,nd->n", rows, rows)), np.finfo(np.float32).tiny)[:, None]
    return rows


def fit_scaling(sample: np.ndarray, kind: str | None = None) -> Scaling:
    """The scaling that suits rows like `sample` (n, d). Multiplying all values by a constant changes no result."""
    X = np.asarray(sample, np.float64)
    size = np.abs(X).max() or 1.0
    kind = kind or _guess_kind(X / size)
    d = X.shape[1]
    if kind in ("embedding", "counts"):
        return Scaling(kind, np.zeros(d), np.full(d, size), np.ones(d, np.float32))
    if kind == "scaled":
        return Scaling(kind, X.mean(axis=0), np.full(d, size), np.ones(d, np.float32))
    centre = np.median(X, axis=0)
    spread = np.abs(X - centre).mean(axis=0)
    # A column that is constant in the sample says nothing, and an infinite spread makes it zero.
    spread[spread == 0] = np.inf
    tamed = np.arcsinh((X - centre) / spread)
    gain = 1 / np.where(np.isfinite(spread), tamed.std(axis=0), 1)
    return Scaling(kind, centre, spread, (gain * _cluster_gain(tamed * gain)).astype(np.float32))


def _guess_kind(X: np.ndarray) -> str:
    if X.shape[1] < WIDE or not X.any():
        return "table"
    if X.min() >= 0:
        peaks = X.max(axis=0)
        return "counts" if peaks.max() <= COLUMN_RATIO * np.median(peaks[peaks > 0]) else "table"
    spreads, lengths = X.std(axis=0), np.linalg.norm(X, axis=1)
    short, long = np.quantile(lengths[lengths > 0], [0.05, 0.95])
    alike = spreads.max() <= COLUMN_RATIO * np.median(spreads) and long <= LENGTH_RATIO * short
    return "embedding" if alike else "table"


def _cluster_gain(standard: np.ndarray) -> np.ndarray:
    """Extra weight (d,) for continuous columns that fall into far-apart clusters.

    Standardising shrinks such a column's gaps to about 2, which the noise of a dozen other columns would bridge.
    """
    n, d = standard.shape
    ranked = np.sort(standard, axis=0)
    steps = np.diff(ranked, axis=0)
    gain = np.ones(d)
    for column in np.flatnonzero((steps > GAP).any(axis=0) & ((steps > 0).sum(axis=0) >= CONTINUOUS * n)):
        parts = np.split(ranked[:, column], np.flatnonzero(steps[:, column] > GAP) + 1)
        inside = np.sqrt(sum(part.var() * len(part) for part in parts) / n)
        gain[column] = np.clip(1 / (HARMLESS_SQUEEZE * inside + 1e-9), 1, np.sqrt(d))
    return gain
