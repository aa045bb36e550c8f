"""Stored files that were cut short, or that a later release wrote."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from faults.breaking import KILLED, call, start
from faults.filling import files
from faults.jobs import cached, visible

from bnm.datasets import PseudoLabelStore
from bnm.io.runs import check_out, replacing_run

STORE, PREDICT, EXPORT = (
    "rows.parquet.labels.sqlite",
    "predict run rows.parquet --out new.csv",
    "export split --format usb --out usb",
)
MEND = "[Rr]un again|rerun|split again|Restore it|Delete it|choose another|clear\\(since=0\\)|Write them"


def read_pseudo_labels():
    PseudoLabelStore("split").read()


# A pattern for each stored file, and a job that reads it.
READERS = {
    "run/model/manifest.json": PREDICT,
    "run/model/*.npy": PREDICT,
    "run/summary.json": "check run",
    "run/.bnm-run.json": "run rows.parquet --out run",
    "run/certificate.json": "certify run",
    STORE: "store rows.parquet --add more.parquet",
    "split/labeled.txt": EXPORT,
    "split/unlabeled.txt": EXPORT,
    "split/class_names.txt": EXPORT,
    "split/pseudo_labels/epoch_0.npy": read_pseudo_labels,
}


def stored(pattern):
    if "certificate" in pattern:
        call("certify run")
    return max(Path().glob(pattern), key=lambda path: path.stat().st_size)


def refused(job, message):
    before, ending = files(), call(job)
    assert ending.code == 2 if isinstance(job, str) else ending.printed.startswith("InputError"), ending.printed
    assert re.search(message, ending.printed) and files() == before, ending.printed


@pytest.mark.parametrize("pattern", READERS)
def test_a_file_cut_anywhere_is_refused_and_left_alone(pattern, afresh):
    afresh()
    whole = (path := stored(pattern)).read_bytes()
    for size in (0, 1, 9, 40, len(whole) // 2, len(whole) - 20, len(whole) - 2):
        if size < len(whole) - 1:
            path.write_bytes(whole[:size])
            refused("store rows.parquet" if pattern == STORE and size < 2 else READERS[pattern], MEND)


@pytest.mark.parametrize("pattern", [name for name in READERS if not name.endswith(("*.npy", "names.txt"))])
def test_a_newer_file_says_to_upgrade(pattern, afresh):
    afresh()
    if (path := stored(pattern)).name == STORE:
        with closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA user_version = 9")
    else:
        path.write_bytes(
            re.sub(rb'("version": |bnm-split |bnm-pseudo-labels )\d', rb"\g<1>9", path.read_bytes(), count=1)
        )
    refused(READERS[pattern], "[Uu]pgrade")


def test_a_cache_cut_anywhere_gives_no_wrong_vector(afresh):
    afresh()
    cached()
    whole = (path := stored(".vectors/*/*.sqlite")).read_bytes()
    for size in (0, 50, len(whole) // 2, len(whole) - 50):
        path.write_bytes(whole[:size])
        assert call(cached).code == 0


def test_predictions_that_lost_rows_are_not_certified(afresh):
    afresh()
    path = Path("run/predictions.csv")
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:50]))
    refused("certify run", "cut short")


def test_certify_takes_a_run_whose_successor_was_killed(afresh):
    job = "run rows.parquet --out run --seed 1"
    steps = start(job, afresh())().steps
    start(job, afresh(), KILLED, steps.index("os.rename run/.bnm-staging/summary.json"))()
    assert not Path("run/summary.json").exists() and call("certify run").code == 0


def test_an_empty_store_is_made_anew(afresh):
    folder = afresh()
    Path(STORE).write_bytes(b"")
    assert call(READERS[STORE]).code == 0
    assert visible(folder)[STORE] == pl.read_parquet("more.parquet").rows()


def test_a_filled_review_sheet_is_never_replaced(tmp_path):
    def write(name="review.csv", keep=False):
        with replacing_run(tmp_path, keep) as staging:
            (staging / name).write_text("id,label\n7,\n")

    write()
    write()
    (tmp_path / "review.csv").write_text("id,label\n7,fraud\n")
    write("certified.csv", keep=True)
    for attempt in (write, lambda: write("predictions.csv"), lambda: check_out(tmp_path)):
        assert "may hold labels" in call(attempt).printed
    assert (tmp_path / "review.csv").rename(tmp_path / "mine.csv").read_text().endswith("fraud\n")
    write()
