"""Labels for rows, with how far each can be trusted."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bnm.learn.gates import Opinion, top_two

if TYPE_CHECKING:
    import polars as pl

STATUSES = np.array(["given", "accepted", "uncertain", "unreached"])
# Decimals of confidence in a written table.
DECIMALS = 4


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """Arrays with one entry for each row, in order."""

    classes: np.ndarray
    labels: np.ndarray
    proba: np.ndarray
    """(rows, classes), with columns in the order of `classes`."""
    confidence: np.ndarray
    """The chance that the label is right: the top value of `proba`."""
    margin: np.ndarray
    """Its lead over the second."""
    stability: np.ndarray
    """The share of resampled neighbourhoods that give the same label."""
    weight: np.ndarray
    """For training: 1 for a given label, 0 for an unreached row, and else confidence × margin × stability."""
    status: np.ndarray
    """`given`, `accepted` (fit to train on), `uncertain`, or `unreached` (no label speaks for the row)."""
    accepted: np.ndarray
    notes: tuple[str, ...]
    _ids: Any

    def __len__(self) -> int:
        return len(self.labels)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.labels, dtype, copy=copy)

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {status}" for status, count in self.counts.items())
        return f"{type(self).__name__}({len(self):,} rows in {len(self.classes)} classes: {counts})"

    @property
    def counts(self) -> dict[str, int]:
        """Rows by status."""
        return {str(status): int((self.status == status).sum()) for status in STATUSES}

    @property
    def ids(self) -> np.ndarray:
        """Each row's id, as text: from `ids=` or an `id` column, and else its position."""
        return self._id_column().to_numpy()

    def to_frame(self, proba: bool = False) -> "pl.DataFrame":
        """A polars frame of id, label, confidence, status, margin, stability and weight; with `proba`, those too."""
        import polars as pl

        names, values = self.classes.tolist(), class_column(self.classes)
        status = pl.Series("status", STATUSES).gather((self.status[:, None] == STATUSES).argmax(axis=1))
        columns = [
            self._id_column(),
            values.gather(self.proba.argmax(axis=1)),
            pl.Series("confidence", self.confidence),
            status,
        ]
        columns += [pl.Series(name, getattr(self, name)) for name in ("margin", "stability", "weight")]
        columns += [pl.Series(f"proba_{name}", self.proba[:, place]) for place, name in enumerate(names) if proba]
        return pl.DataFrame(columns)

    def to_pandas(self, proba: bool = False) -> Any:
        """`to_frame` as a pandas frame."""
        import pandas as pd

        return pd.DataFrame(
            {column.name: column.to_numpy() for column in self.to_frame(proba)} | {"label": self.labels}
        )

    def table(self) -> "pl.DataFrame":
        """The frame as files hold it, with rounded figures."""
        import polars as pl

        return self.to_frame().with_columns(
            pl.col("confidence", "margin", "stability", "weight").cast(pl.Float64).round(DECIMALS)
        )

    def _id_column(self) -> "pl.Series":
        import polars as pl

        return pl.int_range(len(self), eager=True).cast(pl.String).alias("id") if self._ids is None else self._ids


def class_column(classes: np.ndarray) -> "pl.Series":
    """The classes as a table's `label` column holds them."""
    import polars as pl

    names = classes.tolist()
    return pl.Series("label", list(map(str, names)) if classes.dtype == object else names)


def predicted(
    opinion: Opinion, accepted: np.ndarray, classes: np.ndarray, codes: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """The arrays of a `Prediction`. Rows with a given label in `codes` keep it."""
    given = np.zeros(len(accepted), bool) if codes is None else codes >= 0
    proba, stability = opinion.proba, np.where(given, np.float32(1), opinion.stability)
    if codes is not None:
        proba[given] = 0
        proba[given, codes[given]] = 1
    labels, confidence, margin = top_two(proba)
    accepted = accepted & ~given
    return {
        "classes": classes,
        "labels": classes[labels],
        "proba": proba,
        "confidence": confidence,
        "margin": margin,
        "stability": stability,
        "weight": confidence * margin * stability * (given | opinion.reached),
        "status": STATUSES[np.select([given, accepted, opinion.reached], [0, 1, 2], 3)],
        "accepted": accepted,
    }
