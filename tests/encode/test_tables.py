import copy
import pickle
import tracemalloc
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from bnm.encode import EncodeOptions, describe_rows, fit_encoder, restore_encoder
from bnm.errors import InputError

N = 60
TFIDF = EncodeOptions(encoder="tfidf")
frames = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])


def tickets():
    rng = np.random.default_rng(0)
    return {
        "id": [f"{row:05}" for row in range(N)],
        "body": [f"my {thing} does not work since day {row}" for row, thing in enumerate(["card", "app"] * (N // 2))],
        "amount": [None, *rng.lognormal(5, 2, N - 1).tolist()],
        "city": ["Paris", "Oslo", None] * (N // 3),
        "urgent": [True, False, None, True] * (N // 4),
        "opened": [None] + [datetime(2024, 1, 1) + timedelta(hours=7 * row) for row in range(1, N)],
        "source": ["web"] * N,
    }


def roles(encoded):
    return {use.name: use.role for use in encoded.columns}


@frames
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_numeric_frame_equals_its_array(frame, dtype):
    X = np.random.default_rng(0).normal(size=(4_200, 70)).astype(dtype)
    columns = {"ID": np.arange(len(X)) * 7, "one": np.ones(len(X))} | {f"f{j}": X[:, j] for j in range(70)}
    encoder, encoded = fit_encoder(frame(columns))
    assert encoded.kind is None and encoded.vectors.dtype == dtype and encoded.vectors.flags.c_contiguous
    assert np.array_equal(encoded.vectors, X)
    assert np.array_equal(encoder.encode(X[:3]).vectors, X[:3])
    assert np.array_equal(encoder.encode(frame(columns).to_numpy()[:3]).vectors, X[:3])
    assert "'ID (an id)', 'one (constant)'" in encoded.notes[0]


def test_a_wide_frame_is_copied_once():
    X = np.random.default_rng(0).random((20_000, 200), np.float32)
    frame = pd.DataFrame(X, index=np.arange(len(X))[::-1] // 2)
    fit_encoder(frame[:5])
    tracemalloc.start()
    vectors = fit_encoder(frame)[1].vectors
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(vectors, X) and peak < 1.3 * X.nbytes


@frames
def test_missing_numbers_take_the_fitted_median(frame):
    encoder, encoded = fit_encoder(frame({"a": [1, None, 2, 9, None], "b": [5.0, 6.0, 7.0, 20.0, None]}))
    assert encoded.vectors.tolist() == [[1, 5], [2, 6], [2, 7], [9, 20], [0, 0]]
    assert encoded.usable.tolist() == [True] * 4 + [False]
    assert encoder.encode(frame({"b": [None], "a": [4]})).vectors.tolist() == [[4, 6.5]]


def test_a_mixed_table_is_the_same_from_pandas_and_polars_and_is_left_unchanged():
    table = pd.DataFrame(tickets())
    before = table.copy(deep=True)
    ours, theirs = fit_encoder(table, TFIDF)[1], fit_encoder(pl.DataFrame(tickets()), TFIDF)[1]
    assert list(roles(ours).values()) == ["ignore", "text", "number", "category", "number", "date", "ignore"]
    assert ours.kind == "scaled" and ours.usable.all() and np.isfinite(ours.vectors).all()
    assert ours.columns == theirs.columns and np.allclose(ours.vectors, theirs.vectors, atol=1e-5)
    pd.testing.assert_frame_equal(table, before)


@frames
def test_an_encoder_survives_saving_and_encodes_a_row_alone_as_in_company(frame, reloaded):
    table = frame(tickets())
    encoder, encoded = fit_encoder(table, TFIDF)
    for twin in (reloaded(encoder), pickle.loads(pickle.dumps(encoder)), copy.deepcopy(encoder)):
        assert np.allclose(twin.encode(table).vectors, encoded.vectors, atol=1e-5)
    for row in range(4):
        alone = frame({name: cells[row : row + 1] for name, cells in tickets().items()})
        assert np.allclose(encoder.encode(alone).vectors, encoded.vectors[row], atol=1e-5)


def test_a_newer_or_damaged_state_is_refused():
    state, arrays = fit_encoder(pl.DataFrame(tickets()), TFIDF)[0].state()
    with pytest.raises(InputError, match="Upgrade"):
        restore_encoder(state | {"version": 99}, arrays)
    with pytest.raises(InputError, match="damaged"):
        restore_encoder(state, {})


def test_new_rows_are_matched_by_name():
    table = pl.DataFrame(tickets())
    encoder, encoded = fit_encoder(table, TFIDF)
    other = table.select(table.columns[::-1]).drop("id").rename({"city": "City "}).with_columns(extra=1)
    assert np.allclose(encoder.encode(other).vectors, encoded.vectors, atol=1e-5)
    as_read_from_csv = table.cast(pl.String)
    assert np.allclose(encoder.encode(as_read_from_csv).vectors, encoded.vectors, atol=1e-5)
    with pytest.raises(InputError, match="new lacks the columns 'amount', 'city'"):
        encoder.encode(table.drop("city", "amount"), name="new")
    with pytest.raises(InputError, match=r"'amount' must hold numbers, but rows 0 hold 'lots'"):
        encoder.encode(table[:1].with_columns(amount=pl.lit("lots")))
    with pytest.raises(InputError, match="matrix of numbers"):
        encoder.encode(np.ones((1, 5)))


def test_categories_ignore_case_and_type_and_a_new_one_is_near_none():
    table = pl.DataFrame({"colour": ["red", "Red ", "blue", "blue"], "code": [1, 1, 2, 2]})
    encoder, encoded = fit_encoder(table, EncodeOptions(use={"code": "category"}))
    assert encoded.vectors.tolist() == [[0, 1, 1, 0]] * 2 + [[1, 0, 0, 1]] * 2
    new = encoder.encode(pl.DataFrame({"colour": ["green"], "code": [2.0]}))
    assert new.vectors.tolist() == [[0, 0, 0, 1]] and "'green'" in new.notes[0]


rng = np.random.default_rng(1)


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("n", rng.permutation(N) + 100, "ignore"),
        ("Unnamed: 0", np.arange(N) * 3, "ignore"),
        ("customerId", rng.permutation(N) * 11, "ignore"),
        ("store_id", np.arange(N) % 4, "category"),
        ("paid", rng.permutation(N) * 11, "number"),
        ("index", rng.random(N), "number"),
        ("mail", [f"user{row}@example.com" for row in range(N)], "ignore"),
        ("zip", ["01001", "90210"] * 30, "category"),
        ("price", [f"{row * 1.5}" for row in range(N - 9)] + ["N/A"] * 9, "number"),
        ("price", [Decimal(row) / 4 for row in range(N)], "number"),
        ("grade", pd.Categorical([1, 2, 3] * 20), "category"),
        ("count", pd.array([1, None, 3] * 20, dtype="Int64"), "number"),
        ("ticked", [1, None] * 30, "category"),
        ("odd", ["a", 1, None] * 20, "category"),
        ("day", [f"2024-02-{1 + row % 28:02}" for row in range(N)], "date"),
        ("day", [date(2024, 1 + row % 12, 1) for row in range(N)], "date"),
        ("day", pd.date_range("2024-01-01", periods=N, tz="Asia/Tokyo"), "date"),
        ("day", [f"{1 + row % 28}/3/2024 10:{row:02}" for row in range(N)], "ignore"),
        ("hour", [time(row % 24) for row in range(N)], "number"),
        ("wait", pd.to_timedelta(np.arange(N) ** 2, unit="s"), "number"),
        ("state", ["waiting for the customer", "closed by an agent"] * 30, "category"),
        ("Text", ["yes", "no"] * 30, "text"),
        ("标题", [f"我的第{row}张卡不能用了" for row in range(N)], "text"),
        ("file", [f"gone/{row}.jpg" for row in range(N)], "ignore"),
        ("tags", [["a", "b"], []] * 30, "ignore"),
        ("meta", [{"a": 1}] * N, "ignore"),
        ("thing", [object() for _ in range(N)], "ignore"),
        ("band", pd.cut(np.arange(N), 3), "category"),
        ("zero", [0] * (N - 1) + [None], "ignore"),
        ("none", [None] * N, "ignore"),
        ("vector", list(rng.random((N, 3))), "vector"),
    ],
)
def test_each_kind_of_column_is_recognised(name, cells, role):
    encoded = fit_encoder(pd.DataFrame({name: cells, "x": np.linspace(0, 1, N)}), TFIDF)[1]
    assert roles(encoded)[name] == role and np.isfinite(encoded.vectors).all()


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"a": [1, np.inf, 2]}, {}, r"Column 'a' has infinite values in rows 1\."),
        ({"a": [[1.0, 2], [1, -np.inf]]}, {}, "Column 'a' has infinite values in rows 1"),
        ({"a": [[1.0, 2], [3, 4], [5]]}, {}, "vectors of 2 numbers, but rows 2 differ"),
        ({"a": [*map(str, range(0, 90, 3)), "12 kg"]}, {}, "rows 30 hold '12 kg'"),
        ({"id": [3, 9, 4], "k": [1, 1, 1]}, {}, "no column to learn from.*an id.*constant"),
        ({"a": [1, 2]}, {"text": "body"}, "no column 'body'.*'a'"),
        ({"a": [1, 2]}, {"use": {"a": "numeric"}}, "Choose from number"),
        ({"a": [1, 2]}, {"text": "a", "image": "a"}, "both"),
        ({"a": ["1/2/2024", "3/4/2024"]}, {"use": {"a": "date"}}, "dates written as"),
        ({"text": ["", " ", None]}, {}, "text: empty"),
    ],
)
def test_bad_columns_are_named(columns, options, message):
    with pytest.raises(InputError, match=message):
        fit_encoder(pd.DataFrame(columns), EncodeOptions(**options))


