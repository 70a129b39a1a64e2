"""Messages and progress bars. Both are silent until the "fastmeda" logger is set to INFO."""

import functools
import logging
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

log = logging.getLogger("fastmeda")
T = TypeVar("T", bound=Sized)


@functools.lru_cache(maxsize=1024)
def warn_once(message: str) -> None:
    log.warning("%s", message)


def with_progress(batches: Iterable[T], total: int | None, title: str, unit: str = "image") -> Iterator[T]:
    """Pass batches through, counting their items on a bar if standard error is a terminal."""
    if not log.isEnabledFor(logging.INFO):
        yield from batches
        return
    from tqdm import tqdm

    with tqdm(total=total, desc=title, unit=unit, disable=None, leave=False, delay=0.5) as bar:
        for batch in batches:
            bar.update(len(batch))
            yield batch
