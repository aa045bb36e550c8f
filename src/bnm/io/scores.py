"""An existing model's probabilities or logits, from a file."""

from pathlib import Path

import numpy as np
import polars as pl

from bnm.errors import InputError, first_few
from bnm.io.arrays import NUMERIC_KINDS, load_npy
from bnm.io.cells import rows_where, typed
from bnm.io.dataset import distinct_ids
from bnm.io.header import UNNAMED, find_column
from bnm.io.label_files import positions_of
from bnm.io.options import ReadOptions
from bnm.io.tables import file_format, read_table


def read_scores(
    path: str | Path, ids: pl.Series, options: ReadOptions | None = None
) -> tuple[np.ndarray, list[str] | None]:
    """The (len(ids), classes) matrix in the order of `ids`, and its columns' names if it has any.

    Rows are matched by the file's id column, or else by position. Minus infinity, the log of zero, is allowed.
    """
    path = Path(path)
    if file_format(path) == "npy":
        matrix, names = load_npy(path), None
    else:
        matrix, names = _read_score_table(path, pl.Series(ids, dtype=pl.String), options or ReadOptions())
    if matrix.ndim != 2 or len(matrix) != len(ids) or matrix.shape[1] < 2 or matrix.dtype.kind not in NUMERIC_KINDS:
        raise InputError(
            f"--scores: {path} must hold numbers in {len(ids):,} rows and one column for each class, but holds "
            f"{matrix.dtype} of shape {matrix.shape}."
        )
    bad = pl.Series((np.isnan(matrix) | np.isposinf(matrix)).any(axis=1))
    if bad.any():
        raise InputError(f"--scores: {path} has empty, NaN or infinite scores for the data's {rows_where(bad)}.")
    return matrix, names


def _is_words(column: pl.Series) -> bool:
    return 2 * column.cast(pl.Float64, strict=False).count() < column.count()


def _read_score_table(path: Path, ids: pl.Series, options: ReadOptions) -> tuple[np.ndarray, list[str] | None]:
    plain = ReadOptions(id=options.id, encoding=options.other_encoding, decimal=options.decimal)
    table = read_table(path, plain)
    key = find_column(table.frame.columns, "id", options.id, path.name, required=False)
    names = [name for name in table.frame.columns if name != key and not UNNAMED.fullmatch(name)]
    frame = typed(table.frame.select(names), plain, table.separator)[0]
    # Scores are often saved beside the text or the predicted class.
    words = [column.name for column in frame if column.dtype == pl.String and _is_words(column)]
    if frame.width - len(words) > 1:
        frame = frame.drop(words)
    names = frame.columns
    if wrong := [name for name, dtype in frame.schema.items() if not dtype.is_numeric()]:
        raise InputError(f"--scores: {path} must hold a number for each class, but has none in {first_few(wrong)}.")
    if key:
        rows = positions_of(ids, distinct_ids(table.frame[key], path.name))
        if rows.has_nulls():
            raise InputError(
                f"--scores: {path} lacks the ids {first_few(ids.filter(rows.is_null()), rows.null_count())}."
            )
        frame = frame[rows]
    unnamed = names in ([f"column_{i + first}" for i in range(len(names))] for first in (0, 1))
    return frame.cast(pl.Float64).to_numpy(), None if unnamed else names
