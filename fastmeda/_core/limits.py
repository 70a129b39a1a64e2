"""Stated limits, and whether a job fits in memory or on disk."""

import functools
import itertools
import math
import os
import resource
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import psutil

from fastmeda._core import settings
from fastmeda._core.types import Array, PathLike, Span

MOST_PIXELS = 250_000_000
MOST_DESCRIPTOR_BYTES = 2**32  # of one image
MOST_SIGNATURE_VALUES = 2**27
MOST_MODEL_BYTES = 2**36
BATCH_BYTES = 2**26


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e8 else f"{size / 1e6:.1f} MB"


def cgroup_limits(memberships: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> Iterator[int]:
    """The memory limits of this process's control groups and of those above them, as Slurm and systemd nest them."""
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        top, names = (
            (root / "memory", ["memory.limit_in_bytes"]) if controllers else (root, ["memory.max", "memory.high"])
        )
        own = Path(group.lstrip("/"))
        for file in (top / folder / name for folder in (own, *own.parents) for name in names):
            if os.access(file, os.R_OK) and (text := file.read_text().strip()).isdigit():
                yield int(text)


def _address_space_limits() -> Iterator[int]:
    """What `ulimit -v` and `ulimit -d` leave, once libraries and threads have taken theirs."""
    used = psutil.Process().memory_info()
    for kind, taken in ((resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, getattr(used, "data", used.rss))):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield max(limit - taken, limit // 8)


@functools.cache
def _machine_memory() -> int:
    return min([psutil.virtual_memory().total, *cgroup_limits(), *_address_space_limits()])


def memory() -> float:
    return settings.current().memory or _machine_memory()


def fits_comfortably(size: float) -> bool:
    """Plans go by total memory and not by what is free, so that a command always takes the same route."""
    return size <= memory() / 2


def require_memory(size: float, what: str, advice: str) -> None:
    if size > 0.9 * memory():
        raise MemoryError(f"{what} needs {gigabytes(size)} of memory, and there is {gigabytes(memory())}; {advice}")


def require_disk(folder: PathLike, size: float, what: str, advice: str) -> None:
    free = shutil.disk_usage(folder).free
    if size > free:
        raise OSError(f"{what} needs {gigabytes(size)} in {folder}, and {gigabytes(free)} is free; {advice}")


def allocate(shape: tuple[int, int], what: str) -> Array:
    """A float32 array: in memory if it fits, and otherwise mapped to a nameless temporary file."""
    size = 4 * math.prod(shape)
    if fits_comfortably(size):
        return np.empty(shape, np.float32)
    folder = settings.current().work_dir or tempfile.gettempdir()
    os.makedirs(folder, exist_ok=True)
    require_disk(folder, size, what, "give fastmeda.configure a work_dir on a larger disk")
    with tempfile.TemporaryFile(dir=folder) as file:
        return np.memmap(file, np.float32, "w+", shape=shape)


def collect(blocks: Iterable[Array], shape: tuple[int, int], what: str) -> Array:
    """Stack blocks of rows. Room is found before the first block is computed."""
    stacked, start = allocate(shape, what), 0
    for block in blocks:
        stacked[start : start + len(block)] = block
        start += len(block)
    return stacked


def batches(count: int, item_bytes: float, most: float = math.inf) -> Iterator[slice]:
    """Slices of range(count) that hold about BATCH_BYTES each, and at most `most` items."""
    size = int(max(1, min(most, min(BATCH_BYTES, memory() / 8) // max(item_bytes, 1))))
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def spans(lengths: Iterable[int]) -> list[Span]:
    """Where pieces of these lengths start and stop, when they are laid end to end."""
    return list(itertools.pairwise(itertools.accumulate(lengths, initial=0)))
