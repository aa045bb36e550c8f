"""Any source as rows in the order of their ids, so that no listing's order can change a split."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from bnm.datasets.coco import read_coco
from bnm.datasets.parts import CLASSIFICATION, COLUMNS, Part, SourceOptions
from bnm.datasets.subsets import DIGEST_LENGTH, Split
from bnm.datasets.tabular import holds_pictures, located, read_object, read_path
from bnm.datasets.voc import LAYOUT, read_voc, voc_root
from bnm.encode import EncodeOptions
from bnm.errors import InputError, first_few
from bnm.io import ReadOptions
from bnm.io.cells import as_text, rows_where
from bnm.io.label_files import positions_of
from bnm.io.store import NO_STORE

MAIN = "source"


@dataclass(frozen=True, eq=False)
class Source:
    """`rows` has COLUMNS, each row's `part` and its `position` there, and `objects` unless it is for classification."""

    rows: pl.DataFrame
    classes: tuple[str, ...]
    parts: Mapping[str, Part]
    """Under MAIN, and under "test" and "unlabeled" where those came separately."""
    paths: Mapping[str, Path]
    options: SourceOptions

    def __len__(self) -> int:
        return self.rows.height

    @property
    def ids(self) -> pl.Series:
        return self.rows["id"]

    @property
    def task(self) -> str:
        return self.parts[MAIN].task

    @cached_property
    def labels(self) -> np.ndarray:
        """(n,) class ids, or -1."""
        return positions_of(self.rows["label"], pl.Series(self.classes, dtype=pl.String)).fill_null(-1).to_numpy()

    @cached_property
    def known(self) -> np.ndarray:
        """(n,) whether the source says what is in the row."""
        return self.rows["label" if self.task == CLASSIFICATION else "objects"].is_not_null().to_numpy()

    @cached_property
    def present(self) -> sparse.csr_array:
        """(n, classes) 1 where the row holds the class."""
        rows = np.flatnonzero(self.labels >= 0)
        codes = self.labels[rows]
        if self.task != CLASSIFICATION:
            held = self.rows.select("objects").with_row_index().explode("objects").drop_nulls()
            rows, codes = held["index"].to_numpy(), positions_of(held["objects"], pl.Series(self.classes)).to_numpy()
        return sparse.csr_array((np.ones(len(rows), np.int32), (rows, codes)), (len(self), len(self.classes)))

    @property
    def comparable(self) -> bool:
        """Whether the rows have anything but ids and labels."""
        return any(self.rows[column].count() for column in ("picture", "text", "content"))

    def own(self, subset: str) -> np.ndarray:
        """(n,) whether the source itself puts the row in `subset`."""
        return self.rows["subset"].eq_missing(subset).to_numpy()

    def pictures(self) -> list[Any]:
        """Each row's path, pixels or None; or nothing, if the source has no pictures."""
        if all(part.pixels is None for part in self.parts.values()):
            return self.rows["picture"].to_list() if self.rows["picture"].count() else []
        pixels = {key: part.pixels for key, part in self.parts.items() if part.pixels is not None}
        places = self.rows.select("part", "position", "picture").iter_rows()
        return [pixels[key][position] if key in pixels else path for key, position, path in places]

    def take(self, rows: np.ndarray) -> "Source":
        return replace(self, rows=self.rows[rows])

    def find(self, ids: pl.Series) -> np.ndarray:
        """The row of each id, or -1."""
        first = self.rows.select("id").with_row_index().unique("id", keep="first")
        found = ids.to_frame("id").join(first, on="id", how="left", maintain_order="left")
        return found["index"].cast(pl.Int64).fill_null(-1).to_numpy()

    def features(self, read: ReadOptions | None = None) -> tuple[Any, EncodeOptions]:
        """The rows as `bnm.run` takes them, with no label among them."""
        loaders = [part.features for part in self.parts.values() if part.features]
        if len(loaders) < len(self.parts):
            if not self.rows["picture"].count():
                raise InputError("The source has only ids and labels: there is nothing in its rows to compare.")
            return self.rows.select(image="picture"), EncodeOptions(image=("image",))
        tables, options = zip(*(load(read or self.options.read) for load in loaders), strict=True)
        starts = dict(zip(self.parts, np.cumsum([0, *(table.shape[0] for table in tables)]).tolist(), strict=False))
        rows = (self.rows["part"].replace_strict(starts, return_dtype=pl.Int64) + self.rows["position"]).to_numpy()
        try:
            if len(tables) == 1:
                whole = tables[0]
            elif isinstance(tables[0], pl.DataFrame):
                whole = pl.concat([table.select(tables[0].columns) for table in tables], how="vertical_relaxed")
            else:
                whole = sparse.vstack(tables, format="csr") if sparse.issparse(tables[0]) else np.concatenate(tables)
        except (ValueError, AttributeError, pl.exceptions.PolarsError) as error:
            raise InputError(f"The source and its test set or pool differ in their columns: {error}") from None
        return whole[rows], options[0]

    def fingerprint(self) -> str:
        """A digest of the rows' ids and cells, a hyphen, and one of their labels. It leaves out pictures' bytes."""
        labels = pl.col("label") if self.task == CLASSIFICATION else pl.col("objects").list.join("\x1f")
        cells = pl.concat_str("id", "content", "extra", separator="\x1f", ignore_nulls=True)
        texts = self.rows.select(cells.str.join("\n"), labels.fill_null("").str.join("\n").alias("labels")).row(0)
        return "-".join(hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH] for text in texts)

    def record(self, folder: Path | None) -> dict[str, str]:
        """The header lines from which `reopen` finds and reads this source again."""
        options = _set_options(self.options)
        if self.paths.keys() != self.parts.keys():
            return {MAIN: "in memory", "source options": json.dumps(options)}
        header = {_heading(key): str(path) for key, path in self.paths.items()}
        if folder and all(path.drive == folder.absolute().drive for path in self.paths.values()):
            options["relative"] = {key: os.path.relpath(path, folder.resolve()) for key, path in self.paths.items()}
        return header | {"source options": json.dumps(options)}


