"""Model files: a ZIP of model.json and .npy arrays. Loading builds registered steps only, and never unpickles."""

import hashlib
import json
import math
import os
import zipfile
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import numpy as np
from sklearn.pipeline import Pipeline

from fastmeda._core.checks import Array
from fastmeda._core.files import PathLike, atomic_file, read_npy
from fastmeda._core.limits import MOST_MODEL_BYTES, gigabytes

FORMAT = "fastmeda-model"
VERSION = 1

T = TypeVar("T", bound=type)
_classes: dict[str, type] = {}
_tags: dict[type, str] = {}


def saved_as(tag: str) -> Callable[[T], T]:
    """Register an estimator. Its tag, parameters and fitted attributes (names ending in _) become the format."""

    def register(cls: T) -> T:
        _classes[tag], _tags[cls] = cls, tag
        return cls

    return register


saved_as("pipeline")(Pipeline)


def is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _describe(value: Any, arrays: list[Array], ignore: Collection[str] = ()) -> Any:
    def describe(item: Any) -> Any:
        return _describe(item, arrays, ignore)

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [describe(item) for item in value]
    if isinstance(value, tuple | range):
        return {"tuple": [describe(item) for item in value]}
    if isinstance(value, dict):
        return {"dict": [[describe(key), describe(item)] for key, item in value.items()]}
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return {"objects": describe(value.tolist())}
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if type(value) not in _tags:
        raise TypeError(
            f"cannot save this {type(value).__name__}: model files hold fastmeda's steps and pipelines of them"
        )
    fitted = {name: item for name, item in sorted(vars(value).items()) if is_fitted_name(name)}
    return {
        "step": _tags[type(value)],
        "params": {name: describe(item) for name, item in value.get_params(deep=False).items() if name not in ignore},
        "fitted": {name: describe(item) for name, item in fitted.items()},
    }


def _build(node: Any, read_array: Callable[[int], Array]) -> Any:
    def build(item: Any) -> Any:
        return _build(item, read_array)

    match node:
        case list():
            return [build(item) for item in node]
        case {"float": str(text)}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(build(items))
        case {"dict": list(pairs)}:
            return dict(build(pairs))
        case {"objects": list(items)}:
            return np.array(build(items), dtype=object)
        case {"array": int(number)}:
            return read_array(number)
        case {"step": str(tag), "params": dict(params), "fitted": dict(fitted)}:
            if tag not in _classes or not all(map(is_fitted_name, fitted)):
                raise ValueError(f"it holds an unknown step, {tag!r}")
            step = _classes[tag](**{name: build(item) for name, item in params.items()})
            vars(step).update({name: build(item) for name, item in fitted.items()})
            return step
        case dict():
            raise ValueError("it holds an unknown kind of value")
    return node


def fingerprint(value: Any, ignore: Collection[str] = ("n_jobs",)) -> str:
    """A hash of everything that `save` would write, but for the parameters named."""
    arrays: list[Array] = []
    digest = hashlib.sha256(json.dumps(_describe(value, arrays, ignore)).encode())
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def save(model: Any, path: PathLike) -> None:
    """Write a fastmeda estimator, or a pipeline of them. The file appears whole or not at all."""
    arrays: list[Array] = []
    document = {"format": FORMAT, "version": VERSION, "model": _describe(model, arrays)}
    _check_size(sum(array.nbytes for array in arrays))
    with atomic_file(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(document, indent=1))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"arrays/{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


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


def load(path: PathLike) -> Any:
    """Read a model that `save` wrote. No code from the file is run."""
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            claimed = sum(entry.file_size for entry in archive.infolist())
            _check_size(claimed)
            if claimed > os.fstat(file.fileno()).st_size:  # members are stored, so none can expand
                raise ValueError("its members claim more bytes than the file has")
            document = json.loads(archive.read("model.json"))
            check_version(document, FORMAT, VERSION)
            return _build(document["model"], lambda number: _read_array(archive, number))
        except MemoryError:
            raise
        except Exception as error:  # damage surfaces in zipfile, json and NumPy under many names
            raise ValueError(f"{path} is not a usable fastmeda model: {error}") from error


def check_version(document: Any, name: str, version: int) -> None:
    if not isinstance(document, dict) or document.get("format") != name:
        raise ValueError(f"its format is not {name}")
    if document.get("version") != version:
        raise ValueError(f"it has format version {document.get('version')}, and this release reads {version}; upgrade")
