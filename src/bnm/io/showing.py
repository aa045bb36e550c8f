"""A row as a person is shown it."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from bnm.io.dataset import Dataset

# A cell longer than this reads better as a paragraph than in a table.
LONG_CELL = 80
# A row of a bare matrix tells a person little, so only its start is shown.
SHOWN_NUMBERS = 32
# Pixels on a picture's longer side, at most: what a page has room for.
PICTURE_SIDE = 1024


@dataclass(frozen=True)
class Field:
    """`value` is a paragraph, a table's cell, or the path of a picture."""

    name: str
    value: str
    kind: Literal["text", "cell", "picture"] = "text"


def fields_of(dataset: Dataset, row: int) -> list[Field]:
    """The row's cells as they were read, without its label, vectors or earlier guesses."""
    fields = [Field(name, dataset.features[name][row] or "", "picture") for name in dataset.image]
    cells = dataset.identity.cells
    for column in cells if cells is not None else ():
        is_feature = isinstance(dataset.features, pl.DataFrame) and column.name in dataset.features.columns
        kind = dataset.features.schema[column.name] if is_feature else column.dtype
        if column.name not in dataset.image and not (kind.is_nested() or kind == pl.Binary):
            value = "" if column[row] is None else str(column[row])
            is_text = column.name in dataset.text or len(value) > LONG_CELL
            fields.append(Field(column.name, value, "text" if is_text else "cell"))
    if not fields and not isinstance(dataset.features, pl.DataFrame):
        line = dataset.features[[row]]
        places = np.arange(line.shape[1]) if isinstance(line, np.ndarray) else line.nonzero()[1]
        fields = [Field(str(place), f"{line[0, place]:g}", "cell") for place in places[:SHOWN_NUMBERS]]
    return fields


def picture_bytes(path: str) -> bytes | None:
    """The picture as a JPEG, or None if it cannot be read. It is decoded first, so no other file's bytes get out."""
    from bnm.encode.pictures import open_picture

    try:
        picture = open_picture(Path(path))
    except Exception:  # Pillow's decoders raise all kinds.
        return None
    picture.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=90, subsampling=0)
    return buffer.getvalue()
