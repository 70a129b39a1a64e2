"""Reading feature stores."""

import functools
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator

from fastmeda._core.types import Array, PathLike, Rows
from fastmeda.encoders.union import Chain, EncoderUnion, first_difference
from fastmeda.formats.model_file import load
from fastmeda.io.manifest import ENCODER, MANIFEST, METHOD, SIGNATURES, Manifest, reading_store


class Origin(NamedTuple):
    """What made a store, which may be unfinished."""

    encoder: EncoderUnion
    method: BaseEstimator | None  # unfitted; None if the store was written for a bare encoder

    @classmethod
    def read(cls, folder: PathLike) -> Self:
        method = Path(folder, METHOD)
        return cls(load(Path(folder, ENCODER)), load(method) if method.exists() else None)

    def require_chains(self, chains: Sequence[Chain], folder: PathLike, ignore: Collection[str]) -> None:
        if difference := first_difference(self.encoder.chains, chains, ignore):
            raise ValueError(
                f"the store {folder} was made by another encoder ({difference}); "
                "use its method and settings, or another store"
            )


class FeatureStore:
    """A folder of signatures that `write_store` made. Classifiers and models accept one in place of X.

    signatures: a read-only memory map (n, length), float32 or float16
    paths:      the file behind each row
    labels:     a vector, a matrix with a column for each of `concepts` (NaN: not judged), or None
    encoder:    the fitted steps that made the signatures
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.manifest = Manifest.read(path)
        with reading_store(path):
            self.signatures: Array = np.load(self.path / SIGNATURES, mmap_mode="r")
            if [self.signatures.dtype.name, *self.shape] != [self.manifest.dtype, *self.manifest.shape]:
                raise ValueError(f"{SIGNATURES} does not match {MANIFEST}")
        self.paths = self.manifest.paths
        self.labels = self.manifest.label_array()
        self.concepts = self.manifest.concepts
        self.groups = self.manifest.group_array()
        self.weights = self.manifest.weight_array()
        self.encoder_id = self.manifest.encoder

    @functools.cached_property
    def origin(self) -> Origin:
        origin = Origin.read(self.path)
        if getattr(origin.encoder, "identity_", None) != self.encoder_id:
            raise ValueError(f"{self.path / ENCODER} is not the encoder that made this store")
        return origin

    @property
    def encoder(self) -> EncoderUnion:
        return self.origin.encoder

    @property
    def shape(self) -> tuple[int, ...]:
        return self.signatures.shape

    def __len__(self) -> int:
        return len(self.signatures)

    def __getitem__(self, key: int | Rows) -> Array:
        return self.signatures[key]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.signatures, dtype, copy=copy)

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return FeatureStore, (self.path,)

    def __repr__(self) -> str:
        return f"FeatureStore({str(self.path)!r})"

    def require_encoder(self, encoder_id: str) -> None:
        if encoder_id != self.encoder_id:
            raise ValueError(
                f"the store {self.path} was made by another encoder than this model's; "
                "encode the images with the model's (fastmeda encode --model)"
            )
