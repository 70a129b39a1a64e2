"""The threads and the cluster that a command runs on."""

import contextlib
from collections.abc import Iterator

from fastmeda._core.settings import configure


@contextlib.contextmanager
def running(threads: int | None, scheduler: str | None) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        client = None
        if scheduler:
            try:
                from distributed import Client
            except ImportError as error:
                raise ImportError("--scheduler needs Dask: pip install distributed") from error
            client = stack.enter_context(Client(scheduler, timeout=10, set_as_default=False))
        stack.enter_context(configure(threads=threads, client=client))
        yield
