"""Decides how each column is used."""

import os.path
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bnm.encode.cells import NOT_SCALARS, Column, to_days, to_number, to_string
from bnm.encode.inputs import Table
from bnm.encode.language import count_words
from bnm.encode.options import ROLES, EncodeOptions
from bnm.errors import InputError, first_few

# Cells read to judge what a column of strings is like.
SAMPLE = 2_000
# Of each such cell: more than any path holds.
SAMPLE_CHARACTERS = 5_000
# Under this many rows, distinct or consecutive values may be chance, and do not mark an id.
FEWEST_FOR_ID = 20
# Free text has this many words a cell on average; names of people and places have fewer.
TEXT_WORDS = 3
# Strings of which more than this share are distinct repeat too seldom to be categories.
DISTINCT_SHARE = 0.5
# Sentences with more wordings than this are text even if each is repeated often.
MOST_PHRASES = 30
# Where this share of cells are numbers, the rest are typing errors, and the column is not categories.
NUMBER_SHARE = 0.95
# One number in under this share of cells, and nothing in the rest, is a tick box; in more, a constant with gaps.
TICK_SHARE = 0.75

ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid|guid)|index|row|unnamed: \d+|)|.*[a-z](Id|ID)|.*(编号|序号)")
TEXT_NAMES = ("text", "内容", "文本")
PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff", ".avif", ".ppm", ".pgm", ".heic")
LEADING_ZERO = re.compile(r"0\d+")
YEAR_LAST = re.compile(r"\d\d?([-/.])\d\d?\1\d{4}($| \d\d?:)")

ASKED = "as asked"
BY_NAME = "by its name"
UNREPEATED = "nearly every value differs"
NO_FILES = "its picture files were not found"


@dataclass(frozen=True)
class ColumnUse:
    """How one column was used: `role` is one of `ROLES`, and `detail` says why or how, or is empty."""

    name: str
    role: str
    detail: str = ""


def choose_roles(table: Table, options: EncodeOptions) -> list[ColumnUse]:
    """A use for every column, in the table's order; at least one is not ignored."""
    asked = _asked(table, options)
    guess = _guess_list if table.bare else guess_role
    uses = [
        ColumnUse(name, asked[name], ASKED) if name in asked else ColumnUse(name, *guess(table[name], options.root))
        for name in table.columns
    ]
    if all(use.role == "ignore" for use in uses):
        # With nothing else to go by, short strings are the text, and missing pictures deserve their own error.
        last_resort = {UNREPEATED: "text", NO_FILES: "image"}
        uses = [ColumnUse(use.name, last_resort[use.detail]) if use.detail in last_resort else use for use in uses]
    if all(use.role == "ignore" for use in uses):
        reasons = first_few(f"{use.name}: {use.detail}" for use in uses)
        raise InputError(
            f"{table.name} has no column to learn from ({reasons}). Add one, or name one with --text, --image or --use."
        )
    return uses


def _asked(table: Table, options: EncodeOptions) -> dict[str, str]:
    asked: dict[str, str] = {}
    for given, role in options.roles:
        if role not in ROLES:
            raise InputError(f"Column {given!r} cannot be used as {role!r}. Choose from {', '.join(ROLES)}.")
        name = table.name if table.bare else find_column(str(given), table)
        if name is None:
            raise InputError(
                f"{table.name} has no column {given!r} to use as {role}. Its columns are {first_few(table.columns)}."
            )
        if asked.setdefault(name, role) != role:
            raise InputError(f"Column {name!r} is asked for both as {asked[name]} and as {role}. Choose one.")
    return asked


