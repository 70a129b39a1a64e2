"""Settings that belong to a run and not to a model."""

import contextlib
import dataclasses
import numbers
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypedDict, Unpack

from fastmeda._core.types import PathLike

if TYPE_CHECKING:
    from distributed import Client


MOST_THREADS = 4096


@dataclasses.dataclass(frozen=True)
class Settings:
    threads: int | None = None
    memory: float | None = None
    work_dir: PathLike | None = None
    client: "Client | None" = None
    network: PathLike | None = None


class _Changes(TypedDict, total=False):
    threads: int | None
    memory: float | None
    work_dir: PathLike | None
    client: "Client | None"
    network: PathLike | None


_DEFAULTS = Settings()
_current: ContextVar[Settings] = ContextVar("fastmeda_settings")


def current() -> Settings:
    return _current.get(_DEFAULTS)


def check_threads(name: str, count: int | None) -> None:
    if count is not None and not (isinstance(count, numbers.Integral) and 0 < abs(count) <= MOST_THREADS):
        raise ValueError(f"{name} must be None or a non-zero integer up to {MOST_THREADS}, not {count!r}")


@contextlib.contextmanager
def configure(**changes: Unpack[_Changes]) -> Iterator[None]:
    """Change how work runs inside a ``with`` block.

    threads:  what ``n_jobs=None`` means; by default, all cores. -1 is all cores too, and -2 all but one.
    memory:   the bytes to plan for; by default, the machine's or the container's.
    work_dir: a folder for arrays too large for memory, and for what lets an interrupted fit carry on.
    client:   a ``distributed.Client`` to spread encoding, prediction and Pegasos over.
    network:  where a trained model's network is now, if its folder or .onnx file has moved.
    """
    if not isinstance(changes.get("memory") or 0, numbers.Real):
        raise ValueError(f"memory must be a number of bytes, not {changes['memory']!r}")
    check_threads("threads", changes.get("threads"))
    token = _current.set(dataclasses.replace(current(), **changes))
    try:
        yield
    finally:
        _current.reset(token)
