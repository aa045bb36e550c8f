"""Every stored format but the model, as release 0.1 wrote it. The fixtures are never written again.

A change of format gets a new version and a new fixture, and these stay. docs/formats.md describes each.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import bnm
from bnm.cli import app
from bnm.datasets import PseudoLabelStore, read_split, read_split_dataset
from bnm.io import ReadOptions, read_dataset, replacing_run
from bnm.io.answers import open_store

FIXTURES = Path(__file__).parent / "fixtures"
LABELED = {"020": 0, "024": 0, "056": 1, "060": 1, "092": 2, "104": 2}
TEST = ["008", "036", "064", "072", "108", "112"]


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """Copies a fixture into the current folder, which is new, or into one inside it."""
    monkeypatch.chdir(tmp_path)
    return lambda name, into=".": shutil.copytree(FIXTURES / name, tmp_path / into, dirs_exist_ok=True)


def command(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False).output


def labels(path, **options):
    found = read_dataset(Path(path), ReadOptions(**options))
    given = zip(found.ids, found.labels.codes, strict=True)
    return {key: found.labels.classes[code] for key, code in given if code >= 0}


def document(path):
    return json.loads(Path(path).read_bytes())


def assert_keeps_its_keys(new, old):
    """For what other programs read: a format may gain keys, but losing one needs a new version."""
    assert new["format"] == old["format"] and (new["version"] > old["version"] or old.keys() <= new.keys())


def test_a_label_store(unpack):
    unpack("label-store-1")
    assert labels("fruit.csv") == {"007": "fruit", "b": "vegetable", "e": "蔬菜"}
    identity = read_dataset(Path("fruit.csv"), ReadOptions()).identity
    store = open_store(Path("fruit.csv"), identity, ReadOptions())
    assert [(one.row, one.label) for one in store.held_out()] == [(3, "vegetable")] and not store.changed
    assert [one.chosen_by for one in store.taught().values()] == ["imported", "person", "suggested"]
    store.add({2: "fruit"}, "person")
    assert labels("fruit.csv").keys() == {"007", "b", "c", "d", "e"}


def test_a_label_store_still_knows_rows_by_their_content(unpack):
    unpack("label-store-1")
    pl.read_csv("bare.csv", infer_schema=False).reverse().write_csv("bare.csv")
    np.save("vectors.npy", np.load("vectors.npy")[::-1])
    assert labels("bare.csv") == {"2": "fruit", "0": "蔬菜"} and labels("vectors.npy") == {"2": "low"}


def test_a_split_and_its_grown_version(unpack):
    unpack("split-1")
    first, second = read_split("split"), read_split("split-v2")
    assert (first.digest, second.digest) == ("befd7f21d3b4d7e9", "968a943211950089")
    assert dict(zip(first.labeled.ids, first.labeled.labels, strict=True)) == LABELED
    assert dict(zip(second.labeled.ids, second.labeled.labels, strict=True)) == LABELED | {"000": 0, "004": 3}
    assert second.classes == ("ash", "birch", "白杨", "elm") and second.header["grown from"] == first.digest
    assert list(first.test.ids) == list(second.test.ids) == TEST and set(second.scenes["scene"]) == {"north", "south"}
    assert len(read_split_dataset("split-v2")) == 21 and bnm.audit("split").passed
    assert bnm.grow_split("split-v2", second.unlabeled.ids[:1]).folder.name == "split-v3"


def test_a_swap_that_was_killed(unpack):
    unpack("swap-1")
    assert not Path("split/labeled.txt").exists()
    assert read_split("split").digest == "befd7f21d3b4d7e9" and not list(Path("split").glob(".bnm-*"))


def test_pseudo_labels(unpack):
    unpack("split-1")
    unpack("pseudo-labels-1", "split/pseudo_labels")
    store = PseudoLabelStore("split")
    assert store.epochs == [0, 5] and store.read()["class"].tolist() == [2, 0, 1] * 5
    assert store.read(0)["confidence"].tolist() == [row / 16 for row in range(15)]
    store.write(6, np.eye(3)[[0] * 15])


def test_a_run_folder(unpack):
    Path(unpack("run-1", "run"), "model").mkdir()
    assert "Nothing looks wrong" in command("check run")
    with replacing_run("run") as staging:
        (staging / "predictions.csv").write_text("new")
    assert {path.name for path in Path("run").rglob("*.*")} == {".bnm-run.json", "predictions.csv"}


def test_a_new_run_has_an_earlier_ones_keys_and_columns(unpack):
    unpack("sheet-1")
    command("run rows.csv --labels sheet.csv --out run")
    assert_keeps_its_keys(document("run/summary.json"), document(FIXTURES / "run-1/summary.json"))
    for name in ("predictions.csv", "pseudo_labels.csv"):
        old = pl.read_csv(FIXTURES / "run-1" / name).columns
        assert pl.read_csv(f"run/{name}").columns[: len(old)] == old


@pytest.mark.parametrize("kept", [("certificate.json", ".bnm-run.json"), ("audit-2724f3a1-1.csv",)])
def test_an_audit_is_taken_up_from_its_certificate_or_its_sheet(kept, unpack):
    Path(unpack("run-1", "run"), "model").mkdir()
    for name in kept:
        shutil.copy(FIXTURES / "certificate-1" / name, "run")
    found = json.loads(command("certify run --json" + " --error 0.2" * ("certificate.json" not in kept)))
    assert [found[key] for key in ("certified", "asked", "wrong", "error", "sheet")] == [108, 36, 0, 0.2, None]
    assert pl.read_csv("run/certified.csv").equals(pl.read_csv(FIXTURES / "certificate-1/certified.csv"))


def test_a_filled_sheet_and_earlier_predictions_as_labels(unpack):
    unpack("sheet-1")
    assert labels("rows.csv", labels=("sheet.csv",)) == {"009": "ash", "054": "birch", "099": "白杨"}
    given = labels("rows.csv", labels=(FIXTURES / "run-1/predictions.csv",))
    assert list(given) == [f"{row:03}" for row in range(0, 120, 10)]


def test_a_trace_with_its_sheet_and_store(unpack):
    unpack("trace-1")
    command("trace --issues issues.csv --commits commits.csv --links pairs.csv --out trace")
    old, new = (pl.read_csv(folder / "trace/links.csv") for folder in (FIXTURES / "trace-1", Path()))
    assert new.filter(status="given").select(old.columns).equals(old.filter(status="given"))
    summary = document("trace/summary.json")
    assert (summary["counts"]["given"], summary["known"]["refused"]) == (2, 1)
    assert_keeps_its_keys(summary, document(FIXTURES / "trace-1/trace/summary.json"))


def test_an_audits_json(unpack):
    unpack("split-1")
    with Path("split/test.txt").open("a") as file:
        file.write("020 0\n")
    old, new = document(FIXTURES / "audit-1/audit.json"), json.loads(command("audit split --json"))
    assert_keeps_its_keys(new, old)
    assert all(new[key] == old[key] for key in ("passed", "counts", "classes", "class_counts"))
    assert all(new["findings"][0][key] == old["findings"][0][key] for key in ("level", "code", "count", "examples"))
