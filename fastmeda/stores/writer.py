"""Writing feature stores, so that any interruption is resumed and no row is ever stale."""

import contextlib
import dataclasses
import errno
import itertools
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import filelock
import numpy as np
from numpy.typing import DTypeLike

from fastmeda._core.checks import check_choice
from fastmeda._core.files import atomic_file, npy_header, rename
from fastmeda._core.limits import require_disk
from fastmeda._core.progress import log
from fastmeda.encoders.streaming import encode_batches
from fastmeda.encoders.union import EncoderUnion, extractors
from fastmeda.formats.model_file import can_save, save
from fastmeda.io.datasets import Dataset
from fastmeda.io.folders import readable
from fastmeda.io.images import UnreadableFileError, unreadable
from fastmeda.io.manifest import ENCODER, MANIFEST, METHOD, NEXT_MANIFEST, SIGNATURES, Manifest, is_store
from fastmeda.stores.journal import Key, RowJournal, file_key, row_checksum
from fastmeda.stores.store import FeatureStore, Origin, file_keys

_LOCK = ".lock"
_ASSEMBLED = "rows.assembled"


class _OldRow(NamedTuple):
    number: int
    checksum: int


def update_store(
    folder: Path,
    origin: Origin,
    data: Dataset,
    *,
    dtype: DTypeLike = "float32",
    skip_bad: bool = False,
    prune: bool = False,
) -> FeatureStore:
    """Bring the store in `folder` up to date with the data, or make it. An unfitted encoder is fitted if it is new."""
    dtype = np.dtype(dtype)
    check_choice("dtype", dtype.name, ("float32", "float16"))
    data = dataclasses.replace(data, paths=[os.path.abspath(path) for path in data.paths])
    _listed_labels(data)  # refuses wrong labels before the work
    for name, values in (("groups", data.groups), ("sample_weight", data.weights)):
        if values is not None and np.shape(values) != (len(data),):
            raise ValueError(f"{name} must have one value for each of the {len(data)} files")
    with _locked(folder):
        _finish_commit(folder)
        old = Manifest.read(folder) if (folder / MANIFEST).exists() else None
        if old is not None:
            _check_update(folder, old, data, dtype, prune)
        stored = _stored_encoder(folder, origin, old)
        kept = {} if old is None else _sound_rows(folder)
        journal = None if stored is None else RowJournal(folder, stored.n_features_out_, dtype)
        data, wanted = _usable_files(data, {*kept, *(journal.keys if journal else ())}, skip_bad)
        encoder = _keep_origin(folder, origin, stored, data.paths)
        if old is not None and (dropped := set(old.paths) - set(data.paths)):
            log.warning("Dropping the rows of %d files from the store, such as %s", len(dropped), min(dropped))
        journal = journal or RowJournal(folder, encoder.n_features_out_, dtype)
        if old is not None and file_keys(old) == wanted and set(wanted) <= kept.keys():
            log.info("Files to encode: 0; already in the store: %d", len(wanted))
            journal.discard()
        else:
            _prepare_rows(folder, encoder, journal, wanted, kept)
        checksums = dict(zip(journal.keys, journal.checksums, strict=True)) | {
            key: row.checksum for key, row in kept.items()
        }
        manifest = Manifest(
            dtype=dtype.name,
            shape=[len(wanted), encoder.n_features_out_],
            encoder=encoder.identity_,
            paths=data.paths,
            stamps=[list(key[1:]) for key in wanted],
            checksums=[checksums[key] for key in wanted],
            labels=_listed_labels(data),
            concepts=None if data.concepts is None else list(map(str, data.concepts)),
            groups=None if data.groups is None else np.asarray(data.groups).tolist(),
            weights=None if data.weights is None else np.asarray(data.weights, float).tolist(),
        )
        with atomic_file(folder / NEXT_MANIFEST) as file:
            file.write(manifest.to_bytes())
        _finish_commit(folder)
        return FeatureStore(folder)


def _sound_rows(folder: Path) -> dict[Key, _OldRow]:
    """The finished store's rows, but for damaged ones, which are then encoded again."""
    try:
        store = FeatureStore(folder)
    except ValueError:
        log.warning("The signatures in %s cannot be read, so all the files are encoded again", folder)
        return {}
    damaged = set(store.damaged_rows(np.arange(len(store))).tolist())
    if damaged:
        log.warning("Mending %d damaged rows", len(damaged))
    checksums = store.manifest.checksums or list(map(row_checksum, store.signatures))
    rows = {key: _OldRow(number, checksums[number]) for number, key in enumerate(file_keys(store.manifest))}
    spoilt = {key for number, key in enumerate(file_keys(store.manifest)) if number in damaged}
    return {key: row for key, row in rows.items() if key not in spoilt}


def _listed_labels(data: Dataset) -> list | None:
    """Checked, and as JSON takes them: it has no NaN, so null stands for not judged."""
    if data.labels is None:
        return None
    array, count, concepts = np.array(np.asarray(data.labels).tolist()), len(data), data.concepts
    if array.shape[:1] != (count,) or array.ndim > 2 or array.dtype.kind not in ("biuf" if array.ndim > 1 else "biufU"):
        raise ValueError(
            f"labels must be {count} names or numbers, or rows of 0 and 1; not {array.dtype} {array.shape}"
        )
    if concepts is not None and array.shape[1:] != (len(concepts),):
        raise ValueError(f"labels must have a column for each of the {len(concepts)} concepts")
    return array.tolist() if array.ndim == 1 else [[m if m == m else None for m in row] for row in array.tolist()]


