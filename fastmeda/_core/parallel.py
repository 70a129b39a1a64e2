"""Thread counts, loops over images, BLAS limits and fork safety."""

import contextlib
import contextvars
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from fastmeda import _native
from fastmeda._core import settings

T = TypeVar("T")


class _Worker(threading.local):
    inside_loop = False
    library_limit = settings.MOST_THREADS


_worker = _Worker()
_controller = functools.cache(ThreadpoolController)
_blas_lock = threading.RLock()


@functools.cache
def _executor() -> ThreadPoolExecutor:
    """Its threads start when they are needed and then stay, so that they keep their scratch memory."""
    return ThreadPoolExecutor(settings.MOST_THREADS, "fastmeda")


def _reset_in_child() -> None:
    global _blas_lock
    _executor.cache_clear()
    if not _native.probe.can_release_threads():  # the parent's team would be waited for, so this thread stays alone
        _worker.inside_loop = True
    _blas_lock = threading.RLock()


os.register_at_fork(before=_native.probe.release_threads, after_in_child=_reset_in_child)


@functools.cache
def _cores() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]
    allowed = joblib.cpu_count()  # within the affinity and any quota
    return min(int(asked), allowed) if asked.isdigit() and int(asked) > 0 else allowed


def thread_count(n_jobs: int | None = None) -> int:
    """None and -1 mean all cores, -2 all but one. Inside a parallel loop the answer is always 1."""
    if _worker.inside_loop:
        return 1
    settings.check_threads("n_jobs", n_jobs)
    return _share_of(_share_of(_cores(), settings.current().threads), n_jobs)


def _share_of(cores: int, asked: int | None) -> int:
    if asked is None:
        return cores
    return int(asked) if asked > 0 else max(1, cores + 1 + int(asked))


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
    if count == 1:  # a lone item keeps the threads for its own kernels
        with settings.configure(threads=threads):
            return [function(0)]

    results: dict[int, T] = {}
    errors: dict[int, BaseException] = {}
    indices = itertools.count()

    def work() -> None:
        was_inside = _worker.inside_loop
        _worker.inside_loop = True
        i = -1
        try:
            while not errors and (i := next(indices)) < count:
                results[i] = function(i)
        except Exception as error:
            errors[i] = error
        except BaseException as interruption:
            errors[-1] = interruption
        finally:
            _worker.inside_loop = was_inside

    with library_threads(1):
        # Each helper runs in a copy of this context, which carries the settings of `configure`.
        helpers = [_executor().submit(contextvars.copy_context().run, work) for _ in range(min(threads, count) - 1)]
        work()
        for helper in helpers:
            helper.result()
    if errors:
        raise errors[min(errors)]
    return [results[i] for i in range(count)]
