"""A folder's shards, and pieces of them that are small enough to hold."""

import glob
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import polars as pl

from bnm.cluster.connection import Cluster
from bnm.errors import InputError, first_few
from bnm.graph.threads import blocks
from bnm.io.folders import list_files, shard_paths
from bnm.io.header import find_column
from bnm.io.limits import check_cells, check_columns
from bnm.io.options import ReadOptions
from bnm.io.tables import file_format, literal, reading

# A piece's rows and its largest array. Reading, encoding and labelling it take a few times as much.
PIECE_ROWS, PIECE_BYTES = 2**17, 2**26
# Rows from which a shard's bytes a row are estimated.
HEAD_ROWS = 500
# polars holds a row group's compressed bytes whole. Larger groups go through DuckDB, which reads page by page.
GROUP_BYTES = 2**29
BY_PAGES: dict[str, Any] = {"threads": 1, "enable_external_file_cache": False}


@dataclass(frozen=True)
class Shard:
    path: Path
    rows: int
    row_bytes: int
    digest: str  # of the file's bytes
    stamp: tuple[int, int]  # its size and time when it was digested
    by_pages: bool
    own: pl.Schema
    schema: pl.Schema  # what all shards are read as
    first: int = 0  # the rows in the shards before it

    def pieces(self, row_bytes: int = 0) -> list["Piece"]:
        """`row_bytes` is what a row will take once it is worked on, if that may be more than its cells."""
        size = max(1, min(PIECE_ROWS, PIECE_BYTES // max(self.row_bytes, row_bytes, 1)))
        return [Piece(self, block.start, block.stop - block.start) for block in blocks(self.rows, size)]


@dataclass(frozen=True)
class Piece:
    shard: Shard
    start: int
    rows: int

    @property
    def first(self) -> int:
        """Its first row's number among the rows of all shards."""
        return self.shard.first + self.start

    def read(self, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """The cells as one machine would read them from the folder. A shard with no labels gets an empty column."""
        shard = self.shard
        wanted = {name: dtype for name, dtype in shard.schema.items() if columns is None or name in columns}
        with reading(shard.path):
            frame = self._cells([name for name in wanted if name in shard.own])
            if _stamp(shard.path) != shard.stamp:
                raise InputError("it changed during the run. Run again")
            check_cells(frame)
            absent = {name: pl.repeat(None, self.rows, eager=True) for name in wanted if name not in shard.own}
            return frame.with_columns(**absent).select(pl.col(name).cast(dtype) for name, dtype in wanted.items())

    def numbers(self) -> pl.Series:
        return pl.int_range(self.first, self.first + self.rows, eager=True)

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self}: {error}") from None

    def __str__(self) -> str:
        return self.shard.path.name + f", counting from its row {self.start:,}" * bool(self.start)

    def _cells(self, names: list[str]) -> pl.DataFrame:
        shard, places = self.shard, {name: place for place, name in enumerate(self.shard.own)}
        if not names:
            return pl.DataFrame(height=self.rows)
        if shard.by_pages:
            with _database() as database:
                cells = database.read_parquet(glob.escape(str(shard.path)), hive_partitioning=False)
                chosen = ", ".join(f"#{places[name] + 1}" for name in names)
                frame = pl.DataFrame(cells.project(chosen).limit(self.rows, self.start))
        else:
            chosen_columns = _scan(shard.path).select(pl.nth([places[name] for name in names]))
            frame = chosen_columns.slice(self.start, self.rows).collect()
        frame.columns = names
        return frame.cast({name: shard.own[name] for name in names})


def parquet_paths(folder: Path, label_files: Sequence[str | Path] = ()) -> list[Path]:
    """The folder's shards in order, by paths that hold on any machine."""
    if not folder.is_dir():
        found = "is a file. Put it in a folder of its own" if folder.exists() else "does not exist"
        raise InputError(f"--scheduler needs a folder of Parquet shards, and {folder} {found}.")
    folder, others = folder.resolve(), {Path(path).resolve() for path in label_files}
    paths = shard_paths(folder, [name for name in list_files(folder) if (folder / name).resolve() not in others])
    if file_format(paths[0]) != "parquet":
        raise InputError(f"--scheduler needs Parquet shards, and {folder} holds {paths[0].name}. Convert the files.")
    return paths


def survey(cluster: Cluster, paths: list[Path], options: ReadOptions) -> list[Shard]:
    """The shards, once they are known to agree. Only the label column may be absent from some."""
    shards = cluster.map("Reading shards", _describe, paths)
    names = list(dict.fromkeys(name for shard in shards for name in shard.own))
    label = find_column(names, "label", options.label, paths[0].parent.name, required=False)
    for shard in shards:
        if differing := (set(shard.own) ^ set(shards[0].own)) - {label}:
            raise InputError(
                f"The shards {paths[0]} and {shard.path} differ in the columns {first_few(sorted(differing))}. "
                "Give every shard the same columns."
            )
    schema = shards[0].own
    for shard in shards:
        try:
            schema = pl.concat([schema.to_frame(), shard.own.to_frame()], how="diagonal_relaxed").schema
        except pl.exceptions.PolarsError as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{shard.path} differs from the shards before it in a column's type: {cause}") from None
    firsts = [0, *accumulate(shard.rows for shard in shards)]
    if not firsts[-1]:
        raise InputError(f"{paths[0].parent} has no rows.")
    return [replace(shard, schema=schema, first=first) for shard, first in zip(shards, firsts, strict=False)]


def _describe(path: Path) -> Shard:
    with reading(path), path.open("rb") as file:
        stamp, digest = _stamp(path), hashlib.file_digest(file, "sha256").hexdigest()
        own = pl.Schema({literal(name): dtype for name, dtype in _scan(path).collect_schema().items()})
        check_columns(len(own))
        rows = _scan(path).select(pl.len()).collect().item()
        by_pages = stamp[0] > GROUP_BYTES and _largest_group(path) > GROUP_BYTES
    shard = Shard(path, rows, 0, digest, stamp, by_pages, own, own)
    head = Piece(shard, 0, min(rows, HEAD_ROWS)).read()
    return replace(shard, row_bytes=int(head.estimated_size() / max(head.height, 1)))


def _largest_group(path: Path) -> int:
    with _database() as database:
        query = "SELECT max(row_group_compressed_bytes) FROM parquet_metadata(?)"
        return int(database.execute(query, [glob.escape(str(path))]).fetchall()[0][0])


@contextmanager
def _database() -> Iterator[Any]:
    import duckdb

    try:
        with duckdb.connect(config=BY_PAGES) as database:
            yield database.execute("SET disable_parquet_prefetching = true")
    except duckdb.Error as error:
        raise ValueError(error) from None


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
