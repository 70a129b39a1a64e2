"""Model files: a ZIP of model.json and .npy arrays. Loading builds registered steps only, and never unpickles."""

import contextlib
import json
import os
import zipfile
from collections.abc import Iterator

import numpy as np
from sklearn.base import BaseEstimator

from fastmeda._core.files import atomic_file, read_npy
from fastmeda._core.limits import MOST_MODEL_BYTES, gigabytes
from fastmeda._core.types import Array, PathLike
from fastmeda.formats.document import from_json, to_json
from fastmeda.formats.migrations import VERSION, migrate_model, version_of
from fastmeda.formats.state import from_records, to_records

FORMAT = "fastmeda-model"


def save(model: BaseEstimator, path: PathLike) -> None:
    """Write a fastmeda estimator, or a pipeline of them. The file appears whole or not at all."""
    arrays: list[Array] = []
    document = {"format": FORMAT, "version": VERSION, "model": to_json(to_records(model), arrays)}
    _check_size(sum(array.nbytes for array in arrays))
    with atomic_file(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(document, indent=1))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"arrays/{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


def can_save(model: BaseEstimator) -> bool:
    try:
        to_json(to_records(model), [])
    except TypeError:
        return False
    return True


def load(path: PathLike) -> BaseEstimator:
    """Read a model that `save` wrote, in this release or an earlier one. No code from the file is run."""
    with _opened(path) as archive:
        document = json.loads(archive.read("model.json"))
        version = version_of(document, FORMAT)
        records = from_json(document["model"], lambda number: _read_array(archive, number))
        return from_records(migrate_model(records, version))


def file_version(path: PathLike) -> int:
    with _opened(path) as archive:
        return version_of(json.loads(archive.read("model.json")), FORMAT)


@contextlib.contextmanager
def _opened(path: PathLike) -> Iterator[zipfile.ZipFile]:
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            claimed = sum(entry.file_size for entry in archive.infolist())
            _check_size(claimed)
            if claimed > os.fstat(file.fileno()).st_size:  # members are stored, so none can expand
                raise ValueError("its members claim more bytes than the file has")
            yield archive
        except MemoryError:
            raise
        except Exception as error:  # damage surfaces in zipfile, json and NumPy under many names
            raise ValueError(f"{path} is not a usable fastmeda model: {error}") from error


def _check_size(size: int) -> None:
    if size > MOST_MODEL_BYTES:
        raise ValueError(f"a model of {gigabytes(size)} is over the limit of {gigabytes(MOST_MODEL_BYTES)}")


def _read_array(archive: zipfile.ZipFile, number: int) -> Array:
    entry = archive.getinfo(f"arrays/{number}.npy")
    with archive.open(entry) as member:
        array = read_npy(member, entry.file_size)
        if member.read(1):  # the checksum is verified only at the member's end
            raise ValueError(f"array {number} is longer than its header says")
    return array
