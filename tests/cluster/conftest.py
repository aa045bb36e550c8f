"""A real scheduler with two worker processes, on this machine alone, and small folders of shards."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from synthetic import blobs, few


@pytest.fixture(scope="package")
def dask(tmp_path_factory):
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    contact = str(tmp_path_factory.mktemp("dask") / "scheduler.json")
    common = [
        "--scheduler-file",
        contact,
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    roles = [["scheduler", "--port", "0"], ["worker", "--no-nanny"], ["worker", "--no-nanny"]]
    processes = [subprocess.Popen([sys.executable, "-m", "dask", *role, *common]) for role in roles]
    try:
        with distributed.Client(scheduler_file=contact, set_as_default=False, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            yield SimpleNamespace(client=client, address=client.scheduler.address, workers=processes[1:])
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="session")
def data():
    """900 shuffled rows in three classes, with 18 labels, and the truth."""
    X, y = blobs(rows=300, apart=5)
    order, names = np.random.default_rng(0).permutation(len(y)), np.array(["cat", "dog", "emu", None], object)
    columns = {"id": [f"{row:05}" for row in range(len(y))], "label": names[few(y[order], 6)].tolist()}
    frame = pl.DataFrame(columns | {f"x{axis}": values for axis, values in enumerate(X[order].T)})
    return SimpleNamespace(frame=frame, truth=names[y[order]])


@pytest.fixture
def shard(tmp_path, monkeypatch):
    """A function that writes a frame into the folder `shards` of the working directory, 300 rows to a file."""
    monkeypatch.chdir(tmp_path)

    def write(frame, folder="shards"):
        (tmp_path / folder).mkdir(exist_ok=True)
        # In the order of their numbers, not of their letters.
        for number, part in zip((1, 2, 10), frame.iter_slices(300), strict=False):
            part.write_parquet(tmp_path / folder / f"part-{number}.parquet")
        return tmp_path / folder

    return write
