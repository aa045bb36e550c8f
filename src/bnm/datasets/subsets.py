"""A split in memory: four subsets of a source's rows."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bnm.datasets.parts import CLASSIFICATION, SUBSETS
from bnm.errors import InputError

# Hexadecimal digits kept of a SHA-256: it has to tell accidents apart, not withstand an attack.
DIGEST_LENGTH = 16


@dataclass(frozen=True, eq=False)
class Subset:
    """Rows' `ids`, as text, and their class ids `labels`: -1 where there is none, or it is withheld."""

    ids: pl.Series
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def indices(self) -> np.ndarray:
        """The ids as positions, for a source whose rows are numbered."""
        numbers = self.ids.cast(pl.Int64, strict=False)
        if numbers.has_nulls():
            raise InputError(f"Ids such as {self.ids.filter(numbers.is_null())[0]!r} are not positions. Use `ids`.")
        return numbers.to_numpy()


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    """Four subsets of a source. A class's id is its position in `classes`."""

    labeled: Subset
    unlabeled: Subset
    val: Subset
    test: Subset
    classes: tuple[str, ...]
    header: Mapping[str, str] = field(default_factory=dict)
    """How it was made: the `#` lines of its index files."""
    scenes: pl.DataFrame | None = None
    """If the pool is balanced by scene: each unlabelled row's `id`, `scene` and sampling `weight`."""
    folder: Path | None = None
    notes: tuple[str, ...] = ()
    source: Any = None
    """The `Source`, while the process that made the split still holds it."""

    def __repr__(self) -> str:
        return f"Split({self.counts}; {len(self.classes):,} classes)"

    @property
    def subsets(self) -> dict[str, Subset]:
        return {name: getattr(self, name) for name in SUBSETS}

    @property
    def ids(self) -> pl.Series:
        """The ids of all four subsets, one after another."""
        return pl.concat([subset.ids for subset in self.subsets.values()])

    @property
    def counts(self) -> str:
        return ", ".join(f"{name} {len(subset)}" for name, subset in self.subsets.items())

    @property
    def task(self) -> str:
        return self.header.get("task", CLASSIFICATION)

    @property
    def labeled_in_pool(self) -> bool:
        return self.header.get("labeled in pool") == "yes"

    @cached_property
    def digest(self) -> str:
        """Changes with any row, label or class name."""
        total = hashlib.sha256(text_digest(self.classes).encode())
        for subset in self.subsets.values():
            total.update(subset.ids.str.join("\n").item().encode() + b"\0" + subset.labels.astype("<i8").tobytes())
        return total.hexdigest()[:DIGEST_LENGTH]

    def label_counts(self) -> np.ndarray:
        """(classes,) labelled rows of each class."""
        return np.bincount(self.labeled.labels[self.labeled.labels >= 0], minlength=len(self.classes))


def text_digest(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:DIGEST_LENGTH]


def memberships(split: Split) -> pl.DataFrame:
    """Every line of the split: its `id`, `subset` and `label`."""
    return pl.concat(
        pl.DataFrame({"id": subset.ids, "label": subset.labels}).with_columns(subset=pl.lit(name, pl.Enum(SUBSETS)))
        for name, subset in split.subsets.items()
    )


def overlap(split: Split) -> pl.DataFrame:
    """The `id` and the `subsets` of each row that is in several, other than by a recorded option."""
    lines = memberships(split).filter(pl.col("id").is_duplicated())
    rows = lines.group_by("id", maintain_order=True).agg(subsets=pl.col("subset").cast(str).unique(maintain_order=True))
    rows = rows.filter(pl.col("subsets").list.len() > 1).with_columns(pl.col("subsets").list.join(" and "))
    return rows.filter(pl.col("subsets") != "labeled and unlabeled") if split.labeled_in_pool else rows


def out_of_range(split: Split) -> list[str]:
    """The lines whose class id names no class. In val and test, -1 stands for a row with no label."""
    lines = memberships(split).filter(pl.col("subset") != "unlabeled")
    lowest = pl.when((pl.col("subset") == "labeled") & bool((split.labeled.labels >= 0).any())).then(0).otherwise(-1)
    odd = lines.filter((pl.col("label") < lowest) | (pl.col("label") >= len(split.classes)))
    return [f"{key} {label} in {subset}" for key, label, subset in odd.iter_rows()]
