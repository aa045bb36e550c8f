"""Tables written in the format that their name announces."""

import codecs
import gzip
import io
import json
import traceback
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from bnm.errors import InputError
from bnm.io.atomic import check_file_out, refuse_input, writing
from bnm.io.dataset import Dataset
from bnm.io.excel import write_sheet
from bnm.io.formulas import escape
from bnm.io.label_files import OWN_PREFIX
from bnm.io.tables import file_format

# gzip's own default. Python's, 9, takes several times as long for a file that is hardly smaller.
GZIP_LEVEL = 6


def check_table_out(path: str | Path, inputs: Iterable[str | Path] = ()) -> None:
    """Raise unless `path` names a format that can be written, and none of the `inputs`."""
    path = Path(path)
    check_file_out(path)
    refuse_input(path, inputs)
    if file_format(path) not in ("csv", "tsv", "json", "jsonl", "parquet") and path.suffix.lower() != ".xlsx":
        raise InputError(
            f"Cannot write {path}: its name must end in .csv, .tsv, .json or .jsonl (each may have .gz after it), "
            ".parquet or .xlsx."
        )


def write_table(frame: pl.DataFrame, path: str | Path, *, separator: str = ",") -> None:
    """Write `frame`, whole or not at all. `separator` is for a .csv file; with `;`, decimals take a comma."""
    path = Path(path)
    check_table_out(path)
    kind = file_format(path)
    # Classes of mixed types have no column type but text.
    frame = frame.with_columns(_spelled(column, str) for column in frame if column.dtype == pl.Object)
    with writing(path) as raw:
        packed = path.suffix.lower() == ".gz"
        stream: Any = gzip.GzipFile("", "wb", GZIP_LEVEL, raw, mtime=0) if packed else nullcontext(raw)
        with stream as file:
            if kind == "parquet":
                _write_parquet(frame, file)
            elif kind == "json":
                # Given the file, polars does not say if its last block found no room.
                file.write(frame.write_json().encode())
            elif kind == "jsonl":
                frame.write_ndjson(file)
            elif kind == "excel":
                _write_excel(_flat(frame), file)
            else:
                _write_csv(_flat(frame), file, "\t" if kind == "tsv" else separator)


def write_beside(dataset: Dataset, predictions: pl.DataFrame, path: str | Path) -> None:
    """Write the data's own columns, then those of `predictions` as `bnm_label`, `bnm_confidence` and so on."""
    check_table_out(path, dataset.inputs)
    if predictions.height != len(dataset):
        raise InputError(f"predictions has {predictions.height:,} rows, but the data has {len(dataset):,}.")
    added = predictions.drop("id", strict=False).rename(lambda name: OWN_PREFIX + name)
    own = dataset.original.frame.drop(added.columns, strict=False)
    ids = [] if dataset.id_column or "id" in own.columns else [dataset.ids]
    separator = ";" if dataset.original.separator == ";" else ","
    write_table(pl.DataFrame([*ids, *own, *added]), path, separator=separator)


def beside_suffix(dataset: Dataset) -> str:
    """The suffix that keeps the input's format, or `.csv` for arrays and folders."""
    kind = file_format(dataset.inputs[0])
    return ".xlsx" if kind == "excel" else f".{kind}" if kind in ("tsv", "json", "jsonl", "parquet") else ".csv"


def _spelled(column: pl.Series, spell: Any) -> pl.Series:
    return pl.Series(column.name, [None if cell is None else spell(cell) for cell in column.to_list()], pl.String)


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """Lists, categories and whatever else a sheet has no type for, as text."""

    def spell(cell: object) -> str:
        return json.dumps(cell, ensure_ascii=False, default=str) if isinstance(cell, list | dict) else str(cell)

    frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    odd = (column for column in frame if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration))
    return frame.with_columns(_spelled(column, spell) for column in odd)


def _write_parquet(frame: pl.DataFrame, file: BinaryIO) -> None:
    try:
        frame.write_parquet(file)
    except pl.exceptions.ComputeError as error:
        _, found, cause = str(error).partition("IO error: ")
        if found:
            raise OSError(cause) from error
        raise


def _write_excel(frame: pl.DataFrame, file: BinaryIO) -> None:
    from xlsxwriter.exceptions import FileCreateError

    # After a failure, xlsxwriter leaves its archive open, and that writes its end whenever it is collected. So it gets
    # memory to write to, and is let go of at once.
    book = io.BytesIO()
    try:
        write_sheet(frame, book)
    except FileCreateError as error:
        traceback.clear_frames(error.args[0].__traceback__)
        raise OSError(f"{error.args[0].strerror} in the temporary folder (TMPDIR)") from error
    file.write(book.getbuffer())


def _write_csv(frame: pl.DataFrame, file: BinaryIO, separator: str) -> None:
    # Excel takes a file for UTF-8 only if it starts with a byte-order mark, which other readers take for a part of the
    # first header. So the mark is written only where it is needed.
    texts = frame.select(pl.col(pl.String))
    if not "".join(frame.columns).isascii() or any(column.str.contains(r"[^\x00-\x7f]").any() for column in texts):
        file.write(codecs.BOM_UTF8)
        file.flush()
    escape(frame).write_csv(file, separator=separator, decimal_comma=separator == ";")
