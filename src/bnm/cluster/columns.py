"""Which of the shards' columns hold ids and labels, and a piece's cells as the features that one machine would see."""

from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from bnm.cluster.shards import Piece, Shard
from bnm.errors import InputError
from bnm.io.cells import as_text, rows_where
from bnm.io.dataset import Dataset, as_earlier, assemble, is_ignored
from bnm.io.header import find_column, matching
from bnm.io.label_files import given_labels
from bnm.io.options import ReadOptions
from bnm.io.store import NO_STORE
from bnm.io.tables import Table

# Beside the label column, these tell an earlier run's guesses from given labels.
TELLING = ("id", "confidence", "status", "weight")


@dataclass(frozen=True)
class Columns:
    folder: Path
    id: str | None
    label: str | None
    options: ReadOptions

    @classmethod
    def of(cls, shards: list[Shard], options: ReadOptions) -> "Columns":
        folder, names = shards[0].path.parent, list(shards[0].schema)
        flags = as_earlier(options, names)
        key = find_column(names, "id", flags.id, folder.name)
        label = find_column(names, "label", flags.label, folder.name, required=not flags.labels)
        ignored = key and not flags.id and is_ignored(key, flags)
        # A flag that no column answers to names one of a labels file.
        return cls(
            folder, None if ignored else key, label if matching(names, flags.label or str(label)) else None, options
        )

    def ids(self, piece: Piece, frame: pl.DataFrame | None = None) -> pl.Series:
        """As text. Without an id column, rows are numbered through all shards. `frame` saves reading the piece."""
        if self.id is None:
            return piece.numbers().cast(pl.String).alias("id")
        ids = as_text((piece.read([self.id]) if frame is None else frame)[self.id]).alias("id")
        if ids.has_nulls():
            raise InputError(
                f"{piece}: the id column {self.id!r} is empty in {rows_where(ids.is_null())}. Fill it, or choose "
                "another with --id."
            )
        return ids

    def labels(self, piece: Piece) -> pl.Series:
        """As text, and null in rows that have none."""
        if self.label is None:
            return pl.repeat(None, piece.rows, dtype=pl.String, eager=True)
        return given_labels(piece.read([self.label, *TELLING]), self.label, piece.shard.path.name, [])

    def unlabelled(self, frame: pl.DataFrame) -> Dataset:
        """Some rows' features. What their labels mean depends on all shards, so those are left out."""
        options = replace(self.options, labels=(), store=NO_STORE, classes=None, label=self.label)
        bare = frame.with_columns(pl.lit(None, pl.String).alias(name) for name in [self.label] if name)
        return assemble(self.folder, None, Table(bare), options)