def read_source(inputs: Mapping[str, Any], options: SourceOptions, y: Any = None, repeats: bool = False) -> Source:
    """Read `inputs[MAIN]`, and any "test" or "unlabeled" beside it, whose ids get that prefix.

    Each is a path, rows in memory, a pair `(X, y)` or a data set with `targets`. With `repeats`, ids need not differ.
    """
    if options.task not in (None, *LAYOUT):
        raise InputError(f"--task is {options.task!r}. Choose one of {first_few(LAYOUT)}.")
    parts: dict[str, Part] = {}
    paths = {}
    for key, data in inputs.items():
        # Files of labels and a named store are about the main part's rows.
        apart = replace(options.read, labels=(), store=None if _named_store(options) else options.read.store)
        own = options if key == MAIN else replace(options, read=apart, images=None)
        own = replace(own, pool=key == "unlabeled")
        if isinstance(data, str | Path):
            if key == MAIN and y is not None:
                raise InputError("y is for rows in memory. For a file, pass labels=FILE or label=COLUMN.")
            paths[key] = Path(data).resolve()
            part = _read_place(Path(data), own)
        elif isinstance(data, tuple) and len(data) == 2 and not isinstance(data[0], str | Path):
            part = read_object(data[0], data[1], own, key)
        else:
            part = read_object(data, y if key == MAIN else None, own, key)
        parts[key] = part
        if part.task != parts[MAIN].task:
            raise InputError(f"The source is for {parts[MAIN].task}, but its {key} set is for {part.task}.")
        _check_ids(part.rows["id"], paths[key].name if key in paths else key, repeats)
    return _joined(parts, paths, options, repeats)


