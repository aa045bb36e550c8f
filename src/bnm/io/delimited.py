"""CSV and TSV files as columns of text."""

import csv
import io
import re
import tempfile
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import polars as pl

from bnm.encode.cells import LONGEST_CELL
from bnm.errors import InputError
from bnm.io.formulas import unescape
from bnm.io.header import HEAD_ROWS, NUMBER, Rows, find_header, known_names, name_key
from bnm.io.limits import check_columns, too_long, unpacked
from bnm.io.options import UTF8, ReadOptions

# From this many columns of numbers on, they are parsed as the file is read: as text they would take twice the memory.
WIDE = 32
# So are the fractions in any file of this many bytes. In smaller ones they keep their spelling, for writing back.
LARGE = 2**23
INTEGER = re.compile(r"-?(0|[1-9]\d*)")
FLOAT = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?")
# A byte that no text holds, so that a file of one column is never split.
NO_SEPARATOR = "\x1f"
# The csv module's own limit, 128 kB, is less than a long document. This is the most that Windows allows.
FIELD_LIMIT = 2**31 - 1
# Lines after which a quote that is still open is taken for a stray one.
LONGEST_HEAD = 2000


def open_text(source: Path | bytes, encoding: str) -> TextIO:
    """A file, or its unpacked contents, as text with `\\n` line ends."""
    return io.TextIOWrapper(source.open("rb") if isinstance(source, Path) else io.BytesIO(source), encoding)


def read_delimited(path: Path, options: ReadOptions) -> tuple[pl.DataFrame, str, list[str]]:
    """The cells under the header, the separator, and notes."""
    csv.field_size_limit(FIELD_LIMIT)
    source = unpacked(path)
    with open_text(source, options.codec) as file:
        head = _head(file)
        plain_utf8 = options.codec == UTF8 and file.newlines in ("\n", "\r\n", ("\n", "\r\n"))
    if head and "\0" in head[0]:  # UTF-16 with no byte-order mark, or no text at all
        raise UnicodeError
    separator = _separator(head, options)
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    rows, ends = [], [0]
    for row in reader:
        check_columns(len(row))
        rows.append([] if row[:1] == ["sep="] else row)  # Excel's hint at the separator
        ends.append(reader.line_num)
    start, names, notes = find_header(rows, options, path.name)
    named = not known_names(options).isdisjoint(map(name_key, names))
    told = options.header is not None or options.separator is not None
    if ".txt" in map(str.lower, path.suffixes[-2:]) and not (told or named):
        raise InputError("its first line may be a header or data. Pass --header or --no-header")
    if len(names) == 1 and options.separator is None:
        words = "".join(rows[-1]).split()
        if len(words) > 1 and all(map(NUMBER.fullmatch, words)) and not named:
            raise InputError("it holds numbers with spaces between them. Pass --separator ' '")
        if re.search(r"[,;\t|]", names[0]):
            raise InputError("its rows do not split into columns. Look for an unclosed quote, or pass --separator")
        separator = NO_SEPARATOR

    frame = None
    if plain_utf8 and not any(f'{separator} "' in line for line in head):
        frame = _read_fast(source, separator, ends[start], names, _number_types(source, names, rows[start:], options))
    if frame is None:
        frame = _read_by_line(source, separator, ends[start], names, options.codec)
    return unescape(frame), separator, notes


def _head(file: TextIO) -> list[str]:
    """The first lines, up to the end of a row where a quoted cell runs over several."""
    lines: list[str] = []
    quotes = 0
    for line in islice(iter(lambda: file.readline(LONGEST_CELL + 1), ""), LONGEST_HEAD):
        if len(line) > LONGEST_CELL:
            raise too_long(f"line {len(lines) + 1}")
        lines.append(line)
        quotes += line.count('"')
        if len(lines) >= HEAD_ROWS and quotes % 2 == 0:
            break
    return lines


