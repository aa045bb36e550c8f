"""Sorts what a user passes into bare numbers or a `Table`, whichever library it came from."""

import math
import re
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Number
from pathlib import PurePath
from typing import Any

import numpy as np
from scipy import sparse

from bnm.encode.cells import Column
from bnm.errors import InputError, first_few

# A frame this small is converted in one call, since a call for each column would take longer than its cells do.
SMALL_CELLS = 2**18
# As pandas and polars name them.
PLAIN_NUMBER = re.compile(r"(?i)(u?int|float)(8|16|32|64)")


@dataclass(frozen=True)
class Table:
    """Named columns, converted one at a time so that a wide frame is never held twice."""

    name: str
    n_rows: int
    columns: Mapping[str, Callable[[], tuple[np.ndarray, bool]]]
    """For each name, a function that gives the cells, and whether their type declares them categories."""
    bare: bool = False
    """Whether this is a plain list, whose one column has no name of the user's."""
    matrix: np.ndarray | None = None
    """All the columns side by side, if the table is small and holds only finite numbers."""

    def __getitem__(self, column: str) -> Column:
        # "X" would mean nothing to someone who named a file.
        where = self.name if self.bare else f"Column {column!r}" + f" of {self.name}" * (self.name != "X")
        return Column(column, where, *self.columns[column]())


def read_input(X: Any, name: str) -> Any:
    """A `Table`, or else an array or sparse matrix that is yet to be checked."""
    if sparse.issparse(X):
        return X
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(X.mask, np.nan, X.data) if np.ma.is_masked(X) else X.data
    if not isinstance(X, np.ndarray | list | tuple):
        if (frame := as_frame(X, name)) is not None:
            return _frame_table(frame, name) if hasattr(frame, "columns") else read_input(_cells(frame)[0], name)
        if not hasattr(X, "__array__"):
            raise InputError(
                f"{name} must be an array, a sparse matrix, a pandas or polars data frame, or a list of texts or "
                f"picture paths, not {type(X).__name__}."
            )
        X = np.asarray(X)
    if isinstance(X, np.ndarray) and (X.ndim != 1 or X.dtype.kind not in "OUTS"):
        return np.asarray(X) if isinstance(X, np.matrix) else X
    if len(X) and not all(isinstance(item, Number) for item in X):
        cells = _objects(X)
        first = next((cell for cell in cells if cell is not None), "")
        if not isinstance(first, str | PurePath | Number | list | tuple | np.ndarray):
            raise InputError(
                f"{name} is a list of {type(first).__name__} objects. Pass strings, picture paths or a data frame."
            )
        if isinstance(X, np.ndarray) or not isinstance(first, list | tuple | np.ndarray):
            return Table(name, len(X), {name: _getter(cells)}, bare=True)
    try:
        return np.array(list(X)) if len(X) else np.empty((0, 0))
    except ValueError:
        raise InputError(f"The rows of {name} differ in length. Give every row the same number of values.") from None


def as_frame(X: Any, name: str) -> Any:
    """`X` as a narwhals frame or series, or None if it is neither."""
    if "pandas" not in sys.modules and "polars" not in sys.modules:
        return None
    import narwhals.stable.v2 as nw

    if nw.dependencies.is_polars_lazyframe(X):
        raise InputError(f"{name} is a lazy frame. Call .collect() on it first.")
    if nw.dependencies.is_pandas_dataframe(X):
        repeated = [column for column, count in Counter(map(str, X.columns)).items() if count > 1]
        if repeated:
            raise InputError(f"{name} has more than one column named {first_few(repeated)}. Rename or drop them.")
    frame = nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame | nw.Series) else None


def matrix_table(X: np.ndarray, names: Sequence[str], name: str) -> Table:
    """An array's columns under the given names."""
    return Table(name, len(X), {column: _getter(X[:, j]) for j, column in enumerate(names)})


def _getter(values: np.ndarray) -> Callable[[], tuple[np.ndarray, bool]]:
    return lambda: (values, False)


def _frame_table(frame: Any, name: str) -> Table:
    if 0 in frame.shape:
        raise InputError(f"{name} is empty: its shape is {frame.shape}. Pass at least one row and one feature column.")

    def getter(column: Any) -> Callable[[], tuple[np.ndarray, bool]]:
        return lambda: _cells(frame.get_column(column))

    return Table(name, len(frame), {str(column): getter(column) for column in frame.columns}, matrix=_small(frame))


def _small(frame: Any) -> np.ndarray | None:
    native = frame.to_native()
    types = set(getattr(native, "dtypes", [None]))
    if math.prod(frame.shape) > SMALL_CELLS or not all(PLAIN_NUMBER.fullmatch(str(dtype)) for dtype in types):
        return None
    matrix = native.to_numpy()
    return matrix if matrix.dtype.kind in "iuf" and np.isfinite(matrix).all() else None


def _cells(series: Any) -> tuple[np.ndarray, bool]:
    import narwhals.stable.v2 as nw

    if series.dtype == nw.Struct:
        raise InputError(f"Column {series.name!r} holds records. Give their fields columns of their own, or ignore it.")
    categorical = series.dtype in (nw.Categorical, nw.Enum)
    # to_numpy would pad every string to the length of the longest, and has no type for JSON's widest integers.
    one_by_one = categorical or series.dtype == nw.String or "Int128" in str(series.dtype)
    values = _objects(series.to_list()) if one_by_one else series.to_numpy()
    if values.dtype.kind == "O":
        values = np.where(series.is_null().to_numpy(), np.array(None), values)
    return values, categorical


def _objects(items: Any) -> np.ndarray:
    """A flat object array, with None for each library's mark of a missing value."""
    pandas_na = getattr(sys.modules.get("pandas"), "NA", None)
    cells = (None if item is pandas_na or (isinstance(item, float) and item != item) else item for item in items)
    return np.fromiter(cells, object, len(items))
