"""`bnm run` and `bnm predict` with `--scheduler`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import bnm
from bnm.cli.data import DataFlags, ModelFlags
from bnm.cli.terminal import progress_bars, say

if TYPE_CHECKING:
    from bnm.cluster.running import ShardRun

Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Work on a folder of Parquet shards with this Dask scheduler, or local.")
]
SampleRows = Annotated[
    int | None, Option(metavar="N", help="With --scheduler: random rows to fit on, beside the labelled ones.")
]


def run(data: Path, out: Path, scheduler: str, flags: DataFlags, settings: dict[str, Any]) -> None:
    from bnm.report.text import run_text, wrapped

    options: dict[str, Any] = _options(flags) | {"encoder": flags.encoder, "image_encoder": flags.image_encoder}
    with progress_bars() as progress:
        done = bnm.run_shards(data, out, scheduler, progress=progress, **options, **settings)
    scope = (
        "The counts and shares cover all rows. The estimate, findings and notes cover the "
        f"{done.summary['cluster']['sample']['rows']:,} that the model was fitted on."
    )
    say("\n".join([run_text(done.summary), "", wrapped(scope), *_closing(done, out)]))


def predict(model: Path, data: Path, out: Path, scheduler: str, flags: ModelFlags, settings: dict[str, Any]) -> None:
    with progress_bars() as progress:
        done = bnm.predict_shards(model, data, out, scheduler, progress=progress, **_options(flags), **settings)
    say("\n".join([counts_text(done.summary["counts"]), *_closing(done, out)]))


def counts_text(counts: dict[str, int]) -> str:
    """Of new rows, by status."""
    parts = ", ".join(f"{count:,} {status}" for status, count in counts.items() if status != "given")
    return f"{sum(counts.values()):,} rows: {parts}."


def _options(flags: ModelFlags) -> dict[str, Any]:
    return asdict(flags.options()) | {"cache": flags.cache, "device": flags.device}


def _closing(done: "ShardRun", out: Path) -> list[str]:
    kept = f", of which {done.skipped:,} were already finished" if done.skipped else ""
    return [*done.summary["cluster"]["notes"], f"Wrote {out}: {len(done.files):,} shards{kept}."]
