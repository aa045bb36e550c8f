import json
import shutil

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from bnm import audit, split
from bnm.cli import app
from bnm.datasets import read_split
from bnm.errors import InputError


def codes(report, *levels):
    return {finding.code for finding in report.findings if finding.level in (levels or ("leak", "error"))}


def append(path, line):
    path.write_text(path.read_text() + line + "\n")


@pytest.fixture
def folder(photos, tmp_path):
    return split(photos, per_class=4, out=tmp_path / "s").folder


def test_a_fresh_split_has_nothing_to_warn_of(folder):
    report = audit(folder)
    assert report.passed and [(one.level, one.code) for one in report.findings] == [("note", "names-in-paths")]


@pytest.mark.parametrize("origin", ["test", "labeled"])
def test_an_id_in_two_files_is_named(folder, origin):
    key = read_split(folder).subsets[origin].ids[0]
    append(folder / "unlabeled.txt", key)
    report = audit(folder)
    assert not report.passed and [leak.code for leak in report.leaks] == ["overlap"] and key in str(report)
    with pytest.raises(InputError, match="bnm audit"):
        read_split(folder)


def test_labelled_rows_in_the_pool_pass_when_recorded(photos):
    assert audit(split(photos, per_class=4, labeled_in_pool=True)).passed


def test_copies_across_subsets_are_a_leak(photos, photo, tmp_path):
    for number in range(20):
        photo(number).resize((60, 45)).save(photos / f"cat/b{number}.jpg", quality=60)
    made = split(photos, per_class=4, duplicates="none", out=tmp_path / "s")
    assert audit(made.folder).passed and "duplicates" in codes(audit(made.folder), "warning")
    report = audit(made.folder, duplicates="near")
    assert codes(report) == {"duplicates"} and report.leaks[0].examples[0].count(" in ") == 2


def test_changes_to_the_source(folder, photos, photo):
    photo(999).save(photos / "cat/new.jpg")
    assert audit(folder).passed and codes(audit(folder), "warning") == {"unused"}
    photo(998).save(photos / "cat/0.jpg")
    assert codes(audit(folder)) == {"source-changed"}
    (photos / "dog/3.jpg").unlink()
    assert codes(audit(folder)) == {"missing"} and "dog/3.jpg" in str(audit(folder))
    moved = photos.rename(photos.with_name("moved"))
    assert "--source" in str(audit(folder)) and "dog/3.jpg" in str(audit(folder, moved))


def test_changes_to_a_table(table, tmp_path):
    made = split(table, per_class=4, out=tmp_path / "s")
    rows = pl.read_csv(table, infer_schema=False)
    rows.with_columns(label=pl.col("label").replace("rare", "odd")).write_csv(table)
    assert codes(audit(made.folder)) == {"labels-differ"}
    rows.with_columns(a=pl.col("b")).write_csv(table)
    assert codes(audit(made.folder)) == {"source-changed"}


def test_changed_classes_and_ids_out_of_range(folder):
    (folder / "class_names.txt").write_text("dog\ncat\n")
    assert codes(audit(folder)) == {"damaged", "class-id"}


def test_groups_that_straddle(table, tmp_path):
    made = split(table, per_class=4, out=tmp_path / "s")
    report = audit(made.folder, group="patient")
    assert codes(report) == {"groups"} and report.leaks[0].examples[0].startswith("p")


def test_hand_made_index_files(photos):
    files = {
        "labelled.txt": "\ufeffcat/0.jpg 0\r\nsea lion/0.jpg\t2\r\n\r\ndog/0.jpg,1",
        "unlabeled.txt": "# mine\ncat/1.jpg 0\ndog/1.jpg\n",
        "valid.txt": "cat/2.jpg 0\n",
    }
    (photos / "lists").mkdir()
    for name, text in files.items():
        (photos / "lists" / name).write_bytes(text.encode())
    report = audit(photos / "lists")
    assert report.passed and report.class_counts["labeled"] == [1, 1, 1]
    assert {"labels-in-pool", "names-in-paths"} <= codes(report, "warning")
    shutil.copy(photos / "cat/0.jpg", photos / "copy.jpg")
    (photos / "lists/test.txt").write_text(".\\dog\\1.jpg 1\ncopy.jpg 0\ngone.jpg 0\ndog/5.jpg -4\n")
    for level in ("near", "exact"):
        assert codes(audit(photos / "lists", duplicates=level)) == {"overlap", "duplicates", "missing", "class-id"}
    assert codes(audit(photos / "lists", duplicates="none")) == {"overlap", "missing", "class-id"}


