"""Writing feature stores, so that any interruption is resumed and no row is ever stale."""

import contextlib
import errno
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from sklearn.base import clone

from fastmeda._core.checks import Array, check_choice
from fastmeda._core.files import PathLike, atomic_file, npy_header
from fastmeda._core.limits import require_disk
from fastmeda._core.model_file import fingerprint, load, save
from fastmeda._core.progress import log
from fastmeda.encoders.streaming import encode_batches
from fastmeda.io import store
from fastmeda.io.folders import readable
from fastmeda.io.images import UnreadableFileError, unreadable
from fastmeda.io.journal import Key, RowJournal, file_key
from fastmeda.io.store import FeatureStore
from fastmeda.models.staged import StagedClassifier, as_union, require_same_settings

_LOCK = ".lock"
_ASSEMBLED = "rows.assembled"


def write_store(
    path: PathLike,
    encoder: Any,
    paths: Sequence[PathLike],
    labels: Any = None,
    *,
    concepts: Sequence[str] | None = None,
    dtype: Any = "float32",
    skip_bad: bool = False,
) -> FeatureStore:
    """Encode image or .npy files into the folder `path`, or bring the store there up to date.

    encoder:  an encoder, a pipeline that ends in one, or a model. If unfitted, a copy is fitted on these files.
    skip_bad: leave out unreadable files, logging each, instead of stopping at the first

    Rows of unchanged files are kept, so a second call resumes an interrupted one or adds new files.
    """
    check_choice("dtype", np.dtype(dtype).name, ("float32", "float16"))
    if labels is not None and len(labels) != len(paths):
        raise ValueError(f"there are {len(paths)} paths and {len(labels)} labels")
    folder, files = Path(path), [os.path.abspath(file) for file in paths]
    with _locked(folder):
        _finish_commit(folder)
        old = FeatureStore(folder) if (folder / store.MANIFEST).exists() else None
        if old is not None and old.signatures.dtype != dtype:
            raise ValueError(f"the store {path} holds {old.signatures.dtype}, not {dtype}; write to another folder")
        keys = [_key(file, skip_bad) for file in files]
        fitted, usable = _stored_encoder(folder, encoder, files, skip_bad)
        journal = RowJournal(folder, fitted.n_features_out_, np.dtype(dtype))
        old_keys = [] if old is None else [(file, *stamp) for file, stamp in zip(old.paths, old.stamps, strict=True)]
        done = {*old_keys, *journal.keys}
        todo = [key for key in dict.fromkeys(keys) if key and key not in done]
        if skip_bad:
            fine = readable(key[0] for key in todo) if usable is None else [key[0] in usable for key in todo]
            todo = [key for key, ok in zip(todo, fine, strict=True) if ok]
        done.update(todo)
        kept = [i for i, key in enumerate(keys) if key in done]
        wanted: list[Any] = [keys[i] for i in kept]
        if not wanted:
            raise ValueError("there is no readable file to encode")
        log.info("Encoding %d files; %d are already in the store", len(todo), len(wanted) - len(todo))

        in_order = journal.keys + todo == wanted
        row_bytes = fitted.n_features_out_ * np.dtype(dtype).itemsize
        needed = row_bytes * (len(todo) + (0 if in_order or old_keys == wanted else len(wanted)))
        require_disk(folder, needed, "the store", "use float16, a method with shorter signatures, or a larger disk")
        _encode(fitted, todo, journal, dtype)
        if in_order:
            journal.seal()
        elif old_keys != wanted:
            _assemble(folder, wanted, journal, old, old_keys, (len(wanted), fitted.n_features_out_), dtype)
        else:
            journal.discard()
        manifest = {
            "format": store.FORMAT,
            "version": store.VERSION,
            "dtype": np.dtype(dtype).name,
            "shape": [len(wanted), fitted.n_features_out_],
            "encoder": fingerprint(fitted),
            "concepts": None if concepts is None else list(concepts),
            "labels": None if labels is None else _listed(np.asarray(labels)[kept]),
            "paths": [key[0] for key in wanted],
            "stamps": [key[1:] for key in wanted],
        }
        with atomic_file(folder / store.NEXT_MANIFEST) as file:
            file.write(json.dumps({**manifest, "checksum": store.checksum(manifest)}).encode())
        _finish_commit(folder)
        return FeatureStore(folder)


