"""The names of a feature store's files, and its manifest: what each row is."""

import contextlib
import dataclasses
import json
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

import numpy as np

from fastmeda._core.types import Array, PathLike
from fastmeda.formats.migrations import VERSION, migrate_manifest, version_of

FORMAT = "fastmeda-store"
MANIFEST = "manifest.json"
NEXT_MANIFEST = "manifest.next.json"
SIGNATURES = "signatures.npy"
ENCODER = "encoder.fmeda"
METHOD = "method.fmeda"


def is_store(path: PathLike) -> bool:
    """Finished or not."""
    return Path(path, ENCODER).is_file() or (Path(path, SIGNATURES).is_file() and Path(path, MANIFEST).is_file())


def _checksum(fields: Mapping[str, object]) -> int:
    return zlib.crc32(json.dumps(fields, sort_keys=True).encode())


@dataclasses.dataclass(frozen=True)
class Manifest:
    """As JSON holds it, where null in a label matrix stands for not judged."""

    dtype: str
    shape: list[int]
    encoder: str  # its identity
    paths: list[str]
    stamps: list[list[int]]
    checksums: list[int] | None  # of each row; version 1 had none
    labels: list | None
    concepts: list[str] | None
    groups: list | None
    weights: list[float] | None
    version: int = VERSION
    format: str = FORMAT

    @classmethod
    def read(cls, folder: PathLike) -> Self:
        if not is_store(folder):
            raise FileNotFoundError(f"{folder} is not a feature store")
        if Path(folder, NEXT_MANIFEST).exists() or not Path(folder, MANIFEST).exists():
            raise ValueError(f"the store {folder} is unfinished; run the same encode command again")
        with reading_store(folder):
            fields = json.loads(Path(folder, MANIFEST).read_bytes())
            version = version_of(fields, FORMAT)
            if fields.pop("checksum") != _checksum(fields):
                raise ValueError(f"{MANIFEST} was edited or damaged")
            return cls(**migrate_manifest(fields, version))  # type: ignore[arg-type]

    def to_bytes(self) -> bytes:
        return json.dumps({**vars(self), "checksum": _checksum(vars(self))}).encode()

    def label_array(self) -> Array | None:
        if self.labels is None:
            return None
        return np.array(self.labels, float if np.ndim(self.labels) == 2 else None)

    def group_array(self) -> Array | None:
        return None if self.groups is None else np.array(self.groups)

    def weight_array(self) -> Array | None:
        return None if self.weights is None else np.array(self.weights, float)


@contextlib.contextmanager
def reading_store(folder: PathLike, advice: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # damage surfaces in json and NumPy under many names
        raise ValueError(f"{folder} is not a usable feature store: {error}{advice}") from error
