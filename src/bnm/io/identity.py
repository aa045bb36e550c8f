"""Finds a row again after its file has been sorted, added to or edited."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from bnm.io.cells import as_text

# Rows hashed at a time, when all must be.
BLOCK = 10_000


@dataclass(frozen=True, eq=False)
class Identity:
    """What tells rows apart: their `ids`, from the column `key`, and their content in `cells` and `matrix`.

    With no `key` the ids are only positions, so a row is known by its content.
    """

    ids: pl.Series
    key: str | None = "id"
    cells: pl.DataFrame | None = None
    matrix: Any = None

    @property
    def columns(self) -> list[str]:
        return [] if self.cells is None else self.cells.columns

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.ids.to_list())}

    def digests(self, rows: Sequence[int], columns: list[str]) -> list[str]:
        """A short hash of each row's content. Only `columns` count, so that others can be added later."""
        found = []
        for start in range(0, len(rows), BLOCK):
            block = list(rows[start : start + BLOCK])
            hashes = [hashlib.blake2b(digest_size=8) for _ in block]
            part = pl.DataFrame() if self.cells is None else self.cells[block]
            for column in (part[name] for name in columns if name in part.columns):
                plain = column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration)
                for digest, cell in zip(hashes, (column if plain else as_text(column)).to_list(), strict=True):
                    digest.update(f"{cell}\0".encode())
            if self.matrix is not None:
                for digest, row in zip(hashes, block, strict=True):
                    digest.update(_row_bytes(self.matrix, row))
            found += [digest.hexdigest() for digest in hashes]
        return found


def _row_bytes(matrix: Any, row: int) -> bytes:
    if isinstance(matrix, np.ndarray):
        return matrix[row].astype("<f4").tobytes()
    line = matrix[[row]].sorted_indices()
    return bytes(line.indices.astype("<i8").tobytes() + line.data.astype("<f4").tobytes())
