"""`run_shards` and `predict_shards`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bnm.api.arguments import whole_number
from bnm.api.model import Model, load
from bnm.api.outputs import OPTIONAL, write_summary
from bnm.api.reading import read_alike
from bnm.cluster import totals
from bnm.cluster.columns import Columns
from bnm.cluster.connection import LOCAL, Cluster, connected, require_dask
from bnm.cluster.fitting import REPORT, fit, model_digest
from bnm.cluster.ids import refuse_repeats
from bnm.cluster.labelling import PREDICTIONS, VIEWS, Job, Labelled, label_shards
from bnm.cluster.sample import draw
from bnm.cluster.shards import Shard, parquet_paths, survey
from bnm.cluster.workspace import Workspace, link, require_shared, working_in
from bnm.errors import InputError
from bnm.io.options import ReadOptions
from bnm.io.runs import MODEL, SHEET, check_out, replacing_run
from bnm.io.tables import file_format
from bnm.progress import Progress, silent

# The arguments of `run` that the saved model carries to every row, and those that say how rows are encoded.
SETTINGS = ("seed", "precision", "priors", "min_confidence", "min_margin", "min_stability", "k")
ENCODING = ("encoder", "image_encoder", "cache", "device")
# The others, each with its flag and why it needs one machine.
COMPARES = "it ranks all rows against each other, and a worker sees only some"
REFITS = "its rounds relabel only the rows that are fitted, which here are a sample"
ONE_MACHINE = {
    "cap": ("--cap", COMPARES),
    "selection": ("--selection", COMPARES),
    "rounds": ("--rounds", REFITS),
    "method": ("--method", REFITS),
    "student": ("student=", REFITS),
    "scores": ("--scores", "the scores of all rows would be held in one process"),
    "beside": ("--beside", "outputs hold only predictions, in the order of their shard's rows"),
    "score_test": ("--score-test", "shards have no test set"),
}


@dataclass(frozen=True)
class ShardRun:
    """What a run on shards wrote."""

    summary: dict[str, Any]
    """What `summary.json` holds."""
    files: tuple[Path, ...]
    """Each shard's predictions, in order."""
    skipped: int
    """The shards whose outputs an earlier run had finished."""

    def scan(self) -> pl.LazyFrame:
        """The id, label, confidence and status of every row, in order, read only when collected."""
        return pl.scan_parquet(list(self.files), glob=False, hive_partitioning=False)


def run_shards(
    folder: str | Path,
    out: str | Path,
    scheduler: Any = LOCAL,
    *,
    sample: int | None = None,
    progress: Progress = silent,
    **options: Any,
) -> ShardRun:
    """Label every row of a folder of Parquet shards on Dask, and write the run folder `out`.

    scheduler: an address, a Dask client, or "local" for workers on this machine.
    sample: rows drawn at random, on which the model is fitted together with every labelled row.
    options: the flags of `bnm run`, such as `labels`, `id`, `label`, `text`, `use`, `encoder`, `device`, `precision`,
        `priors`, `min_confidence`, `k` and `seed`.
    """
    settings, encoding, reading = _sorted({"seed": 0} | options, SETTINGS, ENCODING)
    seed, sample = (
        whole_number(settings["seed"], "seed", 0),
        sample if sample is None else whole_number(sample, "sample", 1),
    )
    with _surveyed(Path(folder), Path(out), scheduler, reading, [], progress) as (cluster, space, shards, columns):
        drawn = draw(
            cluster, [piece for shard in shards for piece in shard.pieces()], columns, Path(folder), sample, seed
        )
        fitted = fit(cluster, space, shards, drawn, reading, encoding, settings)
        columns = replace(columns, options=replace(reading, **read_alike(fitted.model, reading.date_format)))
        job = _job(space, columns, fitted.folder / MODEL, encoding, fitted.summary["cluster"]["model"])
        done = label_shards(cluster, job, fitted.model, shards, drawn.given)
        summary = totals.summary_of_run(fitted.summary, done.tally, len(shards))
        with _publishing(space, done, summary) as staging:
            fitted.model.save(staging / MODEL)
            (staging / REPORT).write_text(totals.report_on_all(fitted.report, summary), "utf-8")
            if fitted.review is not None:
                (staging / SHEET).write_bytes(fitted.review)
    return ShardRun(summary, tuple(Path(out, PREDICTIONS, shard.path.name) for shard in shards), done.skipped)