def test_hand_made_folders_and_tables(photos, tmp_path):
    shutil.copytree(photos, tmp_path / "own/labeled")
    (tmp_path / "own/test/cat").mkdir(parents=True)
    shutil.copy(photos / "cat/0.jpg", tmp_path / "own/test/cat/x.jpg")
    assert codes(audit(tmp_path / "own")) == {"duplicates"}
    rows = "1,Hello there,a,train\n2,Good day,b,train\n3,hello there!,a,Test\n2,Good day,,unlabelled\n"
    (tmp_path / "own.csv").write_text("id,text,label,split\n" + rows)
    assert codes(audit(tmp_path / "own.csv")) == {"overlap", "duplicates"}
    with pytest.raises(InputError, match="not a split"):
        audit(photos)


def test_imbalance():
    y = np.repeat(["big", "small"], [950, 50])
    assert "imbalance" in codes(audit(split(np.arange(1000)[:, None], y, budget=100)), "warning")


@pytest.mark.parametrize("seed", range(10))
def test_shift_is_seen_only_where_it_is(seed):
    rng = np.random.default_rng(seed)
    y = np.arange(600) % 2
    X = rng.normal(size=(600, 10)) + 4 * np.outer(y - 0.5, np.arange(10) == 0)
    assert not audit(split(X, y, per_class=10, seed=seed)).shift.shifted
    X[200:] = rng.normal(size=(400, 10)) + 2 * (np.arange(10) == 1)
    shift = audit(split(X, np.where(np.arange(600) < 200, y, -1), seed=seed)).shift
    assert shift.shifted and shift.auc > 0.85 and shift.confidence["unlabeled"] < shift.confidence["labeled"]


def test_reports_keep_text_as_text(tmp_path):
    frame = pl.DataFrame({"id": ["<script>\x1b[2J"] * 2, "label": "<b>", "split": ["train", "test"]})
    frame.write_csv(tmp_path / "own.csv")
    report = audit(tmp_path / "own.csv")
    assert "<script>" not in report.to_html() and "&lt;b&gt;" in report.to_html() and "\x1b" not in str(report)


def test_the_commands(photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        return CliRunner().invoke(app, line.split(), catch_exceptions=False)

    assert "labeled 12, unlabeled 30, val 6, test 12" in run("split photos --per-class 4 --seed 1 --out s").output
    assert run("audit s --out a.html").exit_code == 0 and (tmp_path / "a.html").read_text().count("<circle") == 30
    with pytest.raises(InputError, match="would change"):
        run("audit s --out s/test.txt")
    (tmp_path / "more.csv").write_text(f"id\n{read_split('s').unlabeled.ids[0]}\n")
    assert "labeled 13" in run("grow s more.csv").output
    assert run("export s-v2 --format csv --out s.csv").exit_code == 0
    append(tmp_path / "s/val.txt", read_split("s").test.ids[0] + " 0")
    result = run("audit s --json")
    assert result.exit_code == 1 and json.loads(result.output)["findings"][0]["code"] == "overlap"


def test_rows_that_cannot_be_encoded_are_still_audited():
    frame = pl.DataFrame({"image": [{"bytes": bytes([row // 2]), "path": None} for row in range(60)], "label": "a"})
    made = split(frame, per_class=10)
    assert "60 rows are copies" in made.notes[0] and codes(audit(made), "note") == {"no-shift"}
