"""The rows that the model is fitted on: every labelled one, and a random sample of the rest."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from bnm.cluster.columns import Columns
from bnm.cluster.connection import Cluster
from bnm.cluster.named import named_labels, stores
from bnm.cluster.shards import HEAD_ROWS, Piece
from bnm.errors import InputError, first_few
from bnm.io.answers import with_stores
from bnm.io.dataset import Dataset, refuse_two_numberings
from bnm.io.header import UNNAMED
from bnm.io.label_files import gather_labels, given_labels, identity_of
from bnm.io.labels import label_key, parse_labels
from bnm.io.store import Store

# Accuracy grows with the sample, so by default it is as large as keeps the driver under 3 GB beside as many labelled
# rows: within these rows, bytes of features, and rows times classes.
SAMPLE_ROWS, SAMPLE_BYTES, SAMPLE_SCORES = 500_000, 400_000_000, 40_000_000
# A column of strings becomes a feature for each distinct value, or else the default encoders' this many.
TEXT_FEATURES = 384


@dataclass(frozen=True)
class Sample:
    dataset: Dataset
    numbers: np.ndarray  # of its rows, among those of all shards; ascending
    total: int

    def given(self, first: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """The labelled rows among the `rows` that start at `first`, counted from there, and their classes' codes."""
        span = slice(*np.searchsorted(self.numbers, [first, first + rows]))
        codes = self.dataset.labels.codes[span]
        return self.numbers[span][codes >= 0] - first, codes[codes >= 0]


def draw(
    cluster: Cluster, pieces: list[Piece], columns: Columns, store_at: Path, size: int | None, seed: int
) -> Sample:
    """`store_at` is the folder as the user named it, beside which its label store lies."""
    total, named = sum(piece.rows for piece in pieces), named_labels(store_at, columns.options)
    values = _label_values(cluster, pieces, columns)
    real = values.filter("real")
    widest = max(pieces, key=lambda piece: piece.shard.row_bytes)
    (row_bytes,) = cluster.map("Finding labels", partial(_encoded_bytes, columns), [widest])
    classes = max(real.height, named["label"].n_unique(), 1)
    room = min(SAMPLE_ROWS, SAMPLE_BYTES // max(row_bytes, 1), SAMPLE_SCORES // classes)
    size = size or room
    if (labelled := max(int(real["rows"].sum()), named["id"].n_unique())) > max(size, room):
        commonest = f" (most often {first_few(real.sort('rows')['label'][-1:])})" if real.height else ""
        raise InputError(
            f"{labelled:,} rows are labelled{commonest}, and the model is fitted on them all, on this machine. If a "
            f"value means no label, pass --no-label VALUE. If memory allows, pass --sample {labelled}."
        )
    # How -1 is read depends on the column's other values, so a row with each comes too.
    drawn = np.union1d(np.random.default_rng(seed).choice(total, min(size, total), replace=False), values["first"])
    tasks = [
        (piece, drawn[slice(*np.searchsorted(drawn, [piece.first, piece.first + piece.rows]))]) for piece in pieces
    ]
    # As in `read_entries`: a frame with empty cells saves its integer ids as floats.
    spellings = pl.concat([named["id"], named["id"].str.strip_suffix(".0")]).unique()
    parts = cluster.map("Sampling", partial(_take, columns, real["label"], spellings), tasks)
    numbers, ids, frame = (pl.concat(part) for part in zip(*parts, strict=True))
    del parts
    with counted_in_sample(len(ids), total):
        return Sample(_labelled(frame, ids, columns, store_at), numbers.to_numpy(), total)


@contextmanager
def counted_in_sample(rows: int, total: int) -> Iterator[None]:
    """Says so in an error that gives row numbers."""
    try:
        yield
    except InputError as error:
        if rows == total or "(row" not in str(error) or str(error).startswith("--labels"):
            raise
        raise InputError(f"{error} These rows are counted within a sample of {rows:,}.") from None


def _encoded_bytes(columns: Columns, piece: Piece) -> int:
    """About what a row takes as cells and features."""
    head = replace(piece, rows=min(piece.rows, HEAD_ROWS)).read().drop(filter(None, [columns.id, columns.label]))
    levels = (column.n_unique() for column in head if column.dtype in (pl.String, pl.Categorical, pl.Enum))
    return piece.shard.row_bytes + np.float32().itemsize * sum(min(count, TEXT_FEATURES) for count in levels)


def _label_values(cluster: Cluster, pieces: list[Piece], columns: Columns) -> pl.DataFrame:
    """Each `label` in the shards, its `rows`, the `first` of them, and whether it is `real` or stands for no label."""
    found = pl.concat(cluster.map("Finding labels", partial(_count, columns), pieces))
    values = found.group_by("label", maintain_order=True).agg(pl.sum("rows"), pl.min("first"))
    options = columns.options
    codes = parse_labels(values["label"], no_label=options.no_label, from_text=True).codes
    declared = set(map(label_key, options.classes or ())) - set(map(label_key, options.no_label))
    return values.with_columns(real=(codes >= 0) | np.array([label_key(text) in declared for text in values["label"]]))


def _count(columns: Columns, piece: Piece) -> pl.DataFrame:
    rows = pl.DataFrame({"label": columns.labels(piece), "first": piece.numbers()})
    return rows.group_by("label", maintain_order=True).agg(pl.min("first"), rows=pl.len().cast(pl.Int64))


def _take(
    columns: Columns, real: pl.Series, named: pl.Series, task: tuple[Piece, np.ndarray]
) -> tuple[pl.Series, pl.Series, pl.DataFrame]:
    piece, drawn = task
    frame, numbers = piece.read(), piece.numbers()
    ids = columns.ids(piece, frame)
    wanted = ids.is_in(named.implode()) | columns.labels(piece).is_in(real.implode()).fill_null(False)
    wanted = wanted.scatter(drawn - piece.first, True)
    return numbers.filter(wanted), ids.filter(wanted), frame.filter(wanted)


def _labelled(frame: pl.DataFrame, ids: pl.Series, columns: Columns, store_at: Path) -> Dataset:
    """The sample holds every row that any label is for, so labels are gathered as on one machine."""
    options, source = columns.options, columns.folder.name
    notes: list[str] = []
    if options.labels and not columns.id and UNNAMED.fullmatch(frame.columns[0]):
        refuse_two_numberings(frame.to_series(), ids, options, source)
    own = given_labels(frame, columns.label, source, notes) if columns.label else None
    identity = identity_of(ids, frame, None, columns.id, columns.label)
    labels, _ = with_stores(gather_labels(ids, own, options, source), store_at, identity, options)
    for path in stores(store_at, options) if columns.id is None else ():
        if lost := Store(path, identity).lost:
            raise InputError(
                f"The shards have no ids, and the rows {first_few(lost.values())} of {path} have moved or gone. Only "
                "one machine can find rows by their cells. Put the shards back as they were, or pass --store none."
            )
    if columns.label is None and not options.labels and (labels.codes < 0).all():
        raise InputError(
            f"{source} has no labels: none of its columns ({first_few(frame.columns)}) is named label. Name one with "
            "--label, or pass a file of labels with --labels."
        )
    dataset = columns.unlabelled(frame)
    return replace(dataset, ids=ids, labels=labels, notes=(*notes, *labels.notes, *dataset.notes))
