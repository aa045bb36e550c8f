"""Numbers, categories, dates and ready-made vectors as blocks of features.

A block's `encode` gives (n, d) features and the (n,) mask of rows that have something in its columns.
"""

import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np

from bnm.encode.cells import Column
from bnm.encode.inputs import Table
from bnm.encode.options import Job
from bnm.errors import first_few

Features = tuple[np.ndarray, np.ndarray]

# Values that a median is taken from: within 1% of rank of the exact one, at a fixed cost.
MEDIAN_SAMPLE = 10_000
# Columns are turned into rows in tiles of this shape, which fit the processor's cache.
TILE_ROWS, TILE_COLUMNS = 2_048, 32
# Rarer categories than the commonest 100 would fall outside the 128 dimensions that the feature space keeps.
MOST_LEVELS = 100
# A day, a week and a year, in days.
PERIODS = np.array([1.0, 7.0, 365.2425])


def sample_rows(values: np.ndarray) -> np.ndarray:
    """At most `MEDIAN_SAMPLE` rows, at an even stride."""
    return values[:: -(-len(values) // MEDIAN_SAMPLE) or 1]


def median_and_spread(values: np.ndarray) -> tuple[float, float]:
    """The median of the values that are not NaN, and their median distance from it, leaving out ties with it."""
    sample = sample_rows(values[values == values]).astype(np.float64)
    median = float(np.median(sample)) if len(sample) else 0.0
    away = np.abs(sample[sample != median] - median)
    return median, float(np.median(away)) if len(away) else 1.0


@dataclass(frozen=True)
class Numbers:
    """Numeric columns as they are, in row order, with the median in empty cells."""

    names: list[str]
    fill: np.ndarray
    """Its type is that of the features."""

    @classmethod
    def fit(cls, table: Table, names: list[str]) -> "Numbers":
        fill, dtype = [], np.dtype(np.float32)
        for name in names:
            values = table[name].numbers()
            sample = sample_rows(values)
            fill.append(median_and_spread(values if np.isnan(sample).any() else sample)[0])
            dtype = np.promote_types(dtype, values.dtype)
        return cls(names, np.array(fill, dtype))

    def encode(self, table: Table, job: Job) -> Features:
        if table.matrix is not None:
            places = {name: place for place, name in enumerate(table.columns)}
            chosen = table.matrix[:, [places[name] for name in self.names]]
            return np.ascontiguousarray(chosen, self.fill.dtype), np.ones(table.n_rows, bool)
        out = np.empty((table.n_rows, len(self.names)), self.fill.dtype)
        gaps = np.zeros(table.n_rows, np.int32)
        holed = []
        for left in range(0, len(self.names), TILE_COLUMNS):
            group = []
            for name, fill in zip(self.names[left : left + TILE_COLUMNS], self.fill[left:], strict=False):
                values = table[name].numbers()
                if (missing := np.isnan(values)).any():
                    values = np.where(missing, fill, values)
                    gaps += missing
                    holed.append(name)
                group.append(values)
            for top in range(0, table.n_rows, TILE_ROWS):
                rows = slice(top, top + TILE_ROWS)
                out[rows, left : left + TILE_COLUMNS] = np.array([values[rows] for values in group], out.dtype).T
        if holed:
            job.notes.append(f"Empty cells in {first_few(holed)} took the column's median ({gaps.sum():,} in all).")
        return out, gaps < len(self.names)


@dataclass(frozen=True)
class Gaps:
    """1 where a number is missing, since that often says something of its own."""

    names: list[str]

    def encode(self, table: Table, job: Job) -> Features:
        missing = np.column_stack([np.isnan(table[name].numbers()) for name in self.names])
        return missing.astype(np.float32), missing.sum(axis=1) < len(self.names)


@dataclass(frozen=True)
class Category:
    """One feature for each common value, "empty" included. Any other value is equally far from them all."""

    name: str
    levels: list[str]

    @classmethod
    def fit(cls, column: Column) -> "Category":
        counts = Counter(map(_level, column.strings()))
        return cls(column.name, sorted(counts, key=lambda level: (-counts[level], level))[:MOST_LEVELS])

    def encode(self, table: Table, job: Job) -> Features:
        strings = table[self.name].strings()
        index = {level: j for j, level in enumerate(self.levels)}
        codes = np.array([index.get(_level(string), -1) for string in strings])
        if other := [strings[row] for row in np.flatnonzero(codes < 0) if strings[row]]:
            job.notes.append(
                f"Column {self.name!r} has rare or new values, which count as none of its categories: "
                f"{first_few(dict.fromkeys(other))} ({len(other):,} of {len(strings):,} rows)."
            )
        features = (codes[:, None] == np.arange(len(self.levels))).astype(np.float32)
        return features, np.array([bool(string) for string in strings])


def _level(string: str) -> str:
    """What a value shares with its spellings in another letter case or character width."""
    return unicodedata.normalize("NFKC", string).casefold()


@dataclass(frozen=True)
class Date:
    """How early or late a date is, then its place in the day, the week and the year as points on circles."""

    name: str
    median: float
    spread: float

    @classmethod
    def fit(cls, column: Column) -> "Date":
        return cls(column.name, *median_and_spread(column.days()))

    def encode(self, table: Table, job: Job) -> Features:
        days = table[self.name].days()
        angles = 2 * np.pi * (days[:, None] / PERIODS % 1)
        # Halved, so that the three circles together vary no more than the time line does.
        features = np.column_stack(
            [np.arcsinh((days - self.median) / self.spread), np.sin(angles) / 2, np.cos(angles) / 2]
        )
        return np.nan_to_num(features).astype(np.float32), ~np.isnan(days)


@dataclass(frozen=True)
class Vectors:
    """A column whose cells are embeddings. A cell with a NaN in it, or with only zeros, counts as empty."""

    name: str
    width: int

    def encode(self, table: Table, job: Job) -> Features:
        return self.features(table[self.name].vectors(self.width))

    @staticmethod
    def features(vectors: np.ndarray) -> Features:
        filled = ~np.isnan(vectors.sum(axis=1)) & vectors.any(axis=1)
        return vectors if filled.all() else np.where(filled[:, None], vectors, np.float32(0)), filled
