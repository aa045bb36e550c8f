import csv
import json
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from synthetic import blobs, few

from bnm.cli import main

X, Y = blobs(apart=6)
NAMES = np.array(["cat", "dog", "emu", None], object)
IDS = [f"{row:05}" for row in range(300)]
FRAME = pl.DataFrame({"ID": IDS, "Label": NAMES[few(Y, 6)].tolist()} | {f"x{c}": X[:, c] for c in range(8)})


@pytest.fixture
def bnm(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds data.csv, and gives its exit code and all that it printed."""
    monkeypatch.chdir(tmp_path)
    FRAME.write_csv("data.csv")

    def call(line):
        monkeypatch.setattr(sys, "argv", ["bnm", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return call


def table(path):
    with open(path, encoding="utf-8-sig") as file:  # noqa: PTH123
        return list(csv.DictReader(file))


def accuracy(path, truth=NAMES[Y]):
    return np.mean([row["label"] == str(label) for row, label in zip(table(path), truth, strict=True)])


@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
def test_run_then_predict_from_a_moved_folder(bnm, tmp_path, name):
    FRAME.write_parquet("data.parquet")
    code, printed = bnm(f"run {name} --out run")
    assert code == 0 and "300 rows, 3 classes, 18 labels given" in printed
    rows = table("run/predictions.csv")
    assert list(rows[0]) == ["id", "label", "confidence", "status"] and [row["id"] for row in rows] == IDS
    assert accuracy("run/predictions.csv") > 0.98
    assert [row["id"] for row in table("run/pseudo_labels.csv")] == [
        row["id"] for row in rows if row["status"] == "accepted"
    ]
    (tmp_path / "run").rename("moved"), (tmp_path / name).unlink()
    FRAME.select(reversed(FRAME.columns)).drop("Label").write_csv("new.csv")
    assert bnm("predict moved new.csv --out new_labels.csv")[0] == 0
    assert [(row["id"], row["label"]) for row in table("new_labels.csv")] == [(row["id"], row["label"]) for row in rows]


def test_an_array_with_a_labels_file_of_minus_one_and_one(bnm):
    np.save("X.npy", X[:200])
    pl.DataFrame({"id": [0, 1, 2, 100, 101, 102], "label": [-1, -1, -1, 1, 1, 1]}).write_csv("labels.csv")
    assert "-1 was read as a class" in bnm("run X.npy --labels labels.csv --out run")[1]
    assert accuracy("run/predictions.csv", 2 * Y[:200] - 1) > 0.98


def test_flagged_columns_keep_their_parts_in_predict(bnm):
    FRAME.rename({"ID": "key", "Label": "kind"}).write_csv("data.csv")
    assert bnm("run data.csv --id key --label kind --out run --beside --min-confidence dog=1")[0] == 0
    assert {row["bnm_label"] for row in table("run/labelled.csv") if row["bnm_status"] == "accepted"} == {"cat", "emu"}
    assert bnm("predict run data.csv --out again.csv")[0] == 0
    assert table("again.csv")[42]["id"] == "00042"


def test_a_sheet_of_text(bnm):
    rng, words = (
        np.random.default_rng(0),
        np.array([["refund", "invoice", "charge", "bill"], ["crash", "error", "freeze", "bug"]]),
    )
    texts = [" ".join(rng.choice(words[row % 2], 8)) for row in range(199)]
    pl.DataFrame({"id": IDS[:200], "text": [*texts, ""], "label": ["=bill", "bug"] * 4 + [None] * 192}).write_excel(
        "tickets.xlsx"
    )
    assert bnm("run tickets.xlsx --encoder tfidf --out run")[0] == 0
    rows = table("run/predictions.csv")
    assert rows[-1]["status"] == "unreached" and {row["label"] for row in rows[1:-1:2]} == {"bug"}
    assert not rows[0]["label"].startswith("=")
    pl.DataFrame({"text": ["a crash and an error"]}).write_csv("new.csv")
    assert bnm("predict run new.csv --out new.parquet")[0] == 0 and pl.read_parquet("new.parquet")["label"][0] == "bug"


def test_scores_without_labels(bnm):
    FRAME.drop("Label").write_csv("data.csv")
    noisy = np.eye(3)[Y] * 2 + np.random.default_rng(0).normal(size=(300, 3))
    pl.DataFrame({"id": IDS, "emu": noisy[:, 2], "cat": noisy[:, 0], "dog": noisy[:, 1]}).reverse().write_csv(
        "scores.csv"
    )
    assert bnm("run data.csv --scores scores.csv --out run")[0] == 0
    assert bnm("predict run data.csv --scores scores.csv --out again.csv")[0] == 0
    assert accuracy("run/predictions.csv") == accuracy("again.csv") > np.mean(noisy.argmax(axis=1) == Y) + 0.05


def test_check_exits_1_on_a_grave_finding_before_a_run_and_after(bnm):
    assert bnm("check data.csv")[0] == 0
    FRAME.with_columns(pl.Series(f"x{c}", np.random.default_rng(c).normal(size=300)) for c in range(8)).write_csv(
        "noise.csv"
    )
    before = bnm("check noise.csv")
    assert before[0] == 1 and before[1].startswith("Grave: The features")
    assert bnm("run noise.csv --out run")[0] == 0
    code, printed = bnm("check run --json")
    assert code == 1 and json.loads(printed)["findings"][0]["name"] == "features"


def test_evaluate_and_sweep(bnm):
    FRAME.with_columns(ID="t" + pl.col("ID"), x0=pl.col("x0") + 0.01, Label=pl.Series(NAMES[Y].tolist())).write_csv(
        "test.csv"
    )
    found = json.loads(bnm("evaluate data.csv --test test.csv --json")[1])
    assert found["labels"] == 18 and found["test"]["accuracy"]["value"] > 0.98
    code, printed = bnm("evaluate data.csv --test data.csv")
    assert code == 2 and "ids '00000', '00001'" in printed
    assert "confidence 0.95" in bnm("sweep data.csv")[1]


@pytest.mark.parametrize(
    ("frame", "more", "message"),
    [
        (FRAME.drop("Label"), "", "has no labels"),
        (
            FRAME.with_columns(Label=pl.when(pl.col("Label") == "cat").then(pl.col("Label"))),
            "",
            "only one class, 'cat'",
        ),
        (FRAME.with_columns(x3=pl.col("x3") / (pl.int_range(300) != 4)), "", "'x3'"),
        (FRAME.with_columns(ID=pl.col("ID").replace("00001", "00000")), "", "repeats '00000'"),
        (FRAME, "--labels strangers.csv", "'nobody'"),
        (FRAME, "--prior 0.5", "--prior is '0.5'. Write it as CLASS=SHARE"),
        (FRAME, "--prior ant=0.5", "--prior names 'ant'"),
        (FRAME, "--min-margin=2", "--min-margin is 2.0"),
        (FRAME, "--min-margin cat=high", "--min-margin is 'cat=high'"),
    ],
)
def test_bad_input_is_one_message_and_no_output(bnm, tmp_path, frame, more, message):
    frame.write_csv("data.csv"), (tmp_path / "strangers.csv").write_text("id,label\nnobody,cat\n")
    code, printed = bnm(f"run data.csv --out run {more}")
    assert code == 2 and printed.startswith("Error: ") and message in printed
    assert not (tmp_path / "run").exists()


def test_flags_that_would_do_nothing_are_refused(bnm):
    assert "--test-labels needs --test" in bnm("evaluate data.csv --test-labels data.csv")[1]
    for line in ("suggest data.csv --out sheet.csv -n 0", "run data.csv --out run --k 0"):
        assert bnm(line)[0] == 2


def test_running_out_of_memory_names_the_ways_out(bnm, monkeypatch):
    monkeypatch.setattr("bnm.run", lambda **_: np.empty(2**60, np.uint8))
    code, printed = bnm("run data.csv --out run")
    assert code == 2 and "--scheduler" in printed and "bnm predict" in printed


def test_a_run_says_that_it_ends_a_certificate(bnm):
    assert "certificate" not in bnm("run data.csv --out run")[1]
    sheet = json.loads(bnm("certify run --json")[1])["sheet"]
    ids = [row["id"] for row in table(sheet)]
    pl.DataFrame({"id": ids, "label": [NAMES[Y[int(one)]] for one in ids]}).write_csv(sheet)
    assert "Wrote the certificate" in bnm("certify run")[1]
    assert "bnm certify run data.csv" in bnm("run data.csv --out run --seed 1")[1]
    assert "is a run folder, not a split" in bnm("audit run")[1]


def test_a_split_takes_the_store_that_is_named_and_grows_as_suggest_says(bnm, tmp_path, monkeypatch):
    pl.DataFrame({"id": IDS[:9], "label": "ant"}).write_csv("ants.csv")
    bnm("store data.csv --add ants.csv")
    assert "4 classes" in bnm("split data.csv --out beside")[1]
    assert "3 classes" in bnm("split data.csv --store none --out bare")[1] and bnm("audit bare")[0] == 0
    (tmp_path / "data.csv.labels.sqlite").rename("kept.sqlite")
    assert "4 classes" in bnm("split data.csv --store kept.sqlite --out named")[1]

    assert "bnm grow named sheet.csv" in bnm("suggest named -n 3 --out sheet.csv")[1]
    answers = "".join(f"{row['id']},猫\n" for row in table("sheet.csv"))
    (tmp_path / "sheet.csv").write_text(f"key,kind\n{answers}", "gbk")
    assert "Wrote named-v2: " in bnm("grow named sheet.csv --id key --label kind --encoding gbk,gbk")[1]
    assert "猫" in (tmp_path / "named-v2/class_names.txt").read_text("utf-8")
    monkeypatch.chdir("named-v2")
    assert bnm("audit .")[0] == 0


def test_a_run_replaces_only_an_earlier_runs_files(bnm, tmp_path):
    (tmp_path / "mine").mkdir(), (tmp_path / "mine/predictions.csv").write_text("my own")
    assert bnm("run data.csv --out mine")[0] == 2 and (tmp_path / "mine/predictions.csv").read_text() == "my own"
    bnm("run data.csv --out run"), (tmp_path / "run/notes.txt").write_text("keep")
    assert bnm("run data.csv --out run --method classic")[0] == 0 and (tmp_path / "run/notes.txt").read_text() == "keep"
    assert bnm("predict run data.csv --out data.csv")[0] == 2 and pl.read_csv("data.csv").width == 10


@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_an_interrupted_run_leaves_the_earlier_outputs_whole(bnm, tmp_path, stop):
    def outputs():
        return {
            path: path.read_bytes()
            for path in (tmp_path / "run").rglob("*")
            if path.is_file() and "/." not in str(path)
        }

    bnm("run data.csv --out run")
    before = outputs()
    code = (
        f"import os, bnm.cli; bnm.Model.save = lambda *_: os.kill(os.getpid(), {int(signal.Signals[stop])}); "
        "bnm.cli.main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, "run", "data.csv", "--out", "run", "--method", "classic"], capture_output=True
    )
    assert done.returncode != 0 and b"Traceback" not in done.stderr and outputs() == before


def test_the_demo_beats_labels_alone(bnm):
    alone, ours = (float(line.split()[-1].rstrip("%")) for line in bnm("demo")[1].splitlines()[1:3])
    assert ours > alone + 10


def test_help_imports_nothing_heavy():
    code = "import sys, bnm.cli; assert not {'numpy', 'polars', 'scipy', 'rich'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
