"""Writes each kind of file under ever larger limits on its size."""

import resource
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from bnm.io import save_arrays, write_table

NAMES = ["a.csv", "a.csv.gz", "a.tsv", "a.json", "a.json.gz", "a.jsonl", "a.parquet", "a.xlsx", "model"]


def write(name, rows):
    values = np.random.default_rng(0).random(rows)
    save_arrays(name, {}, {"a": values}) if name == "model" else write_table(pl.DataFrame({"a": values}), name)


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def fill(rows):
    for name in NAMES:
        write(name, rows)
        size = max(len(content) for path, content in files().items() if path.parts[0] == name)
        write(name, 1)
        before, limits = files(), resource.getrlimit(resource.RLIMIT_FSIZE)
        # A workbook's size varies a little with the time that it holds.
        for room in (0, size // 2, size - 20):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
            with pytest.raises(OSError, match=f"Cannot write {name}.*free space"):
                write(name, rows)
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            assert files() == before, name
