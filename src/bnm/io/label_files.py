"""The labels of a data set, gathered from its own column and from `--labels` files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from bnm.errors import InputError, first_few
from bnm.io.arrays import as_columns, load_npy
from bnm.io.cells import as_text, rows_where
from bnm.io.header import UNNAMED, find_column, matching, name_key
from bnm.io.identity import Identity
from bnm.io.label_studio import FLAT, ID, annotated, read_tasks
from bnm.io.labels import NO_LABEL, Labels, label_key, parse_labels
from bnm.io.options import ReadOptions
from bnm.io.store import NO_SAMPLE, SUGGESTED, is_store
from bnm.io.tables import file_format, read_table

STATUSES = ("given", "accepted", "uncertain", "unreached")
# Starts the names of the predicted columns that are written beside a file's own.
OWN_PREFIX = "bnm_"
# The column that marks a sheet of suggested rows.
REASON = f"{OWN_PREFIX}reason"


def is_predictions(frame: pl.DataFrame) -> bool:
    """Whether this is a predictions.csv, whose labels are mostly guesses."""
    if not {"label", "confidence", "status"} <= set(frame.columns):
        return False
    return bool(as_text(frame["status"]).str.to_lowercase().is_in(STATUSES).any())


def by_products(frame: pl.DataFrame) -> list[str]:
    """The columns that say nothing of a row: a saved index, those with no name, and earlier predictions."""
    guesses = ("confidence", "status") if is_predictions(frame) else ()
    return [name for name in frame.columns if UNNAMED.fullmatch(name) or name.startswith(OWN_PREFIX) or name in guesses]


def identity_of(ids: pl.Series, frame: pl.DataFrame, matrix: Any, key: str | None, label: str | None) -> Identity:
    """Of the rows of `frame` and `matrix`, whose ids and labels are in the columns `key` and `label`."""
    cells = frame.drop(name for name in (key, label, *by_products(frame)) if name)
    return Identity(ids, key and name_key(key), cells if cells.width else None, matrix)


def given_labels(frame: pl.DataFrame, column: str, source: str, notes: list[str]) -> pl.Series:
    """The label column as text, without the guesses of an earlier run."""
    labels = as_text(frame[column])
    if column == "label" and is_predictions(frame):
        guessed = as_text(frame["status"]).str.to_lowercase().is_in(STATUSES[1:]).fill_null(False)
        notes.append(
            f"{source} holds predictions, so its {guessed.sum():,} guessed rows count as unlabelled. Set the status "
            "of the rows that you checked or corrected to 'given'."
        )
        return labels.set(guessed, None)
    if {"id", "label", "confidence", "weight"} <= set(frame.columns):
        raise InputError(
            f"{source} holds the guesses of an earlier run, not given labels. If you have checked them, delete its "
            "confidence and weight columns."
        )
    if suggested := (labels.is_not_null() & _was_suggested(frame)).sum():
        notes.append(f"{suggested:,} of the labels in {source} {NO_SAMPLE}")
    return labels


def _was_suggested(frame: pl.DataFrame) -> pl.Series | bool:
    """Which rows BNM chose, on a sheet from `bnm suggest` or in a table from `bnm store --out`."""
    if REASON in frame.columns:
        return as_text(frame[REASON]).is_not_null()
    return "chosen_by" in frame.columns and as_text(frame["chosen_by"]) == SUGGESTED


def positions_of(wanted: pl.Series, ids: pl.Series) -> pl.Series:
    """Where each of `wanted` stands among the distinct `ids`, null where it is absent."""
    # Hashing the few that are wanted is far quicker than hashing every id.
    rows = ids.is_in(wanted.implode()).arg_true()
    return wanted.replace_strict(ids.gather(rows), rows.cast(pl.Int64), default=None, return_dtype=pl.Int64)


def gather_labels(ids: pl.Series, own: pl.Series | None, options: ReadOptions, source: str) -> Labels:
    """The labels of the rows `ids`, from the data's `own` column of text and the files in `options.labels`.

    Label stores are left to `with_stores`.
    """
    notes: list[str] = []
    entries = [read_entries(Path(path), ids, options, notes) for path in options.labels if not is_store(path)]
    merged = own if own is not None else pl.repeat(None, len(ids), dtype=pl.String, eager=True)
    minus_one_is_class = None
    if entries:
        filed = pl.concat(entries)
        keys = {text: label_key(text) for text in filed["label"].append(merged).drop_nulls().unique()}
        minus_ones = [text for text, key in keys.items() if key == NO_LABEL]
        if filed["label"].is_in(minus_ones).any() and merged.clone().scatter(filed["row"], "").has_nulls():
            minus_one_is_class = True
        column = pl.DataFrame({"label": merged}).with_row_index("row").cast({"row": pl.Int64})
        stated = pl.concat([column.with_columns(source=pl.lit(source)), filed]).drop_nulls("label")
        # A real label takes the place of any mark for no label.
        aside = {NO_LABEL, "nan", *map(label_key, options.no_label)}
        is_mark = pl.col("label").is_in([text for text, key in keys.items() if key in aside])
        chosen = stated.sort(is_mark, maintain_order=True).unique("row", keep="first")
        merged = merged.clone().scatter(chosen["row"], chosen["label"])

    labels = parse_labels(
        merged,
        classes=options.classes,
        no_label=options.no_label,
        minus_one_is_class=minus_one_is_class,
        name="The label column",
        from_text=True,
    )
    if entries:
        aside -= {label_key(value) for value in labels.classes.tolist()}
        if minus_one_is_class and NO_LABEL not in map(label_key, options.no_label):
            aside.discard(NO_LABEL)
        _refuse_conflicts(stated, {text: str(key) for text, key in keys.items() if key not in aside}, ids)
    return replace(labels, notes=(*notes, *labels.notes))


def read_label_table(path: Path, options: ReadOptions, notes: list[str]) -> tuple[pl.DataFrame, str | None, str | None]:
    """One labels file, in any format, as a frame; and the names of its id and label columns, where it has them."""
    # The sheet, separator and header flags describe the data file.
    plain = ReadOptions(id=options.id, label=options.label, encoding=options.other_encoding)
    if file_format(path) == "npy":
        array = load_npy(path)
        if array.shape[1:] not in ((), (1,)):
            raise InputError(f"--labels: {path} must hold one label a row, but has shape {array.shape}.")
        frame = as_columns({"label": array.ravel()}, path)
    elif (tasks := read_tasks(path, plain)) is not None:
        frame = annotated(tasks, path, options, notes)
    else:
        table = read_table(path, plain, keep_blank_rows=True)
        frame = table.frame
        notes += table.notes
        if set(frame.columns) >= FLAT:
            frame = annotated(frame.to_dicts(), path, options, notes)
    label = find_column(frame.columns, "label", options.label, path.name, required=False)
    # In an export that was edited by hand, `id` is still the number of a task.
    key = find_column(frame.columns, "id", ID if matching(frame.columns, ID) else options.id, path.name, required=False)
    return frame, key, label


def read_entries(path: Path, ids: pl.Series, options: ReadOptions, notes: list[str]) -> pl.DataFrame:
    """One labels file as a frame of row, label and source."""
    frame, key, label = read_label_table(path, options, notes)
    if frame.width == 1 and key is None:
        label = frame.columns[0]
    # Rows go by position only where no other column could be their ids.
    if label is None or (key is None and frame.width > 1):
        hint = " Its first column has no name." if UNNAMED.fullmatch(frame.columns[0]) else ""
        raise InputError(
            f"--labels: {path} needs the columns id and label, but has {first_few(frame.columns)}.{hint} Rename them, "
            "or name them with --id and --label."
        )
    labels = given_labels(frame, label, path.name, notes)
    if key is None:
        if len(labels) != len(ids):
            raise InputError(
                f"--labels: {path} has {len(labels):,} labels for {len(ids):,} rows. Give one for each row, or add "
                "an id column."
            )
        rows = pl.int_range(len(ids), eager=True)
    else:
        wanted = as_text(frame[key])
        # A frame with empty cells saves its integer ids as floats.
        rows = positions_of(wanted, ids).fill_null(positions_of(wanted.str.strip_suffix(".0"), ids))
        unknown = rows.is_null() & labels.is_not_null()
        if unknown.any():
            raise InputError(
                f"--labels: {path} has labels for ids that are not in the data: "
                f"{first_few(wanted.filter(unknown).fill_null(''), int(unknown.sum()))} ({rows_where(unknown)}). "
                f"The data's ids are {first_few(ids, len(ids))}; --id names their column."
            )
    return pl.DataFrame({"row": rows, "label": labels}).drop_nulls("row").with_columns(source=pl.lit(path.name))


def _refuse_conflicts(stated: pl.DataFrame, class_of: dict[str, str], ids: pl.Series) -> None:
    classed = stated.with_columns(
        key=pl.col("label").replace_strict(class_of, default=None, return_dtype=pl.String)
    ).drop_nulls("key")
    torn = classed.filter(pl.col("key").n_unique().over("row") > 1)
    if torn.is_empty():
        return
    rows = torn["row"].unique().sort()
    first = torn.filter(row=rows[0]).unique("key", maintain_order=True)
    said = " and ".join(f"{label!r} in {source}" for label, source in first.select("label", "source").rows())
    raise InputError(
        f"Labels conflict for the ids {first_few(ids.gather(rows), len(rows))}: {ids[rows[0]]!r} is {said}. "
        "Keep one label for each id."
    )
