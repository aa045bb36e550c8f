"""Validates a call's rows and labels, once, for every public function."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bnm.api.frames import count_rows, split_frame, stack_rows
from bnm.api.graphs import Graph, encoding_options, graph_for
from bnm.api.groups import checked_groups
from bnm.errors import InputError, first_few
from bnm.io.labels import Labels, parse_labels
from bnm.io.limits import machine_memory
from bnm.learn.sample import POOL_ROWS
from bnm.progress import Progress, silent

# The least that a row takes, in neighbours and results, and that a sampled row takes for each class, in scores.
ROW_BYTES, SAMPLE_BYTES = 300, 48


@dataclass(frozen=True)
class Problem:
    graph: Graph
    codes: np.ndarray  # (rows,) places in `classes`, or -1
    classes: np.ndarray
    ids: Any  # text, one for each row; None to number them
    groups: np.ndarray | None
    notes: tuple[str, ...]

    @property
    def usable_codes(self) -> np.ndarray:
        """The labels that can be learned from: those on rows with something in them."""
        return np.where(self.graph.usable, self.codes, -1)

    def names(self, rows: Any) -> list[str]:
        return [str(row if self.ids is None else self.ids[int(row)]) for row in rows]


def pose(
    X: Any,
    y: Any,
    graph: Any = None,
    seed: int = 0,
    *,
    unlabeled: Any = None,
    classes: Any = None,
    no_label: Any = (),
    ids: Any = None,
    groups: Any = None,
    k: int | None = None,
    progress: Progress = silent,
    need_labels: bool = True,
    **encoding: Any,
) -> Problem:
    """Check and encode a call's inputs. Everything that can be refused quickly is refused before rows are encoded."""
    options = encoding_options(encoding)
    columns = split_frame(X, y, options.features, need_y=True)
    if X is None and graph is None:
        raise InputError("X is None. Pass the rows, or a ready-made graph as graph=.")
    X, y, rows = columns.features, columns.y, count_rows(graph if X is None else X)
    if y is None:
        y = np.full(rows, np.nan)
    if not isinstance(y, Labels):
        y = parse_labels(y, classes=classes, no_label=no_label, minus_one_is_class=unlabeled is not None or None)
    codes = y.codes
    if len(codes) != rows:
        raise InputError(
            f"X has {rows:,} rows, but y has {len(codes):,} labels. Pass one for each row, with None where there is "
            "none, or pass the other rows as unlabeled=."
        )
    found = columns.ids
    if unlabeled is not None:
        more = split_frame(unlabeled, None, options.features)
        X = stack_rows(X, more.features, "unlabeled")
        codes = np.concatenate([codes, np.full(count_rows(X) - rows, -1)])
        found = None if found is None or more.ids is None else np.concatenate([found, more.ids])
    ids = checked_ids(found, "The id column of X", len(codes)) if ids is None else checked_ids(ids, "ids", len(codes))
    groups = checked_groups(groups, len(codes), rows)
    if need_labels:
        require_two_classes(codes, y.classes)
    check_memory(len(codes), len(y.classes), int((codes >= 0).sum()))
    built = graph_for(X, graph, seed, k, options, progress)
    if graph is None:
        built = built.weighed(codes, groups)
    problem = Problem(built, codes, y.classes, ids, groups, (*y.notes, *built.notes))
    if need_labels:
        require_two_classes(problem.usable_codes, y.classes, " on rows with something in them")
    return problem


def require_two_classes(codes: np.ndarray, classes: np.ndarray, where: str = "") -> None:
    present = classes[np.unique(codes[codes >= 0])].tolist()
    if not present:
        raise InputError(f"y (the label column, or --labels) has no labels{where}. Label a few rows of each class.")
    if len(present) == 1:
        raise InputError(
            f"y (the label column, or --labels) has only one class{where}, {present[0]!r} (rows "
            f"{first_few(np.flatnonzero(codes >= 0).tolist())}). Label a few rows of at least one other class."
        )


def check_memory(rows: int, classes: int, labels: int) -> None:
    """Refuse a job whose arrays alone would not fit."""
    needed = rows * (ROW_BYTES + 4 * classes) + SAMPLE_BYTES * (labels + min(rows, POOL_ROWS) * bool(labels)) * classes
    if needed > (held := machine_memory()):
        raise InputError(
            f"{rows:,} rows in {classes:,} classes need {needed / 1e9:,.1f} GB of memory or more, and there is "
            f"{held / 1e9:,.1f} GB. Check that the labels are classes, merge some, or work on fewer rows at a time: "
            "save them as Parquet shards, and pass --scheduler local."
        )


def checked_ids(ids: Any, name: str, rows: int) -> Any:
    if ids is None:
        return None
    import polars as pl

    column = ids.cast(pl.String) if isinstance(ids, pl.Series) else pl.Series([str(value) for value in ids])
    if len(column) != rows:
        raise InputError(f"{name} has {len(column):,} values for {rows:,} rows. Pass one for each row.")
    if column.n_unique() < rows:
        repeated = column.is_duplicated()
        raise InputError(
            f"{name} repeats {first_few(column.filter(repeated).unique(maintain_order=True))} (rows "
            f"{first_few(repeated.arg_true())}). Give each row its own id."
        )
    return column.alias("id")
