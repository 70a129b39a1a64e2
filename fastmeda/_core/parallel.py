"""Thread counts, loops over images, BLAS limits and fork safety."""

import contextlib
import functools
import itertools
import numbers
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from fastmeda import _native
from fastmeda._core import settings

T = TypeVar("T")

# Quicker items are mostly Python, and threads would only fight over the interpreter lock.
_SECONDS_WORTH_THREADS = 2e-4


class _Worker(threading.local):
    inside_loop = False
    library_limit = 4096


_worker = _Worker()
_controller = functools.cache(ThreadpoolController)
_blas_lock = threading.RLock()


def _reset_in_child() -> None:
    global _blas_lock
    _blas_lock = threading.RLock()


os.register_at_fork(before=_native.probe.release_threads, after_in_child=_reset_in_child)


@functools.cache
def _cores() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]
    return int(asked) if asked.isdigit() and int(asked) > 0 else joblib.cpu_count()


def thread_count(n_jobs: int | None = None) -> int:
    """None and -1 mean all cores, -2 all but one. Inside a parallel loop the answer is always 1."""
    if _worker.inside_loop:
        return 1
    cores = settings.current().threads or _cores()
    if n_jobs is None:
        return cores
    if not isinstance(n_jobs, numbers.Integral) or not 0 < abs(n_jobs) <= 4096:
        raise ValueError(f"n_jobs must be None or a non-zero integer up to 4096, not {n_jobs!r}")
    return int(n_jobs) if n_jobs > 0 else max(1, cores + 1 + int(n_jobs))


@contextlib.contextmanager
def library_threads(count: int, *, wait: bool = False) -> Iterator[None]:
    """Limit BLAS and other libraries' OpenMP. An inner block never raises an outer one's limit.

    The limit is process-wide, so one thread at a time sets it. The others run under that one, unless they `wait`.
    """
    lock = _blas_lock
    if not lock.acquire(blocking=wait and not _worker.inside_loop):
        yield
        return
    outer, _worker.library_limit = _worker.library_limit, min(count, _worker.library_limit)
    try:
        with _controller().limit(limits=_worker.library_limit) if count < outer else contextlib.nullcontext():
            yield
    finally:
        _worker.library_limit = outer
        lock.release()


def map_indices(function: Callable[[int], T], count: int, n_jobs: int | None = None) -> list[T]:
    """[function(i) for i in range(count)] on threads. Of several errors, the lowest index's is raised."""
    threads = thread_count(n_jobs)
    if count == 1:
        if n_jobs is None:
            return [function(0)]
        with settings.configure(threads=threads):
            return [function(0)]

    results: list[Any] = [None] * count
    errors: dict[int, BaseException] = {}
    indices = itertools.count()

    def work(last: int) -> None:
        outer, _worker.inside_loop = _worker.inside_loop, True
        i = -1
        try:
            while not errors and i < last and (i := next(indices)) < count:
                results[i] = function(i)
        except BaseException as error:
            errors[i if isinstance(error, Exception) else -1] = error
        finally:
            _worker.inside_loop = outer

    probed = 1 if count >= 8 * threads else 0
    start = time.perf_counter()
    work(probed - 1)
    if threads == 1 or (probed and time.perf_counter() - start < _SECONDS_WORTH_THREADS):
        work(count)
    else:
        helpers = [threading.Thread(target=work, args=(count,), daemon=True) for _ in range(min(threads, count) - 1)]
        with library_threads(1):
            for helper in helpers:
                helper.start()
            work(count)
            for helper in helpers:
                helper.join()
    if errors:
        raise errors[min(errors)]
    return results
