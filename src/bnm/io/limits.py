"""What a file may hold, checked from its size and headers before its contents take memory. See docs/limits.md."""

import gzip
import io
import math
import os
import re
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import polars as pl

from bnm.encode.cells import LONGEST_CELL
from bnm.errors import InputError

# Three times an Excel sheet's. Each column of a table is judged on its own, which an array's need not be.
MOST_COLUMNS = 50_000
# Text packs to about a fifth, and a sheet's XML to a twentieth. Under the free size, any ratio is harmless.
MOST_EXPANSION, FREE_BYTES = 200, 2**28
PIECE_BYTES = 2**22
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
# A sheet may span this many cells, at 32 bytes each, however few are filled; or else one for each byte of its XML.
FREE_CELLS = 2**25
SPAN = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')
FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,9})"[^>/]*>')


def check_fits(size: float) -> None:
    """Raise if contents of `size` bytes could never be held in this machine's memory."""
    if size > (held := machine_memory()):
        raise InputError(
            f"it needs {size / 1e9:,.1f} GB or more, and this machine has {held / 1e9:,.1f} GB of memory. Run on a "
            "sample of its rows, and label the rest in parts with `bnm predict`"
        )


@cache
def machine_memory() -> float:
    """The bytes that this process may ever hold: the machine's, or less under a container's limit or `ulimit -v`."""
    if os.name != "posix":
        return math.inf
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    with suppress(OSError, ValueError):
        limits.append(int(CONTAINER_LIMIT.read_text()))
    return min(limit for limit in limits if limit > 0)


def check_columns(count: int) -> None:
    if count > MOST_COLUMNS:
        raise InputError(
            f"it has {count:,} columns, and a table may have {MOST_COLUMNS:,}. If they are numbers, save them as .npy "
            "or as one column of vectors. If it has a column for each item, turn it to have a row for each"
        )


def check_cells(frame: pl.DataFrame) -> None:
    for column in frame:
        if column.dtype == pl.String and column.estimated_size() > LONGEST_CELL:
            for row in (column.str.len_chars() > LONGEST_CELL).arg_true().head(1):
                raise too_long(f"row {row} of column {column.name!r}")


def too_long(what: str) -> InputError:
    return InputError(
        f"{what} has more than {LONGEST_CELL:,} characters, which is the limit. Shorten it, or look for an unclosed "
        "quote"
    )


def unpacked(path: Path) -> Path | bytes:
    """A text file's path, or its contents if it is gzipped. Gzip does not state their size, so it is watched."""
    if path.suffix.lower() != ".gz":
        check_fits(path.stat().st_size)
        return path
    contents = io.BytesIO()
    with path.open("rb") as packed, gzip.open(packed) as file:
        while contents.write(file.read(PIECE_BYTES)):
            _check_expansion(contents.tell(), packed.tell(), "If it is sound, unpack it and pass that file")
            if contents.tell() > FREE_BYTES:
                check_fits(contents.tell() * path.stat().st_size / packed.tell())
    return contents.getvalue()


def check_workbook(path: Path) -> None:
    """For the formats that are zip archives, which all are but .xls."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        size = sum(part.file_size for part in archive.infolist())
        _check_expansion(size, path.stat().st_size, "If it is sound, save its sheet as CSV")
        check_fits(size)
        for part in archive.infolist():
            if part.filename.startswith("xl/worksheets/") and part.filename.endswith(".xml"):
                _check_span(archive, part)


def _check_span(archive: zipfile.ZipFile, sheet: zipfile.ZipInfo) -> None:
    """The reader holds the whole rectangle around a sheet's cells, and aborts the process if that is too large."""
    most = max(FREE_CELLS, sheet.file_size)
    with archive.open(sheet) as file:
        stated = SPAN.search(head := file.read(PIECE_BYTES))
        if not stated or _column_number(stated[1]) * int(stated[2]) <= most:
            return
        # The stated span also covers cells that are only formatted, which cost nothing.
        last, row = b"A", 1
        for cell in FILLED_CELL.finditer(head + file.read()):
            last, row = max(last, cell[1], key=_column_number), max(row, int(cell[2]))
    if _column_number(last) * row > most:
        raise InputError(
            f"a sheet reaches to column {last.decode()} and row {row:,}, but is nearly empty. Delete the stray cells "
            "beside and under its table, or save it as CSV"
        )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _check_expansion(size: int, packed: int, mend: str) -> None:
    if size > max(FREE_BYTES, MOST_EXPANSION * packed):
        raise InputError(f"it unpacks to over {MOST_EXPANSION} times its size, which is the limit. {mend}")
