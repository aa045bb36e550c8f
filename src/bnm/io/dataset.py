"""A file or folder as ids, features and labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bnm.errors import InputError, first_few
from bnm.io.answers import with_stores
from bnm.io.arrays import read_arrays
from bnm.io.cells import as_feature_text, as_text, rows_where, typed
from bnm.io.folders import PICTURE_COLUMN, PICTURE_NAME, is_picture, list_files, picture_tables, shard_paths
from bnm.io.header import UNNAMED, find_column, matching, usual_columns
from bnm.io.identity import Identity
from bnm.io.label_files import by_products, gather_labels, given_labels, identity_of
from bnm.io.labels import Labels
from bnm.io.options import ReadOptions
from bnm.io.store import NO_STORE
from bnm.io.tables import Table, file_format, read_table


@dataclass(frozen=True)
class Dataset:
    """The rows of a file or folder, in order.

    `ids` and `groups` are text. `features` is an array, a sparse matrix or a frame; `text`, `image` and `use`
    are the options of those names, in the frame's own spelling and with the columns found without a flag. `notes`
    include those of `labels`. `original` holds the cells as read, and `inputs` the paths that no output may replace.
    `days` is for `ReadOptions.earlier_days`.
    """

    ids: pl.Series
    features: Any
    labels: Labels
    original: Table
    inputs: tuple[Path, ...]
    id_column: str | None = None
    label_column: str | None = None
    groups: pl.Series | None = None
    text: tuple[str, ...] = ()
    image: tuple[str, ...] = ()
    use: Mapping[str, str] = field(default_factory=dict)
    days: Mapping[str, str] = field(default_factory=dict)
    held_out: Mapping[str, "Dataset"] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def identity(self) -> Identity:
        matrix = None if isinstance(self.features, pl.DataFrame) else self.features
        return identity_of(self.ids, self.original.frame, matrix, self.id_column, self.label_column)


def read_dataset(path: str | Path, options: ReadOptions | None = None) -> Dataset:
    """Read a table, an array, a folder of shards or a folder of pictures, with its labels."""
    path, options = Path(path), options or ReadOptions()
    if path.is_file() and is_picture(path.name):
        return _read_pictures(path, [path.name], [], options)
    if not path.is_dir():
        return assemble(path, *_read_file(path, options), options)
    files = list_files(path)
    pictures = [name for name in files if is_picture(name)]
    label_files = {Path(name).resolve() for name in options.labels}
    others = [name for name in files if not is_picture(name) and (path / name).resolve() not in label_files]
    # A chart beside the shards does not make a folder of pictures, nor a list beside the pictures one of shards.
    if len(pictures) > sum("/" not in name and file_format(Path(name)) is not None for name in others):
        return _read_pictures(path, pictures, others, options)
    shards = shard_paths(path, others)
    dataset = assemble(path, *_read_shards(shards, options), options)
    return replace(dataset, inputs=(*dataset.inputs, *shards))


def distinct_ids(column: pl.Series, source: str) -> pl.Series:
    """The column as text, once it is known to name every row, and each only once."""
    ids = as_text(column)
    where = f"The id column {column.name!r} of {source}"
    if ids.has_nulls():
        raise InputError(f"{where} is empty in {rows_where(ids.is_null())}. Fill it, or choose another with --id.")
    if ids.n_unique() < len(ids):
        repeated = ids.is_duplicated()
        raise InputError(
            f"{where} repeats {first_few(ids.filter(repeated).unique(maintain_order=True))} ({rows_where(repeated)}). "
            "Give each row its own id, or choose another column with --id."
        )
    return ids.alias("id")


def _read_file(path: Path, options: ReadOptions) -> tuple[Any, Table]:
    """The file's matrix, if it holds one, and its columns."""
    if file_format(path) not in ("npy", "npz"):
        return None, read_table(path, options)
    matrix, frame = read_arrays(path, options)
    return matrix, Table(frame)


