"""Excel and OpenDocument sheets, read and written."""

import logging
from pathlib import Path
from typing import BinaryIO

import polars as pl

from bnm.errors import InputError, first_few
from bnm.io.header import HEAD_ROWS, find_header, known_names, matching, name_key
from bnm.io.limits import check_workbook
from bnm.io.options import ReadOptions

# Excel's limits. xlsxwriter drops whatever lies past them, without an error.
MOST_ROWS, MOST_COLUMNS, LONGEST_TEXT = 1_048_575, 16_384, 32_767
# Excel keeps 15 digits of a number, so longer integers are written as text.
LARGEST_INTEGER = 10**15


def read_sheet(path: Path, options: ReadOptions) -> tuple[pl.DataFrame, list[str]]:
    """The cells under the header of the chosen sheet, or of the only sheet that holds a table, and notes."""
    import fastexcel

    # It warns of every empty column, which a column of labels may well be.
    logging.getLogger("fastexcel.types.dtype").setLevel(logging.ERROR)
    check_workbook(path)
    try:
        book = fastexcel.read_excel(path)
        heads = {}
        for name in book.sheet_names if options.sheet is None else [_named(book.sheet_names, options.sheet)]:
            sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if sheet.width and (sheet.visible == "visible" or options.sheet is not None):
                heads[name] = sheet.to_polars().head(HEAD_ROWS).fill_null("").rows()
        chosen = _choose(heads, options)
        start, names, notes = find_header(heads[chosen], options, path.name)
        frame = book.load_sheet(chosen, header_row=None, skip_rows=start, schema_sample_rows=None).to_polars()
    except fastexcel.FastExcelError as error:
        raise InputError(f"it is not a readable workbook ({str(error).splitlines()[0]})") from None
    if len(heads) > 1:
        notes.append(f"{path.name}: read the sheet {chosen!r}, of {first_few(heads)}. --sheet chooses another.")
    frame.columns = names
    return pl.DataFrame([_narrowed(column) for column in frame]), notes


def write_sheet(frame: pl.DataFrame, file: BinaryIO) -> None:
    """Write a frame of plain columns as a workbook in which every text stays text."""
    import xlsxwriter

    longest = max((column.str.len_chars().max() or 0 for column in frame.select(pl.col(pl.String))), default=0)
    if frame.height > MOST_ROWS or frame.width > MOST_COLUMNS or longest > LONGEST_TEXT:  # type: ignore[operator]
        raise InputError(
            f"Excel holds at most {MOST_ROWS:,} rows, {MOST_COLUMNS:,} columns and {LONGEST_TEXT:,} characters a "
            "cell. Write .csv or .parquet instead."
        )
    long = [c.name for c in frame if c.dtype.is_integer() and (c.cast(pl.Float64).abs() >= LARGEST_INTEGER).any()]
    frame = frame.cast(dict.fromkeys(long, pl.String)).fill_nan(None)
    settings = {"constant_memory": True, "remove_timezone": True, "nan_inf_to_errors": True}
    with xlsxwriter.Workbook(file, settings) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, type(sheet).write_string)
        sheet.freeze_panes(1, 0)
        formats = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
        for i, dtype in enumerate(frame.dtypes):
            if shown := formats.get(dtype.base_type()):
                sheet.set_column(i, i, len(shown) + 1, book.add_format({"num_format": shown}))
        sheet.write_row(0, 0, frame.columns, book.add_format({"bold": True}))
        for i, row in enumerate(frame.iter_rows(), start=1):
            sheet.write_row(i, 0, row)


def _named(sheets: list[str], wanted: str) -> str:
    numbered = {str(number): name for number, name in enumerate(sheets, start=1)}
    found = next(iter(matching(sheets, wanted)), numbered.get(wanted))
    if found is None:
        raise InputError(f"--sheet {wanted!r} is not among its sheets, {first_few(sheets)}")
    return found


def _choose(heads: dict[str, list[tuple[str, ...]]], options: ReadOptions) -> str:
    if not heads:
        raise InputError("it is empty")
    known = known_names(options)
    tables = [name for name, rows in heads.items() if any(name_key(cell) in known for row in rows for cell in row)]
    candidates = tables or list(heads)
    if len(candidates) > 1:
        raise InputError(f"it has several sheets: {first_few(candidates)}. Choose one with --sheet")
    return candidates[0]


def _narrowed(column: pl.Series) -> pl.Series:
    """A sheet stores integers as floats and dates as midnights. Give them the types that a CSV would."""
    if column.dtype == pl.Float64 and ((column == column.round()) & (column.abs() < 2**53)).all():
        return column.cast(pl.Int64)
    if column.dtype == pl.Datetime and (column == column.dt.truncate("1d")).all():
        return column.cast(pl.Date)
    return column
