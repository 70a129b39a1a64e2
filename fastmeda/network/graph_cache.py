"""Prepared graphs on disk, so that only the first run builds one."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path

import xxhash

from fastmeda._core.files import atomic_file


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "fastmeda")
    return Path(os.environ.get("FASTMEDA_CACHE") or usual)


def cached_graph(key: object, build: Callable[[], bytes]) -> bytes:
    """A file's name holds its checksum, so a damaged one is built again. So is one that cannot be kept."""
    folder, stem = cache_folder(), xxhash.xxh3_128_hexdigest(repr(key).encode())
    for file in folder.glob(f"{stem}-*.onnx"):
        with contextlib.suppress(OSError):
            graph = file.read_bytes()
            if file.stem == f"{stem}-{xxhash.xxh3_64_hexdigest(graph)}":
                return graph
    graph = build()
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        with atomic_file(folder / f"{stem}-{xxhash.xxh3_64_hexdigest(graph)}.onnx") as kept:
            kept.write(graph)
    return graph
