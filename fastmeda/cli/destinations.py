"""Checks that a command can write its output and would destroy nothing by it. They run before the work."""

import contextlib
import os
import zipfile
from collections.abc import Iterable, Iterator

from fastmeda._core.types import PathLike
from fastmeda.cli.inputs import Reader
from fastmeda.descriptors.base import Extractor
from fastmeda.encoders.union import extractors
from fastmeda.io.datasets import listed_files
from fastmeda.io.manifest import ENCODER, MANIFEST, METHOD, NEXT_MANIFEST, SIGNATURES, is_store
from fastmeda.models.model import Model

_STORE_FILES = (ENCODER, MANIFEST, METHOD, NEXT_MANIFEST, SIGNATURES, ".lock")


def check_output_file(path: str | None, reader: Reader, *data: str, model: str | None = None) -> None:
    if not path:
        return
    folder, name = os.path.split(path)
    folder = folder or "."
    is_stream = os.path.islink(path) and os.path.realpath(folder).split(os.sep)[1:] in (["dev"], ["dev", "fd"])
    if is_stream or (os.path.exists(path) and not os.path.isfile(path)):
        raise ValueError(f"cannot write {path}: it is a pipe, a device or a folder, not an ordinary file")
    if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        raise OSError(f"cannot write {path}: the folder {folder} is missing or read-only")
    if is_store(folder) and (name in _STORE_FILES or name.startswith("rows.") or _is_foreign(path)):
        raise ValueError(f"cannot write {path}: it is part of the feature store {folder}")
    _refuse_inputs(path, _inputs(reader, data, model))


def check_not_weights(path: str | None, *models: Model) -> None:
    """Which weights a command reads is known only once it has its models."""
    _refuse_inputs(path, (file for model in models for step in _extractors(model) for file in step.own_files()))


def _extractors(model: Model) -> list[Extractor]:
    if not model.__sklearn_is_fitted__():
        return extractors(model.design().chains)
    return [] if model.encoder_ is None else extractors(model.encoder_.fitted_chains())


def _refuse_inputs(path: str | None, inputs: Iterable[PathLike]) -> None:
    if not path or not os.path.exists(path):
        return
    target = os.stat(path)
    for file in inputs:
        with contextlib.suppress(OSError):  # a missing input is named later
            if os.path.samestat(target, os.stat(file)):
                raise ValueError(f"cannot write {path}: it is an input of this command")


def check_output_folder(path: str) -> None:
    """The store's writer refuses a folder that holds other files."""
    if os.path.lexists(path) and not os.path.isdir(path):
        raise ValueError(f"cannot write {path}: it exists and is not a folder")


def _is_foreign(path: str) -> bool:
    """Neither a model nor a report, which an earlier command may have written there."""
    return os.path.exists(path) and not (zipfile.is_zipfile(path) or path.endswith(".html"))


def _inputs(reader: Reader, data: tuple[str, ...], model: str | None) -> Iterator[str]:
    yield from filter(None, (*data, model, reader.concepts))
    for source in data:
        if is_store(source):
            yield from (os.path.join(source, name) for name in _STORE_FILES)
        yield from listed_files(source, reader.root)
