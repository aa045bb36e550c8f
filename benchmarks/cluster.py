"""Time, memory and accuracy through Dask: `python -m benchmarks.cluster DATA_FOLDER --rows 1000000 --one-machine`."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.large_inputs import grow
from benchmarks.protocols import fresh_draw
from benchmarks.speed import LABELS_PER_CLASS, timed
from bnm.graph.threads import blocks
from bnm.report.text import table

COLUMNS, WORKERS = 64, 2
# Rows grown at a time. The first ones give the principal axes.
GROWN = 250_000


def write_shards(data: Path, scratch: Path, rows: int, shards: int, group_rows: int | None) -> None:
    """Shards with text ids and a column for each principal axis, a file of labels, and the truth."""
    X, y, axes = np.empty((COLUMNS, rows), np.float32), np.empty(rows, np.int8), None
    for seed, block in enumerate(blocks(rows, GROWN)):
        wide, y[block] = grow(data, block.stop - block.start, seed)
        axes = np.linalg.eigh(np.cov(wide.T))[1][:, -COLUMNS:].astype(np.float32) if axes is None else axes
        X[:, block] = (wide @ axes).T
    ids = "row-" + pl.int_range(rows, eager=True).cast(pl.String)
    frame = pl.DataFrame({"id": ids} | {f"x{axis}": values for axis, values in enumerate(X)})
    (scratch / "shards").mkdir()
    for number, shard in enumerate(frame.iter_slices(-(-rows // shards))):
        shard.write_parquet(scratch / "shards" / f"part-{number:05}.parquet", row_group_size=group_rows)
    given = fresh_draw(y, LABELS_PER_CLASS, np.random.default_rng(0))
    pl.DataFrame({"id": ids.gather(given), "label": y[given]}).write_csv(scratch / "labels.csv")
    np.save(scratch / "y.npy", y)


def start(*arguments: str) -> subprocess.Popen:
    command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    return subprocess.Popen([*command, "--dashboard-address", "127.0.0.1:0"], stderr=subprocess.DEVNULL)


def stop(process: subprocess.Popen) -> float:
    """Its peak resident memory in GB."""
    process.kill()
    return os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e9


def on_dask(command: list[str], scratch: Path) -> tuple[tuple[float, float], tuple[float, float], dict[str, float]]:
    """Seconds and the driver's GB for a run and its rerun, and the other processes' GB."""
    contact = scratch / "scheduler.json"
    processes = {"scheduler": start("scheduler", "--port", "0", "--scheduler-file", str(contact))}
    for number in range(WORKERS):
        processes[f"worker {number + 1}"] = start("worker", "--scheduler-file", str(contact), "--no-nanny")
    try:
        while processes["scheduler"].poll() is None and not (contact.exists() and contact.stat().st_size):
            time.sleep(0.1)
        command = [*command, "--scheduler", json.loads(contact.read_text())["address"]]
        first, again = timed(command), timed(command)
    finally:
        peaks = {name: stop(process) for name, process in processes.items()}
    return first, again, peaks


def scored(predictions: pl.LazyFrame, scratch: Path) -> tuple[str, ...]:
    rows = predictions.select("label", accepted=pl.col("status") == "accepted").collect()
    right, accepted = rows["label"].to_numpy() == np.load(scratch / "y.npy"), rows["accepted"].to_numpy()
    return f"{right.mean():.2%}", f"{accepted.mean():.1%}", f"{right[accepted].mean():.1%}" if accepted.any() else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds sets/stackoverflow.npz")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--shards", type=int, default=10)
    parser.add_argument("--group-rows", type=int, help="rows in a Parquet row group")
    parser.add_argument("--one-machine", action="store_true", help="also run without --scheduler")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        # In a process of its own, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(
                write_shards, options.folder, scratch, options.rows, options.shards, options.group_rows
            ).result()
        command = [sys.executable, "-m", "bnm", "run", f"{name}/shards", "--labels", f"{name}/labels.csv", "--out"]
        first, again, peaks = on_dask([*command, f"{name}/dask"], scratch)
        runs = {"driver": (first, pl.scan_parquet(scratch / "dask" / "predictions")), "driver, rerun": (again, None)}
        if options.one_machine:
            runs["one machine"] = (timed([*command, f"{name}/one"]), pl.scan_csv(scratch / "one" / "predictions.csv"))
        lines = [(process, "", f"{peak:.2f}", "", "", "") for process, peak in peaks.items()]
        for process, ((seconds, peak), predictions) in runs.items():
            figures = ("",) * 3 if predictions is None else scored(predictions, scratch)
            lines.append((process, f"{seconds:.1f}", f"{peak:.2f}", *figures))
    print(
        table((f"{options.rows:,} x {COLUMNS}", "seconds", "peak GB", "accuracy", "accepted", "of them right"), lines)
    )


if __name__ == "__main__":
    main()