def find_column(name: str, table: Table) -> str | None:
    """The column of that name, or the only one that differs from it just in letter case or outer spaces."""
    if name in table.columns:
        return name
    alike = [column for column in table.columns if column.strip().casefold() == name.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def _guess_list(column: Column, root: str | Path | None) -> tuple[str, str]:
    cells = [cell for cell in column.values if cell is not None]
    if cells and np.ndim(cells[0]):
        return "vector", ""
    return "image" if _are_pictures([text for cell in cells if (text := to_string(cell))]) else "text", ""


def _are_pictures(strings: list[str]) -> bool:
    return sum(string.lower().endswith(PICTURE_SUFFIXES) for string in strings) > len(strings) / 2


def guess_role(column: Column, root: str | Path | None) -> tuple[str, str]:
    """The role that the column's name and cells suggest, and why."""
    values = column.values
    if values.ndim > 1:
        return "vector", ""
    if values.dtype.kind == "M":
        return _unless_constant(column.days(), "date")
    if values.dtype.kind != "O" and not column.categorical:
        return _guess_numbers(column)
    first = next((cell for cell in values if cell is not None), None)
    if isinstance(first, list | tuple | np.ndarray):
        cells = (np.asarray(cell) for cell in values if cell is not None and len(cell))
        return ("vector", "") if next(cells, np.array("")).dtype.kind in "biuf" else ("ignore", "lists, not of numbers")
    if isinstance(first, NOT_SCALARS):
        return "ignore", f"holds {type(first).__name__} cells"
    return _guess_strings(column, root)


def _guess_strings(column: Column, root: str | Path | None) -> tuple[str, str]:
    cells = [cell for cell in column.values if to_string(cell)]
    if not cells:
        return "ignore", "empty"
    if len(cells) > SAMPLE:
        sample = [cells[row] for row in np.random.default_rng(0).choice(len(cells), SAMPLE, replace=False)]
    else:
        sample = cells
    strings = [to_string(cell)[:SAMPLE_CHARACTERS] for cell in sample]
    words = np.mean([count_words(string) for string in strings])
    if column.name.strip().lower() in TEXT_NAMES:
        return "text", BY_NAME
    if _are_pictures(strings):
        if any(os.path.isfile(Path(root or "", string)) for string in strings):  # noqa: PTH113 (it never raises)
            return "image", ""
        if words < TEXT_WORDS or all("/" in string or "\\" in string for string in strings):
            return "ignore", NO_FILES
    distinct = len({to_string(cell).casefold() for cell in cells})
    if distinct == 1 and len(cells) == len(column.values):
        return "ignore", "constant"
    unrepeated = distinct > max(DISTINCT_SHARE * len(cells), 2)
    if unrepeated and ID_NAME.fullmatch(column.name.strip()):
        return "ignore", "an id"
    if not column.categorical and not any(map(LEADING_ZERO.fullmatch, strings)):
        numbers = [to_number(cell) for cell in sample]
        if _share_read(numbers) >= NUMBER_SHARE:
            return _guess_numbers(column)
        if _share_read([to_days(cell) for cell in sample]) >= NUMBER_SHARE:
            return _unless_constant(column.days(), "date")
    if not column.categorical and np.mean([bool(YEAR_LAST.match(string)) for string in strings]) >= NUMBER_SHARE:
        return "ignore", "day or month may come first; convert it to a date type"
    if unrepeated and not any(isinstance(cell, str) for cell in sample):
        return "ignore", f"holds {type(sample[0]).__name__} cells"
    if words >= TEXT_WORDS and (unrepeated or distinct > MOST_PHRASES):
        return "text", ""
    if unrepeated and not column.categorical and (len(cells) >= FEWEST_FOR_ID or distinct == len(cells)):
        return "ignore", UNREPEATED
    return "category", ""


def _share_read(parsed: list[float | None]) -> float:
    """Of the cells that are not blank, the share that could be parsed."""
    read = [value is not None for value in parsed if value == value]
    return float(np.mean(read)) if read else 0.0


def _guess_numbers(column: Column) -> tuple[str, str]:
    values = column.numbers()
    if ID_NAME.fullmatch(column.name.strip()):
        present = values[values == values]
        if np.array_equal(present, np.round(present)):
            repeated = len(np.unique(present)) <= DISTINCT_SHARE * len(present)
            # A store_id has no order, but says which rows belong together.
            return _unless_constant(values, "category") if repeated else ("ignore", "an id")
    span = float(values.max()) - float(values.min())
    if len(values) >= FEWEST_FOR_ID and span == len(values) - 1 and (np.diff(np.sort(values)) == 1).all():
        return "ignore", "a row number"
    return ("number", "") if span > 0 else _unless_constant(values, "number")


def _unless_constant(values: np.ndarray, role: str) -> tuple[str, str]:
    present = values[values == values]
    if not len(present):
        return "ignore", "empty"
    if present.min() < present.max():
        return role, ""
    return ("category", "") if len(present) < TICK_SHARE * len(values) else ("ignore", "constant")
