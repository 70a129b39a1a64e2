"""Settings that belong to a run and not to a model."""

import contextlib
import dataclasses
import numbers
import os
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any


@dataclasses.dataclass(frozen=True)
class Settings:
    threads: int | None = None
    memory: int | None = None
    work_dir: str | os.PathLike[str] | None = None
    client: Any = None


_DEFAULTS = Settings()
_current: ContextVar[Settings] = ContextVar("fastmeda_settings")


def current() -> Settings:
    return _current.get(_DEFAULTS)


@contextlib.contextmanager
def configure(**changes: Any) -> Iterator[None]:
    """Change how work runs inside a ``with`` block.

    threads:  what ``n_jobs=None`` means; by default, all cores.
    memory:   the bytes to plan for; by default, the machine's or the container's.
    work_dir: a folder for Pegasos checkpoints, and for arrays too large for memory.
    client:   a ``distributed.Client`` to spread encoding, prediction and Pegasos over.
    """
    if not isinstance(changes.get("memory") or 0, numbers.Real):
        raise ValueError(f"memory must be a number of bytes, not {changes['memory']!r}")
    token = _current.set(dataclasses.replace(current(), **changes))
    try:
        yield
    finally:
        _current.reset(token)
