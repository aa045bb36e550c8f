import json

import numpy as np
import polars as pl
import pytest
from synthetic import blobs, few
from typer.testing import CliRunner

import bnm
from bnm.cli import app

NAMES = np.array(["=cat()", "<b>狗</b>", "007"])
X, Y = blobs(rows=200, apart=8)


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).output


def fill(sheet, rows=None):
    frame = pl.read_csv(sheet, infer_schema=False)
    answers = [str(NAMES[Y[int(name)]]) for name in frame["id"]]
    answers[rows or len(answers) :] = [None] * (len(answers) - (rows or len(answers)))
    frame.with_columns(label=pl.Series(answers)).write_csv(sheet)
    return frame


@pytest.fixture
def data(tmp_path):
    pl.DataFrame(X).with_columns(id=pl.Series([f"{row:04}" for row in range(len(Y))])).write_csv(tmp_path / "data.csv")
    return tmp_path / "data.csv"


def test_from_no_labels_to_a_certificate(data, tmp_path):
    labels, run = [], tmp_path / "run"
    for sheet in (tmp_path / "first.csv", tmp_path / "second.csv"):
        command("suggest", data, "-n", 8, "--out", sheet, *labels)
        assert fill(sheet).columns == ["id", "label", *(f"column_{i}" for i in range(8)), "bnm_reason"]
        labels += ["--labels", sheet]
    with pytest.raises(bnm.InputError, match="may hold labels"):
        command("suggest", data, "--out", sheet)
    command("run", data, "--out", run, *labels)
    assert json.loads((run / "summary.json").read_bytes())["counts"]["given"] == 16

    assert "name the data too" in command("certify", run)
    assert "Nothing is certified yet" in command("certify", run, data)
    (sheet,) = run.glob("audit-*")
    assert (blank := fill(sheet, 30))["label"].is_null().all() and "column_0" in blank.columns
    assert sheet.name in command("certify", run, data) and len(list(run.glob("audit-*"))) == 1
    with pytest.raises(bnm.InputError, match=r"--error was 0\.05"):
        command("certify", run, "--error", 0.2)
    while (found := json.loads(command("certify", run, data, "--json")))["sheet"]:
        fill(found["sheet"])
    assert found["certified"] == 584 == len(pl.read_csv(run / "certified.csv", infer_schema=False))
    assert json.loads((run / "summary.json").read_bytes())["certificate"]["message"] == found["message"]
    assert (run / "report.html").read_text("utf-8").count(found["message"]) == 1
    assert bnm.load(run).classes.size == 3

    command("run", data, "--out", run, *labels[:2])
    assert not (run / "certificate.json").exists() and not (run / "certified.csv").exists() and sheet.exists()
    assert "Certified" not in (run / "report.html").read_text("utf-8")
    assert "earlier audit is void" in command("certify", run) and "void" not in command("certify", run)


def test_a_question_mark_on_a_sheet_counts_as_wrong(tmp_path):
    bnm.run(X, few(Y, 4)).save(tmp_path)
    sheet = json.loads(command("certify", tmp_path, "--json"))["sheet"]
    pl.read_csv(sheet).with_columns(label=pl.lit("?")).write_csv(sheet)
    found = json.loads(command("certify", tmp_path, "--json"))
    assert found["wrong"] == found["asked"] > 0 == found["certified"]


def test_a_folder_keeps_each_audit_of_its_own_predictions(tmp_path):
    given = [None if code < 0 else NAMES[code] for code in few(Y, 4)]
    result = bnm.run(X, given)
    result.save(tmp_path)
    overall, own = (bnm.certify(result, NAMES[Y].take, label=label) for label in (None, NAMES[1]))
    for certificate in (own, overall, own):
        certificate.save(tmp_path)
    assert overall.message in command("certify", tmp_path)
    assert len(pl.read_csv(tmp_path / "certified.csv", infer_schema=False)) == overall.certified + own.certified
    report = (tmp_path / "report.html").read_text("utf-8")
    assert report.count("<b>certificate</b>") == 2 and NAMES[1] not in report

    for damaged in ("{", "[]", json.dumps({"format": "bnm-certificate", "version": 99})):
        (tmp_path / "certificate.json").write_text(damaged)
        with pytest.raises(bnm.InputError, match=r"damaged|newer"):
            command("certify", tmp_path)
    bnm.run(X, [None if code < 0 else NAMES[code] for code in few(Y, 4, seed=1)]).save(tmp_path)
    with pytest.raises(bnm.InputError, match="void"):
        overall.save(tmp_path)
    with pytest.raises(bnm.InputError, match="no run folder"):
        command("certify", tmp_path / "model")
