"""Published lists of labelled rows."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bnm.datasets.index import parse_index
from bnm.datasets.source import MAIN, Source
from bnm.errors import InputError, first_few
from bnm.io.arrays import load_npy
from bnm.io.label_files import positions_of
from bnm.io.tables import reading


def _training_order(source: Source) -> np.ndarray:
    """The rows of the source's own training set, in its own order. Positions in other tools' lists count these."""
    rows = np.flatnonzero((source.rows["part"] == MAIN).to_numpy() & ~source.own("val") & ~source.own("test"))
    return rows[np.argsort(source.rows["position"].to_numpy()[rows])]


def listed_rows(source: Source, listing: Any, notes: list[str]) -> np.ndarray:
    """(n,) the rows that `listing` names. Integers are positions in the training set; texts are ids or file names."""
    entries = _read(Path(listing)) if isinstance(listing, str | Path) else listing
    entries = np.asarray(entries.to_list() if hasattr(entries, "to_list") else entries)
    if not entries.size:
        raise InputError("--indices lists no rows.")
    if entries.ndim != 1 or entries.dtype.kind not in "iuU":
        raise InputError(f"--indices must be one list of positions or ids, not {entries.dtype} of {entries.shape}.")
    training = _training_order(source)
    wanted, ids = pl.Series(entries), source.ids.gather(training)
    if wanted.dtype == pl.String and wanted.str.contains(r"^\d+$").all() and not ids.str.contains(r"^\d+$").any():
        wanted = wanted.cast(pl.Int64, strict=False)
    if wanted.dtype == pl.String:
        found, names = positions_of(wanted, ids), ids.str.extract("([^/]*)$")
        if names.n_unique() == len(names):
            found = found.fill_null(positions_of(wanted.str.extract("([^/]*)$"), names))
    else:
        found = wanted.set(~wanted.is_between(0, len(training) - 1), None)
        notes.append("--indices was read as positions in the source's training set, counted from 0.")
    rows = training[found.fill_null(0).to_numpy()]
    for fault, mask in (
        (f"are not among the source's {len(training):,} training rows", found.is_null()),
        ("are listed twice", found.is_duplicated()),
        ("have no label", pl.Series(~source.known[rows])),
    ):
        if mask.any():
            raise InputError(f"--indices: {first_few(wanted.filter(mask))} {fault}. Is the list for this source?")
    return np.bincount(rows, minlength=len(source)) > 0


def _read(path: Path) -> Any:
    if path.suffix.lower() == ".npy":
        return load_npy(path)
    if path.suffix.lower() != ".json":
        return parse_index(path, labelled=True)[0]
    with reading(path):
        document = json.loads(path.read_bytes())
        # FixMatch's own files hold {"label": [...]}.
        return np.asarray(document.get("label", []) if isinstance(document, dict) else document)