def _read_shards(paths: list[Path], options: ReadOptions) -> tuple[Any, Table]:
    matrices, tables = zip(*(_read_file(path, options) for path in paths), strict=True)
    layouts = []
    for path, matrix, table in zip(paths, matrices, tables, strict=True):
        label = find_column(table.frame.columns, "label", options.label, path.name, required=False)
        width = [] if matrix is None else [f"{matrix.shape[1]} features"]
        layouts.append({*table.frame.columns, *width} - {label})
        if differing := layouts[-1] ^ layouts[0]:
            raise InputError(f"The shards {paths[0]} and {path} differ in {first_few(sorted(differing, key=str))}.")
    frames = [
        table.frame if matrix is None or table.frame.width else pl.DataFrame(height=matrix.shape[0])
        for matrix, table in zip(matrices, tables, strict=True)
    ]
    try:
        frame = pl.concat(frames, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"The shards in {paths[0].parent} differ in their columns' types: {error}") from None
    notes = (f"Read {len(paths):,} shards, in the order of their names.", *(n for t in tables for n in t.notes))
    joined = Table(frame, tables[0].separator, notes)
    if matrices[0] is None:
        return None, joined
    if all(isinstance(matrix, np.ndarray) for matrix in matrices):
        return np.concatenate(matrices), joined
    from scipy import sparse

    return sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], format="csr"), joined


def _read_pictures(folder: Path, pictures: list[str], others: list[str], options: ReadOptions) -> Dataset:
    frames = picture_tables(pictures)
    notes = (f"Passed over as not pictures: {first_few(others)}.",) if others else ()
    # --id and --label can only mean the columns of a labels file here.
    options = replace(options, image=(PICTURE_COLUMN,))
    dataset = assemble(folder, None, Table(frames.pop(""), notes=notes), options, flags_required=False)
    bare = ReadOptions(image=options.image, no_label=options.no_label, store=NO_STORE)
    return replace(dataset, held_out={part: assemble(folder, None, Table(frames[part]), bare) for part in frames})


def assemble(path: Path, matrix: Any, table: Table, options: ReadOptions, flags_required: bool = True) -> Dataset:
    """Give each of the table's columns its part."""
    frame, source, notes = table.frame, path.name or str(path), list(table.notes)
    options = as_earlier(options, frame.columns)
    size = frame.height if matrix is None else matrix.shape[0]
    if not size:
        raise InputError(f"{path} has no rows.")
    # With labels files, a flag may name their column rather than the data's.
    id_required = flags_required and (matrix is None or not options.labels)
    id_column = find_column(frame.columns, "id", options.id, source, required=id_required)
    label_column = find_column(frame.columns, "label", options.label, source, required=not options.labels)
    group_column = find_column(frame.columns, "group", options.group, source)
    if flags_required and options.label and not matching(frame.columns, options.label):
        label_column = None  # A column with the usual name holds the labels of some other task.
    if id_column and not options.id and is_ignored(id_column, options):
        id_column = None

    numbered = pl.int_range(size, eager=True).cast(pl.String).alias("id")
    ids = distinct_ids(frame[id_column], source) if id_column else numbered
    if options.labels and not id_column and frame.width and UNNAMED.fullmatch(index := frame.columns[0]):
        refuse_two_numberings(frame[index], numbered, options, source)
    own = given_labels(frame, label_column, source, notes) if label_column else None
    identity = identity_of(ids, frame, matrix, id_column, label_column)
    labels, stores = with_stores(gather_labels(ids, own, options, source), path, identity, options)
    dataset = Dataset(
        ids=ids,
        features=matrix,
        labels=labels,
        original=table,
        inputs=(path, *map(Path, options.labels), *stores),
        id_column=id_column,
        label_column=label_column,
        groups=as_text(frame[group_column]) if group_column else None,
        notes=(*notes, *labels.notes),
    )
    return dataset if matrix is not None else _with_features(dataset, path, group_column, options)


def as_earlier(options: ReadOptions, columns: list[str]) -> ReadOptions:
    """A small new batch can be ambiguous where the fitted file was not, so its columns keep the parts that they had."""
    parts = {name: part for name, part in options.earlier.items() if matching(columns, name)}
    named = {part: name for name, part in parts.items()}
    use = {name: part for name, part in parts.items() if part in ("category", "text", "image")} | dict(options.use)
    return replace(options, id=options.id or named.get("id"), label=options.label or named.get("label"), use=use)


