"""Run the same tasks here or, when a Dask client is configured, on its workers."""

import collections
import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from fastmeda._core import settings
from fastmeda._core.parallel import thread_count

Shared = TypeVar("Shared")
Task = TypeVar("Task")
T = TypeVar("T")


def worker_count() -> int:
    client = settings.current().client
    return 1 if client is None else max(1, len(client.nthreads()))


def _run_on_worker(function: Callable[[Shared, Task], T], shared: Shared, task: bytes) -> T:
    from distributed import get_worker

    # Dask runs as many tasks at once as the worker has threads, so each takes its share of the cores.
    with settings.configure(threads=max(1, thread_count() // get_worker().state.nthreads)):
        return function(shared, pickle.loads(task))


def run_tasks(function: Callable[[Shared, Task], T], shared: Shared, tasks: Iterable[Task]) -> Iterator[T]:
    """Yield function(shared, task) for each task, in order, with a bounded number in flight."""
    client = settings.current().client
    if client is None:
        yield from (function(shared, task) for task in tasks)
        return
    # Arguments travel as bytes, or Dask would search every list of paths for tasks.
    # A task, unlike scattered data, is run again when the workers that held its result die.
    common = client.submit(pickle.loads, pickle.dumps(shared), pure=False)
    futures = (client.submit(_run_on_worker, function, common, pickle.dumps(task), pure=False) for task in tasks)
    pending = collections.deque(itertools.islice(futures, 2 * max(1, sum(client.nthreads().values()))))
    try:
        while pending:
            result = pending.popleft().result()
            pending.extend(itertools.islice(futures, 1))
            yield result
    finally:
        client.cancel([*pending, common])
