"""One thread pool for all the heavy stages. NumPy, BLAS and our kernels release the GIL, so threads use every core."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

_nested = ContextVar("nested", default=False)


def cores() -> int:
    """How many cores this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def blocks(n: int, size: int) -> list[slice]:
    """Slices that cut `range(n)` into runs of `size`; the last may be shorter."""
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


def in_parallel(
    function: Callable[[Item], Result], items: Iterable[Item], report: Callable[[int, int], None] | None = None
) -> list[Result]:
    """`[function(item) for item in items]` on every core, with BLAS held to one thread.

    BLAS is held even for one item or one core, so that rounding never depends on the number of threads. A call from
    inside `function` runs serially; calls from other threads wait their turn, so `function` must not wait for one.
    After an error or Ctrl-C, running items finish and no other starts.
    `report(done, total)` is called now and then, from the calling thread.
    """
    pending = list(enumerate(items))[::-1]
    results: list[Any] = [None] * len(pending)

    def work(report: Callable[[int, int], None] | None) -> None:
        _nested.set(True)
        try:
            while True:
                try:
                    position, item = pending.pop()
                except IndexError:
                    return
                results[position] = function(item)
                if report is not None:
                    report(position + 1, len(results))
        finally:
            pending.clear()

    def assist() -> None:
        # Some BLAS libraries keep a limit for each thread.
        with _blas().limit(limits=1):
            work(None)

    if _nested.get():
        work(report)
        return results
    with _turn():
        # Copying the context carries the caller's `np.errstate` into the other threads.
        others = [_shared.pool.submit(copy_context().run, assist) for _ in range(min(cores(), len(pending)) - 1)]
        try:
            # The caller works too, so it sees Ctrl-C at once.
            copy_context().run(work, report)
        finally:
            started = [other for other in others if not other.cancel()]
            wait(started)
    for other in started:
        other.result()
    return results


def serial(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Hold BLAS to one thread for a whole stage, so that its result is the same on any number of cores.

    The stage still uses every core, through `in_parallel`.
    """

    @wraps(function)
    def held(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with _turn():
            return function(*args, **kwargs)

    return held


@contextmanager
def _turn() -> Iterator[None]:
    """Most BLAS libraries keep one limit for the process, which only its setter may restore. So callers take turns."""
    if _nested.get():
        yield
        return
    with _shared.turn, _blas().limit(limits=1):
        yield


@cache
def _blas() -> ThreadpoolController:
    """The loaded BLAS libraries. Finding them takes milliseconds, so it is done once."""
    # SciPy has a BLAS of its own, which would be missed if it were loaded later.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController().select(user_api="blas")


class _Shared:
    """What all callers in one process share."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="bnm")
        self.turn = threading.RLock()


def _start_afresh() -> None:
    """A forked child has none of its parent's threads, and may have inherited a held lock."""
    global _shared
    _shared = _Shared()


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
