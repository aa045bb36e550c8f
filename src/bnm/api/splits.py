"""Make, audit, grow and export the splits of semi-supervised experiments."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import polars as pl

from bnm.datasets import Audit, Split, read_split
from bnm.datasets.audit import audit_split
from bnm.datasets.export import export
from bnm.datasets.grow import grow, read_additions
from bnm.datasets.index import read_lines
from bnm.datasets.make import make_splits
from bnm.datasets.parts import SourceOptions
from bnm.datasets.request import Request
from bnm.datasets.source import MAIN, rows_of
from bnm.errors import InputError
from bnm.io import ReadOptions
from bnm.io.cells import as_text
from bnm.progress import Progress, silent

SERIES = ("per_class", "fraction", "budget", "seed")


def split(
    source: Any,
    y: Any = None,
    *,
    out: str | Path | None = None,
    per_class: int | None = None,
    fraction: float | None = None,
    budget: int | None = None,
    val: float | None = None,
    test: float | None = None,
    seed: int = 0,
    group: Any = None,
    overwrite: bool = False,
    **options: Any,
) -> Split:
    """Cut `source` into labelled, unlabelled, validation and test rows, and write their lists to `out` if it is given.

    `source` is a path, rows in memory with their labels `y`, or a data set with `targets`. `val` (0.1), `test` (0.2)
    and `fraction` are shares of its labelled rows. Copies stay in one subset, and so do the rows of a `group`, which
    is a column's name or a value for each row. `options` are the other flags of `bnm split`, such as `cap`, `preset`
    and `test_from`; docs/splits.md lists them.
    """
    series: dict[str, Any] = {"per_class": per_class, "fraction": fraction, "budget": budget, "seed": seed}
    if several := [name for name, value in series.items() if len(_several(value)) > 1]:
        raise InputError(f"{several[0]} must be one number. For several splits, call bnm.split_many.")
    return split_many(source, y, out=out, val=val, test=test, group=group, overwrite=overwrite, **series, **options)[0]


def split_many(
    source: Any,
    y: Any = None,
    *,
    out: str | Path | None = None,
    test_from: Any = None,
    unlabeled_from: Any = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> list[Split]:
    """As `split`, but `seed` and the number of labels may be lists. There is a split for each pair, seed by seed.

    All have the same validation and test rows, and a seed's smaller labelled sets lie inside its larger ones.
    """
    asked = _take(options, Request)
    asked.update({key: _several(asked[key]) for key in SERIES if key in asked})
    request = Request(**asked)
    reading, columns = _source_options(options)
    inputs = {MAIN: source, "test": test_from, "unlabeled": unlabeled_from}
    inputs = {key: value for key, value in inputs.items() if value is not None or key == MAIN}
    return make_splits(inputs, y, columns, reading, request, None if out is None else Path(out), overwrite, progress)


def audit(
    split: str | Path | Split,
    source: Any = None,
    y: Any = None,
    *,
    duplicates: str | None = None,
    shift: bool = True,
    encoder: str | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Audit:
    """Check a split for leaks, damage, imbalance and shift. Print the result, or test its `passed`.

    `split` may be hand-made: index files, subset folders, or a table with a `split` column. `source` is needed where
    the split does not name it. `options` say how to read that, as in `bnm.split`.
    """
    reading, columns = _source_options(options)
    return audit_split(split, source, y, columns, reading, duplicates, shift, encoder, progress)


def grow_split(
    split: str | Path | Split,
    rows: str | Path | Mapping[Any, Any] | Iterable[Any],
    source: Any = None,
    y: Any = None,
    *,
    out: str | Path | None = None,
    reveal: bool = False,
    overwrite: bool = False,
    author: str | None = None,
    command: str | None = None,
    progress: Progress = silent,
    **reading: Any,
) -> Split:
    """The split's next version, in which `rows` and their copies are labelled. The earlier version stays as it is.

    `rows` is a table of `id` and `label`, a mapping from id to label, or ids whose labels the source holds. A table's
    empty labels are passed over, or with `reveal` taken from the source. By default, `splits` grows into `splits-v2`.
    `reading` takes the table's `id`, `label` and `encoding`.
    """
    earlier = read_split(split)
    if isinstance(rows, str | Path):
        additions = read_additions(Path(rows), reveal, ReadOptions(**reading))
    else:
        pairs = rows if isinstance(rows, Mapping) else dict.fromkeys(rows)
        cells = {"id": list(pairs), "label": list(pairs.values())}
        plain = {key: [cell.item() if hasattr(cell, "item") else cell for cell in own] for key, own in cells.items()}
        additions = pl.DataFrame([as_text(pl.Series(key, own, strict=False)) for key, own in plain.items()])
    folder = None if out is None else Path(out)
    return grow(earlier, rows_of(earlier, source, y), additions, folder, overwrite, command, author, progress)


def export_split(split: str | Path | Split, format: str, out: str | Path, source: Any = None) -> list[Path]:
    """Write a split as "csv", "folders", "coco", "mmdet", "voc" or "usb". Nothing is replaced."""
    return export(read_split(split), format, Path(out), source)


def _several(value: Any) -> tuple[Any, ...]:
    return (
        ()
        if value is None
        else tuple(value)
        if isinstance(value, Iterable) and not isinstance(value, str)
        else (value,)
    )


def _take(options: dict[str, Any], kind: Any) -> dict[str, Any]:
    """Remove the options that are fields of the dataclass `kind`, and return those that are set."""
    taken = {field.name: options.pop(field.name, None) for field in fields(kind)}
    return {key: value for key, value in taken.items() if value is not None}


def _source_options(options: dict[str, Any]) -> tuple[SourceOptions, dict[str, Sequence[Any]]]:
    """How to read the source, and the groups and scenes that were given row by row."""
    columns = {key: options.pop(key) for key in ("group", "scene") if not isinstance(options.get(key), str | None)}
    read, own = _take(options, ReadOptions), _take(options, SourceOptions)
    if options:
        raise TypeError(f"Unknown option {next(iter(options))!r}. docs/splits.md lists the options.")
    if "classes" in read:
        names = read["classes"]
        read["classes"] = tuple(read_lines(Path(names)) if isinstance(names, str | Path) else map(str, names))
        if not read["classes"]:
            raise InputError(f"--classes {names} names no classes.")
    return SourceOptions(**{"read": ReadOptions(**read), **own}), columns
