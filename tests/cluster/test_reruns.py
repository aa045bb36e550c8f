"""What a rerun keeps, and what a fault leaves."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import bnm
from bnm.api.outputs import read_summary
from bnm.cluster import shards, totals
from bnm.cluster.stamps import read_stamp
from bnm.cluster.workspace import working_in
from bnm.io.versions import read_document
from bnm.report.text import run_text

FIXTURES = Path(__file__).parent.parent / "fixtures" / "cluster-1"


def contents(folder):
    return {
        path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and ".bnm-work" not in str(path)
    }


def times(done):
    return [path.stat().st_mtime_ns for path in done.files]


def stop_at(wanted):
    def progress(stage, done, total):
        if stage == wanted and done == total:
            raise KeyboardInterrupt

    return progress


def test_a_rerun_keeps_only_what_the_same_model_labels_and_shard_gave(dask, data, shard):
    folder, stages = shard(data.frame), set()

    def run(**options):
        return bnm.run_shards(folder, "out", dask.client, progress=lambda stage, *_: stages.add(stage), **options)

    first = run()
    made, rows, report = times(first), first.scan().collect(), Path("out/report.html").read_text()
    Path("out/predictions/mine.txt").write_text("kept")
    first.files[1].write_bytes(first.files[1].read_bytes()[:-9])
    stages.clear()
    again = run()
    assert again.skipped == 2 and times(again)[::2] == made[::2] and "Learning" not in stages
    assert again.summary == first.summary and Path("out/report.html").read_text() == report
    assert_frame_equal(again.scan().collect(), rows)

    Path("labels.csv").write_text("id,label\n00899,yak\n")
    relabelled = run(labels="labels.csv")
    assert relabelled.skipped == 0 and relabelled.scan().collect().row(899)[1::2] == ("yak", "given")
    assert run(labels="labels.csv", min_confidence=1.0).skipped == 0

    (folder / "part-2.parquet").unlink()
    assert run().summary["rows"] == 600
    assert {path.name for path in Path("out/predictions").iterdir()} == {
        "mine.txt",
        "part-1.parquet",
        "part-10.parquet",
    }


def test_predictions_are_redone_for_a_changed_or_renumbered_shard_alone(dask, data, shard):
    frame = data.frame.drop("id")
    folder, model = shard(frame), bnm.run(frame).model
    first = bnm.predict_shards(model, folder, "out", dask.client).scan().collect()
    frame[600:].reverse().write_parquet(folder / "part-10.parquet")
    done = bnm.predict_shards(model, folder, "out", dask.client)
    assert done.skipped == 2 and done.scan().collect()["label"][600:].equals(first["label"][600:].reverse())
    frame[300:599].write_parquet(folder / "part-2.parquet")
    done = bnm.predict_shards(model, folder, "out", dask.client)
    assert done.skipped == 1 and done.scan().collect()["id"].to_list() == list(map(str, range(899)))


def test_a_run_that_is_cut_short_leaves_the_earlier_one_whole_and_says_so(dask, data, shard):
    folder = shard(data.frame)
    bnm.run_shards(folder, "out", dask.client)
    earlier = contents("out")
    with pytest.raises(KeyboardInterrupt):
        bnm.run_shards(folder, "out", dask.client, sample=100, progress=stop_at("Writing shards"))
    left = contents("out")
    assert "cut short" in json.loads(left.pop(Path("out/unfinished.json")))["message"] and left == earlier
    done = bnm.run_shards(folder, "out", dask.client, sample=100)
    assert done.skipped == 3 and done.summary["cluster"]["sample"]["rows"] < 200
    assert not Path("out/unfinished.json").exists() and not Path("out/.bnm-work").exists()


def test_a_shard_that_changes_during_the_run_stops_it(dask, data, shard):
    folder = shard(data.frame)

    def change(stage, done, total):
        if stage == "Sampling" and done == total:
            data.frame[:300].reverse().write_parquet(folder / "part-1.parquet")

    with pytest.raises(bnm.InputError, match=r"part-1\.parquet: it changed during the run"):
        bnm.run_shards(folder, "out", dask.client, progress=change)
    assert not Path("out/predictions").exists()


def test_a_worker_that_is_killed_mid_run_changes_nothing(dask, data, shard, monkeypatch):
    monkeypatch.setattr(shards, "PIECE_ROWS", 30)
    folder, killed_at = shard(data.frame), []

    def kill(stage, done, total):
        if stage == "Labelling shards" and done and not killed_at:
            assert len(dask.client.nthreads()) == 2
            dask.workers[0].kill()
            killed_at.append(total - done)

    done = bnm.run_shards(folder, "out", dask.address, progress=kill)
    assert killed_at[0] > 0 and dask.workers[0].wait() == -9
    assert_frame_equal(done.scan().collect(), bnm.run(data.frame).table()[:, :4], abs_tol=2e-3)


def test_the_stored_formats_open(tmp_path):
    folder = shutil.copytree(FIXTURES, tmp_path / "copy")
    tally = read_stamp(folder / "shard.parquet", (folder / "source.txt").read_text())
    rows = pl.read_parquet(folder / "shard.parquet")
    assert tally.counts.sum(axis=0).tolist() == rows["label"].value_counts().sort("label")["count"].to_list()
    assert read_stamp(folder / "shard.parquet", "another source") is None
    (folder / "model").mkdir()
    summary = read_summary(folder)
    assert summary["counts"] == summary["cluster"]["sample"]["counts"] and "60 rows" in run_text(summary)
    assert read_document(folder / "predicted.json", totals.FORMAT, totals.VERSION, "")["rows"] == 60
    with working_in(folder):
        pass
    assert not (folder / "unfinished.json").exists()
    (folder / "unfinished.json").write_text('{"format": "bnm-unfinished", "version": 99}')
    with pytest.raises(bnm.InputError, match="newer BNM"), working_in(folder):
        pass
