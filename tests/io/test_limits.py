import gzip
import io
import zipfile

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from scipy import sparse

from bnm.encode import fit_encoder
from bnm.encode.cells import LONGEST_CELL
from bnm.errors import InputError
from bnm.io import limits, parse_labels, read_dataset

# Far more than any machine holds.
VAST = 10**14


def header(shape):
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), {"descr": "<f4", "fortran_order": False, "shape": shape})
    return file.getvalue()


def test_too_many_columns(read):
    with pytest.raises(InputError, match=r"50,001 columns.*\.npy"):
        read(("1," * 50_000 + "1\n") * 2)
    with pytest.raises(InputError, match="features, and the limit"):
        fit_encoder(sparse.csr_array((2, 2**24 + 1)))


def test_too_long_a_cell(read):
    long = "a" * (LONGEST_CELL + 1)
    assert len(read(f"id,text\n1,{long[:3_000_000]}\n2,b\n").features["text"][0]) == 3_000_000
    with pytest.raises(InputError, match="line 2 has more than 10,000,000 characters"):
        read(f"text\n{long}\n")
    with pytest.raises(InputError, match="row 99 of column 'text' has more than"):
        read("text\n" + "a\n" * 99 + long)
    with pytest.raises(InputError, match="the limit, in rows 1"):
        fit_encoder(["a", long])


def test_too_many_or_too_long_labels():
    with pytest.raises(InputError, match=r"100,001 distinct values.*--label"):
        parse_labels(np.arange(100_001))
    with pytest.raises(InputError, match=r"more than 1,000 characters.*rows 1"):
        parse_labels(["a", "b" * 1_001])


def test_an_array_that_claims_more_than_it_holds(read, tmp_path):
    with pytest.raises(InputError, match=r"a\.npy: it is damaged"):
        read(header((10**9, 100)), "a.npy")
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("X.npy", header((VAST, 100)))
    with pytest.raises(InputError, match="too short for its shape"):
        read_dataset(tmp_path / "a.npz")


def test_a_sparse_matrix_with_a_vast_shape_or_a_stray_index(tmp_path):
    sparse.save_npz(tmp_path / "a.npz", sparse.coo_array((VAST, 2)))
    with pytest.raises(InputError, match="GB of memory"):
        read_dataset(tmp_path / "a.npz")
    np.savez(tmp_path / "b.npz", format="csr", shape=[1, 2], data=[1.0], indices=[10**6], indptr=[0, 1])
    with pytest.raises(InputError, match="damaged"):
        read_dataset(tmp_path / "b.npz")


def test_a_file_that_expands_hugely(read, tmp_path, monkeypatch):
    rows = b"text\n" + b"aaaaaaa\n" * 2**17
    assert len(read(gzip.compress(rows), "a.csv.gz")) == 2**17
    monkeypatch.setattr(limits, "FREE_BYTES", 2**19)
    with pytest.raises(InputError, match=r"200 times its size.*unpack it"):
        read(gzip.compress(rows), "a.csv.gz")
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", rows)
    with pytest.raises(InputError, match=r"200 times its size.*as CSV"):
        read_dataset(tmp_path / "a.xlsx")


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_table_larger_than_memory(name, tmp_path, monkeypatch):
    frame = pl.DataFrame({"x": np.zeros(10**5)})
    (frame.write_csv if name == "a.csv" else frame.write_parquet)(tmp_path / name)
    monkeypatch.setattr(limits, "machine_memory", lambda: 50_000)
    with pytest.raises(InputError, match=r"GB of memory.*bnm predict"):
        read_dataset(tmp_path / name)


def test_a_far_cell_is_refused_unless_it_is_only_formatted(tmp_path):
    def sheet(far):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
            (page := book.add_worksheet()).write_column(0, 0, ["text", "one row"])
            page.write("XFD1048576", far, book.add_format({"bold": True}))
        return read_dataset(tmp_path / "a.xlsx")

    assert len(sheet(None)) == 1
    with pytest.raises(InputError, match="column XFD and row 1,048,576"):
        sheet("stray")
