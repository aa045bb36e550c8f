"""Seeded mutations of valid files. A reader may take each or raise InputError, and nothing else.

BNM_FUZZ=N runs N times as many, with the same ones first.
"""

import gzip
import io
import json
import os
import random
import re
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from bnm.encode import EncodeOptions, fit_encoder
from bnm.errors import InputError
from bnm.io import ReadOptions, read_dataset, read_scores
from bnm.trace import git
from bnm.trace.known import Finder, take_keys
from bnm.trace.tables import Reader

CASES = 12 * int(os.environ.get("BNM_FUZZ", "1"))
IDS = pl.Series(["a", "b", "c", "d"])
WORDS = [
    *'",;\t|\n\r\0\\ =\'*-+.%$([]{}:/#\ufeff\xa0\u2028²٣',
    *("", "\n\n", '""', "NaN", "inf", "1e999", "-1", "9" * 30, "1,234", "1.234,5", "[1,2]", "[]", "^.*$", "sep="),
    *("id", "ID", "label", "text", "status", "标签", "内容", "Unnamed: 0", "bnm_id", "true", "null", "'=1", "Total"),
    *("0000-00-00", "9999-12-31 23:59:60", "01/02/03", "2024-01-01T00:00+99:00", "31/Feb/24 13:00 PM", "\\ud800"),
]  # fmt: skip
VALUES = [None, True, 0, -1, 1.5, 10**30, 2**63, float("nan"), "", "a", "\ud800", [], [[]], [None], [1, "a"], {}]
VALUES += [{"a": {}}, [{}], [{"id": 1}], {"choices": []}, {"choices": [{}]}, {"id": 1, "ID": 2}, [[1], [1, 2]]]


def mutated_text(content, rng):
    parts = re.findall(rb"[\w.\x80-\xff]+|.", content, re.DOTALL) or [b""]
    at, other, word = rng.randrange(len(parts)), rng.randrange(len(parts)), rng.choice(WORDS).encode()
    match rng.randrange(8):
        case 0 | 1:
            parts[at] = word
        case 2:
            parts.insert(at, word)
        case 3:
            del parts[at : at + rng.choice([1, 2, 10, len(parts)])]
        case 4:
            parts[at:at] = parts[other : other + rng.choice([1, 2, 10])]
        case 5:
            parts[at] = parts[other]
        case 6:
            parts = [word if part == parts[at] else part for part in parts]
        case 7:
            parts[at] = parts[at][:-1] + rng.randbytes(1)
    return b"".join(parts)


