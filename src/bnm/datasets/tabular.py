"""Sources with one class a row: class folders, lists of pictures, tables, arrays and objects with `targets`."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from bnm.datasets.index import parse_index
from bnm.datasets.parts import SUBSET_NAMES, Part, SourceOptions
from bnm.encode import EncodeOptions
from bnm.encode.inputs import as_frame
from bnm.errors import InputError, first_few
from bnm.io import Labels, ReadOptions, parse_labels, read_dataset
from bnm.io.answers import with_stores
from bnm.io.cells import as_text
from bnm.io.folders import PICTURE_NAME, is_picture, list_files, picture_tables
from bnm.io.header import UNNAMED, find_column, matching, usual_columns
from bnm.io.label_files import OWN_PREFIX, gather_labels, given_labels, identity_of
from bnm.io.store import NO_STORE
from bnm.io.tables import file_format, read_table

# Rows enough to tell what a column holds.
PEEK = 1000
# A column whose usual cell has this many words, and whose cells mostly differ, is free text.
TEXT_WORDS = 3
# Where torchvision's data sets keep their labels.
LABEL_ATTRIBUTES = ("targets", "labels", "_labels")


def read_path(path: Path, options: SourceOptions) -> Part:
    """A folder of pictures or shards, a table, an array file, or a text file of `path class` lines."""
    if path.is_dir():
        files = list_files(path)
        pictures = [name for name in files if is_picture(name)]
        if len(pictures) > sum("/" not in name and file_format(Path(name)) is not None for name in files):
            return _read_pictures(path, pictures, options)
    elif path.suffix.lower() == ".txt" and _is_listing(path):
        ids, labels, _ = parse_index(path, labelled=True)
        return from_frame(pl.DataFrame({"id": ids, "label": labels}), path.name, options, path.parent)

    def features(read: ReadOptions) -> tuple[Any, EncodeOptions]:
        data = read_dataset(path, read)
        return data.features, EncodeOptions(text=data.text or None, image=data.image or None, use=data.use)

    if path.is_dir() or file_format(path) in ("npy", "npz"):
        data = read_dataset(path, replace(options.read, store=NO_STORE))
        table, matrix = data.original, None if isinstance(data.features, pl.DataFrame) else data.features
    else:
        table, matrix = read_table(path, options.read), None
    folder = path if path.is_dir() else path.parent
    part = from_frame(table.frame, path.name, options, folder, matrix, features, path=path)
    return replace(part, notes=(*table.notes, *part.notes))


def read_object(data: Any, y: Any, options: SourceOptions, name: str) -> Part:
    """Rows in memory with their labels `y`, or a data set that has `targets`."""
    frame: Any = None if isinstance(data, np.ndarray | list | tuple) else as_frame(data, name)
    names, matrix, dataset, is_table = None, None, None, hasattr(frame, "columns")
    if frame is None and (held := next((key for key in LABEL_ATTRIBUTES if hasattr(data, key)), None)):
        y, names = getattr(data, held) if y is None else y, getattr(data, "classes", None)
        samples, dataset = getattr(data, "samples", None), data if hasattr(data, "__getitem__") else None
        data = [str(sample[0]) for sample in samples] if samples is not None else getattr(data, "data", None)
    if is_table:
        cells = pl.DataFrame([_series(str(key), frame.get_column(key)) for key in frame.columns])
    elif data is None:
        cells = pl.DataFrame(height=0 if y is None else len(y))
    elif not (sparse.issparse(data) or hasattr(data, "__array__") or isinstance(data, list | tuple)):
        raise InputError(
            f"{name} must be a path, an array, a data frame, a list of texts or picture paths, or a data set with "
            f"`targets`, not {type(data).__name__}."
        )
    elif not sparse.issparse(data) and isinstance(next(iter(data), None), str | Path):
        cells = pl.DataFrame({"text": [str(item) if isinstance(item, str | Path) else None for item in data]})
        cells = cells.rename({"text": "image"}) if holds_pictures(cells["text"]) else cells
    else:
        try:
            matrix, cells = data.tocsr() if sparse.issparse(data) else np.asarray(data), pl.DataFrame()
        except ValueError:
            raise InputError(f"The rows of {name} differ in shape. Give all one shape, or pass their paths.") from None

    def features(read: ReadOptions) -> tuple[Any, EncodeOptions]:
        if matrix is not None:
            return matrix, EncodeOptions()
        roles = {"id": read.id, "label": read.label, "group": read.group}
        own = [find_column(cells.columns, role, flag, name, required=False) for role, flag in roles.items()]
        kept = cells.drop(column for column in own if column)
        return kept, EncodeOptions(text=read.text or None, image=read.image or None, use=read.use)

    labels = None if y is None else _given(y, names, options.read)
    part = from_frame(cells, name, options, Path.cwd(), matrix, features, labels, by_position=True)
    return replace(part, dataset=dataset)


def from_frame(
    frame: pl.DataFrame,
    name: str,
    options: SourceOptions,
    folder: Path,
    matrix: Any = None,
    features: Callable[[ReadOptions], tuple[Any, EncodeOptions]] | None = None,
    labels: Labels | None = None,
    by_position: bool = False,
    path: Path | None = None,
) -> Part:
    """Give each column its part. Rows with no id column go by their picture's path, unless `by_position`."""
    read, notes = options.read, list[str]()
    size = frame.height if matrix is None else matrix.shape[0]
    if not size:
        raise InputError(f"{name} has no rows.")
    if labels is not None and len(labels.codes) != size:
        raise InputError(f"There are {len(labels.codes):,} labels for the {size:,} rows of {name}. Give one a row.")
    flags = {"id": read.id, "label": read.label, "group": read.group, "scene": options.scene}
    # With labels files, --id and --label may name their columns rather than the data's.
    optional = ("id", "label") if read.labels else ("label",) if options.pool else ()
    found = {role: find_column(frame.columns, role, flags[role], name, required=role not in optional) for role in flags}
    found["subset"] = _subset_column(frame, name)
    rows = {role: as_text(frame[column]) for role, column in found.items() if column and role != "label"}
    if "subset" in rows:
        rows["subset"] = rows["subset"].str.to_lowercase().replace(SUBSET_NAMES)

    uses = [*read.use.items(), *((key, "text") for key in read.text), *((key, "image") for key in read.image)]
    ignored, texts, flagged = (
        [str(find_column(frame.columns, "use", key, name)) for key, own in uses if own == role]
        for role in ("ignore", "text", "image")
    )
    rest = [column for column in frame.columns if column not in (*found.values(), *ignored)]
    rest = [column for column in rest if not UNNAMED.fullmatch(column) and not column.startswith(OWN_PREFIX)]
    pictures = flagged or [column for column in (*rest, found["id"]) if column and holds_pictures(frame[column])]
    if pictures and (matrix is None or flagged):
        paths = as_text(frame[pictures[0]]).str.replace_all("\\", "/", literal=True)
        rows["picture"] = located(paths, [Path(options.images)] if options.images else [folder, Path.cwd()])
        if "id" not in rows and not by_position and not read.labels and not paths.has_nulls():
            rows["id"] = paths
    texts = texts or usual_columns(rest, "text")
    texts = texts or [column for column in rest if column not in pictures and _holds_text(frame[column])]
    if texts and "picture" not in rows:
        words = pl.concat_str(pl.col(list(dict.fromkeys(texts))).cast(pl.String), separator=" ", ignore_nulls=True)
        rows["text"] = as_text(frame.select(words).to_series())
    if matrix is not None:
        rows["content"] = _digests(matrix)
    elif others := [column for column in rest if column not in pictures[:1]]:
        rows["extra" if rows.keys() & {"picture", "text"} else "content"] = _spelled(frame.select(sorted(others)))
    else:
        features = None

    rows.setdefault("id", pl.int_range(size, eager=True).cast(pl.String))
    if labels is None:
        own = given_labels(frame, found["label"], name, notes) if found["label"] else None
        labels = gather_labels(rows["id"], own, replace(read, classes=None), name)
        identity = identity_of(rows["id"], frame, matrix, found["id"], found["label"])
        labels, _ = with_stores(labels, path, identity, replace(read, classes=None))
    classes = tuple(str(value) for value in labels.classes.tolist())
    rows["label"] = pl.Series([*classes, None], dtype=pl.String).gather(labels.codes)

    def load(read: ReadOptions) -> tuple[Any, EncodeOptions]:
        assert features is not None
        unused = dict.fromkeys([found["subset"]] if found["subset"] and matrix is None else [], "ignore")
        read = replace(read, id=found["id"], store=NO_STORE)
        return features(replace(read, use={**unused, **read.use}, label=found["label"], classes=None, labels=()))

    return Part(pl.DataFrame(rows), classes, features and load, _pixels(matrix), notes=(*notes, *labels.notes))