def _joined(parts: dict[str, Part], paths: dict[str, Path], options: SourceOptions, repeats: bool = False) -> Source:
    frames = []
    for key, part in parts.items():
        frame = part.rows.with_row_index("position").with_columns(part=pl.lit(key))
        frames.append(frame if key == MAIN else frame.with_columns(id=f"{key}/" + pl.col("id"), subset=pl.lit(key)))
    rows = pl.concat([*frames, pl.DataFrame(schema=dict.fromkeys(COLUMNS, pl.String))], how="diagonal")
    if len(parts) > 1:
        _check_ids(rows["id"], "the source", repeats)
    # What a source keeps in its unlabelled pool stays there, whatever is known of it.
    hidden = pl.col("subset").eq_missing("unlabeled")
    rows = rows.with_columns(pl.when(~hidden).then(pl.col("^(label|objects)$")).name.keep())
    if options.group_pattern:
        rows = rows.with_columns(group=_groups(rows["id"], options))
    rows = rows.sort(pl.col("id").cast(pl.Int64, strict=False), "id", nulls_last=True)
    found = dict.fromkeys(name for key, part in parts.items() if key != "unlabeled" for name in part.classes)
    if broken := [name for name in found if len(name.splitlines()) != 1]:
        raise InputError(f"The classes {first_few(broken)} are empty or hold a line break. Rename them.")
    return with_classes(Source(rows, tuple(found), parts, paths, options), options.read.classes, closed=True)


def with_classes(source: Source, classes: Sequence[str] | None, closed: bool = False) -> Source:
    """The source with `classes` first and in their order. Any others follow, or are an error if it is `closed`."""
    if not classes:
        return source
    fixed = dict.fromkeys(classes)
    if len(fixed) < len(classes):
        raise InputError(f"The list of classes repeats a name: {first_few(classes)}.")
    others = [name for name in source.classes if name not in fixed]
    if others and closed:
        raise InputError(f"The source has the classes {first_few(others)}, which --classes lacks. Add them at its end.")
    return replace(source, classes=(*classes, *others))


def with_values(source: Source, columns: Mapping[str, Any]) -> Source:
    """The source with a "group" or "scene" for each row of its main part, given in that part's order."""
    rows, size = source.rows, source.parts[MAIN].rows.height
    for name, values in columns.items():
        cells = as_text(pl.Series(name, values.tolist() if hasattr(values, "tolist") else list(values), strict=False))
        if len(cells) != size:
            raise InputError(f"{name} has {len(cells):,} values for {size:,} rows. Give one a row, or name a column.")
        rows = rows.with_columns(cells.gather(rows["position"].set(rows["part"] != MAIN, None)))
    return replace(source, rows=rows)


def reopen(split: Split, data: Any = None, y: Any = None, given: SourceOptions | None = None) -> Source | None:
    """The source that the split's header names, or `data` in its place. None if there is neither.

    `data` may be a dict, as `read_source` takes. Options that are `given` go before the recorded ones.
    """
    try:
        saved = json.loads(split.header.get("source options", "{}"))
        relative = saved.pop("relative", {})
        chosen = _set_options(given or SourceOptions())
        options = SourceOptions(
            **saved | chosen | {"read": ReadOptions(**saved.get("read", {}) | chosen.get("read", {}))}
        )
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"The line `source options` in {split.folder} is damaged. Split again.") from None
    inputs: dict[str, Any] = {}
    for key in (MAIN, "test", "unlabeled"):
        if (place := split.header.get(_heading(key), "in memory")) != "in memory":
            # A project that was copied or moved as a whole has its source at the same place beside the split.
            beside = split.folder and key in relative and (split.folder / relative[key]).resolve()
            inputs[key] = beside if beside and beside.exists() else Path(place)
    if data is not None:
        inputs |= data if isinstance(data, dict) else {MAIN: data}
    return with_classes(read_source(inputs, options, y), split.classes) if MAIN in inputs else None


