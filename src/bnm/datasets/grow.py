"""Moves rows from the pool into the labelled set, as a new version of a split."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from bnm.datasets.copies import find_copies
from bnm.datasets.index import check_free, write_splits
from bnm.datasets.make import class_counts, stamp
from bnm.datasets.parts import CLASSIFICATION
from bnm.datasets.scenes import scene_weights
from bnm.datasets.source import Source
from bnm.datasets.subsets import Split, Subset
from bnm.errors import InputError, first_few
from bnm.io import ReadOptions, label_key
from bnm.io.atomic import refuse_inside
from bnm.io.cells import as_text
from bnm.io.header import find_column
from bnm.io.label_files import given_labels
from bnm.io.tables import read_table
from bnm.progress import Progress, silent


def read_additions(path: Path, reveal: bool, options: ReadOptions | None = None) -> pl.DataFrame:
    """A table's `id` and `label`. If it has a label column, rows with none are passed over, unless to `reveal`."""
    options = options or ReadOptions()
    frame = read_table(path, ReadOptions(encoding=options.other_encoding)).frame
    key, label = (find_column(frame.columns, role, getattr(options, role), path.name) for role in ("id", "label"))
    if key is None or (label is None and frame.width > 1 and not reveal):
        raise InputError(
            f"{path} needs the columns id and label, but has {first_few(frame.columns)}. With only ids, or with "
            "--reveal, the labels come from the source."
        )
    rows = pl.DataFrame({"id": as_text(frame[key])})
    if label is None:
        return rows.with_columns(label=pl.lit(None, pl.String))
    rows = rows.with_columns(label=given_labels(frame, label, path.name, []))
    return rows if reveal else rows.drop_nulls("label")


def grow(
    split: Split,
    source: Source,
    additions: pl.DataFrame,
    out: Path | None,
    overwrite: bool = False,
    command: str | None = None,
    author: str | None = None,
    progress: Progress = silent,
) -> Split:
    """The next version, with the rows `id` of `additions` labelled. A null `label` is taken from the source."""
    version = int(split.header.get("version", "1")) + 1
    if out is None and split.folder:
        here = split.folder.resolve() if split.folder.name in ("", "..") else split.folder
        out = here.with_name(f"{re.sub(r'-v[0-9]+$', '', here.name)}-v{version}")
    if out:
        refuse_inside(out, source.paths.values())
        if split.folder and out.resolve() == split.folder.resolve():
            raise InputError(f"{out} holds the earlier version, which stays as it is. Choose another --out.")
        check_free(out, overwrite)
    additions = additions.unique(maintain_order=True)
    chosen, labels = np.zeros(len(source), bool), np.full(len(source), -1)
    earlier = source.find(split.labeled.ids)
    chosen[earlier], labels[earlier] = True, split.labeled.labels
    pool = source.ids.is_in(split.unlabeled.ids.implode()).to_numpy()
    rows = source.find(additions["id"])
    classes, codes = _codes(split, source, additions["label"], rows)
    for fault, mask in (
        ("are not in this split", rows < 0),
        ("are in val or test, which never change", ~(pool | chosen)[rows]),
        ("have no label, here or in the source", codes < 0 if split.task == CLASSIFICATION else ~source.known[rows]),
        ("are given two labels", pl.Series(rows).is_duplicated().to_numpy()),
        ("already have another label", chosen[rows] & (labels[rows] != codes)),
    ):
        if mask.any():
            raise InputError(f"The rows {first_few(additions['id'].filter(mask))} {fault}. Mend or remove them.")
    if not len(new := rows[~chosen[rows]]):
        raise InputError(
            "There is no row to add: all are labelled already, or none is listed with a label. --reveal takes "
            "empty labels from the source."
        )

    sets = find_copies(source, split.header.get("duplicates", "near"), progress).sets
    chosen[rows], labels[rows] = True, codes
    followers = np.isin(sets, sets[new]) & pool & ~chosen
    if split.task != CLASSIFICATION and (bare := followers & ~source.known).any():
        raise InputError(f"The copies {first_few(source.ids.filter(bare))} would move too, but have no annotations.")
    of_set = np.full(len(source), -1)
    of_set[sets[new]] = labels[new]
    labels[followers] = of_set[sets[followers]]
    chosen |= followers
    left = source.ids.filter(pool if split.labeled_in_pool else pool & ~chosen)
    header = {key: value for key, value in split.header.items() if key != "author"}
    scenes = split.scenes
    if scenes is not None:
        scenes = scene_weights(left, scenes.filter(pl.col("id").is_in(left.implode()))["scene"])
    notes = [f"Version {version}: {len(new) + followers.sum():,} rows moved from the pool to the labelled set."]
    if followers.any():
        notes.append(f"Of those, {followers.sum():,} are copies of listed rows, and took their labels.")
    if added := classes[len(split.classes) :]:
        notes.append(f"New classes, with the next free ids: {first_few(added)}.")
    header |= stamp(command, author) | source.record(out) | {"version": str(version), "grown from": split.digest}
    grown = replace(
        split,
        labeled=Subset(source.ids.filter(chosen), labels[chosen]),
        unlabeled=Subset(left, np.full(len(left), -1)),
        classes=classes,
        header=header,
        scenes=scenes,
        folder=out,
        notes=tuple(notes),
        source=source,
    )
    if out:
        write_splits([grown], [class_counts(grown, source)], out, overwrite)
    return grown


def _codes(split: Split, source: Source, names: pl.Series, rows: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
    """The classes with any new ones at their end, and each name's id among them."""
    if split.task != CLASSIFICATION:
        if names.count():
            raise InputError(f"For {split.task}, list only ids: their annotations come from the source.")
        return split.classes, np.full(len(names), -1)
    classes, codes = list(split.classes), []
    if "-1" in names and "-1" not in classes:
        raise InputError("The label -1 is not a class of this split. Leave out the rows that have no label.")
    for name in names.fill_null(source.rows["label"].gather(rows)):
        same = [code for code, known in enumerate(classes) if name is not None and label_key(known) == label_key(name)]
        if name is not None and not same:
            classes.append(" ".join(name.split()))
        codes.append(-1 if name is None else classes.index(name) if name in classes else [*same, len(classes) - 1][0])
    return tuple(classes), np.array(codes, np.int64)
