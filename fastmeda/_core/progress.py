"""Messages and progress bars. Only warnings show until the "fastmeda" logger is set to INFO."""

import collections
import contextlib
import contextvars
import logging
import os
import threading
from collections.abc import Iterable, Iterator, Sized
from typing import NamedTuple, TypeVar

log = logging.getLogger("fastmeda")
T = TypeVar("T", bound=Sized)


class Remark(NamedTuple):
    """Something that may hold for many images of a job, and is said once for them all."""

    fact: str  # follows "3 images"
    advice: str
    level: int = logging.INFO


class _Tally:
    def __init__(self) -> None:
        self.is_open = True
        self._lock = threading.Lock()
        self._counts: collections.Counter[Remark] = collections.Counter()
        self._examples: dict[Remark, str] = {}
        self._latest: dict[tuple[int, Remark], object] = {}

    def add(self, image: object, remark: Remark, example: str) -> None:
        # One thread takes an image through all of a model's extractors in turn, and it counts once.
        key = threading.get_ident(), remark
        with self._lock:
            if self._latest.get(key) is not image:
                self._latest[key] = image
                self._counts[remark] += 1
                self._examples[remark] = min(example, self._examples.get(remark, example))

    def close(self) -> None:
        self.is_open = False
        self._latest.clear()

    def report(self) -> None:
        for remark, count in sorted(self._counts.items()):
            images = "1 image" if count == 1 else f"{count:,} images"
            log.log(remark.level, "%s %s, such as %s; %s", images, remark.fact, self._examples[remark], remark.advice)


_tally: contextvars.ContextVar[_Tally | None] = contextvars.ContextVar("tally", default=None)


def _open_tally() -> _Tally | None:
    tally = _tally.get()
    return tally if tally is not None and tally.is_open else None


def remark_on(image: object, remark: Remark, size: tuple[int, int] | None = None) -> None:
    """Count an image for the line that the enclosing `with_progress` logs at its end."""
    if (tally := _open_tally()) is not None:
        name = str(image) if isinstance(image, str | os.PathLike) else "one in memory"
        tally.add(image, remark, f"{name} ({size[0]}x{size[1]})" if size else name)


@contextlib.contextmanager
def without_remarks() -> Iterator[None]:
    token = _tally.set(None)
    try:
        yield
    finally:
        _tally.reset(token)


def _with_remarks(batches: Iterable[T]) -> Iterator[T]:
    """A generator shares its caller's context, so the tally also covers the body of the caller's loop."""
    if _open_tally() is not None:  # part of a larger job
        yield from batches
        return
    tally = _Tally()
    _tally.set(tally)
    try:
        yield from batches
    finally:
        tally.close()  # an abandoned generator may end in another context, where the variable cannot be reset
    tally.report()


def _with_bar(batches: Iterable[T], total: int | None, title: str, unit: str) -> Iterator[T]:
    from tqdm import tqdm

    with tqdm(total=total, desc=title, unit=unit, disable=None, leave=False, delay=0.5) as bar:
        for batch in batches:
            bar.update(len(batch))
            yield batch


def with_progress(batches: Iterable[T], total: int | None, title: str, unit: str = "image") -> Iterator[T]:
    """Pass batches through, counting their items on a bar if standard error is a terminal, and then log remarks."""
    return _with_remarks(_with_bar(batches, total, title, unit) if log.isEnabledFor(logging.INFO) else batches)
