"""Everything that writes, as small jobs on one project folder, and what a user can see of that folder."""

import os
import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pytest
from faults.breaking import call
from PIL import Image
from synthetic import blobs, few

from bnm.datasets import PseudoLabelStore, read_split
from bnm.io.swap import recover

NAMES = np.array(["ash", "birch", "cedar", None], object)
TRACE = "trace --issues issues.parquet --commits commits.parquet --out trace"


def page_export():
    """`bnm label`, with a press of Export in place of the person."""
    from bnm.cli import labelling, main
    from bnm.web.session import Session

    def press(task, store, *_):
        with closing(Session(task, store)) as session:
            session.export()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(labelling, "open_page", press)
        patch.setattr("sys.argv", ["bnm", "label", "rows.parquet", "--out", "run", "--seed", "1"])
        main()


def pseudo_labels(epoch=1):
    store = PseudoLabelStore("split")
    rows = len(store.split.unlabeled)
    store.write(epoch, np.arange(rows) % 3, np.linspace(0, 1 / (epoch + 1), rows))
    store.plot()


def cached(rows=8):
    """Vectors through the cache must be those computed without it, whatever state it was left in."""
    from bnm.encode.cache import cached_vectors
    from bnm.encode.options import Job

    truth = np.arange(rows * 500, dtype=np.float32).reshape(rows, -1)
    job = Job(progress=lambda *_: None, cache=Path(".vectors"), root=None)
    keys = [bytes([row]) for row in range(rows)]
    found = cached_vectors("test", keys, lambda wanted: (([row], truth[[row]]) for row in wanted), 500, job, "")
    assert np.array_equal(found, truth)


@dataclass(frozen=True)
class Job:
    """`outputs` are the entries that it writes, each of which must be wholly the earlier one or wholly the new."""

    do: Any
    outputs: tuple[str, ...]


JOBS = {
    "run": Job("run rows.parquet --out run --method classic --beside", ("run",)),
    "first run": Job("run rows.parquet --out fresh --method classic", ("fresh",)),
    "label's export": Job(page_export, ("run",)),
    "predict": Job("predict run rows.parquet --out guesses.json", ("guesses.json",)),
    "suggest": Job("suggest rows.parquet --strategy random --out sheet.xlsx", ("sheet.xlsx",)),
    "certify": Job("certify run --out audit.csv", ("audit.csv", "run")),
    "store": Job(
        "store rows.parquet --add more.parquet --out kept.parquet", ("rows.parquet.labels.sqlite", "kept.parquet")
    ),
    "first store": Job("store all.parquet --add more.parquet", ("all.parquet.labels.sqlite",)),
    "studio": Job("studio rows.parquet --all --out tasks.json", ("tasks.json", "tasks.xml")),
    "split": Job("split all.parquet --per-class 3 --seed 5 --out split --overwrite", ("split",)),
    "several splits": Job("split all.parquet --per-class 3 --seed 1 --seed 2 --out seeds", ("seeds",)),
    "grow": Job("grow split grown.parquet", ("split-v2",)),
    "export links": Job("export album --format folders --out linked", ("linked",)),
    "export arrays": Job("export split --format usb --out usb", ("usb",)),
    "audit": Job("audit split --no-shift --out audit.html --out audit.json", ("audit.html", "audit.json")),
    "trace": Job(f"{TRACE} --rounds 0 --suggest pairs.csv", ("trace", "pairs.csv")),
    "pseudo-labels": Job(pseudo_labels, ("split/pseudo_labels/epoch_1.npy", "split/pseudo_labels/monitor.svg")),
    "vector cache": Job(cached, ()),
}


def make_project():
    """Fill the current folder with inputs, earlier outputs, and a user's own files among those."""
    X, y = blobs(rows=30, columns=4)
    rows = pl.DataFrame(X).with_columns(id=pl.Series([f"r{row:02}" for row in range(len(y))]))
    labelled = rows.with_columns(label=pl.Series(NAMES[y].tolist()))
    labelled.write_parquet("all.parquet")
    rows.with_columns(label=pl.Series(NAMES[few(y, 4)].tolist())).write_parquet("rows.parquet")
    labelled.select("id", "label")[::20].write_parquet("some.parquet")
    labelled.select("id", "label")[1::7].write_parquet("more.parquet")
    for row, pixels in enumerate(np.random.default_rng(0).integers(256, size=(8, 8, 8), dtype=np.uint8)):
        Path("photos", NAMES[row % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(f"photos/{NAMES[row % 2]}/{row}.png")
    topics, days = ["cache eviction", "login form", "slow parser"], [datetime(2024, 1, day) for day in (1, 2, 3)]
    pl.DataFrame({"id": ["A-1", "A-2", "A-3"], "title": topics, "created": days}).write_parquet("issues.parquet")
    commits = {
        "sha": [letter * 40 for letter in "abc"],
        "message": topics,
        "date": [day + timedelta(5) for day in days],
    }
    pl.DataFrame(commits).write_parquet("commits.parquet")
    for line in (
        "store rows.parquet --add some.parquet",
        "run rows.parquet --out run",
        "split all.parquet --per-class 2 --out split",
        "split photos --per-class 1 --val 0 --test 2 --out album",
        f"{TRACE} --rounds 0 --window 1",
    ):
        assert not (ending := call(line)).code, ending.printed
    pl.DataFrame({"id": read_split("split").unlabeled.ids[:3]}).write_parquet("grown.parquet")
    pseudo_labels(0)
    cached(2)
    for name in (
        "guesses.json",
        "kept.parquet",
        "tasks.json",
        "tasks.xml",
        "audit.html",
        "run/mine.txt",
        "split/mine.txt",
    ):
        Path(name).write_text("earlier")


def visible(folder):
    """Each file's content, as the next command finds it. Times are left out, and so is all that is hidden."""
    for place in folder.iterdir():
        recover(place)
    paths = (path for path in folder.rglob("*") if not path.is_dir())
    names = (path.relative_to(folder).as_posix() for path in paths)
    found = {name: _content(folder, name) for name in sorted(names) if not re.search(r"(^|/)\.|-journal$", name)}
    return {name: content for name, content in found.items() if content != []}


def _content(folder, name):
    path = folder / name
    if path.is_symlink():
        return path.resolve().relative_to(folder)
    if path.suffix == ".sqlite":
        with closing(sqlite3.connect(path)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            made = db.execute("SELECT * FROM sqlite_master").fetchall()
            return made and db.execute("SELECT id, label FROM log").fetchall()
    if path.suffix == ".xlsx":
        return pl.read_excel(path).rows()
    if name == "kept.parquet" and path.read_bytes() != b"earlier":
        return pl.read_parquet(path).drop("time").rows()
    return re.sub(rb"# time: .*", b"", path.read_bytes()).replace(os.fsencode(folder), b"")


def litter(folder):
    return [path.name for path in folder.rglob(".bnm-*") if path.name != ".bnm-run.json"]
