"""A Dask cluster as one thing that runs tasks, and its failures as errors that say what to do."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

from bnm.errors import InputError, install
from bnm.graph.threads import cores
from bnm.progress import Progress

LOCAL, LOOPBACK = "local", "127.0.0.1"
# Seconds to wait for the scheduler to answer, and for a cluster with no worker to gain one.
CONNECT_SECONDS, WORKER_SECONDS = 10, 120
# Seconds between looks at the tasks, and between counts of the workers.
POLL_SECONDS, COUNT_SECONDS = 0.02, 1
# A task uses every core in its heavy stages, so more local workers than this would only take more memory.
CORES_A_WORKER, FEWEST_WORKERS = 4, 2
# Workers must label as the driver would, and hash ids as each other do.
SAME_EVERYWHERE = ("bnm-labels", "polars")
RESUME = "Run the same command again: finished shards are kept."
# Ctrl-C reaches every process of a terminal. The driver ends its workers, so they need not each print a traceback.
# polars sets a handler of its own when it is imported.
LEAVE_CTRL_C = "import polars, signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"
SETTINGS = {
    # Dask serves its status pages even without a dashboard.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # The sample's texts travel with their tasks, which can then be repeated if a worker dies.
    "distributed.admin.large-graph-warning-threshold": "1GB",
}

_turn = threading.Lock()


@dataclass(frozen=True)
class Cluster:
    client: Any
    progress: Progress

    def start(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Futures of `function(item)`, whose values stay on the workers. They may be the items of later tasks."""
        return list(self.client.map(partial(_in_turn, function), items, pure=False)) if items else []

    def map(self, stage: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """`[function(item) for item in items]` on the workers. Dask repeats the tasks of a worker that dies."""
        waiting, counted = dict(enumerate(self.start(function, items))), time.monotonic()
        values: dict[int, Any] = {}
        try:
            while waiting:
                time.sleep(POLL_SECONDS)
                if done := [place for place, future in waiting.items() if future.status not in ("pending", "lost")]:
                    values.update(zip(done, self.client.gather([waiting.pop(place) for place in done]), strict=True))
                self.progress(stage, len(values), len(items))
                if waiting and time.monotonic() - counted > COUNT_SECONDS:
                    self.await_worker()
                    counted = time.monotonic()
        except Exception:
            if self.client.status == "running":
                self.client.cancel(list(waiting.values()))
            raise
        return [values[place] for place in range(len(items))]

    def everywhere(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """Each worker's value or error, by its address. One that dies meanwhile is left out."""
        answers = self.client.run(function, *arguments, on_error="return")
        return {worker: answer for worker, answer in answers.items() if not isinstance(answer, OSError)}

    def await_worker(self) -> None:
        since = time.monotonic()
        while self.client.status == "running" and not self.client.nthreads():
            if time.monotonic() - since > WORKER_SECONDS:
                raise InputError(
                    f"--scheduler: the cluster has had no worker for {WORKER_SECONDS} seconds. Start one with "
                    f"`dask worker {self.client.scheduler.address}`. {RESUME}"
                )
            self.progress("Waiting for a worker", 0, 1)
            time.sleep(COUNT_SECONDS)


def _in_turn(function: Callable[[Any], Any], item: Any) -> Any:
    """One task at a time in a process, so that its memory does not grow with the worker's threads."""
    with _turn:
        return function(item)


def require_dask() -> None:
    if find_spec("distributed") is None:
        raise InputError(f"--scheduler needs Dask. {install('dask')}")


@contextmanager
def connected(scheduler: Any, progress: Progress) -> Iterator[Cluster]:
    """`scheduler` is an address, "local", or a Dask client, which is left open."""
    import dask
    import distributed
    from distributed.comm import CommClosedError
    from distributed.utils import silence_logging_cmgr

    with dask.config.set(SETTINGS), ExitStack() as stack:
        # Dask would log a traceback for each failure that is reported here.
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
        if scheduler == LOCAL:
            scheduler = stack.enter_context(_local())
        client = scheduler if isinstance(scheduler, distributed.Client) else stack.enter_context(_client(scheduler))
        try:
            cluster = Cluster(client, progress)
            cluster.await_worker()
            _check_versions(cluster)
            yield cluster
        except distributed.KilledWorker:
            raise InputError(
                f"Several workers died on the same task, most likely for want of memory. Give each 3 GB. {RESUME}"
            ) from None
        except Exception as error:
            if client.status == "running" and not isinstance(error, CommClosedError | CancelledError):
                raise
            raise InputError(f"--scheduler: lost the connection to the scheduler. {RESUME}") from None


def _local() -> Any:
    from distributed import LocalCluster

    try:
        return LocalCluster(
            n_workers=max(FEWEST_WORKERS, cores() // CORES_A_WORKER),
            threads_per_worker=1,
            host=LOOPBACK,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},  # Else it takes port 8787 from a real one.
            memory_limit=0,
            preload=[LEAVE_CTRL_C],
            silence_logs=logging.CRITICAL,  # A task's error is reported once, by the driver.
        )
    except RuntimeError as error:
        raise InputError(
            f"The local workers did not start ({error}). They import the calling script, so put its work under "
            '`if __name__ == "__main__":`.'
        ) from error


def _client(address: Any) -> Any:
    from distributed import Client

    try:
        if not address:  # Dask would start a cluster of its own, open to the network.
            raise ValueError("it is empty")
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"--scheduler: cannot reach {address!r} ({error}). Pass the address that `dask scheduler` printed, such "
            "as tcp://10.0.0.5:8786, or local."
        ) from None


def _check_versions(cluster: Cluster) -> None:
    """It asks through the standard library, since a machine without BNM could not even load one of our functions."""
    for package in SAME_EVERYWHERE:
        found = cluster.everywhere(version, package)
        try:
            found["the scheduler"] = cluster.client.run_on_scheduler(version, package)
        except ModuleNotFoundError as error:
            found["the scheduler"] = error
        for machine, theirs in found.items():
            if theirs != version(package):
                raise InputError(
                    f"--scheduler: {machine} has {theirs if isinstance(theirs, str) else 'no'} {package}, and this "
                    f"machine has {version(package)}. Install the same on the scheduler and on every worker."
                )
