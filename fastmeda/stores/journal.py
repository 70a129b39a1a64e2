"""The unfinished part of a store: rows appended to one file, and a log of whose they are.

A batch's line is logged only after its rows are on disk, so whatever the log lists is whole.
"""

import contextlib
import json
import os
from pathlib import Path

import numpy as np
import xxhash

from fastmeda._core.files import npy_header, sync
from fastmeda._core.types import Array

Key = tuple[str, int, int, int]  # a file's absolute path, size, and times of modification and change


def file_key(path: str) -> Key:
    """The change time catches files that were swapped or restored with their old modification time."""
    status = os.stat(path)
    return path, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def row_checksum(row: Array) -> int:
    """Under 2^53, so that any reader of JSON keeps it whole."""
    return xxhash.xxh3_64_intdigest(row.data) >> 11


class RowJournal:
    def __init__(self, folder: Path, length: int, dtype: np.dtype) -> None:
        self.rows_path, self.log_path = self.files(folder)
        self._length, self.dtype = length, dtype
        self._offset, self._row_bytes = len(npy_header((0, length), dtype)), length * dtype.itemsize
        self.keys: list[Key] = []
        self.checksums: list[int] = []
        self._logged_bytes = 0
        with contextlib.suppress(FileNotFoundError, ValueError):  # a torn line ends the log
            on_disk = (self.rows_path.stat().st_size - self._offset) // self._row_bytes
            for line in self.log_path.read_bytes().splitlines(keepends=True):
                entry = json.loads(line)
                if (
                    not line.endswith(b"\n")
                    or entry["dtype"] != dtype.name
                    or len(self.keys) + len(entry["keys"]) > on_disk
                ):
                    break
                rows = range(len(self.keys), len(self.keys) + len(entry["keys"]))
                checksums = [row_checksum(self.read(row)) for row in rows]
                if entry.get("checksums", checksums) != checksums:
                    break
                self.checksums += checksums
                self.keys += map(tuple, entry["keys"])
                self._logged_bytes += len(line)

    @staticmethod
    def files(folder: Path) -> tuple[Path, Path]:
        return folder / "rows.partial", folder / "rows.log"

    def discard(self) -> None:
        self.log_path.unlink(missing_ok=True)
        self.rows_path.unlink(missing_ok=True)

    def append(self, keys: list[Key], rows: Array) -> None:
        checksums = list(map(row_checksum, rows))
        line = json.dumps({"dtype": self.dtype.name, "keys": keys, "checksums": checksums}).encode() + b"\n"
        self._write_at(self.log_path, self._logged_bytes, b"")  # forget any lines that were not trusted
        self._write_at(self.rows_path, self._offset + len(self.keys) * self._row_bytes, rows.data)
        self._write_at(self.log_path, self._logged_bytes, line)
        self.keys += keys
        self.checksums += checksums
        self._logged_bytes += len(line)

    @staticmethod
    def _write_at(path: Path, place: int, data: bytes | memoryview) -> None:
        with open(path, "ab") as file:
            if data or file.tell() != place:
                file.truncate(place)
                file.write(data)
                sync(file)

    def read(self, row: int) -> Array:
        return np.fromfile(self.rows_path, self.dtype, self._length, offset=self._offset + row * self._row_bytes)

    def seal(self) -> None:
        """Make the rows file a valid .npy."""
        with open(self.rows_path, "r+b") as file:
            file.truncate(self._offset + len(self.keys) * self._row_bytes)
            file.write(npy_header((len(self.keys), self._length), self.dtype))
            sync(file)
