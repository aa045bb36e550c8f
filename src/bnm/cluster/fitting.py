"""Fits the model on the sample, unless the folder holds the one that these inputs gave."""

import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bnm import __version__
from bnm.api.arguments import whole_number
from bnm.api.graphs import Graph
from bnm.api.groups import checked_groups
from bnm.api.model import Model, load
from bnm.api.outputs import read_summary, write_run, write_summary
from bnm.api.reading import as_read
from bnm.api.running import run
from bnm.cluster.connection import Cluster
from bnm.cluster.sample import Sample, counted_in_sample
from bnm.cluster.shards import Shard
from bnm.cluster.workspace import Workspace, fingerprint
from bnm.encode import Encoded, EncodeOptions, Encoder, fit_encoder
from bnm.encode.inputs import read_input
from bnm.encode.options import TFIDF
from bnm.encode.roles import choose_roles
from bnm.errors import InputError
from bnm.graph.threads import blocks
from bnm.io.labels import classes_to_json
from bnm.io.models import MANIFEST
from bnm.io.options import ReadOptions
from bnm.io.runs import MODEL, SHEET

# Where a neural network encodes, the columns' scales and categories come from this many rows, encoded on the driver.
PILOT_ROWS = 5_000
# Rows that a worker encodes at a time: some seconds of text, or a minute of pictures.
TASK_ROWS = 2_000
REPORT = "report.html"


@dataclass(frozen=True)
class Fit:
    """The files of a run on the sample, which lie in `folder`."""

    folder: Path
    model: Model
    summary: dict[str, Any]
    report: str
    review: bytes | None


def model_digest(folder: Path) -> str:
    """The manifest names each array by its content, so it stands for the whole model."""
    return fingerprint((folder / MANIFEST).read_bytes())


def fit(
    cluster: Cluster,
    space: Workspace,
    shards: list[Shard],
    sample: Sample,
    reading: ReadOptions,
    encoding: dict[str, Any],
    settings: dict[str, Any],
) -> Fit:
    """`encoding` and `settings` are arguments of `run`."""
    labels, folder = sample.dataset.labels, space.work / "fit"
    inputs = fingerprint(
        __version__, [shard.digest for shard in shards], sample.numbers.tobytes(), labels.codes.tobytes(),
        classes_to_json(labels.classes), sample.dataset.notes, asdict(reading) | {"labels": None, "store": None},
        encoding | {"cache": None, "device": None}, settings,
    )  # fmt: skip
    for earlier in (space.out, folder):
        with suppress(InputError, OSError, KeyError):
            found = _read(earlier)
            record = found.summary["cluster"]
            if (record["inputs"], record["model"]) == (inputs, model_digest(earlier / MODEL)):
                return found

    data = sample.dataset
    encoding = encoding | {"text": data.text, "image": data.image, "use": data.use}
    with counted_in_sample(len(data), sample.total):
        graph = _encoded_on_workers(cluster, data.features, EncodeOptions(**encoding), settings)
        if graph is not None:
            graph = graph.weighed(labels.codes, checked_groups(data.groups, len(data), len(data)))
        result = run(
            data.features, data.labels, graph, ids=data.ids, groups=data.groups, earlier=space.out,
            progress=cluster.progress, **encoding, **settings,
        )  # fmt: skip
    result = as_read(result, data, reading.date_format)
    summary = result.summary()

    def record_inputs(staging: Path) -> None:
        drawn = {"rows": summary["rows"], "counts": summary["counts"]}
        record = {"inputs": inputs, "model": model_digest(staging / MODEL), "sample": drawn}
        suspects = [one | {"row": int(sample.numbers[one["row"]])} for one in summary["suspects"]]
        write_summary(summary | {"suspects": suspects, "cluster": record}, staging)

    shutil.rmtree(folder, ignore_errors=True)
    write_run(result, folder, summary, record_inputs)
    return _read(folder)


def _read(folder: Path) -> Fit:
    review = (folder / SHEET).read_bytes() if (folder / SHEET).exists() else None
    return Fit(folder, load(folder), read_summary(folder) or {}, (folder / REPORT).read_text("utf-8"), review)


def _encoded_on_workers(
    cluster: Cluster, rows: pl.DataFrame, options: EncodeOptions, settings: dict[str, Any]
) -> Graph | None:
    """The sample's graph, if its rows are many and need a network. Anything else is quicker to encode than to send."""
    if rows.height <= PILOT_ROWS:
        return None
    pilot = rows.sample(PILOT_ROWS, seed=0)
    roles = {use.role for use in choose_roles(read_input(pilot, "X"), options)}
    if "image" not in roles and ("text" not in roles or options.encoder == TFIDF):
        return None
    encoder, tried = fit_encoder(pilot, options, cluster.progress)
    tasks = [rows[block] for block in blocks(rows.height, TASK_ROWS)]
    parts = cluster.map("Encoding the sample", partial(_encode, encoder), tasks)
    vectors, usable = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    notes = tuple(f"In {PILOT_ROWS:,} rows of the sample: {note}" for note in tried.notes)
    encoded: Encoded = replace(tried, vectors=vectors, usable=usable, notes=notes)
    seed, k = settings["seed"], settings.get("k")
    return Graph(
        rows, encoder, encoded, seed, k=k and whole_number(k, "k", 1), progress=cluster.progress, device=options.device
    )


def _encode(encoder: Encoder, rows: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    encoded = encoder.encode(rows)
    return encoded.vectors, encoded.usable
