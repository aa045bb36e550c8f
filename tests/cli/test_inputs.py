"""Raw files, from the reader through the encoder to the outputs."""

import shlex
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

import bnm
from bnm import io
from bnm.cli import main
from bnm.encode.hub import locate
from bnm.encode.pictures import DEFAULT
from bnm.io.tables import read_table
from bnm.trace.tables import Reader

RNG = np.random.default_rng(0)
WORDS = {
    "card": ["card", "lost", "stolen", "blocked", "wallet", "chip", "pin"],
    "rain": ["rain", "cloud", "storm", "wind", "sunny", "snow", "fog"],
}
CHINESE = {
    "财经": ["银行", "股票", "利率", "基金", "贷款", "投资"],
    "体育": ["足球", "比赛", "冠军", "球员", "教练", "进攻"],
}


def tickets(words=WORDS, space=" "):
    truth = list(words) * 30
    texts = [space.join(RNG.choice(words[name], 5)) for name in truth]
    return pl.DataFrame({"id": [f"{i:05}" for i in range(60)], "text": texts, "label": truth[:12] + [None] * 48}), truth


TICKETS, TRUTH = tickets()
ZH, ZH_TRUTH = tickets(CHINESE, "")
ZH.columns = ["编号", "内容", "标签"]


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command, checks its exit code, and gives all that it printed on one line."""
    monkeypatch.chdir(tmp_path)

    def call(line, code=0):
        monkeypatch.setattr(sys, "argv", ["bnm", *shlex.split(line)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = " ".join("".join(capsys.readouterr()).split())
        assert stop.value.code == code, printed
        return printed

    return call


def read(path="run/predictions.csv"):
    return read_table(Path(path), io.ReadOptions()).frame


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet", "json", "jsonl"])
def test_predictions_stand_beside_the_data_in_its_format(command, suffix):
    data = TICKETS.with_columns(TICKETS["text"].clone().scatter([58, 59], ["=card lost pin", None]))
    io.write_table(data, f"data.{suffix}")
    assert "unreached 1." in command(f"run data.{suffix} --out run --beside --encoder tfidf")
    command(f"predict run data.{suffix} --out new.{suffix} --beside")
    for written in (read(f"run/labelled.{suffix}"), read(f"new.{suffix}")):
        assert written.select(data.columns).equals(data)
        assert written["bnm_label"].to_list()[:59] == TRUTH[:59] and written["bnm_status"][59] == "unreached"


def test_a_gbk_file_takes_labels_in_utf8_or_in_a_second_encoding(command):
    Path("data.csv").write_bytes(ZH.drop("标签").write_csv().encode("gbk"))
    ZH.drop("内容").write_csv("labels.csv")
    line = "run data.csv --labels labels.csv --encoding gbk --encoder tfidf --out run"
    command(line)
    assert read()["label"].to_list() == ZH_TRUTH
    Path("labels.csv").write_bytes(ZH.drop("内容").write_csv().encode("gbk"))
    assert "--encoding gb18030,gb18030" in command(line, 2)
    command(line.replace("gbk", "gbk,gbk"))
    assert read()["label"].to_list() == ZH_TRUTH


def test_a_frame_has_its_chinese_headers_found():
    result = bnm.run(ZH, encoder="tfidf")
    assert result.table()["id"].equals(ZH["编号"]) and result.table()["label"].to_list() == ZH_TRUTH
    assert bnm.run(ZH, ZH["标签"].to_list(), encoder="tfidf").model.encoder.features == ["内容"]
    with pytest.raises(bnm.InputError, match="several label columns"):
        bnm.run(ZH.with_columns(pl.col("标签").alias("类别")))


def test_a_second_column_named_like_labels_is_a_feature_only_if_asked(command):
    ZH.with_columns(pl.Series("类别", ["甲", "乙", "丙"] * 20)).write_csv("data.csv")
    line = "run data.csv --label 标签 --encoder tfidf --out run"
    assert "named like labels: '类别'" in command(line)
    assert "'类别' as category" in command(f"{line} --use 类别=category")
    command("predict run data.csv --out new.csv")


def test_new_dates_are_read_as_the_fitted_ones_were(command):
    days = [(date(2024, 1, 1) + timedelta(5 * i)).strftime("%d/%m/%Y") for i in range(60)]
    data = TICKETS.with_columns(opened=pl.Series(days))
    data.write_csv("data.csv")
    data[1].write_csv("one.csv")
    assert days[1] == "06/01/2024" and "'opened' as date" in command("run data.csv --encoder tfidf --out run")
    command("predict run one.csv --out one_out.csv"), command("predict run data.csv --out all.csv")
    assert read("one_out.csv").row(0) == read("all.csv").row(1)
    assert "convert it to a date type" in " ".join(bnm.run(data, encoder="tfidf").notes)


def test_columns_may_be_named_like_patterns(command):
    data = pl.DataFrame(TICKETS.to_dict() | {"^t.*$": RNG.normal(size=60), "*": ["a", "b", "c"] * 20})
    data.write_csv("data.csv")
    command("run data.csv --encoder tfidf --out run --beside --use *=category")
    command("predict run data.csv --out new.csv")
    assert [name.strip() for name in read("run/labelled.csv").columns[:5]] == data.columns
    assert bnm.run(data, encoder="tfidf").model.encoder.features == ["text", "^t.*$", "*"]


def test_other_headers_are_named_and_one_text_stands_in_for_another(command):
    TICKETS.rename({"text": "Body", "label": "Topic"}).write_csv("data.csv")
    assert "'Topic') is named label. Name one with --label" in command("run data.csv --out run", 2)
    command("run data.csv --label topic --encoder tfidf --out run")
    TICKETS.write_csv("new.csv")
    assert "'text' stands in for 'Body'" in command("predict run new.csv --out out.csv")
    assert read("out.csv")["label"].to_list() == TRUTH


def test_a_split_scores_its_test_rows_only_when_asked(command):
    TICKETS.with_columns(label=pl.Series(TRUTH)).write_csv("data.csv")
    command("split data.csv --per-class 5 --duplicates none --out split")
    printed = command("run split --encoder tfidf --out run")
    assert "val rows" in printed and "test rows" not in printed
    assert "test rows" in command("run split --encoder tfidf --out run --score-test")


def test_pictures_from_folders_a_table_or_one_file(command):
    pytest.importorskip("transformers", reason="needs the torch extra")
    try:
        locate(DEFAULT, "")
    except bnm.InputError as error:
        pytest.skip(f"the hub model {DEFAULT} is not available: {error}")
    for name, colour in (("red", (200, 0, 0)), ("blue", (0, 0, 200))):
        for i, part in enumerate([f"labeled/{name}"] * 3 + ["unlabeled", f"test/{name}"]):
            Path("photos", part).mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.uint8(colour + RNG.integers(0, 9, (8, 8, 3)))).save(f"photos/{part}/{name}{i}.png")
    Path("photos/unlabeled/broken.png").write_text("not a picture")
    assert "On 2 test rows" in command("run photos --out run")
    status = dict(read().select("id", "status").rows())
    assert len(status) == 9 and status["unlabeled/broken.png"] == "unreached"
    Path("paths.csv").write_text("path\nphotos/test/red/red4.png\n")
    for source in ("paths.csv", "photos/test/red/red4.png"):
        command(f"predict run {source} --out new.csv")
        assert read("new.csv")["label"].to_list() == ["red"]


def test_slips_in_typed_cells_labels_and_scores(command):
    data = TICKETS.with_columns(
        TICKETS["label"].clone().scatter([0, 2], ["card\0", "card."]),
        amount=pl.Series(["#DIV/0!", "2.5-"] + ["1.5"] * 58),
        team=pl.Series(["ｎｏｒｔｈ", "south"] + ["North", "south"] * 29),
    )
    data.write_csv("data.csv")
    assert io.read_dataset("data.csv").features["amount"][:3].to_list() == [None, -2.5, 1.5]
    printed = command("run data.csv --encoder tfidf --out run")
    assert "sets it apart from another: 'card.'" in printed and set(read()["label"]) == {"card", "card.", "rain"}
    assert bnm.load("run").encoder.columns[-1].detail == "2 values"
    TICKETS.select("id", "text", card=0.25, rain=0.75).write_csv("scores.csv")
    matrix, names = io.read_scores("scores.csv", TICKETS["id"])
    assert names == ["card", "rain"] and matrix[0].tolist() == [0.25, 0.75]


def test_excels_day_counts_are_dates_in_a_table_of_issues(tmp_path):
    (tmp_path / "issues.csv").write_text("id,title,created,closed\nA-1,Crash,45300.5,2024-01-09 12:00\n")
    issue = Reader().issues(tmp_path / "issues.csv").row(0, named=True)
    assert issue["created"] == issue["closed"]
