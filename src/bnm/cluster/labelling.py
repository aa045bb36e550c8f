"""Workers label the shards piece by piece, and join each shard's pieces into its outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import polars as pl

from bnm import __version__
from bnm.api.model import Model, load
from bnm.api.outputs import COLUMNS
from bnm.api.prediction import STATUSES, class_column
from bnm.cluster.columns import Columns
from bnm.cluster.connection import Cluster
from bnm.cluster.fitting import model_digest
from bnm.cluster.shards import Piece, Shard
from bnm.cluster.stamps import Tally, read_stamp, write_stamped
from bnm.cluster.workspace import Workspace, fingerprint, link
from bnm.errors import InputError

PREDICTIONS, PSEUDO_LABELS = "predictions", "pseudo_labels"
FIGURES = ("confidence", "weight", "margin", "stability")
VIEWS: dict[str, Callable[[pl.LazyFrame], pl.LazyFrame]] = {
    PREDICTIONS: lambda rows: rows.select(COLUMNS),
    PSEUDO_LABELS: lambda rows: rows.filter(status="accepted").select("id", "label", *FIGURES),
}
# The labelled rows among some rows, and their classes' codes.
Given = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Job:
    """What every task of a run shares."""

    space: Workspace
    columns: Columns
    model: Path
    digest: str  # of the model
    cache: bool | str | Path
    device: str | None
    fitted_on_these: bool

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(VIEWS) if self.fitted_on_these else (PREDICTIONS,)

    def source(self, shard: Shard, given: Given) -> str:
        """The fingerprint of all that a shard's outputs depend on."""
        options = self.columns.options
        return fingerprint(
            __version__, self.digest, self.outputs, shard.path.name, shard.digest, shard.schema,
            self.columns.id or shard.first, options.decimal, options.date_format, *(part.tobytes() for part in given),
        )  # fmt: skip

    def path(self, source: str, name: object) -> Path:
        return self.space.work / source / f"{name}.parquet"


@dataclass(frozen=True)
class Labelled:
    files: dict[str, Path]  # in the workspace, by their names in the run folder
    tally: Tally
    skipped: int


def label_shards(
    cluster: Cluster, job: Job, model: Model, shards: list[Shard], given: Callable[[int, int], Given]
) -> Labelled:
    """`given(first, rows)` is as `Sample.given`. Finished shards, and finished pieces of others, are kept."""
    sources = [job.source(shard, given(shard.first, shard.rows)) for shard in shards]
    row_bytes = np.float32().itemsize * max(model.encoder.width if model.encoder else 0, len(model.classes))
    tallies, pieces = {}, {}
    for shard, source in zip(shards, sources, strict=True):
        if tally := _finished(job, shard, source):
            tallies[source] = tally
        else:
            pieces[source] = shard.pieces(row_bytes)
    tasks = [(source, piece, given(piece.first, piece.rows)) for source, some in pieces.items() for piece in some]
    cluster.map("Labelling shards", partial(_label, job), tasks)
    joined = cluster.map("Writing shards", partial(_join, job), list(pieces.items()))
    skipped, tallies = len(tallies), tallies | dict(zip(pieces, joined, strict=True))
    files = {
        f"{name}/{shard.path.name}": job.path(source, name)
        for shard, source in zip(shards, sources, strict=True)
        for name in job.outputs
    }
    return Labelled(files, sum((tallies[source] for source in sources), _no_rows(model)), skipped)


def _finished(job: Job, shard: Shard, source: str) -> Tally | None:
    """The tally of a shard whose outputs an earlier run made, whether that run ended or not."""
    for name in job.outputs:
        if read_stamp(published := job.space.out / name / shard.path.name, source):
            link(published, job.path(source, name))
    stamps = [read_stamp(job.path(source, name), source) for name in job.outputs]
    return stamps[0] if all(stamps) else None


def _label(job: Job, task: tuple[str, Piece, Given]) -> None:
    source, piece, (rows, codes) = task
    if read_stamp(path := _piece_path(job, source, piece), source):
        return
    job.space.require()
    model, frame = _model(job), piece.read()
    ids = job.columns.ids(piece, frame)
    with piece.named_in_errors():
        data = job.columns.unlabelled(frame)
        found = model.predict(data.features, ids=ids)

    values, table = class_column(model.classes), found.table()
    table = table.with_columns(
        table["label"].scatter(rows, values.gather(codes)),
        table["status"].scatter(rows, "given"),
        *(table[name].scatter(rows, 1.0) for name in FIGURES),
    )
    tally = _no_rows(model)
    status = table["status"].cast(pl.Enum(STATUSES.tolist())).to_physical().to_numpy()
    guess = found.proba.argmax(axis=1)
    guess[rows] = codes
    np.add.at(tally.counts, (status, guess), 1)
    mass = found.proba.sum(axis=0, dtype=np.float64) - found.proba[rows].sum(axis=0, dtype=np.float64)
    mass += np.bincount(codes, minlength=len(values))
    # Shards may be sorted by class or time, so one that differs from the whole is no sign of drift in a run.
    notes = [note for note in found.notes if not (job.fitted_on_these and note == str(found.drift))]
    job.space.require()
    write_stamped(table.lazy(), path, source, Tally(tally.counts, mass, tuple(f"{piece}: {note}" for note in notes)))


def _join(job: Job, task: tuple[str, list[Piece]]) -> Tally:
    source, pieces = task
    job.space.require()
    model, paths = _model(job), [_piece_path(job, source, piece) for piece in pieces]
    tally = _no_rows(model)
    for path in paths:
        if (stamp := read_stamp(path, source)) is None:
            raise InputError(f"A worker cannot read {path}, which another wrote. Check the file system, and run again.")
        tally += stamp
    if paths:
        rows = pl.scan_parquet(paths, glob=False, hive_partitioning=False)
    else:
        schema = dict.fromkeys(("id", "status"), pl.String) | dict.fromkeys(FIGURES, pl.Float64)
        rows = pl.DataFrame(schema=schema).with_columns(label=class_column(model.classes).clear()).lazy()
    for name in job.outputs:
        write_stamped(VIEWS[name](rows), job.path(source, name), source, tally)
    return tally


def _piece_path(job: Job, source: str, piece: Piece) -> Path:
    return job.path(source, f"{piece.start}+{piece.rows}")


def _no_rows(model: Model) -> Tally:
    return Tally(np.zeros((len(STATUSES), len(model.classes)), np.int64), np.zeros(len(model.classes)))


def _model(job: Job) -> Model:
    return _loaded(job.space, job.model, job.digest, job.cache, job.device)


@lru_cache(maxsize=1)
def _loaded(space: Workspace, folder: Path, digest: str, cache: bool | str | Path, device: str | None) -> Model:
    """Once in each process for each run, which `space` tells apart."""
    model = load(folder, cache, device)
    if model_digest(folder) != digest:
        raise InputError(f"Another run replaced the model in {folder} during this one. Run again.")
    return model