def located(paths: pl.Series, folders: list[Path]) -> pl.Series:
    """The paths from the first of `folders` that holds one of them, or else from the first of all."""
    some = paths.drop_nulls().gather_every(len(paths) // 20 + 1)
    folder = next((folder for folder in folders if any(os.path.isfile(folder / path) for path in some)), folders[0])  # noqa: PTH113
    start = folder.absolute().as_posix().rstrip("/") + "/"
    return paths.zip_with(paths.str.contains(r"^(/|[A-Za-z]:/)").fill_null(True), start + paths)


def _read_pictures(folder: Path, pictures: list[str], options: SourceOptions) -> Part:
    tables = picture_tables(pictures)
    frame = pl.concat([table.with_columns(split=pl.lit(key or "labeled")) for key, table in tables.items()])
    # The order of torchvision's ImageFolder, which published positions refer to.
    frame = frame.sort(pl.col("id").str.replace_all("/", "\0", literal=True))
    if column := options.read.group or options.scene:
        raise InputError(
            f"{folder} is a folder of pictures, so it has no column {column!r}. Pass --group-pattern or "
            "--scene-clusters, or split a table that lists the pictures."
        )
    plain = SourceOptions(ReadOptions(labels=options.read.labels, no_label=options.read.no_label))
    return from_frame(frame, folder.name, plain, folder, path=folder)


def _is_listing(path: Path) -> bool:
    with path.open(errors="replace") as file:
        words = next((line.split() for line in file if line.strip() and not line.startswith("#")), [])
    return any(map(is_picture, words[-2:]))


def _given(y: Any, names: Any, read: ReadOptions) -> Labels:
    """The labels `y`, which are positions in `names` if there are any."""
    labels = parse_labels(y, no_label=read.no_label)
    if names is None or labels.classes.dtype.kind != "i":
        return labels
    if odd := [code for code in labels.classes.tolist() if not 0 <= code < len(names)]:
        raise InputError(f"The targets {first_few(odd)} are not positions among the data set's {len(names)} classes.")
    return Labels(np.append(labels.classes, -1)[labels.codes], np.array([str(name) for name in names]))


def _series(name: str, column: Any) -> pl.Series:
    if column.dtype.is_numeric():
        return pl.Series(name, column.to_numpy(), nan_to_null=True)
    cells = (None if empty else cell for cell, empty in zip(column.to_list(), column.is_null(), strict=True))
    return pl.Series(name, list(cells), strict=False)


def _subset_column(frame: pl.DataFrame, name: str) -> str | None:
    """The column `split`, if it names subsets."""
    for column in matching(frame.columns, "split"):
        values = set(as_text(frame[column]).str.to_lowercase().drop_nulls().unique())
        if values & SUBSET_NAMES.keys():
            if odd := sorted(values - SUBSET_NAMES.keys()):
                raise InputError(
                    f"Column {column!r} of {name} holds {first_few(odd)}. Use train, labeled, unlabeled, val or test."
                )
            return column
    return None


def holds_pictures(column: pl.Series) -> bool:
    """Whether most cells are named like pictures."""
    if column.dtype != pl.String:
        return False
    cells = as_text(column.drop_nulls().head(PEEK))
    return 2 * cells.str.contains(PICTURE_NAME).sum() > len(cells)


def _holds_text(column: pl.Series) -> bool:
    if column.dtype != pl.String or not column.count():
        return False
    cells = column.drop_nulls().head(PEEK)
    # Scripts without spaces have about a word in every two characters.
    words = cells.str.count_matches(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{2}|\p{L}{2,}").to_numpy()
    return bool(np.median(words) >= TEXT_WORDS and 2 * cells.n_unique() > len(cells))


def _spelled(frame: pl.DataFrame) -> pl.Series:
    """Each row's cells as one text; null if all are empty."""

    def spell(column: pl.Series) -> pl.Series:
        if isinstance(column.dtype, pl.List | pl.Array) and column.dtype.inner.is_numeric():
            return column.cast(pl.List(pl.String)).list.join(" ")
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
            return pl.Series(column.name, [repr(cell) for cell in column.to_list()])
        return as_text(column)

    cells = pl.DataFrame([spell(column) for column in frame])
    joined = pl.concat_str(pl.all().fill_null(""), separator="\x1f")
    return cells.select(pl.when(pl.any_horizontal(pl.all().is_not_null())).then(joined)).to_series()


def _digests(matrix: Any) -> pl.Series:
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix).sorted_indices()
        spans = map(slice, matrix.indptr[:-1], matrix.indptr[1:])
        rows = (matrix.indices[span].astype("<i8").tobytes() + matrix.data[span].tobytes() for span in spans)
    elif matrix.dtype.hasobject:
        rows = (repr(row).encode() for row in matrix.tolist())
    else:
        rows = (row.tobytes() for row in matrix)
    return pl.Series([hashlib.sha256(row).hexdigest()[:24] for row in rows])


def _pixels(matrix: Any) -> np.ndarray | None:
    """The array as pictures (n, height, width[, 3]), if that is what it holds."""
    if not isinstance(matrix, np.ndarray) or matrix.dtype != np.uint8 or matrix.ndim not in (3, 4):
        return None
    if matrix.ndim == 4 and matrix.shape[3] not in (1, 3):
        matrix = matrix.transpose(0, 2, 3, 1)
    return matrix[..., 0] if matrix.shape[3:] == (1,) else matrix if matrix.shape[3:] in ((), (3,)) else None
