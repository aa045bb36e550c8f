"""The ids that labels files and label stores have labels for, read before the shards' own ids are known."""

from pathlib import Path

import polars as pl

from bnm.errors import InputError
from bnm.io.cells import as_text
from bnm.io.identity import Identity
from bnm.io.label_files import given_labels, read_label_table
from bnm.io.options import ReadOptions
from bnm.io.store import Store, is_store, store_path

NO_IDS = pl.Series("id", [], pl.String)


def stores(folder: Path, options: ReadOptions) -> list[Path]:
    own = store_path(folder, options)
    return [Path(path) for path in options.labels if is_store(path)] + [own for own in [own] if own and own.exists()]


def named_labels(folder: Path, options: ReadOptions) -> pl.DataFrame:
    """Each `id` that `gather_labels` and `with_stores` will look for, and its `label` if a file gives it."""
    # To a store, every answer is lost among no rows.
    stored = [name for path in stores(folder, options) for name in Store(path, Identity(NO_IDS)).lost.values()]
    filed = (_in_file(Path(path), options) for path in options.labels if not is_store(path))
    answered = pl.Series("id", stored, pl.String).to_frame().with_columns(label=pl.lit(None, pl.String))
    return pl.concat([answered, *filed]).drop_nulls("id")


def _in_file(path: Path, options: ReadOptions) -> pl.DataFrame:
    frame, key, label = read_label_table(path, options, [])
    if key is None or label is None:
        raise InputError(
            f"--labels: with --scheduler, labels go by id, so {path} needs the columns id and label. Rows without "
            "ids are numbered from 0, through all shards."
        )
    return pl.DataFrame({"id": as_text(frame[key]), "label": given_labels(frame, label, path.name, [])}).drop_nulls()
