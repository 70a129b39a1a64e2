"""Run the same tasks here or, when a Dask client is configured, on its workers."""

import collections
import itertools
import os
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

import joblib

from fastmeda._core import settings
from fastmeda._core.parallel import thread_count
from fastmeda._core.progress import log

if TYPE_CHECKING:
    from distributed import Client

Shared = TypeVar("Shared")
Task = TypeVar("Task")
T = TypeVar("T")


def worker_count() -> int:
    client = settings.current().client
    return 1 if client is None else max(1, len(client.nthreads()))


def _host(address: str) -> str:
    return address.rpartition(":")[0]


def _run_on_worker(
    function: Callable[[Shared, Task], T], shared: Shared, task: bytes, slots: dict[str, int], network: str | None
) -> T:
    """`slots` is the number of tasks that each machine runs at once. Each takes its share of the cores."""
    from distributed import get_worker

    worker = get_worker()
    # A nanny sets OMP_NUM_THREADS to 1, whatever the user wants.
    cores = joblib.cpu_count() if worker.nanny else thread_count()
    threads = max(1, cores // slots.get(_host(worker.address), worker.state.nthreads))
    with settings.configure(threads=threads, network=network):
        return function(shared, pickle.loads(task))


def _slots(client: "Client") -> dict[str, int]:
    if not client.nthreads():
        log.warning("The Dask scheduler has no workers; waiting for one (dask worker %s)", client.scheduler.address)
        client.wait_for_workers(1)
    slots = collections.Counter[str]()
    for address, threads in client.nthreads().items():
        slots[_host(address)] += threads
    return dict(slots)


def run_tasks(function: Callable[[Shared, Task], T], shared: Shared, tasks: Iterable[Task]) -> Iterator[T]:
    """Yield function(shared, task) for each task, in order, with a bounded number in flight."""
    client = settings.current().client
    if client is None:
        yield from (function(shared, task) for task in tasks)
        return
    slots, moved = _slots(client), settings.current().network
    network = None if moved is None else os.path.abspath(moved)
    # Arguments travel as bytes, or Dask would search every list of paths for tasks.
    # A task, unlike scattered data, is run again when the workers that held its result die.
    common = client.submit(pickle.loads, pickle.dumps(shared), pure=False)
    futures = (
        client.submit(_run_on_worker, function, common, pickle.dumps(task), slots, network, pure=False)
        for task in tasks
    )
    pending = collections.deque(itertools.islice(futures, 2 * max(1, sum(slots.values()))))
    try:
        while pending:
            result = pending.popleft().result()
            pending.extend(itertools.islice(futures, 1))
            yield result
    finally:
        client.cancel([*pending, common])
