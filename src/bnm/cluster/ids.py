"""Finds ids that repeat across shards, with no process holding them all."""

from functools import partial

import numpy as np
import polars as pl

from bnm.cluster.columns import Columns
from bnm.cluster.connection import Cluster
from bnm.cluster.shards import Piece
from bnm.errors import InputError, first_few

# Hashes that one task compares, at 8 bytes each.
BUCKET_ROWS = 20_000_000
# Repeated hashes that are followed up. Two ids in a billion share one by chance in one run of forty.
SUSPECTS = 20


def refuse_repeats(cluster: Cluster, pieces: list[Piece], columns: Columns) -> None:
    """Workers keep each piece's hashes, and compare them bucket by bucket. Only the ids behind a match are read."""
    if columns.id is None:
        return
    hashes = cluster.start(partial(_hashes, columns), pieces)
    buckets = -(-sum(piece.rows for piece in pieces) // BUCKET_ROWS)
    parts = [cluster.start(partial(_bucket, bucket, buckets), hashes) for bucket in range(buckets)]
    suspects = np.concatenate(cluster.map("Checking ids", _repeated, parts))[:SUSPECTS]
    if not len(suspects):
        return
    found = pl.concat(cluster.map("Checking ids", partial(_behind, columns, suspects), pieces))
    repeats = found.filter(pl.col("id").is_duplicated())
    if repeats.height:
        name = repeats["id"][0]
        places = [f"row {row:,} of {shard}" for _, row, shard in repeats.filter(id=name).head(2).rows()]
        raise InputError(
            f"The id column {columns.id!r} of {columns.folder.name} repeats ids, such as "
            f"{first_few(repeats['id'].unique(maintain_order=True).head(3))}: {name!r} is in {' and '.join(places)}. "
            "Give each row its own id across all shards, or choose another column with --id."
        )


def _hashes(columns: Columns, piece: Piece) -> np.ndarray:
    return columns.ids(piece).hash().to_numpy()


def _bucket(bucket: int, buckets: int, hashes: np.ndarray) -> np.ndarray:
    return hashes[hashes % buckets == bucket]


def _repeated(parts: list[np.ndarray]) -> np.ndarray:
    hashes = np.concatenate(parts)
    hashes.sort()
    return np.unique(hashes[1:][hashes[1:] == hashes[:-1]])[:SUSPECTS]


def _behind(columns: Columns, suspects: np.ndarray, piece: Piece) -> pl.DataFrame:
    ids = columns.ids(piece)
    rows = ids.to_frame().with_columns(row=pl.int_range(pl.len()) + piece.start, shard=pl.lit(piece.shard.path.name))
    return rows.filter(np.isin(ids.hash().to_numpy(), suspects)).group_by("id", maintain_order=True).head(2)