def predict_shards(
    model: Model | str | Path,
    folder: str | Path,
    out: str | Path,
    scheduler: Any = LOCAL,
    *,
    progress: Progress = silent,
    **options: Any,
) -> ShardRun:
    """Label a folder of Parquet shards on Dask with a model, or a run folder's, and write the folder `out`.

    options: the flags of `bnm predict`: `id`, `decimal`, `date_format`, `cache` and `device`.
    """
    _, encoding, reading = _sorted(options, (), ("cache", "device"))
    if reading.labels:
        raise InputError("Predictions take no labels. Leave them out, or pass them to run_shards.")
    inputs, model = ([], model) if isinstance(model, Model) else ([Path(model)], load(model))
    if model.labeller.needs_scores:
        raise InputError("This model corrects another model's scores, which --scheduler cannot take. Leave it out.")
    if Path(out, MODEL).exists():
        raise InputError(f"--out: {out} holds a run, which the predictions would replace. Choose another folder.")
    reading = replace(reading, **read_alike(model, reading.date_format))
    with _surveyed(Path(folder), Path(out), scheduler, reading, inputs, progress) as (cluster, space, shards, columns):
        # The workers get a copy, since they may not see the original, and it may change.
        model.save(space.work / MODEL)
        job = _job(space, columns, space.work / MODEL, encoding)
        done = label_shards(cluster, job, model, shards, lambda first, rows: (np.empty(0, int), np.empty(0, int)))
        summary = totals.summary_of_predictions(done.tally, len(shards), job.digest)
        with _publishing(space, done, summary):
            pass
    return ShardRun(summary, tuple(Path(out, PREDICTIONS, shard.path.name) for shard in shards), done.skipped)


def _sorted(
    options: dict[str, Any], settings: Iterable[str], encoding: Iterable[str]
) -> tuple[dict[str, Any], dict[str, Any], ReadOptions]:
    """The options that are set, by the stage that takes them."""
    rest = {name: value for name, value in options.items() if value is not None}
    for name, (flag, reason) in ONE_MACHINE.items():
        value = rest.pop(name, False)
        if value is not False and not (name == "method" and value == "auto"):
            raise InputError(f"{flag} does not work with --scheduler: {reason}. Leave out one of the two.")
    first, second = ({name: rest.pop(name) for name in names if name in rest} for names in (settings, encoding))
    if unknown := sorted(set(rest) - set(ReadOptions.__dataclass_fields__)):
        raise TypeError(f"Unexpected keyword argument {unknown[0]!r}.")
    return first, second, ReadOptions(**rest)


@contextmanager
def _surveyed(
    folder: Path, out: Path, scheduler: Any, reading: ReadOptions, inputs: list[Path], progress: Progress
) -> Iterator[tuple[Cluster, Workspace, list[Shard], Columns]]:
    """What can be refused without a cluster is refused first."""
    require_dask()
    paths = parquet_paths(folder, reading.labels)
    if file_format(out) and not out.is_dir():
        raise InputError(f"--out: with --scheduler, each shard gets a file of its own. Name a folder, not {out}.")
    check_out(out, [folder, *reading.labels, *inputs], [*VIEWS, *OPTIONAL])
    with connected(scheduler, progress) as cluster, working_in(out) as space:
        require_shared(cluster, space, paths)
        shards = survey(cluster, paths, reading)
        columns = Columns.of(shards, reading)
        refuse_repeats(cluster, [piece for shard in shards for piece in shard.pieces()], columns)
        yield cluster, space, shards, columns


def _job(space: Workspace, columns: Columns, model: Path, encoding: dict[str, Any], fitted: str | None = None) -> Job:
    """`fitted` is the model's digest, if it was fitted on these shards."""
    digest = fitted or model_digest(model)
    return Job(space, columns, model, digest, encoding.get("cache", True), encoding.get("device"), bool(fitted))


@contextmanager
def _publishing(space: Workspace, done: Labelled, summary: dict[str, Any]) -> Iterator[Path]:
    with replacing_run(space.out) as staging:
        for name, path in done.files.items():
            link(path, staging / name)
        write_summary(summary, staging)
        yield staging
