"""A short line of plain text for a row, by which a person can tell it."""

from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

import numpy as np
from scipy import sparse

from bnm.encode.cells import to_string
from bnm.encode.inputs import as_frame
from bnm.encode.roles import PICTURE_SUFFIXES

# About two lines of a tooltip.
LINE_LENGTH = 140
CELLS_SHOWN = 6


def describe_rows(X: Any, positions: Iterable[int]) -> list[str]:
    """For each position, the start of its text, its file's name or its first few cells. Nothing is escaped."""
    rows = [int(position) for position in positions]
    if not rows:
        return []
    if sparse.issparse(X):
        picked = sparse.csr_array(X.tocsr()[rows])
        spans = zip(picked.indptr[:-1], picked.indptr[1:], strict=True)
        lines = [_pairs(zip(picked.indices[a:b], picked.data[a:b], strict=True)) for a, b in spans]
    elif (frame := None if isinstance(X, np.ndarray | list | tuple) else as_frame(X, "X")) is None:
        lines = [_cell(X[row]) for row in rows]
    elif hasattr(frame, "columns"):
        lines = _frame_lines(frame[rows])
    else:
        lines = _series_lines(frame[rows])
    lines = [" ".join(line[: 2 * LINE_LENGTH].split()) for line in lines]
    return [line if len(line) <= LINE_LENGTH else line[: LINE_LENGTH - 1] + "…" for line in lines]


def _frame_lines(frame: Any) -> list[str]:
    # Strings tell a row best, and the longest of them is its text.
    worded = [name for name, dtype in frame.schema.items() if not dtype.is_numeric()]
    names = list(dict.fromkeys(worded + frame.columns[:CELLS_SHOWN]))
    cells = {name: _series_lines(frame.get_column(name)) for name in names}
    if len(cells) == 1:
        return cells[names[0]]
    if worded:
        names.insert(0, names.pop(names.index(max(worded, key=lambda name: sum(map(len, cells[name]))))))
    return [_pairs((name, cells[name][row]) for name in names) for row in range(len(frame))]


def _series_lines(series: Any) -> list[str]:
    return [
        "" if null else _cell(cell) for cell, null in zip(series.to_list(), series.is_null().to_list(), strict=True)
    ]


def _pairs(pairs: Iterable[tuple[Any, Any]]) -> str:
    shown = []
    for name, cell in pairs:
        if text := _cell(cell):
            shown.append(f"{name}: {text}")
        if len(shown) == CELLS_SHOWN:
            break
    return "; ".join(shown)


def _cell(cell: Any) -> str:
    if isinstance(cell, list | tuple | np.ndarray):
        cells = np.ravel(cell) if isinstance(cell, np.ndarray) else cell
        return ", ".join([*map(_cell, cells[:CELLS_SHOWN]), *["…"] * (len(cells) > CELLS_SHOWN)])
    if isinstance(cell, float | np.floating) and cell == cell and not float(cell).is_integer():
        return f"{cell:.4g}"
    text = to_string(cell)
    return PurePath(text).name if text.lower().endswith(PICTURE_SUFFIXES) and "://" not in text else text
