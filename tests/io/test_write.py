import codecs
import csv
import datetime as dt
import zipfile

import polars as pl
import pytest

from bnm.errors import InputError
from bnm.io import beside_suffix, check_table_out, read_dataset, write_beside, write_table

TEXTS = ["=1+1", "'=quoted", "@SUM(A1)", "-0.5", '你好, "you"\nthere', "{=A1}"]
PREDICTIONS = pl.DataFrame(
    {"id": ["1", "2"], "label": ["-1", "-ve"], "confidence": [1.0, 0.5], "status": ["given", "accepted"]}
)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "xlsx", "parquet", "json", "jsonl", "jsonl.gz"])
def test_our_files_read_back_to_the_same_values(suffix, tmp_path, values):
    features = pl.DataFrame({"text": TEXTS, "=x": -0.5, "day": dt.date(2024, 1, 2), "v": [[1.0, 2.5]] * len(TEXTS)})
    write_table(features.with_columns(id="text", label="text"), tmp_path / f"out.{suffix}")
    data = read_dataset(tmp_path / f"out.{suffix}")
    assert data.ids.to_list() == values(data.labels) == TEXTS
    assert data.features.to_dicts() == features.to_dicts()


def test_ascii_has_no_byte_order_mark_and_chinese_has_one(tmp_path):
    path = tmp_path / "predictions.csv"
    write_table(PREDICTIONS, path)
    assert path.read_bytes() == b"id,label,confidence,status\n1,-1,1.0,given\n2,-ve,0.5,accepted\n"
    write_table(pl.DataFrame({"label": pl.Series(["猫"], dtype=pl.Categorical)}), path)
    assert path.read_bytes() == codecs.BOM_UTF8 + "label\n猫\n".encode()


def test_formulas_stay_text(tmp_path):
    write_table(pl.DataFrame({"text": TEXTS}), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row[0] for row in csv.reader(file)][1:5] == ["'=1+1", "''=quoted", "'@SUM(A1)", "-0.5"]
    write_table(pl.DataFrame({"text": TEXTS}), tmp_path / "out.xlsx")
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        assert b"<f" not in book.read("xl/worksheets/sheet1.xml")


def test_a_failed_write_leaves_the_earlier_file(save, tmp_path):
    path = save("earlier", "out.xlsx")
    with pytest.raises(InputError, match="Excel holds at most"):
        write_table(pl.DataFrame({"text": ["x" * 40_000]}), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("earlier", [path])


def test_beside_keeps_the_cells_and_adds_no_labels_or_features(read, tmp_path, values):
    data = read("ID;price;label\n01;1,50;a\n02;2,25;\n")
    path = tmp_path / f"out{beside_suffix(data)}"
    write_beside(data, PREDICTIONS, path)
    assert path.read_text().splitlines() == [
        "ID;price;label;bnm_label;bnm_confidence;bnm_status",
        "01;1,50;a;-1;1,0;given",
        "02;2,25;;-ve;0,5;accepted",
    ]
    again = read_dataset(path)
    assert again.features.equals(data.features)
    assert values(again.labels) == ["a", None]


def test_an_input_is_never_an_output(read, tmp_path):
    data = read("x\n1.5\n2\n")
    (tmp_path / "link.csv").hardlink_to(tmp_path / "data.csv")
    with pytest.raises(InputError, match="would change the input"):
        write_beside(data, PREDICTIONS, tmp_path / "link.csv")
    with pytest.raises(InputError, match="must end in"):
        check_table_out(tmp_path / "out.xls")
