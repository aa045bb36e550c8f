import datetime as dt
import gzip

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from bnm.errors import InputError
from bnm.io import ReadOptions, read_dataset

CLEAN = 'id,text,size,label\n00042,"你好, world",1.5,NA\n1e5,b,2,None\n7,,-3,\n'


@pytest.mark.parametrize(
    ("content", "name", "flags"),
    [
        (CLEAN, "a [1].csv", {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), "A.CSV", {}),
        ("\ufeff" + CLEAN, "a.csv", {"encoding": "UTF8"}),
        (CLEAN.replace("\n", "\r"), "a.csv", {}),
        (CLEAN.replace("\n", "\n\n"), "a.csv", {}),
        ("Tickets\nExported,2024\n\n" + CLEAN + ",,,\n  \n", "a.csv", {}),
        ("Tickets,,,\n,,,\n" + CLEAN, "a.csv", {}),
        (CLEAN.replace("\n7", "\nid,text,size,label\n7"), "a.csv", {}),
        (CLEAN.replace("id,text,size,label", "编号,内容,size,标签").encode("gbk"), "a.csv", {"encoding": "gbk"}),
        (CLEAN.encode("utf-16"), "a.csv", {"encoding": "utf-16"}),
        (gzip.compress(CLEAN.encode()), "a.csv.gz", {}),
        ("sep=;\nID;Text;size;LABEL\n00042;你好, world;1,5;NA\n1e5;b;2;None\n7;;-3;\n", "a.csv", {}),
        ("Tickets, May\n\nid;text;size;label\n00042;你好, world;1,5;NA\n1e5;b;2;None\n7;;-3;\n", "a.csv", {}),
        ("Tickets\nid\ttext\tsize\tlabel\n00042\t你好, world\t1.5\tNA\n1e5\tb\t2\tNone\n7\t\t-3\t\n", "a.tsv", {}),
        ("id\ttext\tsize\tlabel\n00042\t你好, world\t1.5\tNA\n1e5\tb\t2\tNone\n7\t\t-3\n", "a.tsv", {}),
        ('id , text, size, label\n00042 , "你好, world", 1.5 , NA\n1e5, b, 2, None \n7, , -3, \n', "a.csv", {}),
        (
            '{"id":"00042","text":"你好, world","size":1.5,"label":"NA"}\n{"id":"1e5","text":"b","size":2,'
            '"label":"None"}\n{"id":7,"size":-3,"label":NaN}\n',
            "a.jsonl",
            {},
        ),
        (
            '{"id":["00042","1e5",7],"text":["你好, world","b",""],"size":[1.5,2,-3],"label":["NA","None",null]}',
            "a.json",
            {},
        ),
    ],
)
def test_files_as_people_save_them_read_alike(content, name, flags, read, values):
    data = read(content, name, **flags)
    assert data.ids.to_list() == ["00042", "1e5", "7"]
    assert data.features.rows() == [("你好, world", 1.5), ("b", 2.0), (None, -3.0)]
    assert data.text == (data.features.columns[0],)
    assert values(data.labels) == ["NA", "None", None]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (CLEAN.encode("gbk"), "a.csv", "--encoding"),
        (("text\n" + "plain\n" * 5000 + "é\n").encode("cp1252"), "a.csv", "--encoding"),
        ("id,text\n1,a\n".encode("utf-16-le"), "a.csv", "--encoding"),
        ("id,text\n1,a\n2,b,c\n3,d\n", "a.csv", "line 3 has 3 cells"),
        ('id,text\n1,"a\n2,b\n', "a.csv", "unclosed quote"),
        ("id,text,text\n1,a,b\n", "a.csv", "several columns named 'text'"),
        ("id,text\n1,a\n2,b\n1,c\n", "a.csv", "'id' of a.csv repeats '1' .rows 0, 2"),
        ("id,text\n1,a\n,b\n", "a.csv", "empty in row 1"),
        ("标签,类别,text\na,b,c\n", "a.csv", "--label"),
        ("review\ngood, cheap\nbad, dear\nfine\n", "a.csv", "--text"),
        ("400,410,420\n0.1,0.2,0.3\n", "a.csv", "--header or --no-header"),
        ("id,label\n1,a\n", "a.csv", "no columns to learn from"),
        ("first text\nsecond text\n", "a.txt", "--no-header"),
        ("1.5 2.5\n3.5 4.5\n", "a.csv", "--separator ' '"),
        ("id,text\n", "a.csv", "no rows"),
        ("", "a.csv", "empty"),
        ("a\n1\n", "a.docx", "must end in"),
        ('{"a": 1}\n{"a": }\n', "a.jsonl", "line 2"),
        (gzip.compress(CLEAN.encode())[:-12], "a.csv.gz", "damaged"),
        *(("not this format", f"a.{suffix}", "Cannot read") for suffix in ("parquet", "xlsx", "npy", "npz", "json")),
    ],
)
def test_bad_and_ambiguous_files_name_the_cause(content, name, message, read):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_a_missing_file_or_column_is_named(read, tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv"):
        read_dataset(tmp_path / "gone.csv")
    with pytest.raises(InputError, match=r"--label: data\.csv has no column 'kind'"):
        read(CLEAN, label="kind")


def test_quotes_and_commas_in_unquoted_text_are_text(read):
    assert read('id,text\n1,a 5" nail\n2,b\n3,a 6" nail\n').features["text"].to_list() == [
        'a 5" nail',
        "b",
        'a 6" nail',
    ]
    assert read('text\nhi, you\n""\n\nso; long\n').features["text"].to_list() == ["hi, you", None, "so; long"]


def test_a_file_without_a_header_keeps_its_first_row(read):
    assert read("5.1,3.5\n4.9,3\n").features.rows() == [(5.1, 3.5), (4.9, 3.0)]
    data = read("5.1,3.5,rose\n4.9,3,iris\n", label="column_3", header=False)
    assert (len(data), data.labels.classes.tolist()) == (2, ["iris", "rose"])


@pytest.mark.parametrize("index", [True, False])
def test_pandas_index_and_numbered_columns(index, read):
    data = read(pd.DataFrame([[0.5, 1.5], [2.5, 3.5]]).to_csv(index=index))
    assert data.features.to_dict(as_series=False) == {"0": [0.5, 2.5], "1": [1.5, 3.5]}
    assert data.ids.to_list() == ["0", "1"]


@pytest.mark.parametrize("orient", ["records", "columns", "split"])
def test_json_as_pandas_writes_it(orient, read):
    text = pd.DataFrame({"text": ["a", "b"], "v": [[1, 2.5], [3, 4]]}).to_json(orient=orient)
    assert read(text, "a.json").features.rows() == [("a", [1, 2.5]), ("b", [3, 4])]


def test_a_wide_file_is_checked_to_its_last_row(read):
    matrix = np.random.default_rng(0).integers(0, 9, (80, 40)) / 4
    text = pl.DataFrame(matrix).write_csv()
    np.testing.assert_array_equal(read(text).features.to_numpy(), matrix)
    assert read(text + "NA" + ",1" * 39).features.row(-1)[:2] == (None, 1)
    with pytest.raises(InputError, match=r"'column_0'.*'oops' \(row 80"):
        read(text + "oops" + ",1" * 39)


@pytest.mark.parametrize(
    ("cells", "flags", "expected"),
    [
        (["1", "n/a", "3"], {}, [1, None, 3]),
        (["1,234.5", "−2", "(3)", "$4"], {}, [1234.5, -2, -3, 4]),
        (["1.234,5", "2"], {}, [1234.5, 2]),
        (["1,234", "2"], {"decimal": "."}, [1234, 2]),
        (["1.234", "2"], {}, [1.234, 2]),
        (["1.234", "2"], {"decimal": ","}, [1234, 2]),
        (["50%", "0.25"], {}, [0.5, 0.25]),
        (["02134", "90210"], {}, ["02134", "90210"]),
        (["1", "2", "x"], {"use": {"X": "category"}}, ["1", "2", "x"]),
        (["0", "1", "3+"] * 4, {}, ["0", "1", "3+"] * 4),
        (["TRUE", "false"], {}, [True, False]),
        (["NA", "Cafe\u0301"], {}, ["NA", "Café"]),
        (["[1, 2.5]", "[3. 4.]"], {}, [[1, 2.5], [3, 4]]),
        (["2024-01-02", "2024-01-03 10:30"], {}, [dt.datetime(2024, 1, 2), dt.datetime(2024, 1, 3, 10, 30)]),
        (["2024-01-02T10:00:00+02:00"], {}, [dt.datetime(2024, 1, 2, 8)]),
        (["1/2/24", "1/31/24"], {}, [dt.date(2024, 1, 2), dt.date(2024, 1, 31)]),
        (["01/02/2024"], {"date_format": "%d/%m/%Y"}, [dt.date(2024, 2, 1)]),
        (["1.2.3", "1.10.0", "2.0.1"], {}, ["1.2.3", "1.10.0", "2.0.1"]),
    ],
)
def test_cells_take_the_type_they_spell(cells, flags, expected, read):
    text = pl.DataFrame({"text": "t", "x": cells}).write_csv()
    assert read(text, **flags).features["x"].to_list() == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "2.5", "3O"], r"'x' holds numbers, but also '3O' \(row 2"),
        (["1,234", "2"], "--decimal"),
        (["01/02/2024", "03/04/2024"], "--date-format"),
        (["2024-01-02", "2024-01-03", "soon"], "'soon'"),
        (["[1 2]", "[1 ... 2]"], "row 1"),
    ],
)
def test_doubtful_cells_are_refused(cells, message, read):
    with pytest.raises(InputError, match=message):
        read(pl.DataFrame({"text": "t", "x": cells}).write_csv())


def test_workbooks(tmp_path, values):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        book.add_worksheet("About").write(0, 0, "Read me")
        for name in ("May", "June"):
            sheet = book.add_worksheet(name)
            sheet.write(1, 1, "Tickets")
            sheet.write_row(3, 1, ["key", "x", "day", "Label"])
            sheet.write_row(4, 1, [1, 1e-12, dt.date(2024, 1, 2), 1])
            sheet.write_row(6, 1, ["007", 2, None, "2.0"])
    with pytest.raises(InputError, match=r"'May', 'June'.*--sheet"):
        read_dataset(path)
    data = read_dataset(path, ReadOptions(sheet="june", id="key"))
    assert data.ids.to_list() == ["1", "007"]
    assert data.features.rows() == [(1e-12, dt.date(2024, 1, 2)), (2, None)]
    assert values(data.labels) == [1, 2]


def test_an_unknown_encoding_is_named(read):
    for name in ("klingon", "hex"):
        with pytest.raises(InputError, match=f"--encoding '{name}' is unknown"):
            read(CLEAN, encoding=name)
