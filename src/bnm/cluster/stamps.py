"""Output shards say in their Parquet footer what they were made from, and what they hold."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from bnm.io.atomic import writing

FOOTER_KEY, FORMAT, VERSION = "bnm", "bnm-shard", 1
# Notes kept for a shard, and for a run. Most shards say the same.
NOTES = 5


@dataclass(frozen=True)
class Tally:
    counts: np.ndarray  # (statuses, classes) rows
    mass: np.ndarray  # (classes,) summed probabilities
    notes: tuple[str, ...] = ()

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.counts + other.counts, self.mass + other.mass, (*self.notes, *other.notes)[:NOTES])


def write_stamped(rows: pl.LazyFrame, path: Path, source: str, tally: Tally) -> None:
    """Streams the rows to `path`, whole or not at all. `source` is the fingerprint of all that they depend on."""
    totals = {"counts": tally.counts.tolist(), "mass": tally.mass.tolist(), "notes": tally.notes}
    stamp = json.dumps({"format": FORMAT, "version": VERSION, "source": source, **totals})
    with writing(path) as file:
        rows.sink_parquet(file, metadata={FOOTER_KEY: stamp})


def read_stamp(path: Path, source: str) -> Tally | None:
    """None unless the file is there, whole, and made from `source`."""
    with suppress(OSError, ValueError, KeyError, TypeError, pl.exceptions.PolarsError), path.open("rb") as file:
        stamp = json.loads(pl.read_parquet_metadata(file)[FOOTER_KEY])
        if (stamp["format"], stamp["version"], stamp["source"]) == (FORMAT, VERSION, source):
            return Tally(np.array(stamp["counts"]), np.array(stamp["mass"]), tuple(stamp["notes"]))
    return None
