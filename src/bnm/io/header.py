"""Which row of a sheet names the columns, and which column plays which part."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from bnm.errors import InputError, first_few
from bnm.io.options import ReadOptions

# Headers that are found without a flag.
USUAL_NAMES = {"id": ("id", "编号"), "label": ("label", "标签", "类别"), "text": ("text", "内容", "文本")}
# Enough rows to get past any title block and see what the cells under the header look like.
HEAD_ROWS = 50
# The names under which pandas saves its index, and which a column with an empty header is given here.
UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__")
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")

Rows = Sequence[Sequence[str]]


# Each one-row prediction asks again for every column's.
@lru_cache(maxsize=2**12)
def name_key(name: str) -> str:
    """What all spellings of one header share."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").casefold().split())


def known_names(options: ReadOptions) -> set[str]:
    """The keys of the columns that have a part to play, by their usual name or by a flag."""
    flagged = (options.id, options.label, options.group, *options.text, *options.image, *options.use)
    return {name_key(name) for names in (*USUAL_NAMES.values(), flagged) for name in names if name}


def matching(columns: Sequence[str], name: str) -> list[str]:
    """The column with exactly this name, or else those that spell it another way."""
    return [name] if name in columns else [column for column in columns if name_key(column) == name_key(name)]


def usual_columns(columns: Sequence[str], role: str) -> list[str]:
    """The columns that bear a usual name of `role`."""
    return [column for column in columns if name_key(column) in USUAL_NAMES[role]]


def find_column(
    columns: Sequence[str], role: str, flagged: str | None, source: str, *, required: bool = True
) -> str | None:
    """The column that the flag `--role` names, or else the one with a usual name.

    A flagged column that is absent is an error only if `required`.
    """
    found = matching(columns, flagged) if flagged else []
    if flagged and required and not found:
        raise InputError(f"--{role}: {source} has no column {flagged!r}. Its columns are {first_few(columns)}.")
    if not found and role in USUAL_NAMES:
        found = usual_columns(columns, role)
    if len(found) > 1:
        raise InputError(f"{source} has several {role} columns: {first_few(found)}. Choose one with --{role}.")
    return found[0] if found else None


def find_header(rows: Rows, options: ReadOptions, source: str) -> tuple[int, list[str], list[str]]:
    """From a sheet's first rows: the position of the first row of data, the columns' names, and notes."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise InputError(f"{source} is empty.")
    known = known_names(options)
    named = [
        i
        for i, row in enumerate(rows)
        if filled[i] > max(filled[:i], default=0) and any(name_key(cell) in known for cell in row)
    ]
    # A title is much narrower than the table, or a little narrower and set off by a blank row.
    width = max(filled)
    wide = (i for i, n in enumerate(filled) if n == width or (2 * n > width and any(filled[i + 1 : i + 2])))
    top = named[0] if named else next(wide)
    if not named and top and filled[top - 1] and not rows[top - 1][0].strip() and filled[top - 1] == width - 1:
        top -= 1  # One column beside a pandas index.

    lone = [i for i, row in enumerate(rows) if len(row) == 1 and filled[i]]
    if not named and top - 1 in lone and lone[-1] > top:
        raise InputError(
            f"{source}: {rows[top - 1][0]!r} may be a title, or the header of one column of text. Name the column with "
            "--text, or delete the title."
        )

    titles = [" ".join(row).strip() for row, n in zip(rows[:top], filled, strict=False) if n]
    notes = [f"{source}: skipped above the header: {first_few(titles)}."] if titles else []
    first = [cell.strip() for cell in rows[top]]
    body = [row for row, n in zip(rows[top + 1 :], filled[top + 1 :], strict=True) if n]
    has_header = options.header
    if has_header is None:
        has_header = bool(named) or _names_columns(first, body, source, notes)
    if not has_header:
        return top, [f"column_{i + 1}" for i in range(len(first))], notes
    names = [name or f"Unnamed: {i}" for i, name in enumerate(first)]
    if options.repeats:
        firsts: dict[str, int] = {}
        names = [name if firsts.setdefault(name, i) == i else f"{name} ({i})" for i, name in enumerate(names)]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"{source} has several columns named {first_few(repeated)}. Rename them, or pass --no-header.")
    return top + 1, names, notes


def _names_columns(first: list[str], body: Rows, source: str, notes: list[str]) -> bool:
    """Whether the row `first` is a header. It is data if it has numbers wherever the rows under it do."""
    numbers = [cell for cell in first if NUMBER.fullmatch(cell)]
    for i, cell in enumerate(first):
        under = [row[i].strip() for row in body if len(row) > i and row[i].strip()]
        if not NUMBER.fullmatch(cell) and (cell or i == 0) and under and all(map(NUMBER.fullmatch, under)):
            return True
    if not numbers:
        return True
    if numbers == [str(i) for i in range(len(numbers))]:
        notes.append(f"{source}: the first row counts from 0, so it was read as the header. If not, pass --no-header.")
        return True
    if len(numbers) > 1 and all(map(str.isdecimal, numbers)) and all(a < b for a, b in pairwise(map(int, numbers))):
        raise InputError(
            f"{source}: the first row ({first_few(first)}) may be a header or data. Pass --header or --no-header."
        )
    notes.append(f"{source}: the first row holds numbers, so it was read as data. If it is a header, pass --header.")
    return False
