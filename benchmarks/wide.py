"""Every feature through each interface, on awkward inputs of three sizes: `python -m benchmarks.wide DATA_FOLDER`.

Each input gets a process of its own. Commands start afresh, as a user's do; the other jobs are warm.
"""

import argparse
import contextlib
import http.client
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import polars as pl
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression

import bnm
from benchmarks.shapes import SHAPES, Input
from benchmarks.speed import BNM
from bnm.report.text import table

SIZES = (2_000, 20_000, 200_000)

Jobs = Iterator[tuple[str, Callable[[], object]]]


def functions(data: Input) -> Jobs:
    X, y = data.X, data.y
    result = bnm.run(X, y)
    graph, new = result._problem.graph, X[:1]
    yield "run", lambda: bnm.run(X, y)
    yield "run, graph built", lambda: bnm.run(None, y, graph)
    yield "run, classic", lambda: bnm.run(X, y, method="classic")
    yield "run, scores", lambda: bnm.run(None, y, graph, scores=result.proba)
    yield "run, student", lambda: bnm.run(None, y, graph, student=LogisticRegression(), rounds=1)
    yield "check", lambda: bnm.check(result)
    yield "evaluate", lambda: bnm.evaluate(X, y)
    yield "sweep", lambda: bnm.sweep(X, y)
    yield "suggest", lambda: bnm.suggest(result, n=10)
    yield "certify", lambda: bnm.certify(result, lambda rows: data.truth[rows])
    yield "report", lambda: result.report("report.html")
    yield "save", lambda: result.save("saved")
    yield "predict", lambda: result.model.predict(X)
    yield "predict one row", lambda: result.model.predict(new)
    yield "split", lambda: bnm.split(X, data.truth, fraction=0.1, val=0.1, test=0.2)


def estimator(data: Input) -> Jobs:
    model = bnm.BNMClassifier()
    yield "estimator fit", lambda: model.fit(data.X, data.y)
    yield "estimator predict_proba", lambda: model.predict_proba(data.X)


def commands(data: Input) -> Jobs:
    file = _write(data)
    lines = {
        "run": f"run {file} --labels labels.csv --out run",
        "run again": f"run {file} --labels labels.csv --out run",
        "predict": f"predict run {file} --out new.csv",
        "check": f"check {file} --labels labels.csv",
        "evaluate": f"evaluate {file} --labels labels.csv",
        "sweep": f"sweep {file} --labels labels.csv",
        "suggest": f"suggest {file} --labels labels.csv --out next.csv",
        "certify": f"certify run {file}",
        "split": f"split {file} --labels truth.csv --fraction 0.1 --out split",
        "audit": "audit split",
    }
    for name, line in lines.items():
        yield f"bnm {name}", lambda line=line: _command(line)


def page(data: Input) -> Jobs:
    command = [*BNM, "label", _write(data), "--labels", "labels.csv", "--no-open"]
    row, address = int(np.flatnonzero(data.y < 0)[0]), []

    def start() -> None:
        server = stack.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        )
        stack.callback(server.kill)
        address.append(urlsplit(next(line.split()[1] for line in server.stdout if line.startswith("Open "))))

    def answer() -> None:
        body = {"tab": "t", "row": row, "label": str(data.truth[row]), "audit": False, "was": None}
        connection = http.client.HTTPConnection(address[0].netloc)
        connection.request("POST", f"{address[0].path}call/answer", json.dumps(body))
        if (reply := connection.getresponse()).status != 200:
            raise RuntimeError(reply.read())

    with contextlib.ExitStack() as stack:
        yield "page opens", start
        yield "page takes an answer", answer


INTERFACES = {interface.__name__: interface for interface in (functions, estimator, commands, page)}


def _write(data: Input) -> str:
    for name, rows in (("labels", data.labelled), ("truth", np.arange(len(data.truth)))):
        pl.DataFrame({"id": rows, "label": data.truth[rows]}).write_csv(f"{name}.csv")
    if isinstance(data.X, pl.DataFrame):
        data.X.write_csv(file := "data.csv")
    elif sp.issparse(data.X):
        sp.save_npz(file := "data.npz", data.X, compressed=False)
    else:
        np.save(file := "data.npy", data.X)
    return file


def _command(line: str) -> None:
    done = subprocess.run([*BNM, *line.split()], capture_output=True, text=True)
    # 1 is a grave finding, which is an answer.
    if done.returncode not in (0, 1) or "Traceback" in done.stderr:
        raise RuntimeError(done.stderr)


def measure(folder: Path, shape: str, rows: int, interfaces: list[str], skipped: list[str], cpu: bool) -> dict:
    """Seconds by job."""
    data, seconds = SHAPES[shape](folder, rows), {}
    clock = (lambda: sum(os.times()[:4])) if cpu else time.perf_counter
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for interface in interfaces:
            for name, job in INTERFACES[interface](data):
                if name not in skipped:
                    start = clock()
                    job()
                    seconds[name] = clock() - start
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds sets/ and text/")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--rows", type=int, nargs="+", default=SIZES)
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument("--skip", nargs="+", default=[], metavar="JOB")
    parser.add_argument("--cpu", action="store_true", help="processor time, for a machine that is busy")
    options = parser.parse_args()
    for shape in options.shapes:
        columns = []
        for rows in options.rows:
            with ProcessPoolExecutor(1) as process:
                job = options.folder.resolve(), shape, rows, options.interfaces, options.skip, options.cpu
                columns.append(process.submit(measure, *job).result())
        lines = [(name, *(f"{column[name]:.3f}" for column in columns)) for name in columns[0]]
        print(table((shape, *(f"{rows:,}" for rows in options.rows)), lines), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
