"""Any supported file as a frame of its cells, before any column is given a meaning."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError

import polars as pl

from bnm.errors import InputError
from bnm.io.delimited import open_text, read_delimited
from bnm.io.excel import read_sheet
from bnm.io.header import UNNAMED, name_key
from bnm.io.limits import check_cells, check_columns, check_fits, unpacked
from bnm.io.options import ReadOptions

TEXT_FORMATS = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".txt": "csv", ".json": "json"}
TEXT_FORMATS |= dict.fromkeys((".jsonl", ".ndjson"), "jsonl")
BINARY_FORMATS = {".parquet": "parquet", ".pq": "parquet", ".npy": "npy", ".npz": "npz"}
BINARY_FORMATS |= dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), "excel")
# What the libraries raise on a damaged file. NumPy parses its headers as Python, and zipfile takes a flipped flag for a
# password or a method that it lacks.
DAMAGE = (ValueError, EOFError, OverflowError, SyntaxError, TokenError, RuntimeError, zlib.error, zipfile.BadZipFile,
          pl.exceptions.PolarsError, pl.exceptions.PanicException)  # fmt: skip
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
        raise InputError(f"Cannot read {path}: {str(error).removesuffix('.')}.") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not text in the expected encoding (UTF-8 by default). Name its encoding with --encoding: Excel "
            "saves gb18030 for Chinese (GBK), cp1252 for Western languages, and utf-16 as 'Unicode Text'. Files that "
            "come with the data, such as --labels, take a second name: --encoding gb18030,gb18030."
        ) from None
    except RecursionError:
        raise InputError(f"Cannot read {path}: it is nested too deeply. Save it as a flat list of rows.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except DAMAGE as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"Cannot read {path}: it is damaged, or not what its name says ({cause}).") from None


def read_table(path: Path, options: ReadOptions, *, keep_blank_rows: bool = False) -> Table:
    """Read a CSV, TSV, Excel, Parquet, JSON or JSON Lines file."""
    kind = file_format(path)
    separator = None
    notes: list[str] = []
    codec = options.codec
    with reading(path):
        if not path.stat().st_size:
            raise InputError("it is empty")
        if kind in ("csv", "tsv"):
            frame, separator, notes = read_delimited(path, options)
        elif kind == "excel":
            frame, notes = read_sheet(path, options)
        elif kind == "parquet":
            frame = _read_parquet(path)
        elif kind in ("json", "jsonl"):
            frame = _read_json(path, kind, codec)
        else:
            suffixes = " ".join([*TEXT_FORMATS, *BINARY_FORMATS])
            raise InputError(f"its name must end in one of {suffixes}, or in .gz after that of a text format")
        if not frame.width:
            raise InputError("it has no rows")
        check_columns(frame.width)
        check_cells(frame)
    frame.columns = [literal(name or f"Unnamed: {i}") for i, name in enumerate(frame.columns)]
    if kind in ("csv", "tsv", "excel") and not keep_blank_rows:
        frame = _without_blanks(frame, path.name, notes)
        last = next((str(cell) for row in frame.tail(1).rows() for cell in row if cell is not None), "")
        if name_key(last).rstrip(":") in TOTALS:
            notes.append(
                f"{path.name}: the last row starts with {last!r} and was read as data. Delete it if it is not."
            )
    return Table(frame, separator, tuple(notes))


def literal(name: str) -> str:
    """A column name that polars will not take for a pattern. Names are matched without their outer spaces."""
    return f"{name} " if PATTERN.fullmatch(name) else name


def _read_parquet(path: Path) -> pl.DataFrame:
    table = pl.scan_parquet(path, glob=False)
    # Both counts come from the file's footer. No cell takes less than a byte, but a flag or an empty one.
    check_columns(width := len(table.collect_schema()))
    check_fits(max(path.stat().st_size, width * table.select(pl.len().cast(pl.Int64)).collect().item()))
    return table.collect()


def _read_json(path: Path, kind: str, encoding: str) -> pl.DataFrame:
    with open_text(unpacked(path), encoding) as file:
        text = file.read()
    try:
        if kind == "jsonl":
            # Each row takes room for every other row's keys.
            schema = pl.scan_ndjson(lines := text.encode(), infer_schema_length=None).collect_schema()
            check_columns(len(schema))
            check_fits(len(schema) * lines.count(b"\n"))
            return _flattened(pl.read_ndjson(lines, schema=schema))
        if text.lstrip().startswith("["):
            return _flattened(pl.read_json(text.encode(), infer_schema_length=None))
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
        names, rows = document.get("columns"), document.get("data")
        if isinstance(rows, list) and all(isinstance(row, list) for row in [names, *rows]):
            return [dict(zip(map(str, document["columns"]), row, strict=True)) for row in rows]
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
    if any(column.dtype != pl.String and not column.has_nulls() for column in frame):
        return frame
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
