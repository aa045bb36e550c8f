"""What an audit proves, in figures and in words."""

import hashlib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bnm.api.outputs import COLUMNS
from bnm.api.prediction import Prediction
from bnm.errors import InputError, first_few


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """With probability `confidence` over the audit's draw, at most the share `error` of `accepted` is wrong."""

    accepted: np.ndarray
    """A mask of the certified rows: the surest predictions, less those that the audit found wrong."""
    error: float
    confidence: float
    label: str | None
    """The one class that was audited, if any."""
    considered: int
    """The predictions that could have been certified."""
    asked: int
    wrong: int
    """The audited rows whose prediction was wrong."""
    finished: bool
    left_out: tuple[str, ...]
    """Rare classes, of which an overall bound says nothing."""
    missed: int | None
    """With `label`, a bound on the unlabelled rows of that class outside `accepted`. Both claims hold together."""
    more: dict[str, int] | None
    """A forecast, and no promise: so many further "labels" would certify so many further "rows"."""
    notes: tuple[str, ...]
    budget: int
    limit: int
    """The budget, or more if the audit was taken past it."""
    seed: int
    fingerprint: str
    """Of the predictions that were audited."""
    answers: dict[str, str | None]
    """The audit's labels by id, as text."""
    _table: pl.DataFrame

    @property
    def certified(self) -> int:
        return int(self.accepted.sum())

    @property
    def message(self) -> str:
        of = "" if self.label is None else f" of {self.label!r}"
        among = counted(self.considered, "prediction") + of
        target, sure = f"{100 * self.error:g}%", f"{100 * self.confidence:g}% confidence"
        if self.certified:
            lines = [f"Certified {self.certified:,} of {among}: at most {target} are wrong, with {sure}."]
        elif not self.considered:
            lines = [f"Nothing can be certified: there are no predictions{of} to audit."]
        else:
            state = "can be certified" if self.finished else "is certified yet"
            lines = [f"Nothing {state} among {among} at {target} error and {sure}."]
        if self.asked:
            # The search for missed rows asks about other classes' predictions too.
            rows = counted(self.asked, "row") + (", of this class and others" if of else "")
            lines.append(f"The audit found {self.wrong:,} wrong in {rows}.")
        if self.missed is not None:
            lines.append(f"At most {counted(self.missed, 'other unlabelled row')} may be{of}.")
        if self.left_out:
            lines.append(f"Left out as rare: {first_few(self.left_out)}. A rare class needs an audit of its own.")
        if self.more:
            labels, rows = counted(self.more["labels"], "more label"), counted(self.more["rows"], "more row")
            lines.append(
                f"{labels} may certify about {rows}."
                if self.more["rows"]
                else f"More is unlikely to be certified with {labels}. Label suggested rows and run again, or allow "
                "more error."
            )
        return " ".join([*lines, *self.notes])

    def holds_for(self, result: Any) -> bool:
        """Whether these are the predictions that were audited. For any others the certificate is void."""
        return fingerprint(prediction_table(result)) == self.fingerprint

    def summary(self) -> dict[str, Any]:
        """As plain JSON values."""
        plain = {field.name: getattr(self, field.name) for field in fields(self)}
        del plain["accepted"], plain["answers"], plain["_table"]
        return {"message": self.message, "certified": self.certified, **plain}

    def save(self, folder: str | Path) -> None:
        """Add the certificate to the run folder that holds its predictions. The next run there removes it."""
        from bnm.api.certified_runs import save_certificate

        save_certificate(self, Path(folder))

    def __str__(self) -> str:
        return self.message

    def __repr__(self) -> str:
        return f"Certificate({self.certified:,} of {self.considered:,} predictions)"


def counted(number: int, noun: str) -> str:
    """As in "1 row" and "1,200 rows"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def prediction_table(predictions: Any) -> pl.DataFrame:
    """The columns of predictions.csv, the same for a result and for the file that it wrote."""
    table = predictions.table() if isinstance(predictions, Prediction) else predictions
    if not isinstance(table, pl.DataFrame) or not set(COLUMNS) <= set(table.columns):
        raise InputError(f"result is a {type(predictions).__name__}. Pass what bnm.run returned.")
    return table.select(COLUMNS).cast({"id": pl.String, "label": pl.String, "confidence": pl.Float64})


def fingerprint(table: pl.DataFrame) -> str:
    """A hash of each row's id, label and confidence, and of which labels were given."""
    frozen = table.with_columns(pl.col("id", "label").str.strip_chars(), status=pl.col("status") == "given")
    return hashlib.sha256(frozen.write_csv(float_precision=4).encode()).hexdigest()
