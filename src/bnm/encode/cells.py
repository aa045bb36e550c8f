"""One column's cells, read as numbers, strings, dates or vectors."""

import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import numpy as np

from bnm.encode.arrays import refuse_infinite
from bnm.errors import InputError, first_few

SECONDS_A_DAY = 86_400
# What people and programs type into a column of numbers or dates for "no value".
BLANKS = frozenset({"", "-", "--", "?", ".", "na", "n/a", "#n/a", "nan", "nat", "none", "null"})
# In characters: three times War and Peace. Splitting such a text into tokens takes about a gigabyte.
LONGEST_CELL = 10_000_000
NOT_SCALARS = (list, tuple, set, dict, bytes, np.ndarray)


@dataclass(frozen=True)
class Column:
    """`values` is a numeric or datetime array, with NaN or NaT where missing, or an object array with None."""

    name: str
    where: str
    """How an error names this column."""
    values: np.ndarray
    categorical: bool

    def strings(self) -> list[str]:
        """Each cell as stripped text; empty where missing."""
        if odd := [row for row, cell in enumerate(self.values) if isinstance(cell, NOT_SCALARS)]:
            raise InputError(
                f"{self.where} must hold strings, but holds {type(self.values[odd[0]]).__name__} in rows "
                f"{first_few(odd)}. Convert those cells, or ignore the column."
            )
        strings = [to_string(cell) for cell in self.values]
        if long := [row for row, string in enumerate(strings) if len(string) > LONGEST_CELL]:
            raise InputError(
                f"{self.where} has more than {LONGEST_CELL:,} characters, which is the limit, in rows "
                f"{first_few(long)}. Shorten those cells."
            )
        return strings

    def texts(self) -> list[str]:
        """`strings()`, of which some must not be empty."""
        if not any(strings := self.strings()):
            raise InputError(f"{self.where} has no text: every cell is empty. Name the right column with --text.")
        return strings

    def numbers(self) -> np.ndarray:
        """(n,) in the cells' own numeric type, NaN where missing. Durations are in seconds."""
        values = self.values
        if values.dtype.kind == "m":
            return values / np.timedelta64(1, "s")
        if values.dtype.kind == "c":
            raise InputError(f"{self.where} holds complex numbers. Split it into real and imaginary columns.")
        if values.dtype.kind not in "biuf" or values.ndim != 1:
            values = self._parsed(to_number, "numbers")
        if values.dtype.kind == "f":
            refuse_infinite(values, self.where)
        return values

    def days(self) -> np.ndarray:
        """(n,) days since 1970, in UTC where a zone is given; NaN where missing."""
        if self.values.dtype.kind == "M":
            return (self.values.astype("datetime64[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "D")
        return self._parsed(to_days, "dates written as 2024-12-31")

    def vectors(self, width: int | None = None) -> np.ndarray:
        """(n, d) float32, with a row of NaN where missing. `width` is d, if it is already known."""
        values = self.values
        if values.ndim == 1:
            sizes = np.array([0 if cell is None else np.size(cell) for cell in values])
            width = width or max(1, int(np.median(sizes[sizes > 0])) if sizes.any() else 1)
            if len(odd := np.flatnonzero((sizes > 0) & (sizes != width))):
                raise InputError(
                    f"{self.where} must hold vectors of {width} numbers, but rows {first_few(odd.tolist())} differ. "
                    "Mend those rows, or ignore the column."
                )
            values = np.full((len(values), width), np.nan, np.float32)
            for row in np.flatnonzero(sizes):
                try:
                    values[row] = self.values[row]
                except (TypeError, ValueError):
                    raise InputError(
                        f"{self.where} must hold flat lists of numbers, but row {row} holds "
                        f"{str(self.values[row])[:40]!r}. Mend it, or ignore the column."
                    ) from None
        elif values.ndim != 2 or values.dtype.kind not in "biuf" or width not in (None, values.shape[1]):
            raise InputError(
                f"{self.where} must hold vectors of {width or 'plain'} numbers, but holds {values.dtype} cells of "
                f"shape {values.shape[1:]}. Mend or ignore the column."
            )
        values = values.astype(np.float32, copy=False)
        refuse_infinite(values, self.where)
        return values

    def _parsed(self, parse: Any, wanted: str) -> np.ndarray:
        parsed = [parse(cell) for cell in self.values]
        if bad := [row for row, value in enumerate(parsed) if value is None]:
            cells = first_few((to_string(self.values[row])[:40] for row in bad), len(bad))
            raise InputError(
                f"{self.where} must hold {wanted}, but rows {first_few(bad)} hold {cells}. "
                f"Mend or empty those cells, or fit with --use '{self.name}=category'."
            )
        return np.array(parsed, np.float64)


def to_string(cell: Any) -> str:
    """A cell as stripped text. 1 and 1.0 read alike, since an empty cell turns a column of integers into floats."""
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else str(int(cell)) if float(cell).is_integer() else str(cell)
    return "" if cell is None else str(cell).strip()


def to_number(cell: Any) -> float | None:
    """NaN for a blank, and None for what is no number. A time of day is in seconds."""
    if isinstance(cell, time):
        cell = timedelta(hours=cell.hour, minutes=cell.minute, seconds=cell.second)
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    text = to_string(cell).lower()
    if text in BLANKS:
        return math.nan
    try:
        # Python would read the code 12_34 as 1234.
        return None if "_" in text else float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return None


def to_days(cell: Any) -> float | None:
    """NaN for a blank, and None for what is no date. Day-first and month-first dates are ambiguous, so not read."""
    text = cell.isoformat() if isinstance(cell, date) else to_string(cell)
    if text.lower() in BLANKS:
        return math.nan
    try:
        moment = datetime.fromisoformat(text.replace("/", "-"))
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / SECONDS_A_DAY