def listed_source(split: Split, folder: Any, options: SourceOptions) -> Source | None:
    """The pictures that a hand-made split lists, from `folder` or from near the split. None for any other split."""
    if split.header or not holds_pictures(split.ids) or not (folder is None or _is_plain_folder(folder)):
        return None
    ids = split.ids.unique().sort()
    here = (split.folder or Path()).absolute()
    folder = folder or options.images
    rows = pl.DataFrame({"id": ids, "picture": located(ids, [Path(folder)] if folder else [here, here.parent, Path()])})
    return _joined({MAIN: Part(rows, split.classes)}, {}, options)


def rows_of(split: Split, data: Any = None, y: Any = None) -> Source:
    """The split's rows of its source, once it is known that they have not changed."""
    source = split.source if data is None else None
    source = source or listed_source(split, data, SourceOptions()) or reopen(split, data, y)
    if source is None:
        raise InputError("This split does not name its source: it was made by hand, or in memory. Pass the source too.")
    ids = split.ids
    rows = source.find(ids)
    if (rows < 0).any():
        lost = ids.filter(rows < 0)
        raise InputError(f"The source has changed: it lacks {first_few(lost, len(lost))}. Restore it, or split again.")
    source = source.take(np.unique(rows))
    recorded = split.header.get("source fingerprint")
    if recorded and recorded.partition("-")[0] != source.fingerprint().partition("-")[0]:
        raise InputError("The source's rows have changed since it was split. Restore it, or split again.")
    return source


def _set_options(options: SourceOptions) -> dict[str, Any]:
    """The options that differ from their defaults, as plain values."""
    plain = asdict(options)
    plain["images"] = plain["images"] and str(Path(plain["images"]).absolute())
    plain["read"]["labels"] = [str(Path(path).absolute()) for path in plain["read"]["labels"]]
    if store := options.read.store:
        plain["read"]["store"] = str(Path(store).absolute()) if _named_store(options) else NO_STORE
    usual = asdict(ReadOptions())
    plain["read"] = {
        key: value for key, value in plain["read"].items() if value or (value, usual[key]) == (False, None)
    }
    return {key: value for key, value in plain.items() if value}


def _named_store(options: SourceOptions) -> bool:
    return str(options.read.store or NO_STORE).lower() != NO_STORE


def _heading(key: str) -> str:
    return MAIN if key == MAIN else f"{key} source"


def _is_plain_folder(data: Any) -> bool:
    return isinstance(data, str | Path) and Path(data).is_dir() and not voc_root(Path(data))


def _read_place(path: Path, options: SourceOptions) -> Part:
    if not path.exists():
        raise InputError(f"Cannot read {path}: No such file or directory.")
    if path.is_dir() and (root := voc_root(path)):
        return read_voc(root, options)
    if path.suffix.lower() == ".json" and (part := read_coco(path, options)):
        return part
    return read_path(path, options)


def _check_ids(ids: pl.Series, name: str, repeats: bool) -> None:
    faults = {"are empty": ids.is_null(), "hold a line break": ids.str.contains("[\r\n]").fill_null(False)}
    if not repeats and ids.n_unique() < len(ids):
        faults["repeat"] = ids.is_duplicated()
    for fault, mask in faults.items():
        if mask.any():
            shown = first_few(ids.filter(mask).fill_null("").unique(maintain_order=True))
            raise InputError(
                f"Ids in {name} {fault}: {shown} ({rows_where(mask)}). Mend them, or choose another column with --id."
            )


def _groups(ids: pl.Series, options: SourceOptions) -> pl.Series:
    pattern = str(options.group_pattern)
    if options.read.group:
        raise InputError("Pass --group or --group-pattern, not both.")
    try:
        groups = ids.str.extract(pattern, 1).fill_null(ids.str.extract(pattern, 0))
    except pl.exceptions.PolarsError:
        raise InputError(f"--group-pattern {pattern!r} is not a regular expression without look-around.") from None
    if not groups.count():
        raise InputError(f"--group-pattern {pattern!r} matches none of the ids, which are {first_few(ids, len(ids))}.")
    return groups