def mutated_value(value, rng):
    """A JSON value with one part replaced, dropped or renamed."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return rng.choice(VALUES)
    value, key = value.copy(), rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.85:
        value[key] = mutated_value(value[key], rng)
    elif isinstance(value, dict):
        value[rng.choice(WORDS)] = value.pop(key)
    else:
        del value[key]
    return value


def mutated(sample, name, rng):
    if not isinstance(sample, bytes):
        keep_syntax = not isinstance(sample, str) and rng.random() < 0.8
        for _ in range(rng.randint(1, 3) * keep_syntax):
            sample = mutated_value(sample, rng)
        if keep_syntax or not isinstance(sample, str):
            lines = sample if name.endswith(".jsonl") and isinstance(sample, list) else [sample]
            sample = "\n".join(map(json.dumps, lines))
        sample = sample.encode()
        if keep_syntax:
            return sample
    for _ in range(rng.randint(1, 3)):
        sample = mutated_text(sample, rng)
    return sample


def saved(save, *arguments, **arrays):
    save(buffer := io.BytesIO(), *arguments, **arrays)
    return buffer.getvalue()


def data(path):
    found = read_dataset(path)
    assert (
        len(found.labels.codes) == len(found) == len(found.identity.digests(range(len(found)), found.identity.columns))
    )
    options = EncodeOptions("tfidf", found.text, found.image, found.use, cache=False)
    assert fit_encoder(found.features, options)[1].vectors.shape[0] == len(found)


def labels(path):
    (table := path.with_name("rows.csv")).write_text("id,x\na,1\nb,2\nc,3\nd,4\n")
    assert len(read_dataset(table, ReadOptions(labels=(path,))).labels.codes) == len(IDS)


def scores(path):
    assert len(read_scores(path, IDS)[0]) == len(IDS)


def issues(path):
    take_keys(pl.Series(["Fix AB-1 and #2"]), Reader().issues(path)["id"])


def commits(path):
    take_keys(Reader().commits(path)["message"], pl.Series(["AB-1", "2"]))


def links(path):
    Finder(pl.Series(["AB-1", "2"]), pl.Series(["abcd12", "abce34"])).answers(Reader().links(path))


def log(path):
    Reader().commits(git.parse_log(path.read_bytes().decode(errors="replace")))


TABLE = """id,text,size,day,kind,vector,label
a,"lost, then ""found"" it",1.5,2024-01-31,x,"[1, 2]",cat
b,你好世界,-3,2024-02-01 08:00,y,"[3, 4]",dog
c,,NA,,x,,
d,one more,50%,2023-12-01,y,"[5, 6]",Cat
"""
SHEET = "Report\n\n;Preis;Tag;Zahl\n0;1.234,5;31.01.2024;1\n1;2,5;01.02.24;2\n2;(3);13.02.2024;3\n"
ROWS = [
    {"id": name, "text": f"row {name}", "more": {"size": size, "day": f"2024-01-0{size}"}, "v": [size, 1], "label": 1}
    for size, name in enumerate(IDS, 1)
]
CHOICE = {"type": "choices", "from_name": "label", "value": {"choices": ["cat"]}}
TASKS = [{"id": 1, "data": {"bnm_id": name}, "annotations": [{"result": [CHOICE]}]} for name in IDS[:2]]
FLAT = [{"id": 1, "bnm_id": name, "annotation_id": 3, "annotator": 1, "label": "cat"} for name in IDS[:2]]
JIRA = """Summary,Issue key,Issue id,Assignee,Created,Resolved,Sprint,Sprint,Description
Crash,AB-1,10001,ann,03/Jan/24 9:05 AM,15/Jan/24 1:30 PM,s1,s2,"two
lines"
Slow,AB-2,10002,,14/Feb/24 11:00 PM,,,,
"""
GH = [
    {"number": n, "title": "Crash", "createdAt": "2024-01-03T09:05:00Z", "closedAt": None, "body": ""}
    | {"author": {"login": "ann", "name": "Ann"}, "assignees": [{"login": "bob", "name": "Bob"}]}
    for n in (1, 2)
]
COMMITS = [{"sha": sha, "message": "Fix AB-1", "date": 1704272700, "files": ["a.py"]} for sha in ("abcd12", "abce34")]
SAMPLES = {
    "table.csv": (data, TABLE),
    "sheet.csv": (data, SHEET),
    "numbers.tsv": (data, "0.5\t1\t2e3\n1.5\t0\t3\n2.5\t1\t4\n"),
    "texts.txt": (data, "text\nfirst one\nsecond, longer one\n"),
    "table.csv.gz": (data, gzip.compress(TABLE.encode(), mtime=0)),
    "rows.json": (data, ROWS),
    "rows.jsonl": (data, ROWS),
    "columns.json": (data, {"x": {"0": 1, "1": 2}, "label": {"0": "a", "1": None}}),
    "split.json": (data, {"columns": ["x", "label"], "data": [[1, "a"], [2, None]]}),
    "matrix.npy": (data, saved(np.save, np.eye(4, dtype=np.float32))),
    "arrays.npz": (data, saved(np.savez, X=np.eye(4), y=np.arange(4))),
    "sparse.npz": (data, saved(sparse.save_npz, sparse.eye_array(4, format="csr"))),
    "labels.csv": (labels, "id,label\na,1\nb,-1\nc,\na,1.0\n"),
    "predictions.csv": (labels, "id,label,confidence,status\na,cat,1,given\nb,dog,0.5,uncertain\n"),
    "labels.json": (labels, [{"id": "a", "label": "cat"}, {"id": "b", "label": None}]),
    "labels.npy": (labels, saved(np.save, np.array(["a", "b", "", "a"]))),
    "studio.json": (labels, TASKS),
    "studio_min.json": (labels, FLAT),
    "studio.csv": (labels, 'annotation_id,annotator,bnm_id,id,label\n1,1,a,7,cat\n2,1,b,8,"{""choices"": [""x""]}"\n'),
    "scores.csv": (scores, "id,cat,dog\nd,0.1,0.9\nc,1,0\nb,-inf,2\na,50%,1e-3\n"),
    "scores.json": (scores, [{"id": name, "cat": 0.25, "dog": 0.75} for name in IDS]),
    "jira.csv": (issues, JIRA),
    "gh.json": (issues, GH),
    "commits.csv": (commits, "sha,message,author,date,files\nabcd12,Fix #2,Ann <a@b>,2024-01-03 09:05:00 +0100,a;b\n"),
    "commits.jsonl": (commits, COMMITS),
    "links.csv": (links, "issue_id,sha,label\nAB-1,abcd,yes\n#2,abce34,no\n2,abcd12,\n"),
    "git.log": (log, b"/abcd12\0Ann <a@b>\x001704272700\0Fix\n\0\na.py\0b.py\0/abce34\0Bob <>\x000\0Merge\n\0"),
}


@pytest.mark.parametrize(
    ("read", "content"),
    [
        (data, [{"x": 10**30, "v": [2**63], "": "a"}, {"x": 1, "v": [1]}]),
        (data, {"columns": ["x"], "data": 1.5}),
        (labels, []),
        (labels, [TASKS[0] | {"data": {"bnm_id": "\ud800"}}]),
        (labels, [TASKS[0] | {"annotations": [{"result": [CHOICE | {"from_name": 1}]}]}]),
        (issues, [GH[0] | {"author": {"login": "ann", "name": [[]]}}]),
        (commits, [COMMITS[0] | {"files": [[{}]]}]),
    ],
)
def test_what_longer_runs_found(read, content, tmp_path):
    (path := tmp_path / "a.json").write_text(json.dumps(content))
    with suppress(InputError):
        read(path)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_mutated_file_is_read_or_refused(name, tmp_path):
    (read, sample), path = SAMPLES[name], tmp_path / name
    lines = sample if name.endswith(".jsonl") else [sample]
    text = sample if isinstance(sample, str | bytes) else "\n".join(map(json.dumps, lines))
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    read(path)
    for case in range(CASES):
        path.write_bytes(content := mutated(sample, name, random.Random(f"{name} {case}")))
        try:
            read(path)
        except InputError:
            pass
        except BaseException as error:  # A panic in polars is no Exception.
            error.add_note(f"Case {case}: {content!r}")
            raise
