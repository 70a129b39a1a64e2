"""Reading feature stores: signatures on disk, with their paths, labels and encoder."""

import functools
import json
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fastmeda._core.checks import Array
from fastmeda._core.files import PathLike
from fastmeda._core.model_file import check_version, fingerprint, load

FORMAT = "fastmeda-store"
VERSION = 1
MANIFEST = "manifest.json"
NEXT_MANIFEST = "manifest.next.json"
SIGNATURES = "signatures.npy"
ENCODER = "encoder.fmeda"
METHOD = "method.fmeda"


def checksum(manifest: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps({k: v for k, v in manifest.items() if k != "checksum"}, sort_keys=True).encode())


def is_store(path: PathLike) -> bool:
    """Finished or not."""
    return Path(path, ENCODER).is_file() or (Path(path, SIGNATURES).is_file() and Path(path, MANIFEST).is_file())


class FeatureStore:
    """A folder of signatures that `write_store` made. Classifiers and models accept one in place of X.

    signatures: a read-only memory map (n, length), float32 or float16
    paths:      the file behind each row
    labels:     a vector, a matrix with a column for each of `concepts` (NaN: not judged), or None
    encoder:    the fitted steps that made the signatures
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        if not is_store(path):
            raise FileNotFoundError(f"{path} is not a feature store")
        if (self.path / NEXT_MANIFEST).exists() or not (self.path / MANIFEST).exists():
            raise ValueError(f"the store {path} is unfinished; run the same encode command again")
        try:
            manifest = json.loads((self.path / MANIFEST).read_bytes())
            check_version(manifest, FORMAT, VERSION)
            if manifest["checksum"] != checksum(manifest):
                raise ValueError(f"{MANIFEST} was edited or damaged")
            self.signatures: Array = np.load(self.path / SIGNATURES, mmap_mode="r")
            if [self.signatures.dtype.name, *self.shape] != [manifest["dtype"], *manifest["shape"]]:
                raise ValueError(f"{SIGNATURES} does not match {MANIFEST}")
        except Exception as error:  # damage surfaces in json and NumPy under many names
            raise ValueError(f"{path} is not a usable feature store: {error}") from error
        self.paths: list[str] = manifest["paths"]
        self.stamps: list[list[int]] = manifest["stamps"]
        self.concepts: list[str] | None = manifest["concepts"]
        self.encoder_id: str = manifest["encoder"]
        labels = manifest["labels"]
        self.labels = None if labels is None else np.array(labels, float if np.ndim(labels) == 2 else None)

    @functools.cached_property
    def encoder(self) -> Any:
        encoder = load(self.path / ENCODER)
        if fingerprint(encoder) != self.encoder_id:
            raise ValueError(f"{self.path / ENCODER} is not the encoder that made this store")
        return encoder

    @property
    def shape(self) -> tuple[int, ...]:
        return self.signatures.shape

    def __len__(self) -> int:
        return len(self.signatures)

    def __getitem__(self, key: int | slice | Sequence[Any] | Array) -> Array:
        return self.signatures[key]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.signatures, dtype, copy=copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return FeatureStore, (self.path,)

    def __repr__(self) -> str:
        return f"FeatureStore({str(self.path)!r})"

    def require_encoder(self, encoder_id: str) -> None:
        if encoder_id != self.encoder_id:
            raise ValueError(
                f"the store {self.path} was made by another encoder than this model's; "
                "encode the images with the model's (fastmeda encode --model)"
            )
