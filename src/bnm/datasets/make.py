"""Makes splits: finds the copies, sets test and validation apart, draws the labels, and leaves the rest unlabelled."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import bnm
from bnm.datasets.copies import Copies, find_copies
from bnm.datasets.draw import Draw
from bnm.datasets.holdout import IN_TEST, IN_VAL, TRAINING, hold_out, own_places
from bnm.datasets.index import CLASS_NAMES, FILES, check_free, read_lines, write_splits
from bnm.datasets.parts import CLASSIFICATION, SEGMENTATION, SourceOptions
from bnm.datasets.published import listed_rows
from bnm.datasets.request import Request
from bnm.datasets.scenes import cluster_scenes, scene_weights
from bnm.datasets.source import Source, read_source, with_classes, with_values
from bnm.datasets.subsets import Split, Subset
from bnm.errors import InputError, first_few
from bnm.io import refuse_input
from bnm.io.atomic import refuse_inside
from bnm.progress import Progress, silent


def make_splits(
    inputs: Mapping[str, Any],
    y: Any,
    columns: Mapping[str, Any],
    options: SourceOptions,
    request: Request,
    out: Path | None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[Split]:
    """A split for each seed and size, all with the same val and test. Several go to folders of their own in `out`."""
    request = request.checked()
    plans = [(seed, *size) for seed in request.seed for size in request.sizes]
    folders = [out if out is None or len(plans) == 1 else out / _name(*plan) for plan in plans]
    files = [data for data in (*inputs.values(), *options.read.labels, request.indices) if isinstance(data, str | Path)]
    for target in filter(None, folders):
        refuse_inside(target, map(Path, files))
        check_free(target, overwrite)
        for name in FILES:
            refuse_input(target / name, files)
    if (by_column := options.scene or "scene" in columns) and request.scene_clusters:
        raise InputError("Pass --scene or --scene-clusters, not both.")
    source = _with_earlier_ids(with_values(read_source(inputs, options, y), columns), folders)
    notes = [note for part in source.parts.values() for note in part.notes]
    _check_labels(source, request)
    pinned = np.zeros(len(source), bool) if request.indices is None else listed_rows(source, request.indices, notes)
    copies = find_copies(source, str(request.duplicates), progress)
    notes += _leak_notes(source, copies)
    place = hold_out(source, copies.sets, pinned, request, notes)
    training = place == TRAINING
    base = int(source.known[own_places(source, request) == TRAINING].sum())
    scenes = source.rows["scene"] if by_column else None
    if request.scene_clusters:
        scenes = cluster_scenes(source, np.flatnonzero(training), request.scene_clusters, request.encoder)

    header = _header(source, request, copies)
    val, test = (Subset(source.ids.filter(place == code), source.labels[place == code]) for code in (IN_VAL, IN_TEST))
    draws = {seed: Draw(source, copies.sets, training, base, seed) for seed in request.seed}
    made = []
    for (seed, kind, amount), folder in zip(plans, folders, strict=True):
        chosen, labels = pinned, source.labels
        if kind != "indices":
            chosen = draws[seed].grow(kind, amount, request.cap)
            labels = draws[seed].classes[copies.sets].astype(np.int64) if source.task == CLASSIFICATION else labels
        if not chosen.any():
            raise InputError(
                "No row can be labelled: all are in val or test, or are copies whose labels disagree. If equal rows "
                "are separate cases, pass --duplicates none."
            )
        pool = source.ids.filter(unlabeled := training if request.labeled_in_pool else training & ~chosen)
        size = (
            kind.replace("_", " ") + (f" {amount}" if amount else "") + (f", cap {request.cap}" if request.cap else "")
        )
        lines = stamp(request.command, request.author) | {"seed": str(seed), "labels": size} | header
        if scenes is not None:
            lines["scenes"] = (options.scene or "given") if by_column else f"{request.scene_clusters} clusters"
        split = Split(
            Subset(source.ids.filter(chosen), labels[chosen]),
            Subset(pool, np.full(len(pool), -1)),
            val,
            test,
            source.classes,
            lines | source.record(folder),
            None if scenes is None else scene_weights(pool, scenes.filter(unlabeled)),
            folder,
            source=source,
        )
        short = _shortfalls(source.classes, class_counts(split, source), amount if kind == "per_class" else 1)
        if kind == "indices" and (spread := np.isin(copies.sets, copies.sets[pinned]) & ~pinned).any():
            short.append(f"The list is kept exactly, so {spread.sum():,} copies of its rows stay in the pool.")
        made.append(replace(split, notes=(*notes, *short)))
    if out:
        write_splits(made, [class_counts(split, source) for split in made], out, overwrite)
    return made


def stamp(command: str | None, author: str | None) -> dict[str, str]:
    """The header lines that say who made a split, and when."""
    lines = {"tool": f"bnm {bnm.__version__}", "time": datetime.now(UTC).isoformat(timespec="seconds")}
    return lines | {"command": command or "Python"} | ({"author": author} if author else {})


def class_counts(split: Split, source: Source) -> np.ndarray:
    """(classes,) the labelled rows that hold each class."""
    if split.task == CLASSIFICATION:
        return split.label_counts()
    return source.present[source.find(split.labeled.ids)].sum(axis=0)


def _name(seed: int, kind: str, amount: Any) -> str:
    return "_".join([f"seed-{seed}", *([f"{kind.replace('_', '-')}-{amount}"] if amount else [])])


def _with_earlier_ids(source: Source, folders: list[Path | None]) -> Source:
    """A split that replaces another of the same classes keeps their ids, and adds new classes at the end."""
    earlier = next((folder / CLASS_NAMES for folder in folders if folder and (folder / CLASS_NAMES).exists()), None)
    if earlier is None or source.options.read.classes or source.task == SEGMENTATION:
        return source
    names = read_lines(earlier)
    return with_classes(source, names) if set(names) & set(source.classes) else source


def _check_labels(source: Source, request: Request) -> None:
    training = own_places(source, request) == TRAINING
    if not (source.known & training).any() or not source.classes:
        raise InputError(
            "The source has no labelled training rows. Put pictures in a folder for each class, or name the labels "
            "with --label COLUMN or --labels FILE (in Python, y)."
        )
    if request.sizes[0][0] == "all" and source.known[training].all():
        raise InputError("Say how many labels to keep: pass --per-class, --fraction, --budget, --preset or --indices.")


def _header(source: Source, request: Request, copies: Copies) -> dict[str, str]:
    lines = {
        "holdout seed": str(request.seed[0] if request.holdout_seed is None else request.holdout_seed),
        "preset": request.preset,
        "task": source.task,
        "version": "1",
        "duplicates": request.duplicates,
        "labeled in pool": "yes" if request.labeled_in_pool else "no",
        "source fingerprint": source.fingerprint(),
        "pictures fingerprint": copies.fingerprint,
    }
    return {key: value for key, value in lines.items() if value}


def _leak_notes(source: Source, copies: Copies) -> list[str]:
    notes = []
    if not source.comparable and source.task == CLASSIFICATION:
        notes.append("Only ids and labels could be read, so copies were not sought.")
    if source.rows["group"].count() and (loose := source.rows["group"].null_count()):
        notes.append(f"{loose:,} rows have no group, and each counts as one of its own.")
    if len(lost := copies.unreadable):
        shown = first_few(source.ids.gather(lost), len(lost))
        notes.append(f"{len(lost):,} pictures are missing or damaged, and could not be compared: {shown}.")
    if (repeated := copies.repeated).any():
        sets = source.rows.select("id", "label").with_columns(set=copies.sets).filter(repeated)
        notes.append(f"{len(sets):,} rows are copies, in {sets['set'].n_unique():,} sets. Each set is in one subset.")
        if len(torn := sets.filter(pl.col("label").drop_nulls().n_unique().over("set") > 1).sort("set")["id"]):
            notes.append(f"Copies whose labels disagree are never drawn as labelled: {first_few(torn, len(torn))}.")
    return notes


def _shortfalls(classes: tuple[str, ...], counts: np.ndarray, asked: int) -> list[str]:
    short = [f"{name} ({count})" for name, count in zip(classes, counts, strict=True) if count < asked]
    if not short:
        return []
    if asked == 1:
        return [f"These classes have no labelled row: {first_few(np.array(classes)[counts == 0].tolist())}."]
    return [f"These classes have fewer than {asked:,} rows to label, and give what they have: {first_few(short)}."]
