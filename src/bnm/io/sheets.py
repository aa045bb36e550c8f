"""Sheets of rows for a person to label."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from bnm.errors import InputError
from bnm.io.dataset import Dataset
from bnm.io.label_files import REASON, positions_of, read_entries
from bnm.io.options import ReadOptions
from bnm.io.write import check_table_out, write_table

# A data column of such a name would make the sheet read as something else, so it is renamed.
RESERVED = ("id", "label", "confidence", "status", "weight")


def check_sheet_out(path: Path, inputs: Iterable[Path] = (), flag: str = "--out") -> None:
    check_table_out(path, inputs)
    if path.exists():
        raise InputError(f"{path} exists, and may hold labels. Choose another {flag}, or delete it.")


def write_sheet(path: Path, ids: Sequence[str], dataset: Dataset | None, reasons: Sequence[str] | None = None) -> None:
    """Write the rows `ids` with an empty label column, and the cells that a person needs to label them."""
    check_sheet_out(path)
    key, label = (dataset.id_column, dataset.label_column) if dataset else (None, None)
    sheet = (
        pl.Series(key or "id", ids, pl.String).to_frame().with_columns(pl.lit(None, pl.String).alias(label or "label"))
    )
    if dataset is not None:
        rows = positions_of(sheet.to_series(), dataset.ids)
        if rows.has_nulls():
            absent = ids[rows.is_null().arg_true()[0]]
            raise InputError(f"The data has no row with the id {absent!r}. Pass the data that the run was made from.")
        cells = dataset.identity.cells
        for column in cells if cells is not None else ():
            if not column.dtype.is_nested() and column.dtype != pl.Binary:
                name = f"data_{column.name}" if column.name.casefold() in RESERVED else column.name
                sheet = sheet.with_columns(column.gather(rows).alias(name))
    write_table(sheet if reasons is None else sheet.with_columns(pl.Series(REASON, reasons)), path)


def read_sheet(path: Path, ids: pl.Series, options: ReadOptions) -> dict[int, str | None]:
    """The label of each row on the sheet by its position among `ids`, with None where it is empty."""
    entries = read_entries(path, ids, options, []).sort(pl.col("label").is_not_null(), maintain_order=True)
    return dict(entries.select("row", "label").rows())
