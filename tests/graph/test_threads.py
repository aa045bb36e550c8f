import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from bnm.graph import threads
from bnm.graph.threads import blocks, cores, in_parallel

# Seconds after which a test that waits for another thread or process gives up.
PATIENCE = 60


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 2)


def blas_threads(_=None):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_blocks_cover_the_range_once():
    assert blocks(7, 3) == [slice(0, 3), slice(3, 6), slice(6, 7)]
    assert blocks(0, 3) == []


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_cores_respect_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize("n", [0, 1, 1000])
def test_results_keep_their_order(two_cores, n):
    assert in_parallel(str, iter(range(n))) == [str(item) for item in range(n)]


def test_items_run_at_the_same_time_with_the_callers_errstate(two_cores):
    barrier = threading.Barrier(2, timeout=PATIENCE)
    with np.errstate(over="raise"):
        assert in_parallel(lambda _: (barrier.wait(), np.geterr()["over"])[1], range(2)) == ["raise"] * 2


def test_a_nested_call_stays_on_its_thread(two_cores):
    def outer(_):
        return set(in_parallel(lambda _: threading.get_ident(), range(50))) == {threading.get_ident()}

    assert all(in_parallel(outer, range(8)))


def test_blas_has_one_thread_inside_and_is_restored_after_concurrent_callers(two_cores):
    in_parallel(str, [0])
    before = blas_threads()
    with ThreadPoolExecutor(4) as callers:
        inside = list(callers.map(lambda _: in_parallel(blas_threads, range(3)), range(8)))
    assert all(counts <= {1} for caller in inside for counts in caller)
    assert blas_threads() == before


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("in_caller", [True, False])
def test_an_error_on_any_thread_is_raised_and_stops_the_rest(two_cores, error, in_caller):
    caller, barrier, started = threading.get_ident(), threading.Barrier(2, timeout=PATIENCE), []

    def work(item):
        started.append(item)
        if item < 2:
            barrier.wait()
        if (threading.get_ident() == caller) == in_caller:
            raise error
        threading.Event().wait(0.01)

    with pytest.raises(error):
        in_parallel(work, range(1000))
    assert len(started) < 1000


def test_reports_rise_and_come_from_the_caller(two_cores):
    reports = []
    in_parallel(str, range(100), lambda done, total: reports.append((done, total, threading.get_ident())))
    assert reports == sorted(reports)
    assert all(report[1:] == (100, threading.get_ident()) for report in reports)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_gets_threads_of_its_own(two_cores):
    def meet():
        barrier = threading.Barrier(2, timeout=PATIENCE)
        in_parallel(lambda _: barrier.wait(), range(2))

    meet()
    child = multiprocessing.get_context("fork").Process(target=meet)
    child.start()
    child.join()
    assert child.exitcode == 0
