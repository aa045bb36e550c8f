"""Checks on bare numbers, which are passed on as they came."""

from typing import Any

import numpy as np
from scipy import sparse

from bnm.errors import InputError, first_few
from bnm.graph.threads import blocks, in_parallel

# Cells scanned at a time: the mask stays in the processor's cache, and a memory map is never loaded whole.
SCAN_CELLS = 1 << 20
# 16 times the default of scikit-learn's HashingVectorizer. A sparse matrix can claim any width at no cost.
MOST_FEATURES = 2**24


def checked_matrix(X: Any, name: str) -> Any:
    """`X` as a finite, real (n, d) array or CSR matrix, with no copy unless it holds objects or is not CSR."""
    if X.ndim != 2:
        mend = "Reshape your data: X.reshape(-1, 1) is one column" if X.ndim < 2 else "Use X.reshape(len(X), -1)"
        raise InputError(f"{name} must have one row for each item, in 2 dimensions, but has shape {X.shape}. {mend}.")
    if 0 in X.shape:
        raise InputError(f"{name} is empty: its shape is {X.shape}. Pass at least one row and one column.")
    if X.shape[1] > MOST_FEATURES:
        raise InputError(
            f"{name} has {X.shape[1]:,} features, and the limit is {MOST_FEATURES:,}. Hash or select fewer, or "
            "transpose it if it has a column for each item."
        )
    if X.dtype.kind == "c":
        raise InputError(f"{name} holds complex numbers. Pass the real and imaginary parts as separate columns.")
    if X.dtype.kind not in "biufO":
        raise _not_numbers(name, X.dtype)
    if X.dtype.kind == "O":
        try:
            X = X.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise _not_numbers(name, error) from None
    if sparse.issparse(X):
        X = X.tocsr()
    if X.dtype.kind == "f" and len(_rows_where(X, lambda block: ~np.isfinite(block))):
        refuse_infinite(X, name)
        raise InputError(
            f"{name} has NaN in rows {first_few(_rows_where(X, np.isnan).tolist())}. "
            "Fill or drop them, or pass a data frame, where missing cells are handled."
        )
    return X


def refuse_infinite(values: Any, where: str) -> None:
    """Raise if any row of `values`, (n,) or (n, d), holds an infinite value."""
    rows = _rows_where(values, np.isinf)
    if len(rows):
        raise InputError(
            f"{where} has infinite values in rows {first_few(rows.tolist())}. Replace them, or drop those rows."
        )


def _rows_where(X: Any, test: Any) -> np.ndarray:
    if sparse.issparse(X):
        return np.unique(np.searchsorted(X.indptr, _rows_where(X.data, test), side="right") - 1)
    step = max(1, SCAN_CELLS // (X.shape[1] if X.ndim == 2 else 1))

    def scan(block: slice) -> np.ndarray:
        bad = test(X[block])
        return block.start + np.flatnonzero(bad.reshape(len(bad), -1).any(axis=1) if bad.any() else ())

    return np.concatenate([np.empty(0, np.intp), *in_parallel(scan, blocks(len(X), step))])


def _not_numbers(name: str, found: object) -> InputError:
    return InputError(
        f"{name} must hold numbers ({found}). Pass mixed columns as a data frame, and texts or paths as a flat list."
    )
