import sqlite3
from contextlib import closing

import numpy as np
import pytest
from scipy import sparse

import bnm
from bnm.errors import InputError
from bnm.io import ReadOptions, read_dataset
from bnm.io.answers import open_store
from bnm.io.store import AUDIT, PERSON, SUGGESTED

DATA = "id,text,label\n007,red apple,fruit\nb,green leek,\nc,ripe plum,\nd,old turnip,\n"


def store_of(path, **flags):
    options = ReadOptions(**flags)
    return open_store(path, read_dataset(path, ReadOptions(**flags | {"store": "none"})).identity, options, create=True)


def test_the_store_beside_the_data_is_read_without_a_flag(save, read, values):
    store = store_of(save(DATA))
    store.add({1: "veg", 2: "Fruit ", 3: None}, SUGGESTED)
    data = read(DATA)
    assert values(data.labels) == ["fruit", "veg", "fruit", None]
    assert "Read 2 labels from data.csv.labels.sqlite. 2 were suggested" in " ".join(data.notes)
    assert store.path in data.inputs
    assert values(read(DATA, store="none").labels) == ["fruit", None, None, None]


def test_a_store_can_be_a_labels_file(save, read, values, tmp_path):
    store_of(save(DATA), store=tmp_path / "a ?#%.db").add({1: "veg"}, SUGGESTED)
    sheet = save("id,label\nd,veg\n", "sheet.csv")
    assert values(read(DATA, labels=(tmp_path / "a ?#%.db", sheet)).labels) == ["fruit", "veg", None, "veg"]


def test_answers_follow_ids_when_the_file_is_sorted_grown_and_cut(save, read, values):
    store_of(save(DATA)).add({1: "veg", 2: "fruit", 3: "veg"}, SUGGESTED)
    data = read("id,text,size\nnew,a fig,1\nc,ripe plum,2\n007,red apple,3\nb,green leek,4\n")
    assert values(data.labels) == [None, "fruit", None, "veg"]
    assert "not in the data: 'd'" in " ".join(data.notes)
    assert values(read(DATA).labels)[3] == "veg"


def test_rows_without_ids_are_followed_by_content(save, read, values):
    store_of(save("text\napple\nleek\nleek\nplum\n")).add({0: "fruit", 1: "veg", 2: "veg"}, SUGGESTED)
    assert values(read("text\nplum\nfig\nleek\napple\nleek\n").labels) == [None, None, "veg", "fruit", "veg"]
    assert values(read("id,text\n0,plum\n1,apple\n").labels) == [None, "fruit"]


def test_a_correction_after_sorting_stays_with_its_row(save, read, values):
    store_of(save("text\napple\nleek\nplum\n")).add({0: "veg"}, SUGGESTED)
    store_of(save("text\nleek\napple\nplum\n")).add({1: "fruit"}, PERSON)
    assert values(read("text\nleek\nplum\napple\n").labels) == [None, None, "fruit"]
    store_of(save("id,text\nx,leek\ny,apple\n")).add({1: "nut"}, PERSON)
    data = read("id,text\ny,apple\nx,leek\n")
    assert values(data.labels) == ["nut", None]
    assert "not in the data" not in " ".join(data.notes)
    with pytest.raises(InputError, match="'text' are gone"):
        read("body,size\napple,1\nleek,2\n")


@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
def test_a_matrix_is_followed_by_content(tmp_path, values, name):
    X, path = np.arange(12.0).reshape(4, 3), tmp_path / name
    write = np.save if name == "x.npy" else lambda path, X: sparse.save_npz(path, sparse.csr_array(X))
    write(path, X)
    store_of(path).add({0: "1", 1: "-1"}, SUGGESTED)
    write(path, X[::-1])
    assert values(read_dataset(path).labels) == [None, None, -1, 1]


def test_other_data_under_the_old_name_is_refused(save, read, values):
    store = store_of(save(DATA))
    store.add({1: "veg", 2: "fruit"}, SUGGESTED)
    other = "id,text\nb,a car\nc,a bus\n"
    with pytest.raises(InputError, match="now hold something else"):
        read(other)
    data = read(other, labels=store.path)
    assert values(data.labels) == ["veg", "fruit"]
    assert "changed since they were labelled" in " ".join(data.notes)


def test_each_label_column_has_its_own_store(save, read, values):
    data = "id,text,topic,mood\na,x,,\nb,y,,\n"
    store_of(save(data), label="topic").add({0: "sport"}, SUGGESTED)
    assert values(read(data, label="Topic").labels) == ["sport", None]
    assert values(read(data, label="mood").labels) == [None, None]


def test_a_correction_wins_and_undo_brings_back_the_answer_before(save, read, values):
    store = store_of(save(DATA))
    store.add({0: "veg"}, PERSON)
    last = store.add({0: "nut"}, PERSON)
    data = read(DATA)
    assert data.labels.classes.tolist() == ["nut"]
    assert "corrects the labels of '007'" in " ".join(data.notes)
    assert read(DATA, classes=("fruit", "veg")).labels.classes.tolist() == ["fruit", "nut", "veg"]
    store.undo(last)
    assert values(read(DATA).labels)[0] == "veg"


def test_audit_answers_are_held_out_until_another_label_voids_the_certificate(save, read, values):
    store = store_of(save(DATA))
    store.add({1: "veg"}, AUDIT)
    store.add({3: None}, SUGGESTED)
    assert values(read(DATA).labels) == ["fruit", None, None, None]
    store.add({2: "fruit"}, SUGGESTED)
    assert values(read(DATA).labels) == ["fruit", "veg", "fruit", None]


def test_two_writers_see_each_other(save):
    path = save(DATA)
    one, two = store_of(path), store_of(path)
    one.add({1: "veg"}, SUGGESTED)
    two.add({2: "fruit"}, SUGGESTED)
    one.sync()
    assert one.labels() == two.labels() == {1: "veg", 2: "fruit"}


def test_a_split_reads_the_store(save):
    path = save("id,x,y\n" + "".join(f"r{i},{i},{i * i}\n" for i in range(20)))
    store_of(path).add({i: "ab"[i % 2] for i in range(10)}, SUGGESTED)
    assert list(bnm.split(path, per_class=2, val=0, test=0).classes) == ["a", "b"]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 99", "newer BNM"),
        ("PRAGMA application_id = 0", "not a BNM label store"),
        ("DROP TABLE log", "Restore it"),
    ],
)
def test_a_damaged_foreign_or_newer_store_is_refused_and_left_alone(save, statement, message):
    path = save(DATA)
    store = store_of(path)
    with closing(sqlite3.connect(store.path)) as db:
        db.execute(statement)
    before = store.path.read_bytes()
    for attempt in (read_dataset, store_of):
        with pytest.raises(InputError, match=message):
            attempt(path)
    assert store.path.read_bytes() == before


def test_a_missing_or_garbled_store_is_refused(save, read, tmp_path):
    for path in (tmp_path / "absent.sqlite", save("id,label\n" * 50, "text.sqlite")):
        with pytest.raises(InputError, match="Cannot use the label store"):
            read(DATA, store=path)
    assert not (tmp_path / "absent.sqlite").exists()
