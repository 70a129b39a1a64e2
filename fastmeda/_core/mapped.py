"""The file behind a memory-mapped array: to read ahead in it, and to name it to another process."""

import mmap
import zlib
from collections.abc import Callable
from typing import cast

import numpy as np

from fastmeda._core.types import Array


def _mapping(array: Array) -> np.memmap | None:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap) else None


def read_ahead(array: Array, first_rows: Array, run: int) -> None:
    """Ask the system to fetch runs of rows in the background, if they are in a file."""
    root = _mapping(array)
    if (
        root is None
        or not isinstance(root.base, mmap.mmap)
        or array.strides[0] <= 0
        or array.strides[1] != array.itemsize
    ):
        return
    origin = array.ctypes.data - root.ctypes.data + root.offset % mmap.ALLOCATIONGRANULARITY
    length = (run - 1) * array.strides[0] + array.shape[1] * array.itemsize
    for start in (origin + first_rows * array.strides[0]).tolist():
        root.base.madvise(mmap.MADV_WILLNEED, start - start % mmap.PAGESIZE, length + start % mmap.PAGESIZE)


def _glance(array: Array) -> int:
    """A checksum of the starts of evenly spaced rows. Rows that are added or dropped shift the others."""
    return zlib.crc32(array[:: 1 + len(array) // 256, :1024].tobytes())


def _reopen(
    path: str, size: int, glance: int, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype
) -> "ByReference":
    file = np.memmap(path, mode="r")
    if len(file) != size or _glance(array := np.ndarray(shape, dtype, file, offset, strides)) != glance:
        raise ValueError(f"{path} was rewritten while it was in use, or differs on a worker; train again")
    return ByReference(array)


class ByReference:
    """Pickles an array as its place in a file when it has one, and by value otherwise."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def __reduce__(self) -> tuple[Callable[..., "ByReference"], tuple[object, ...]]:
        array, root = self.array, _mapping(self.array)
        if root is None or root.filename is None or root.mode == "c":
            return ByReference, (array,)
        root.flush()
        offset = array.ctypes.data - root.ctypes.data + root.offset
        size = cast(mmap.mmap, root.base).size()  # of the file that is mapped, even if another now has its name
        return _reopen, (str(root.filename), size, _glance(array), offset, array.shape, array.strides, array.dtype)
