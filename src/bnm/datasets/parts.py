"""What every reader of a source gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bnm.encode import EncodeOptions
from bnm.io import ReadOptions

# All are text, and may be null. `subset` is where the source itself puts a row. `content` spells out a row that has no
# picture or text; `extra` holds the other cells of one that has.
COLUMNS = ("id", "label", "subset", "group", "scene", "picture", "text", "content", "extra")
SUBSETS = ("labeled", "unlabeled", "val", "test")
SUBSET_NAMES = {name: name for name in SUBSETS} | {"labelled": "labeled", "unlabelled": "unlabeled"}
SUBSET_NAMES |= {"train": "labeled", "training": "labeled", "valid": "val", "validation": "val", "dev": "val"}
CLASSIFICATION, DETECTION, SEGMENTATION = "classification", "detection", "segmentation"


@dataclass(frozen=True)
class SourceOptions:
    """How to read a source. Each field is the flag of the same name."""

    read: ReadOptions = field(default_factory=ReadOptions)
    scene: str | None = None
    group_pattern: str | None = None
    images: str | Path | None = None
    """The folder that the pictures' paths start from."""
    task: str | None = None
    pool: bool = False
    """Not a flag: whether this is a separate unlabelled pool, which need not have the label column."""


@dataclass(frozen=True)
class Part:
    """One file, folder or object, with its rows in their own order."""

    rows: pl.DataFrame
    """Some of COLUMNS. For detection and segmentation, `objects` lists each picture's classes in place of `label`."""
    classes: tuple[str, ...]
    features: Callable[[ReadOptions], tuple[Any, EncodeOptions]] | None = None
    """Loads the rows as `bnm.run` takes them. None where there are only pictures, or nothing but labels."""
    pixels: np.ndarray | None = None
    dataset: Any = None
    """A data set in memory that gives `(item, target)` by position."""
    task: str = CLASSIFICATION
    coco: dict[str, Any] | None = None
    """For detection, a COCO document whose `images` are the rows."""
    voc: Path | None = None
    notes: tuple[str, ...] = ()
