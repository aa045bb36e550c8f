from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from bnm.cluster import shards


@pytest.mark.parametrize("group_bytes", [shards.GROUP_BYTES, 0])
def test_pieces_add_up_to_the_shard_however_it_is_read(tmp_path, monkeypatch, group_bytes):
    monkeypatch.setattr(shards, "GROUP_BYTES", group_bytes)
    monkeypatch.setattr(shards, "PIECE_BYTES", 20_000)
    rows = range(1_000)
    frame = pl.DataFrame(
        {
            "a": [row if row % 7 else None for row in rows],
            "A": [timedelta(row) for row in rows],
            'say "it"': pl.Series([f"kind {row % 3}" for row in rows], dtype=pl.Categorical),
            "when": pl.Series([datetime(2024, 1, 1, row % 24) for row in rows]).dt.replace_time_zone("Asia/Tokyo"),
            "vector": np.random.default_rng(0).random((len(rows), 8), np.float32),
        }
    )
    (path := tmp_path / "year=2024" / "part[1]*.parquet").parent.mkdir()
    frame.write_parquet(path)
    shard = shards._describe(path)
    pieces = shard.pieces()
    assert shard.by_pages == (group_bytes == 0) and len(pieces) > 2
    assert_frame_equal(pl.concat(piece.read() for piece in pieces), frame)
    assert_frame_equal(pieces[-1].read(["when", "absent"]), frame.select("when").tail(pieces[-1].rows))
