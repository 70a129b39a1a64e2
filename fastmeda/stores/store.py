"""Reading feature stores."""

import contextlib
import functools
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator

from fastmeda._core.progress import log
from fastmeda._core.types import Array, PathLike, Rows
from fastmeda.encoders.union import Chain, EncoderUnion, first_difference
from fastmeda.formats.model_file import load
from fastmeda.io.manifest import ENCODER, MANIFEST, METHOD, SIGNATURES, Manifest, reading_store
from fastmeda.stores.journal import Key, file_key, row_checksum


def file_keys(manifest: Manifest) -> list[Key]:
    stamped = zip(manifest.paths, manifest.stamps, strict=True)
    return [(path, size, modified, changed) for path, (size, modified, changed) in stamped]


class Origin(NamedTuple):
    """What made a store, which may be unfinished."""

    encoder: EncoderUnion
    method: BaseEstimator | None  # unfitted; None if the store was written for a bare encoder

    @classmethod
    def read(cls, folder: PathLike, identity: str | None = None) -> Self:
        encoder, method = load(Path(folder, ENCODER)), Path(folder, METHOD)
        if not isinstance(encoder, EncoderUnion) or identity not in (None, encoder.identity_):
            raise ValueError(f"{Path(folder, ENCODER)} is not the encoder that made this store")
        return cls(encoder, load(method) if method.exists() else None)

    def require_chains(self, chains: Sequence[Chain], folder: PathLike, ignore: Collection[str]) -> None:
        if difference := first_difference(self.encoder.chains, chains, ignore):
            moved = "; if the network has only moved, say where with --network" if ".network=" in difference else ""
            raise ValueError(
                f"the store {folder} was made by another encoder ({difference}); "
                f"use its method and settings, or another store{moved}"
            )


class FeatureStore:
    """A folder of signatures that `write_store` made. Classifiers and models accept one in place of X.

    signatures: a read-only memory map (n, length), float32 or float16. Indexing the store checks rows too.
    paths:      the file behind each row
    labels:     a vector, a matrix with a column for each of `concepts` (NaN: not judged), or None
    encoder:    the fitted steps that made the signatures
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.manifest = Manifest.read(path)
        with reading_store(path, "; run the same encode command again to mend it"):
            self.signatures: Array = np.load(self.path / SIGNATURES, mmap_mode="r")
            if [self.signatures.dtype.name, *self.shape] != [self.manifest.dtype, *self.manifest.shape]:
                raise ValueError(f"{SIGNATURES} does not match {MANIFEST}")
        self.paths = self.manifest.paths
        self.labels = self.manifest.label_array()
        self.concepts = self.manifest.concepts
        self.groups = self.manifest.group_array()
        self.weights = self.manifest.weight_array()
        self._is_sound = np.zeros(len(self), bool)
        self.encoder_id = self.manifest.encoder

    @functools.cached_property
    def origin(self) -> Origin:
        return Origin.read(self.path, self.encoder_id)

    @property
    def encoder(self) -> EncoderUnion:
        return self.origin.encoder

    @property
    def shape(self) -> tuple[int, ...]:
        return self.signatures.shape

    def __len__(self) -> int:
        return len(self.signatures)

    def __getitem__(self, key: int | Rows) -> Array:
        """Rows, checked against their checksums."""
        self._check_rows(np.atleast_1d(np.arange(len(self))[key[0] if isinstance(key, tuple) else key]))
        return self.signatures[key]

    def checked_signatures(self) -> Array:
        """The whole memory map, once every row has been checked."""
        self.report_changed_files()
        self._check_rows(np.arange(len(self)))
        return self.signatures

    def damaged_rows(self, rows: Array) -> Array:
        """Those of the rows that do not match their checksums. A row that has passed is not read again."""
        if (checksums := self.manifest.checksums) is None:
            return rows[:0]
        unread = rows[~self._is_sound[rows]]
        signatures = np.asarray(self.signatures)  # a memmap's rows are slow to make
        self._is_sound[unread] = [row_checksum(signatures[row]) == checksums[row] for row in unread.tolist()]
        return rows[~self._is_sound[rows]]

    def _check_rows(self, rows: Array) -> None:
        if len(damaged := self.damaged_rows(rows.ravel())):
            raise ValueError(
                f"the store {self.path} has {len(damaged)} damaged rows, such as that of {self.paths[damaged[0]]}; "
                "run the same encode command again to mend them"
            )

    def report_changed_files(self) -> None:
        """Files that are gone are not counted: a store is often used without them."""
        changed = []
        for key in file_keys(self.manifest):
            with contextlib.suppress(OSError):
                changed += [key[0]] if file_key(key[0]) != key else []
        if changed:
            log.warning(
                "%d files, such as %s, have changed since the store %s was written; encode brings it up to date",
                len(changed),
                changed[0],
                self.path,
            )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self[:], dtype, copy=copy)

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
