"""Speed, with the peers beside us in one run: `python -m benchmarks.speed DATA_FOLDER`."""

import argparse
import csv
import os
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

import bnm
from benchmarks import search
from benchmarks.large_inputs import grow
from benchmarks.protocols import fresh_draw, load_sets, reveal
from bnm.report.text import table

PARTS = ("search", "run", "calls")
LABELS_PER_CLASS = 4
BNM = [sys.executable, "-m", "bnm"]
ROOT = Path(__file__).parent.parent


def timed(command: list[str], **environment: str) -> tuple[float, float]:
    """A command's seconds, and its peak memory in GB."""
    start = time.perf_counter()
    child = subprocess.Popen(
        command, cwd=ROOT, env=os.environ | environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def write_input(folder: str, rows: int, scratch: Path) -> None:
    X, y = grow(folder, rows)
    np.save(scratch / "X.npy", X), np.save(scratch / "y.npy", y)
    for seed, name in enumerate(("labels.csv", "more.csv")):
        given = fresh_draw(y, LABELS_PER_CLASS, np.random.default_rng(seed))
        (scratch / name).write_text("id,label\n" + "".join(f"{row},{y[row]}\n" for row in given))


def whole_runs(folder: Path, rows: int, repeats: int) -> str:
    """File to file, each in a fresh process, in turns."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        # In a process of its own, since a child's peak memory starts from its parent's.
        code = f"from benchmarks.speed import *; write_input({str(folder.resolve())!r}, {rows}, Path({name!r}))"
        timed([sys.executable, "-c", code])
        X, labels, y = str(scratch / "X.npy"), str(scratch / "labels.csv"), np.load(scratch / "y.npy")
        commands = {
            "bnm run": (
                [*BNM, "run", X, "--labels", labels, "--out", f"{name}/run"],
                "run/predictions.csv",
            ),
            "PCA, faiss, Poisson": (
                [sys.executable, "-m", "benchmarks.stack", X, labels, f"{name}/stack.csv"],
                "stack.csv",
            ),
        }
        first = timed(commands["bnm run"][0], NUMBA_CACHE_DIR=f"{name}/compiled")[0]
        again = [*commands["bnm run"][0], "--labels", f"{name}/more.csv"]
        commands["bnm run, 80 more labels"] = again, "run/predictions.csv"
        figures = {method: [] for method in commands}
        for _ in range(repeats):
            shutil.rmtree(scratch / "run")
            for method, (command, output) in commands.items():
                seconds, memory = timed(command, NUMBA_CACHE_DIR=f"{name}/compiled")
                # A line at a time, since a child's peak memory starts from its parent's.
                with (scratch / output).open() as file:
                    right = sum(int(row["label"]) == truth for row, truth in zip(csv.DictReader(file), y, strict=True))
                figures[method].append((seconds, memory, 100 * right / rows))
        lines = [(method, *(f"{value:.2f}" for value in np.median(some, axis=0))) for method, some in figures.items()]
        predicting = timed([*BNM, "predict", f"{name}/run", X, "--out", f"{name}/new.csv"])
        lines.append(("bnm predict", *(f"{value:.2f}" for value in predicting), ""))
    return table(
        (f"{rows:,} x 384", "seconds", "peak GB", "accuracy"), [*lines, ("bnm run, first ever", f"{first:.2f}", "", "")]
    )


def calls(folder: Path) -> str:
    """Each call's cost on 10,000 rows with 80 labels, warm."""
    data = next(load_sets(folder, ["stackoverflow"]))
    X, y = data.X, reveal(data.X, data.y, data.draws[4][0]).given
    result, new = bnm.run(X, y), grow(folder, 100_000)[0]
    with tempfile.TemporaryDirectory() as scratch:
        jobs = {
            "run": lambda: bnm.run(X, y),
            "check": lambda: bnm.check(X, y),
            "evaluate": lambda: bnm.evaluate(X, y),
            "sweep": lambda: bnm.sweep(X, y),
            "report": lambda: result.report(f"{scratch}/report.html"),
            "predict 100,000 rows": lambda: result.model.predict(new),
            "predict one row": lambda: result.model.predict(new[:1]),
            "bnm --help": lambda: timed([*BNM, "--help"]),
        }
        seconds = {name: np.median(timeit.repeat(job, number=1, repeat=3)) for name, job in jobs.items()}
    return table(
        ("call", "seconds", "runs"),
        [(name, f"{value:.3f}", f"{value / seconds['run']:.1f}") for name, value in seconds.items()],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds sets/NAME.npz")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--fashion", type=Path, help="the folder of Fashion-MNIST's files")
    options = parser.parse_args()
    for rows in options.rows if "run" in options.parts else ():
        print(whole_runs(options.folder, rows, options.repeats), end="\n\n", flush=True)
    if "calls" in options.parts:
        print(calls(options.folder), end="\n\n", flush=True)
    if "search" in options.parts:
        print(search.table(search.run(options.folder, options.fashion)))


if __name__ == "__main__":
    main()
