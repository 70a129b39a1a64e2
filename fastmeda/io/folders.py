"""Finding input files under folders."""

import os
from collections.abc import Collection, Iterable, Iterator

from fastmeda._core.parallel import map_indices
from fastmeda._core.progress import log
from fastmeda._core.types import PathLike
from fastmeda.io.arrays import is_descriptor_file, read_descriptors
from fastmeda.io.images import IMAGE_SUFFIXES, UnreadableFileError, load_pixels
from fastmeda.io.manifest import ENCODER

INPUT_SUFFIXES = IMAGE_SUFFIXES | {".npy"}
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ogv", ".wmv", ".mts", ".m2ts", ".flv", ".3gp"}
)
_CLUTTER = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def suffix(path: PathLike) -> str:
    return os.path.splitext(path)[1].lower()


def find_files(
    folder: PathLike, suffixes: Collection[str] = INPUT_SUFFIXES, _above: tuple[str, ...] = ()
) -> Iterator[str]:
    """In name order, through links, leaving out hidden files and feature stores."""
    real = os.path.realpath(folder)
    entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    if real in _above or any(entry.name == ENCODER for entry in entries if _above):
        return
    for entry in entries:
        if entry.name.startswith(".") or entry.name in _CLUTTER:
            continue
        if entry.is_dir():
            yield from find_files(entry.path, suffixes, (*_above, real))
        elif suffix(entry.name) in suffixes:
            yield entry.path


def readable(paths: Iterable[str]) -> list[bool]:
    """Try each file, and log those that fail."""
    files = list(paths)

    def problem(i: int) -> str | None:
        try:
            read_descriptors(files[i]) if is_descriptor_file(files[i]) else load_pixels(files[i], False, 32)
        except UnreadableFileError as error:
            return str(error)
        return None

    problems = map_indices(problem, len(files))
    for message in filter(None, problems):
        log.warning("Skipped: %s", message)
    return [message is None for message in problems]
