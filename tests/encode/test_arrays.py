import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from bnm.encode import EncodeOptions, fit_encoder
from bnm.errors import InputError

X = np.random.default_rng(0).normal(size=(40, 5))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "uint8", "int64", "bool"])
def test_an_array_is_passed_on_as_it_is(dtype):
    array = np.abs(X * 9).astype(dtype)
    encoder, encoded = fit_encoder(array)
    assert encoded.vectors is array and encoder.encode(array).vectors is array
    assert encoded.kind is None and encoded.usable.all()


def test_a_memory_map_is_scanned_in_blocks(tmp_path):
    array = np.ones((300_000, 32), np.float32)
    np.save(tmp_path / "x.npy", array)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    tracemalloc.start()
    assert fit_encoder(mapped)[1].vectors is mapped
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes / 8
    array[[7, 299_999], 3] = np.inf
    with pytest.raises(InputError, match="X has infinite values in rows 7, 299999"):
        fit_encoder(array)


@pytest.mark.parametrize("make", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_array])
def test_sparse_stays_sparse_and_its_bad_rows_are_named(make):
    dense = np.eye(6)
    dense[2] = 0
    vectors = fit_encoder(make(dense))[1].vectors
    assert vectors.format == "csr" and (vectors.toarray() == dense).all()
    dense[3, 0] = np.nan
    with pytest.raises(InputError, match=r"NaN in rows 3\."):
        fit_encoder(make(dense))


@pytest.mark.parametrize("given", [X.tolist(), list(X), X.astype(object), np.ma.masked_array(X)])
def test_other_holders_of_numbers(given):
    assert np.array_equal(fit_encoder(given)[1].vectors, X)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([[1.0, 2], [np.nan, 3]], r"pool has NaN in rows 1\..*data frame"),
        ([[1.0, 2], [None, 3]], "NaN in rows 1"),
        (np.ma.masked_equal([[1, 2], [0, 3]], 0), "NaN in rows 1"),
        ([], "empty"),
        (np.empty((3, 0)), "empty"),
        (pd.DataFrame({"a": []}), "empty"),
        (pl.Series([], dtype=pl.String), "empty"),
        ([1, 2, 3], "reshape"),
        (pd.Series([1.0, 2.0]), "reshape"),
        (np.ones((2, 3, 3)), "reshape"),
        (X * 1j, "complex"),
        (pd.DataFrame({"z": [1j, 2]}), "'z'.*complex"),
        ([[1, 2], [3]], "differ in length"),
        ([["a", 1], ["b", 2]], "data frame"),
        ([{"a": 1}], "list of dict objects"),
        (np.array([b"text"]), "list of bytes"),
        (["text", ["more"]], "holds list in rows 1"),
        ("one text", "not str"),
        ({"a": [1]}, "not dict"),
        (pl.LazyFrame({"a": [1]}), "collect"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "more than one column named 'a'"),
    ],
)
def test_bad_input_is_named(given, message):
    with pytest.raises(InputError, match=message):
        fit_encoder(given, name="pool")


def test_new_rows_must_be_like_the_fitted_ones(reloaded):
    encoder = reloaded(fit_encoder(X)[0])
    assert np.array_equal(encoder.encode(pd.DataFrame(X)).vectors, X)
    assert np.allclose(encoder.encode(pl.DataFrame({"v": X})).vectors, X)
    for given, message in [(X[:, :4], "4 features.*5 features"), (["a text"], "fitted on numbers")]:
        with pytest.raises(InputError, match=message):
            encoder.encode(given)
    with pytest.raises(InputError, match="empty cells in rows 0"):
        encoder.encode(pd.DataFrame(np.full((1, 5), np.nan)))


def test_column_options_do_not_fit_an_array():
    with pytest.raises(InputError, match="no columns"):
        fit_encoder(X, EncodeOptions(text="body"))
    assert "not used" in fit_encoder(X, EncodeOptions(encoder="tfidf"))[1].notes[0]


def test_an_array_loads_no_heavy_library():
    code = """
import sys, bnm.encode as e
e.describe_rows(e.fit_encoder([[1.0], [2.0]])[1].vectors, [0])
heavy = {"sklearn", "polars", "pandas", "narwhals", "torch", "onnxruntime", "huggingface_hub", "PIL", "numba"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