def test_options_override_the_guesses():
    options = EncodeOptions(encoder="tfidf", text="CITY", use={"body": "ignore", "id": "number", "urgent": "category"})
    used = roles(fit_encoder(pl.DataFrame(tickets()), options)[1])
    assert [used[name] for name in ("city", "body", "id", "urgent")] == ["text", "ignore", "number", "category"]


@pytest.mark.parametrize("dtype", [pl.List(pl.Float32), pl.Array(pl.Float32, 2)])
def test_a_lone_vector_column_is_an_embedding(dtype):
    encoder, encoded = fit_encoder(pl.DataFrame({"v": pl.Series([[1, 2], None, [3, 4]], dtype=dtype)}))
    assert encoded.kind == "embedding" and encoded.vectors.tolist() == [[1, 2], [0, 0], [3, 4]]
    assert encoded.usable.tolist() == [True, False, True]
    assert encoder.encode(np.array([[5, 6]])).vectors.tolist() == [[5, 6]]
    with pytest.raises(InputError, match="vectors of 2"):
        encoder.encode(np.ones((1, 3)))


def test_an_empty_text_voids_its_row_only_where_text_is_the_subject():
    table = tickets()
    table["body"][3] = " "
    encoded = fit_encoder(pl.DataFrame(table), TFIDF)[1]
    assert np.flatnonzero(~encoded.usable).tolist() == [3] and not encoded.vectors[3].any()
    table["body"][: N // 2] = [None] * (N // 2)
    assert fit_encoder(pl.DataFrame(table), TFIDF)[1].usable.all()


@pytest.mark.parametrize("telling", ["vector", "number", "category"])
def test_no_column_drowns_the_one_that_tells_the_class(telling):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 600)
    signal = {name: y if name == telling else rng.permutation(y) for name in ("vector", "number", "category")}
    table = {
        "vector": rng.normal(size=(600, 200)) + 0.5 * signal["vector"][:, None],
        "number": 1e-6 * (signal["number"] + 0.1 * rng.normal(size=600)),
        "category": np.array(["a", "b"])[signal["category"]],
        "income": 1e9 * rng.lognormal(0, 3, 600),
        "town": rng.choice(list("abcdefgh"), 600),
        "day": np.datetime64("2020-01-01") + rng.integers(0, 2_000, 600).astype("timedelta64[D]"),
    }
    vectors = fit_encoder(pl.DataFrame(table))[1].vectors
    # Five columns of the six are noise, and a drowned column scores 0.5.
    assert cross_val_score(KNeighborsClassifier(15), vectors, y, cv=3).mean() > 0.75


