"""Any supported file as a frame of its cells, before any column is given a meaning."""

import codecs
import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from bnm.errors import InputError
from bnm.io.delimited import open_text, read_delimited
from bnm.io.excel import read_sheet
from bnm.io.header import UNNAMED, name_key
from bnm.io.options import ReadOptions

TEXT_FORMATS = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".txt": "csv", ".json": "json"}
TEXT_FORMATS |= dict.fromkeys((".jsonl", ".ndjson"), "jsonl")
BINARY_FORMATS = {".parquet": "parquet", ".pq": "parquet", ".npy": "npy", ".npz": "npz"}
BINARY_FORMATS |= dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), "excel")
PATTERN = re.compile(r"\*|\^.*\$", re.DOTALL)
# How a row of sums under a table starts.
TOTALS = ("total", "totals", "grand total", "sum", "合计", "总计")


@dataclass(frozen=True)
class Table:
    """A file's cells under their headers. `separator` is set for CSV and TSV."""

    frame: pl.DataFrame
    separator: str | None = None
    notes: tuple[str, ...] = ()


def file_format(path: Path) -> str | None:
    """The format that the file's name announces, if it is one of ours."""
    if path.suffix.lower() == ".gz":
        return TEXT_FORMATS.get(path.with_suffix("").suffix.lower())
    return (TEXT_FORMATS | BINARY_FORMATS).get(path.suffix.lower())


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong while `path` is read into an InputError that names it."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(path.name):
            raise
        raise InputError(f"Cannot read {path}: {error}.") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not text in the expected encoding (UTF-8 by default). Name its encoding with --encoding: Excel "
            "saves gb18030 for Chinese (GBK), cp1252 for Western languages, and utf-16 as 'Unicode Text'."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, EOFError, zlib.error, zipfile.BadZipFile, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"Cannot read {path}: it is damaged, or not what its name says ({cause}).") from None


def read_table(path: Path, options: ReadOptions, *, keep_blank_rows: bool = False) -> Table:
    """Read a CSV, TSV, Excel, Parquet, JSON or JSON Lines file."""
    kind = file_format(path)
    separator = None
    notes: list[str] = []
    try:
        codecs.lookup(options.encoding or "utf-8")
    except LookupError:
        raise InputError(f"--encoding {options.encoding!r} is unknown. Try gb18030, cp1252 or utf-16.") from None
    with reading(path):
        if not path.stat().st_size:
            raise InputError("it is empty")
        if kind in ("csv", "tsv"):
            frame, separator, notes = read_delimited(path, options)
        elif kind == "excel":
            frame, notes = read_sheet(path, options)
        elif kind == "parquet":
            frame = pl.read_parquet(path, glob=False)
        elif kind in ("json", "jsonl"):
            frame = _read_json(path, kind, options.encoding)
        else:
            suffixes = " ".join([*TEXT_FORMATS, *BINARY_FORMATS])
            raise InputError(f"its name must end in one of {suffixes}, or in .gz after that of a text format")
    # polars takes such names for patterns, even on a Series. Names are matched without their outer spaces.
    frame.columns = [f"{name} " if PATTERN.fullmatch(name) else name for name in frame.columns]
    if kind in ("csv", "tsv", "excel") and not keep_blank_rows:
        frame = _without_blanks(frame, path.name, notes)
        last = next((str(cell) for row in frame.tail(1).rows() for cell in row if cell is not None), "")
        if name_key(last).rstrip(":") in TOTALS:
            notes.append(
                f"{path.name}: the last row starts with {last!r} and was read as data. Delete it if it is not."
            )
    return Table(frame, separator, tuple(notes))


def _read_json(path: Path, kind: str, encoding: str | None) -> pl.DataFrame:
    with open_text(path, encoding) as file:
        text = file.read()
    try:
        reader = pl.read_json if kind == "json" else pl.read_ndjson
        frame = reader(text.encode(), infer_schema_length=None)
        if kind == "jsonl" or text.lstrip().startswith("["):
            return _flattened(frame)
    except pl.exceptions.PolarsError:
        pass
    # Python's parser also takes NaN, which Python programs write, and says where a fault is.
    rows, decoder, end = [], json.JSONDecoder(parse_constant=lambda word: None if word == "NaN" else word), 0
    text = text.rstrip()
    while end < len(text):
        while text[end].isspace():
            end += 1
        value, end = decoder.raw_decode(text, end)
        rows.append(value)
    records = _records(rows[0]) if len(rows) == 1 else rows
    records = [row if isinstance(row, dict) else {"text": row} for row in records]
    return _flattened(pl.read_json(json.dumps(records).encode(), infer_schema_length=None))


def _records(document: object) -> list[object]:
    """The rows of a JSON document: a list, an object of columns (as pandas writes), or an object around a list."""
    if isinstance(document, list):
        return document
    if isinstance(document, dict) and document:
        values = list(document.values())
        if {"columns", "data"} <= document.keys():
            return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
        lists = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
        if len(lists) == 1:
            return lists[0]
        if all(isinstance(value, list) for value in values):
            return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
        if all(isinstance(value, dict) for value in values) and all(map(str.isdecimal, values[0])):
            return [{name: column.get(row) for name, column in document.items()} for row in values[0]]
        if not any(isinstance(value, dict) for value in values):
            return [document]
    raise InputError('it must hold a list of rows, such as [{"id": "a", "text": "..."}]')


def _flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """Nested objects as columns named `outer.inner`."""
    while nested := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    return frame


def _without_blanks(frame: pl.DataFrame, source: str, notes: list[str]) -> pl.DataFrame:
    """Drop rows with no cell filled, repeats of the header, and empty columns with no header."""

    def empty(name: str) -> pl.Expr:
        column = pl.col(name)
        return (
            column.is_null() | (column.str.strip_chars() == "") if frame[name].dtype == pl.String else column.is_null()
        )

    margins = [name for name in frame.columns if UNNAMED.fullmatch(name) and frame.select(empty(name).all()).item()]
    frame = frame.drop(margins)
    if frame.width == 1:
        # A quoted "" is how a lone empty text is written; it keeps its row.
        blank = frame.to_series().is_null()
    else:
        repeated = (pl.col(name).cast(pl.String).str.strip_chars().eq_missing(name) for name in frame.columns)
        is_header = pl.all_horizontal(repeated) if set(frame.dtypes) == {pl.String} else pl.lit(False)
        blank = frame.select(pl.all_horizontal(map(empty, frame.columns)) | is_header).to_series()
    if not blank.any():
        return frame
    notes.append(f"{source}: skipped {blank.sum():,} rows that are blank or repeat the header.")
    return frame.filter(~blank)
