"""Runs on a real scheduler, against what one machine makes of the same folder."""

import json
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import bnm
from bnm.cli import main
from bnm.cluster import fitting, shards
from bnm.encode.hub import locate
from bnm.encode.sentences import ENGLISH
from bnm.io import ReadOptions, read_dataset
from bnm.io.store import PERSON, Store


@pytest.fixture
def command(monkeypatch, capsys):
    def call(line):
        monkeypatch.setattr(sys, "argv", ["bnm", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, " ".join("".join(capsys.readouterr()).split())

    return call


def written(folder):
    return pl.concat(pl.read_parquet(f"{folder}/part-{number}.parquet") for number in (1, 2, 10))


def csv(path):
    return pl.read_csv(path, schema_overrides={"id": pl.String})


def assert_same(found, expected):
    assert_frame_equal(found, expected, abs_tol=2e-3)


def mixed(data):
    rng, code = np.random.default_rng(0), np.unique(data.truth, return_inverse=True)[1]
    return data.frame.select(
        "label",
        vector=pl.Series(data.frame.select("^x.*$").to_numpy()),
        price=pl.Series([f"${value:,.2f}" for value in rng.gamma(2, 900 * (code + 1))]),
        colour=pl.Series(np.array(["red", "green", "blue"])[(code + (rng.random(len(code)) < 0.2)) % 3]),
        day=pl.Series([f"{date(2024, 1, 1) + timedelta(row // 25):%d/%m/%Y}" for row in range(len(code))]),
        text=pl.Series([f"a {name} seen near place {rng.integers(30)}" for name in data.truth]),
    )


@pytest.mark.parametrize("kind", ["numbers", "mixed"])
def test_with_every_row_in_the_sample_the_outputs_are_one_machines(dask, data, shard, command, monkeypatch, kind):
    monkeypatch.setattr(shards, "PIECE_ROWS", 200)
    shard(data.frame if kind == "numbers" else mixed(data))
    flags = "--encoder tfidf" * (kind == "mixed")
    assert command(f"run shards --out one {flags}")[0] == 0
    code, printed = command(f"run shards --out many --scheduler {dask.address} {flags}")
    assert code == 0 and "900 rows, 3 classes, 18 labels given" in printed and "3 shards" in printed
    assert_same(written("many/predictions"), csv("one/predictions.csv"))
    assert_same(written("many/pseudo_labels"), csv("one/pseudo_labels.csv"))
    one, many = (json.loads(Path(name, "summary.json").read_text()) for name in ("one", "many"))
    assert one["counts"] == many["counts"]
    assert_same(*(pl.DataFrame(summary["classes"]).drop("thresholds") for summary in (one, many)))

    code, printed = command("certify many")
    assert code and "written with --scheduler" in printed and "polars.read_parquet('many/predictions')" in printed
    rows = pl.read_parquet("many/predictions")
    truth = dict(zip(csv("one/predictions.csv")["id"], data.truth, strict=True))
    assert bnm.certify(rows, lambda asked: [truth[name] for name in rows["id"].gather(asked)]).certified

    assert command("predict many shards --out new.csv")[0] == 0
    code, printed = command(f"predict many shards --out new --scheduler {dask.address}")
    assert code == 0 and "900 rows" in printed
    assert_same(written("new/predictions"), csv("new.csv"))
    assert "3 were already finished" in command(f"predict many shards --out new --scheduler {dask.address}")[1]
    assert "holds a run" in command(f"predict one shards --out many --scheduler {dask.address}")[1]


def test_a_sample_labels_every_row_and_the_summary_says_what_covers_what(dask, data, shard):
    # A wrong label, which stays; and -1 for none, in a column of numbers that is stored in two types.
    codes = data.frame["label"].replace_strict({"cat": 0, "dog": 1, "emu": 2}, default=-1).to_numpy().copy()
    truth = np.unique(data.truth, return_inverse=True)[1]
    codes[899] = (truth[899] + 1) % 3
    folder = shard(data.frame.drop("id").with_columns(label=codes))
    last = folder / "part-10.parquet"
    pl.read_parquet(last.read_bytes()).cast({"label": pl.Float32}).write_parquet(last)
    pl.read_parquet(last).clear().write_parquet(folder / "part-3.parquet")

    done = bnm.run_shards(folder, "out", dask.client, sample=200)
    rows, given = done.scan().collect(), codes >= 0
    assert rows["id"].to_list() == list(map(str, range(900)))
    assert ((rows["status"] == "given").to_numpy() == given).all()
    assert (rows["label"].to_numpy()[given] == codes[given]).all()
    assert (rows["label"].to_numpy() == truth).mean() > 0.97
    summary = json.loads(Path("out/summary.json").read_text())
    assert summary["counts"] == {status: (rows["status"] == status).sum() for status in summary["counts"]}
    sample = summary["cluster"]["sample"]
    assert summary["rows"] == 900 and 200 <= sample["rows"] <= 220 and sample["counts"]["given"] == given.sum()
    assert len(bnm.load("out").labeller.atlas.Z) == sample["rows"]
    report = Path("out/report.html").read_text()
    assert "All 900 rows, in 4 shards" in report and f"covers the {sample['rows']} rows" in report
    assert "of 900 rows accepted</title>" in report


@pytest.mark.parametrize("with_ids", [True, False])
def test_labels_come_by_id_from_the_shards_a_file_and_the_store(dask, data, shard, with_ids):
    frame = data.frame if with_ids else data.frame.drop("id")
    folder = shard(frame)
    frame[300:600].drop("label").write_parquet(folder / "part-2.parquet")
    whole = read_dataset(folder)
    pl.DataFrame({"id": whole.ids[305:311], "label": data.truth[305:311].tolist()}).write_csv("labels.csv")
    corrected = int(np.flatnonzero(whole.labels.codes >= 0)[0])
    Store(Path("shards.labels.sqlite"), whole.identity, create=True).add({777: "yak", corrected: "yak"}, PERSON)

    expected = read_dataset(folder, ReadOptions(labels=("labels.csv",))).labels
    rows = bnm.run_shards("shards", "out", dask.client, labels="labels.csv", sample=50).scan().collect()
    given = expected.codes >= 0
    assert ((rows["status"] == "given").to_numpy() == given).all() and rows["label"][777] == "yak"
    assert rows["label"].filter(given).to_list() == expected.classes[expected.codes[given]].tolist()
    if not with_ids:
        (folder / "part-1.parquet").unlink()
        with pytest.raises(bnm.InputError, match="moved or gone"):
            bnm.run_shards("shards", "out", dask.client, sample=50)


def test_workers_encode_the_texts(dask, data, shard, monkeypatch):
    try:
        locate(ENGLISH, "")
    except bnm.InputError as error:
        pytest.skip(f"the hub model {ENGLISH} is not available: {error}")
    monkeypatch.setattr(fitting, "PILOT_ROWS", 20)
    monkeypatch.setattr(fitting, "TASK_ROWS", 40)
    says = {"cat": "my kitten purrs", "dog": "the puppy barks", "emu": "a large flightless bird"}
    truth, stages = data.truth[:120], set()
    texts = [f"{says[name]} on day {row}" for row, name in enumerate(truth)]
    noise = {f"x{axis}": np.arange(120) % 5 * 9 + np.random.default_rng(axis).normal(size=120) for axis in range(20)}
    folder = shard(pl.DataFrame({"text": texts, "label": [*truth[:12], *[None] * 108]} | noise))
    done = bnm.run_shards(folder, "out", dask.client, sample=60, progress=lambda stage, *_: stages.add(stage))
    assert "Encoding the sample" in stages and done.scan().collect()["label"].to_list() == truth.tolist()
    assert "less of 'x0'" in " ".join(done.summary["notes"])


def test_a_local_cluster_listens_on_this_machine_alone_and_ends_with_the_run(dask, data, shard):
    import psutil

    def listening():
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = (one for process in family for one in process.net_connections())
        return {one.laddr for one in sockets if one.status == psutil.CONN_LISTEN}

    before, during = listening(), set()

    def look(stage, done, total):
        if stage == "Writing shards" and done == total:
            during.update(listening() - before)

    done = bnm.run_shards(shard(data.frame), "out", "local", progress=look)
    assert done.summary["rows"] == 900
    assert {address.ip for address in during} == {"127.0.0.1"} and not during & listening()
