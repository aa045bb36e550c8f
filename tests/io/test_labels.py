import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from bnm.errors import InputError
from bnm.io import classes_from_json, classes_to_json, parse_labels

PETS = ["cat", -1, "dog", None]


@pytest.mark.parametrize(
    "y",
    [
        PETS,
        np.array(PETS, dtype=object),
        np.array(["cat", -1, "dog", np.nan]),
        pd.Series(PETS, index=[3, 3, 1, 0]),
        pd.DataFrame({"y": PETS}),
        pd.Series(["cat", None, "dog", None], dtype="category"),
        pd.Series(["cat", "", "dog", pd.NA], dtype="string"),
        pl.Series(["cat", "-1", "dog", None], dtype=pl.Categorical),
        pl.DataFrame({"y": ["cat", " ", "dog", None]}),
    ],
)
def test_every_container_gives_the_users_strings(y):
    labels = parse_labels(y)
    assert labels.codes.tolist() == [0, -1, 1, -1]
    assert labels.classes.tolist() == ["cat", "dog"]
    assert labels.classes.dtype.kind == "U"


@pytest.mark.parametrize(
    ("y", "flags", "expected", "kind"),
    [
        ([0, 1, -1], {}, [0, 1, None], "i"),
        (np.array([0, 1, np.nan]), {}, [0, 1, None], "f"),
        ([-1, 1, None], {}, [-1, 1, None], "i"),
        (pd.Series([-1, 1, None], dtype="Int64"), {}, [-1, 1, None], "i"),
        (pl.Series([10, 9, None]), {}, [10, 9, None], "i"),
        (np.ma.array([1, 2, 3], mask=[0, 0, 1]), {}, [1, 2, None], "i"),
        ([True, False, None], {}, [True, False, None], "b"),
        (["a", 2, None], {}, ["a", 2, None], "O"),
        (["1", "2", ""], {}, ["1", "2", None], "U"),
        ([-1, 1], {"minus_one_is_class": True}, [-1, 1], "i"),
        ([-1, 1], {"classes": [1, -1]}, [-1, 1], "i"),
        ([-1, 0, 1, None], {"no_label": ["-1"]}, [None, 0, 1, None], "i"),
        (["1", "1.0", "2", "NA"], {"from_text": True}, [1, 1, 2, None], "i"),
        (["01", "1", "1.1", "1.10"], {"from_text": True}, ["01", "1", "1.1", "1.10"], "U"),
        (["NA", "None", "EU"], {"from_text": True}, ["NA", "None", "EU"], "U"),
        (["a", "A"], {"classes": ["a", "A"]}, ["a", "A"], "U"),
    ],
)
def test_values_and_types_come_back_and_survive_json(y, flags, expected, kind, values):
    labels = parse_labels(y, **flags)
    assert values(labels) == expected
    assert labels.classes.dtype.kind == kind
    restored = classes_from_json(json.loads(json.dumps(classes_to_json(labels.classes))))
    assert restored.dtype == labels.classes.dtype
    assert restored.tolist() == labels.classes.tolist()


def test_notes_say_how_minus_one_was_read():
    assert "-1 was read as no label" in parse_labels([0, 1, -1]).notes[0]
    assert "-1 was read as a class" in parse_labels([-1, 1, None]).notes[0]


def test_spellings_merge_into_the_commonest(values):
    labels = parse_labels(["SPAM", "spam ", "Spam", "Spam", "ham"])
    assert values(labels) == ["Spam"] * 4 + ["ham"]
    assert labels.notes == ("The labels 'SPAM', 'spam ', 'Spam' were read as one class, 'Spam'.",)


def test_doubtful_classes_are_pointed_out_until_set_aside():
    y = ["bug", "idea", "?", "待定", "bug, idea", "I/O"]
    placeholders, several = parse_labels(y).notes
    assert "'?', '待定'" in placeholders
    assert "'bug, idea'" in several and "I/O" not in several
    assert parse_labels(y, no_label=["?", "待定", "Bug, Idea"]).classes.tolist() == ["I/O", "bug", "idea"]


def test_a_declared_class_needs_no_label():
    labels = parse_labels([10, None, 2], classes=[10, 5, 2])
    assert (labels.classes.tolist(), labels.codes.tolist()) == ([2, 5, 10], [2, -1, 0])


@pytest.mark.parametrize(
    ("y", "flags", "message"),
    [
        (["a", "c"], {"classes": ["a", "b"]}, r"'c' \(rows 1\)"),
        ([0, np.inf], {}, "infinite in rows 1"),
        (np.eye(3), {}, r"shape \(3, 3\)"),
        ([["a"], ["a", "b"]], {}, "lists"),
        ("label", {}, "is a str"),
        (np.linspace(0, 1, 50), {}, "continuous"),
    ],
)
def test_bad_labels_are_named(y, flags, message):
    with pytest.raises(InputError, match=message):
        parse_labels(y, **flags)
