"""Writes a run folder."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from bnm.api.report import write_report
from bnm.api.summary import FORMAT, VERSION
from bnm.io.runs import MODEL, recover, replacing_run
from bnm.io.versions import read_document
from bnm.io.write import write_table

if TYPE_CHECKING:
    from bnm.api.result import Result

COLUMNS = ["id", "label", "confidence", "status"]
# Files that only some runs write.
OPTIONAL = ("review.csv", "changed.csv")
REVIEW_ROWS = 200
# With more rare classes than this, each gets fewer rows.
REVIEW_CLASSES = 25


def write_run(
    result: "Result", folder: Path, summary: dict[str, Any] | None = None, more: Callable[[Path], None] | None = None
) -> None:
    """`more` may add files to the staging folder."""
    table, summary = result.table(), summary or result.summary()
    with replacing_run(folder) as staging:
        write_table(table.select(COLUMNS), staging / "predictions.csv")
        accepted = table.filter(pl.Series(result.accepted)).select(
            "id", "label", "confidence", "weight", "margin", "stability"
        )
        write_table(accepted, staging / "pseudo_labels.csv")
        if (review := _review(result, table)) is not None:
            write_table(review, staging / "review.csv")
        if result.original is not None:
            before = pl.Series("before", [str(label) for label in result.original[result.changed].tolist()], pl.String)
            write_table(table[result.changed].select(COLUMNS).with_columns(before), staging / "changed.csv")
        write_summary(summary, staging)
        write_report(result, staging / "report.html", summary)
        result.model.save(staging / MODEL)
        if more is not None:
            more(staging)


def write_summary(summary: dict[str, Any], folder: Path) -> None:
    (folder / "summary.json").write_text(json.dumps(summary, indent=1, ensure_ascii=False, default=str), "utf-8")


def _review(result: "Result", table: pl.DataFrame) -> pl.DataFrame | None:
    """The likeliest rows of each rare class, with an empty label column to fill in."""
    evidence = result._outcome.evidence
    if evidence is None or not evidence.acceptance.rare.any():
        return None
    parts, rare = [], result._outcome.labeller.present[evidence.acceptance.rare]
    for column in rare:
        rows = result.review(result.classes[column], REVIEW_ROWS * REVIEW_CLASSES // max(len(rare), REVIEW_CLASSES))
        probability = pl.Series("probability", np.round(result.proba[rows, column].astype(np.float64), 4))
        parts.append(
            table[rows]
            .select("id", candidate=pl.lit(str(result.classes[column])))
            .with_columns(probability, label=pl.lit(None, pl.String))
        )
    return pl.concat(parts)


def read_summary(folder: Path) -> dict[str, Any] | None:
    """The summary of the run in `folder`, or None if it is no run folder."""
    recover(folder)
    path = folder / "summary.json"
    if not path.is_file() or not (folder / MODEL).is_dir():
        return None
    return read_document(path, FORMAT, VERSION, "Run again.")
