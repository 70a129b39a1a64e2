"""Writing feature stores, so that any interruption is resumed and no row is ever stale."""

import contextlib
import errno
import functools
import itertools
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from sklearn.base import clone

from fastmeda._core.checks import check_choice
from fastmeda._core.files import PathLike, atomic_file, npy_header, rename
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
    prune: bool = False,
) -> FeatureStore:
    """Encode image or .npy files into the folder `path`, or bring the store there up to date.

    encoder:  an encoder, a pipeline that ends in one, or a model. If unfitted, a copy is fitted on these files,
              and later calls keep that fit.
    skip_bad: leave out unreadable files, logging each, instead of stopping at the first
    prune:    allow the store to lose its labels, or the rows of files that still exist

    Rows of unchanged files are kept, so a second call resumes an interrupted one or adds new files.
    """
    folder, files, dtype = Path(path), [os.path.abspath(file) for file in paths], np.dtype(dtype)
    check_choice("dtype", dtype.name, ("float32", "float16"))
    listed = _listed_labels(labels, len(files), concepts)
    with _locked(folder):
        _finish_commit(folder)
        old = FeatureStore(folder) if (folder / store.MANIFEST).exists() else None
        if old is not None:
            _check_update(old, files, listed, dtype, prune)
        keys = [_key(file, skip_bad) for file in files]
        can_read = functools.cache(lambda some: readable(some) if skip_bad else [True] * len(some))
        fitted = _stored_encoder(folder, encoder, old, tuple(key[0] for key in keys if key), can_read)
        journal = RowJournal(folder, fitted.n_features_out_, dtype)
        old_keys: list[Any] = (
            [] if old is None else [(file, *stamp) for file, stamp in zip(old.paths, old.stamps, strict=True)]
        )
        done = {*old_keys, *journal.keys}
        todo = [key for key in dict.fromkeys(keys) if key and key not in done]
        todo = list(itertools.compress(todo, can_read(tuple(key[0] for key in todo))))
        done.update(todo)
        kept = [i for i, key in enumerate(keys) if key in done]
        wanted: list[Any] = [keys[i] for i in kept]
        if not wanted:
            raise UnreadableFileError("there is no readable file to encode")
        log.info("Files to encode: %d; already in the store: %d", len(todo), len(wanted) - len(todo))
        if dropped := {key[0] for key in old_keys} - {key[0] for key in wanted}:
            log.warning("Dropping the rows of %d files from the store, such as %s", len(dropped), min(dropped))
        _prepare_rows(folder, fitted, journal, todo, wanted, old, old_keys)
        manifest = {
            "format": store.FORMAT,
            "version": store.VERSION,
            "dtype": dtype.name,
            "shape": [len(wanted), fitted.n_features_out_],
            "encoder": fingerprint(fitted),
            "concepts": None if concepts is None else list(map(str, concepts)),
            "labels": None if listed is None else [listed[i] for i in kept],
            "paths": [key[0] for key in wanted],
            "stamps": [key[1:] for key in wanted],
        }
        with atomic_file(folder / store.NEXT_MANIFEST) as file:
            file.write(json.dumps({**manifest, "checksum": store.checksum(manifest)}).encode())
        _finish_commit(folder)
        return FeatureStore(folder)


def _listed_labels(labels: Any, count: int, concepts: Sequence[str] | None) -> list[Any] | None:
    """Checked, and as JSON takes them: it has no NaN, so null stands for not judged."""
    if labels is None:
        return None
    array = np.array(np.asarray(labels).tolist())
    if array.shape[:1] != (count,) or array.ndim > 2 or array.dtype.kind not in ("biuf" if array.ndim > 1 else "biufU"):
        raise ValueError(
            f"labels must be {count} names or numbers, or rows of 0 and 1; not {array.dtype} {array.shape}"
        )
    if concepts is not None and array.shape[1:] != (len(concepts),):
        raise ValueError(f"labels must have a column for each of the {len(concepts)} concepts")
    return array.tolist() if array.ndim == 1 else [[m if m == m else None for m in row] for row in array.tolist()]


def _check_update(old: FeatureStore, files: list[str], labels: Any, dtype: np.dtype[Any], prune: bool) -> None:
    if old.signatures.dtype != dtype:
        raise ValueError(f"the store {old.path} holds {old.signatures.dtype}, not {dtype}; write to another folder")
    if prune:
        return
    unlisted = sorted(filter(os.path.exists, set(old.paths) - set(files)))
    if unlisted or (labels is None and old.labels is not None):
        loss = f"the rows of {len(unlisted)} files, such as {unlisted[0]}" if unlisted else "its labels"
        raise ValueError(f"the store {old.path} would lose {loss}; write to another folder, or allow it with --prune")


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


def _stored_encoder(folder: Path, given: Any, old: FeatureStore | None, files: tuple[str, ...], can_read: Any) -> Any:
    """The store's encoder, made now if the store is new."""
    encoder, is_new = as_union(given), old is None and not (folder / store.ENCODER).exists()
    if not is_new:
        stored = load(folder / store.ENCODER) if old is None else old.encoder
        require_same_settings(stored, encoder, folder, ignore=("n_jobs",))
        if encoder.__sklearn_is_fitted__() and fingerprint(stored) != fingerprint(encoder):
            raise ValueError(f"the store {folder} was made by another fit of this encoder; write to another folder")
        encoder = stored
    elif not encoder.__sklearn_is_fitted__():
        encoder.fit(list(itertools.compress(files, can_read(files))))
    if isinstance(given, StagedClassifier):
        with contextlib.suppress(TypeError):  # another library's classifier; the store is whole without it
            save(clone(given), folder / store.METHOD)
    if is_new:
        for orphan in RowJournal.files(folder):  # rows whose encoder is gone
            orphan.unlink(missing_ok=True)
        save(encoder, folder / store.ENCODER)
    return encoder


def _prepare_rows(
    folder: Path, encoder: Any, journal: RowJournal, todo: list[Key], wanted: list[Key], old: Any, old_keys: list[Any]
) -> None:
    """Encode what is missing, and leave the wanted rows in one file for the commit. A first run copies nothing."""
    if old_keys == wanted:
        journal.discard()
        return
    in_order, length, dtype = journal.keys + todo == wanted, encoder.n_features_out_, journal.dtype
    needed = length * dtype.itemsize * (len(todo) + (0 if in_order else len(wanted)))
    require_disk(folder, needed, "the store", "use float16, a method with shorter signatures, or a larger disk")
    start = 0
    for block in encode_batches(encoder, [key[0] for key in todo]):
        if dtype.itemsize == 2 and max(block.max(), -block.min()) > np.finfo(dtype).max:
            raise ValueError("these signatures overflow float16; use float32")
        journal.append(todo[start : (start := start + len(block))], block.astype(dtype, copy=False))
    if in_order:
        journal.seal()
        return
    new_rows, old_rows = ({key: row for row, key in enumerate(keys)} for keys in (journal.keys, old_keys))
    with atomic_file(folder / _ASSEMBLED) as file:
        file.write(npy_header((len(wanted), length), dtype))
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
        rename(assembled, folder / store.SIGNATURES)
    elif rows.exists():
        rename(rows, folder / store.SIGNATURES)
    rename(folder / store.NEXT_MANIFEST, folder / store.MANIFEST)