def test_units_do_not_matter():
    table = pl.DataFrame(tickets()).drop("body")
    in_cents = table.with_columns(pl.col("amount") * 100 + 7)
    assert np.allclose(fit_encoder(table)[1].vectors, fit_encoder(in_cents)[1].vectors, atol=1e-4)


@frames
def test_rows_are_described_by_their_text_first(frame):
    first, second = describe_rows(frame(tickets()), np.array([2, 0]))
    assert first.startswith("body: my card does not work since day 2; id: 00002") and "city" not in first
    assert "city: Paris" in second


def test_other_rows_are_described():
    assert describe_rows(["a\n b", None, "photos/cat/1.JPG"], range(3)) == ["a b", "", "1.JPG"]
    assert describe_rows(pd.Series(["a", None], index=[1, 0]), [0, 1]) == ["a", ""]
    assert describe_rows(np.arange(8)[None] / 3, [0]) == ["0, 0.3333, 0.6667, 1, 1.333, 1.667, …"]
    assert describe_rows(sparse.coo_matrix([[0, 0], [0, 2.5]]), [1, 0]) == ["1: 2.5", ""]
    assert len(describe_rows(["word " * 999], [0])[0]) == 140


@pytest.mark.parametrize("library", [pd, pl])
def test_a_small_frame_of_numbers_is_matched_by_name(library):
    encoder = fit_encoder(library.DataFrame({"a": [1.5, 2.5, 9.0], "b": [3, 1, 7]}))[0]
    for columns, expected in [
        ({"more": [0], "b": [2], "a": [0.5]}, [0.5, 2]),
        ({"B": [2], "A": [0.5]}, [0.5, 2]),
        ({"b": [2], "a": [np.nan]}, [2.5, 2]),
    ]:
        assert encoder.encode(library.DataFrame(columns)).vectors.tolist() == [expected]
    with pytest.raises(InputError, match="infinite"):
        encoder.encode(library.DataFrame({"a": [np.inf], "b": [2]}))
