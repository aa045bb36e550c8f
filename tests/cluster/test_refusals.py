"""Each fault in the input or the cluster is an error that names it, and leaves no output."""

import os
import socket
import sys
from pathlib import Path

import polars as pl
import pytest

import bnm
from bnm.cluster import connection, ids, sample
from bnm.cluster.workspace import working_in


def refused(message, scheduler, folder="shards", out="out", **options):
    with pytest.raises(bnm.InputError, match=message):
        bnm.run_shards(folder, out, scheduler, **options)
    assert [path.name for path in Path("out").glob("[!.]*")] == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.col("id").replace("00899", "00007"), r"'00007' is in row 7 of part-1\.parquet and row 299 of part-10"),
        (pl.col("id").replace("00605", None), r"part-10\.parquet: the id column 'id' is empty in row 5"),
        (pl.lit(1).alias("extra"), r"part-10\.parquet differ in the columns 'extra'"),
        (pl.concat_arr("x0", "x1"), r"part-10\.parquet differs .* in a column's type"),
    ],
)
def test_shards_that_disagree(dask, data, shard, monkeypatch, change, message):
    monkeypatch.setattr(ids, "BUCKET_ROWS", 400)
    data.frame[600:].with_columns(change).write_parquet(shard(data.frame) / "part-10.parquet")
    refused(message, dask.client)


def test_a_damaged_shard(dask, data, shard):
    (shard(data.frame) / "part-2.parquet").write_bytes(b"PAR1 and no more")
    refused(r"part-2\.parquet: it is damaged", dask.client)


@pytest.mark.parametrize(
    ("text", "message"),
    [("id,label\nnobody,cat\n", "not in the data: 'nobody'"), ("label\ncat\n", "needs the columns id and label")],
)
def test_labels_that_name_no_row(dask, data, shard, text, message):
    shard(data.frame)
    Path("labels.csv").write_text(text)
    refused(message, dask.client, labels="labels.csv", sample=50)


def test_no_labels_and_more_than_the_driver_can_hold(dask, data, shard, monkeypatch):
    shard(data.frame.drop("label"))
    refused("has no labels", dask.client)
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 100)
    shard(data.frame.with_columns(pl.col("label").fill_null("todo")))
    refused(r"900 rows are labelled \(most often 'todo'\).*--no-label", dask.client)


def test_a_worker_without_the_folder(dask, data, shard):
    shard(data.frame)
    blind = list(dask.client.nthreads())[:1]
    dask.client.run(lambda: vars(os).update(sighted=os.access, access=lambda *_: False), workers=blind)
    try:
        refused(f"worker {blind[0]} cannot see .*part-1", dask.client)
    finally:
        dask.client.run(lambda: vars(os).update(access=os.sighted), workers=blind)


def test_a_second_run_into_one_folder(dask, data, shard):
    shard(data.frame)
    with working_in(Path("out")), pytest.raises(bnm.InputError, match="another run is writing"):
        bnm.run_shards("shards", "out", dask.client)


@pytest.mark.parametrize("name", ["predictions/part-1.parquet", "unfinished.json", "summary.json"])
def test_another_programs_files_stay(dask, data, shard, name):
    shard(data.frame)
    Path("out", name).parent.mkdir(parents=True)
    Path("out", name).write_text("mine")
    with pytest.raises(bnm.InputError, match=name.partition("/")[0]):
        bnm.run_shards("shards", "out", dask.client)
    assert Path("out", name).read_text() == "mine"


def test_an_unreachable_scheduler(dask, data, shard, monkeypatch):
    shard(data.frame)
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        refused("cannot reach", f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    refused("it is empty", "")


def test_a_missing_extra(data, shard, monkeypatch):
    shard(data.frame)
    monkeypatch.setitem(sys.modules, "distributed", None)
    refused(r'pip install "\.\[dask\]"', "local")


@pytest.mark.parametrize(
    ("name", "value"),
    [("cap", 0.0), ("selection", "cbst"), ("rounds", 2), ("method", "classic"), ("scores", "s.csv"), ("beside", True)],
)
def test_flags_that_need_one_machine(shard, name, value):
    refused(f"--{name} does not work with --scheduler", "local", **{name: value})


def test_paths_of_the_wrong_kind(dask, data, shard):
    shard(data.frame)
    refused("is a file", "local", folder="shards/part-1.parquet")
    refused("Name a folder", "local", out="out.csv")
    refused("would change the input", "local", out="shards")
    Path("tables").mkdir()
    data.frame.write_csv("tables/all.csv")
    refused("needs Parquet shards", "local", folder="tables")