def _separator(head: list[str], options: ReadOptions) -> str:
    if options.separator is not None:
        separator = {"tab": "\t", "\\t": "\t"}.get(options.separator, options.separator)
        if len(separator.encode()) != 1:
            raise InputError(f"--separator must be one ASCII character or 'tab', not {options.separator!r}.")
        return separator
    # Sniffing takes long over very many columns.
    check_columns(max(len(next(csv.reader(head[:1], delimiter=one), ())) for one in ",;\t|"))
    import duckdb

    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={"threads": 1}) as database:
        sample = Path(folder, "head.csv")
        sample.write_text("".join(head), encoding="utf-8")
        query = """SELECT Delimiter FROM sniff_csv(
            ?, quote='"', escape='"', comment='', all_varchar=true, ignore_errors=?, max_line_size=?)"""
        # Asked strictly, it sees past a title but not past ragged rows. Asked leniently, it does the reverse.
        found, size = [], max(sample.stat().st_size, LARGE)
        for lenient in (False, True):
            with suppress(duckdb.Error):
                found.append(database.execute(query, [str(sample), lenient, size]).fetchall()[0][0])
    if not found:
        raise InputError("its separator is unclear. Name it with --separator")
    if found[0] == found[-1]:
        return found[0]
    strict, tolerant = (np.mean([len(row) > 1 for row in csv.reader(head, delimiter=one) if row]) for one in found)
    return found[0] if strict > 0.5 and strict >= tolerant else found[-1]


def _number_types(source: Path | bytes, names: list[str], rows: Rows, options: ReadOptions) -> dict[str, Any]:
    """The types of the columns that start with plain numbers, where reading them as text would be slow."""
    known = known_names(options)
    columns = zip(*(row for row in rows if len(row) == len(names)), strict=True)
    types = {
        name: pl.Int64 if all(map(INTEGER.fullmatch, cells)) else pl.Float64
        for name, cells in zip(names, columns, strict=False)
        if name_key(name) not in known and all(map(FLOAT.fullmatch, cells))
    }
    if options.decimal == ",":
        return {}
    if len(types) >= WIDE:
        return types
    size = source.stat().st_size if isinstance(source, Path) else len(source)
    return {name: kind for name, kind in types.items() if kind == pl.Float64} if size >= LARGE else {}


def _read_fast(
    source: Path | bytes, separator: str, skip: int, names: list[str], types: dict[str, Any]
) -> pl.DataFrame | None:
    """The file as polars reads it, or None if it departs from RFC 4180."""
    schema = dict.fromkeys(names, pl.String) | types
    try:
        return _parse(source, schema, skip_lines=skip, separator=separator, glob=False)
    except pl.exceptions.PolarsError:
        return _read_fast(source, separator, skip, names, {}) if types else None


def _read_by_line(source: Path | bytes, separator: str, skip: int, names: list[str], encoding: str) -> pl.DataFrame:
    """Read as a spreadsheet does, where a quote inside a cell is text, and name the first line that cannot be read."""
    clean = io.StringIO()
    writer = csv.writer(clean, lineterminator="\n")
    with open_text(source, encoding) as file:
        reader = csv.reader(islice(file, skip, None), delimiter=separator, skipinitialspace=True, strict=True)
        line = skip + 1
        try:
            for row in reader:
                if any(cell.strip() for cell in row[len(names) :]):
                    raise InputError(
                        f"line {line} has {len(row)} cells under {len(names)} columns. Put quotes around cells that "
                        f"hold {separator!r}, or pass --separator"
                    )
                writer.writerow((row + [""] * len(names))[: len(names)] if row else [])
                line = skip + reader.line_num + 1
        except csv.Error:
            raise InputError(f'line {line} has a stray or unclosed quote. Write a quote in a cell as ""') from None
    return _parse(clean.getvalue().encode(), dict.fromkeys(names, pl.String))


def _parse(source: Path | bytes, schema: dict[str, Any], **dialect: Any) -> pl.DataFrame:
    # Without missing_columns, a first row that is blank or short is an error, though a later one is not.
    return pl.read_csv(source, has_header=False, schema=schema, missing_columns="insert", **dialect)