def _check_update(folder: Path, old: Manifest, data: Dataset, dtype: np.dtype, prune: bool) -> None:
    if old.dtype != dtype.name:
        raise ValueError(f"the store {folder} holds {old.dtype}, not {dtype}; write to another folder")
    if prune:
        return
    unlisted = sorted(filter(os.path.exists, set(old.paths) - set(data.paths)))
    losses = [f"the rows of {len(unlisted)} files, such as {unlisted[0]}"] if unlisted else []
    for name in ("labels", "groups", "weights"):
        if getattr(data, name) is None and getattr(old, name) is not None:
            losses.append(f"its {name}")
    if losses:
        raise ValueError(
            f"the store {folder} would lose {losses[0]}; write to another folder, or allow it with --prune"
        )


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    if not is_store(folder) and not (folder / _LOCK).exists() and any(folder.iterdir()):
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


def _usable_files(data: Dataset, done: Collection[Key], skip_bad: bool) -> tuple[Dataset, list[Key]]:
    """The data without the files that are skipped, and the keys of the rest. Those that are done are not tried."""
    keys = [_key(path, skip_bad) for path in data.paths]
    if skip_bad:
        untried = [key[0] for key in dict.fromkeys(keys) if key and key not in done]
        bad = set(untried) - set(itertools.compress(untried, readable(untried)))
        keys = [None if key is None or key[0] in bad else key for key in keys]
    if not any(keys):
        raise UnreadableFileError("there is no readable file to encode")
    return data.take(np.array([key is not None for key in keys])), [key for key in keys if key]


def _stored_encoder(folder: Path, asked: Origin, old: Manifest | None) -> EncoderUnion | None:
    """The encoder of a store that has been started, which must be the one that is asked for."""
    if old is None and not (folder / ENCODER).exists():
        return None
    stored = Origin.read(folder, None if old is None else old.encoder)
    stored.require_chains(asked.encoder.chains, folder, ignore=("n_jobs",))
    if asked.encoder.__sklearn_is_fitted__() and not stored.encoder.encodes_as(asked.encoder):
        raise ValueError(f"the store {folder} was made by another fit of this encoder; write to another folder")
    for extractor in extractors(stored.encoder.fitted_chains()):
        extractor.check_own_files()
    return stored.encoder


def _keep_origin(folder: Path, asked: Origin, stored: EncoderUnion | None, paths: list[str]) -> EncoderUnion:
    """Save the method, and the encoder if the store is new."""
    if stored is None and not asked.encoder.__sklearn_is_fitted__():
        asked.encoder.fit(paths)
    if asked.method is not None and can_save(asked.method):  # with another library's classifier it cannot be
        save(asked.method, folder / METHOD)
    if stored is not None:
        return stored
    for orphan in RowJournal.files(folder):  # rows whose encoder is gone
        orphan.unlink(missing_ok=True)
    save(asked.encoder, folder / ENCODER)
    return asked.encoder


def _prepare_rows(
    folder: Path, encoder: EncoderUnion, journal: RowJournal, wanted: list[Key], kept: Mapping[Key, _OldRow]
) -> None:
    """Encode what is missing, and leave the wanted rows in one file for the commit. A first run copies nothing."""
    done = {*kept, *journal.keys}
    todo = [key for key in dict.fromkeys(wanted) if key not in done]
    log.info("Files to encode: %d; already in the store: %d", len(todo), len(wanted) - len(todo))
    in_order, length, dtype = journal.keys + todo == wanted, encoder.n_features_out_, journal.dtype
    needed = length * dtype.itemsize * (len(todo) + (0 if in_order else len(wanted)))
    require_disk(folder, needed, "the store", "use float16, a method with shorter signatures, or a larger disk")
    pending = iter(todo)
    for block in encode_batches(encoder, [key[0] for key in todo]):
        if dtype.itemsize == 2 and max(block.max(), -block.min()) > np.finfo(dtype).max:
            raise ValueError("these signatures overflow float16; use float32")
        journal.append(list(itertools.islice(pending, len(block))), block.astype(dtype, copy=False))
    if in_order:
        journal.seal()
        return
    new_rows = {key: row for row, key in enumerate(journal.keys)}
    old_signatures = FeatureStore(folder).signatures if kept else np.empty(0)
    with atomic_file(folder / _ASSEMBLED) as file:
        file.write(npy_header((len(wanted), length), dtype))
        for key in wanted:
            row = old_signatures[kept[key].number] if key in kept else journal.read(new_rows[key])
            file.write(row.data)


def _finish_commit(folder: Path) -> None:
    """Once the next manifest exists the new store is decided, and these steps can be repeated from any point."""
    assembled, (rows, row_log) = folder / _ASSEMBLED, RowJournal.files(folder)
    if not (folder / NEXT_MANIFEST).exists():
        assembled.unlink(missing_ok=True)
        return
    row_log.unlink(missing_ok=True)
    if assembled.exists():
        rows.unlink(missing_ok=True)
        rename(assembled, folder / SIGNATURES)
    elif rows.exists():
        rename(rows, folder / SIGNATURES)
    rename(folder / NEXT_MANIFEST, folder / MANIFEST)