def is_ignored(column: str, options: ReadOptions) -> bool:
    return any(matching([column], name) for name, role in options.use.items() if role == "ignore")


def refuse_two_numberings(index: pl.Series, numbered: pl.Series, options: ReadOptions, source: str) -> None:
    if not is_ignored(index.name, options) and not as_text(index).equals(numbered):
        raise InputError(
            f"The ids in --labels may mean the unnamed first column of {source}, or its rows numbered from 0. "
            f"Pass --id {index.name!r} or --use '{index.name}=ignore'."
        )


def _with_features(dataset: Dataset, path: Path, group_column: str | None, options: ReadOptions) -> Dataset:
    """Add the frame of the columns that describe a row."""
    frame, source, notes = dataset.original.frame, path.name, list(dataset.notes)
    use = {str(find_column(frame.columns, "use", name, source)): role for name, role in options.use.items()}
    for flag in ("text", "image"):
        use |= {str(find_column(frame.columns, flag, name, source)): flag for name in getattr(options, flag)}
    text, image, category, ignore = (
        [name for name in use if use[name] == role] for role in ("text", "image", "category", "ignore")
    )
    flagged = set(use) - set(ignore)
    if dataset.label_column in flagged:
        raise InputError(f"Column {dataset.label_column!r} holds the labels, so it cannot be a feature too.")
    parts = {dataset.id_column, dataset.label_column, group_column, *ignore}
    if left_out := [name for name in by_products(frame) if name not in parts | flagged]:
        notes.append(f"Left out, as a saved index, an unnamed column or earlier predictions: {first_few(left_out)}.")
    if rivals := [name for name in usual_columns(frame.columns, "label") if name not in parts | flagged]:
        notes.append(f"Left out, as they are named like labels: {first_few(rivals)}. --use COL=category keeps one.")
    unused = {*parts, *left_out, *rivals} - flagged
    names = [name for name in frame.columns if name not in unused]
    if not names:
        raise InputError(
            f"{source} has no columns to learn from, only {first_few(frame.columns)}. If the ids are texts or pictures "
            "too, name their column with --text or --image."
        )

    columns = frame.to_dict()
    free = [name for name in names if name not in flagged and columns[name].dtype in (pl.String, pl.Null)]
    text += usual_columns(free, "text")
    folder = path if path.is_dir() else path.parent
    pictures = {
        name: _picture_paths(frame[name], folder, name in image) for name in (*image, *free) if name not in text
    }
    fixed = {name: paths for name, paths in pictures.items() if paths is not None}
    image = list(fixed)
    fixed |= {name: as_feature_text(frame[name]) for name in (*text, *category)}
    untyped = pl.DataFrame([columns[name] for name in names if name not in fixed])
    rest, typing_notes, days = typed(untyped, options, dataset.original.separator)
    columns = rest.to_dict() | fixed
    return replace(
        dataset,
        features=pl.DataFrame([columns[name] for name in names]),
        text=tuple(text),
        image=tuple(image),
        use={name: role for name, role in use.items() if role not in ("text", "image", "ignore")},
        days=days,
        notes=(*notes, *typing_notes),
    )


def _picture_paths(column: pl.Series, folder: Path, flagged: bool) -> pl.Series | None:
    """The cells as absolute paths, or None if they are not the paths of pictures that exist."""
    if not flagged and (column.dtype != pl.String or 2 * column.str.contains(PICTURE_NAME).sum() <= column.count()):
        return None
    cells = as_text(column).str.replace_all("\\", "/", literal=True)
    for base in (folder.absolute(), Path.cwd()):
        paths = [cell and str(base / cell) for cell in cells]
        if any(name and Path(name).is_file() for name in paths):
            return pl.Series(column.name, paths, pl.String)
    if flagged:
        raise InputError(
            f"--image: no path in column {column.name!r} ({first_few(cells, len(cells))}) leads to a file, from "
            f"{folder.absolute()} or from the current folder."
        )
    return None
