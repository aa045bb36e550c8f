"""The parts of a mixed table, which a caller with labels may turn down."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bnm.encode.roles import ColumnUse
from bnm.errors import first_few

RICH = ("text", "image", "vector")


@dataclass(frozen=True)
class Parts:
    """Each text, picture or vector column is a part, and the other columns together are one more."""

    columns: tuple[tuple[str, ...], ...]
    of_feature: np.ndarray
    """(d,) each feature's part."""
    weights: tuple[float, ...]
    """What each part's features have been multiplied by."""

    @classmethod
    def of(cls, uses: Sequence[ColumnUse], widths: Sequence[int]) -> "Parts | None":
        """None if there is only one. `widths` are those of the blocks that `fit_layout` made."""
        columns = [(use.name,) for use in uses if use.role in RICH]
        plain = tuple(use.name for use in uses if use.role not in (*RICH, "ignore"))
        if len(columns) + bool(plain) < 2:
            return None
        of_block = np.full(len(widths), len(columns))
        of_block[[index for index, use in enumerate(own_blocks(uses)) if use.role in RICH]] = range(len(columns))
        parts = (*columns, plain) if plain else tuple(columns)
        return cls(parts, np.repeat(of_block, widths), (1.0,) * len(parts))

    @property
    def gain(self) -> np.ndarray:
        """(d,) each feature's weight."""
        return np.array(self.weights, np.float32)[self.of_feature]

    @property
    def notes(self) -> list[str]:
        return [
            f"The labels fit better with less of {first_few(names)}, so {'they were' if names[1:] else 'it was'} "
            f"turned down to 1/{1 / weight:g} of the usual weight."
            for names, weight in zip(self.columns, self.weights, strict=True)
            if weight < 1
        ]


def own_blocks(uses: Sequence[ColumnUse]) -> list[ColumnUse]:
    """The columns that have a block each, in the blocks' order. The numbers share one, which comes after."""
    return [use for use in uses if use.role not in ("number", "ignore")]
