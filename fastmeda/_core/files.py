"""Writing files so that a crash never leaves half of one under its final name."""

import contextlib
import io
import math
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from fastmeda._core.types import Array, PathLike


def sync(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


def rename(source: Path, target: Path) -> None:
    """Also waits for the disk, so that a power cut cannot reorder renames."""
    source.replace(target)
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


@contextlib.contextmanager
def atomic_file(path: PathLike) -> Iterator[IO[bytes]]:
    target = Path(path)
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.draft")
    try:
        with open(draft, "xb") as file:
            yield file
            sync(file)
        rename(draft, target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(target)) from error
        raise
    finally:
        draft.unlink(missing_ok=True)


def read_npy(file: IO[bytes], most_bytes: int) -> Array:
    """An array whose header is checked against a limit before anything is allocated."""
    formats = np.lib.format
    read_header = formats.read_array_header_1_0 if formats.read_magic(file) == (1, 0) else formats.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if math.prod(shape) * dtype.itemsize > most_bytes:
        raise ValueError(f"an array of shape {shape} is over the limit of {most_bytes:,} bytes")
    file.seek(0)
    return formats.read_array(file, allow_pickle=False)


def npy_header(shape: tuple[int, ...], dtype: np.dtype) -> bytes:
    """NumPy pads the header so that the first axis can grow without changing the header's length."""
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return header.getvalue()