def _listed(labels: Array) -> Any:
    """JSON has no NaN, so null stands for not judged."""
    return labels.tolist() if labels.ndim == 1 else [[m if m == m else None for m in row] for row in labels.tolist()]


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    if not store.is_store(folder) and not (folder / _LOCK).exists() and any(folder.iterdir()):
        raise FileExistsError(f"{folder} holds other files; a store needs a folder of its own")
    try:
        with filelock.FileLock(folder / _LOCK, blocking=False):
            for draft in folder.glob(".*.draft"):
                draft.unlink()
            yield
    except filelock.Timeout:
        raise OSError(f"another process is writing the store {folder}") from None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise OSError(f"no space left for {folder}; free some, and the same command will carry on") from error
        raise


def _key(file: str, skip_bad: bool) -> Key | None:
    try:
        return file_key(file)
    except OSError as error:
        if not skip_bad:
            raise unreadable(file, error) from error
        log.warning("Skipped: %s", unreadable(file, error))
        return None


def _stored_encoder(folder: Path, given: Any, files: list[str], skip_bad: bool) -> tuple[Any, set[str] | None]:
    """The store's encoder, made now if it is new. Also the readable files, if they had to be found."""
    encoder, usable = as_union(given), None
    if (folder / store.ENCODER).exists():
        stored = load(folder / store.ENCODER)
        require_same_settings(stored, encoder, folder, ignore=("n_jobs",))
        if encoder.__sklearn_is_fitted__() and fingerprint(stored) != fingerprint(encoder):
            raise ValueError(f"the store {folder} was made by another fit of this encoder; write to another folder")
        encoder = stored
    elif not encoder.__sklearn_is_fitted__():
        if skip_bad:
            present = list(filter(os.path.exists, files))
            files = [file for file, ok in zip(present, readable(present), strict=True) if ok]
            usable = set(files)
        if not files:
            raise UnreadableFileError("there is no readable file to encode")
        encoder.fit(files)
    if isinstance(given, StagedClassifier):
        save(clone(given), folder / store.METHOD)
    if not (folder / store.ENCODER).exists():
        save(encoder, folder / store.ENCODER)
    return encoder, usable


def _encode(encoder: Any, todo: list[Key], journal: RowJournal, dtype: Any) -> None:
    start = 0
    for block in encode_batches(encoder, [key[0] for key in todo]):
        if np.dtype(dtype).itemsize == 2 and max(block.max(), -block.min()) > np.finfo(dtype).max:
            raise ValueError("these signatures overflow float16; use float32")
        journal.append(todo[start : (start := start + len(block))], block.astype(dtype, copy=False))


def _assemble(
    folder: Path, wanted: list[Key], journal: RowJournal, old: Any, old_keys: list[Any], shape: Any, dtype: Any
) -> None:
    """Copy the wanted rows, in order, from the finished store and the journal."""
    new_rows, old_rows = ({key: row for row, key in enumerate(keys)} for keys in (journal.keys, old_keys))
    with atomic_file(folder / _ASSEMBLED) as file:
        file.write(npy_header(shape, np.dtype(dtype)))
        for key in wanted:
            file.write((journal.read(new_rows[key]) if key in new_rows else old[old_rows[key]]).data)


def _finish_commit(folder: Path) -> None:
    """Once the next manifest exists the new store is decided, and these steps can be repeated from any point."""
    assembled, (rows, row_log) = folder / _ASSEMBLED, RowJournal.files(folder)
    if not (folder / store.NEXT_MANIFEST).exists():
        assembled.unlink(missing_ok=True)
        return
    row_log.unlink(missing_ok=True)
    if assembled.exists():
        rows.unlink(missing_ok=True)
        assembled.replace(folder / store.SIGNATURES)
    elif rows.exists():
        rows.replace(folder / store.SIGNATURES)
    (folder / store.NEXT_MANIFEST).replace(folder / store.MANIFEST)
