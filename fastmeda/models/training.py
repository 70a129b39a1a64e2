"""Where the training signatures are kept: in memory, in a temporary file, or in a work store that resumes."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock

from fastmeda._core import settings
from fastmeda._core.progress import log
from fastmeda._core.types import Array
from fastmeda.descriptors.sequence import DescriptorSequence, Items, as_sequence
from fastmeda.encoders.streaming import encode_all
from fastmeda.encoders.union import EncoderUnion
from fastmeda.formats.model_file import can_save
from fastmeda.io.datasets import Dataset
from fastmeda.stores.store import Origin
from fastmeda.stores.writer import update_store
from fastmeda.svm.auto import exact_solver_fits

_MOST_IMAGES_WITHOUT_STORE = 20_000  # beyond this, encoding is worth resuming


@contextlib.contextmanager
def training_signatures(encoder: EncoderUnion, items: Items) -> Iterator[Array]:
    """Fit the encoder, and give the signatures. A configured cluster computes them on either route.

    A large set of files goes through a store in the configured `work_dir`, which is removed when the block succeeds.
    The store is named after the encoder's fit, so a run on replaced files never takes up an old one.
    """
    sequence = as_sequence(items)
    recalled = encoder.fit_and_recall(items)
    folder = _work_store(encoder, sequence)
    if folder is None:
        yield encode_all(encoder, recalled)
        return
    del recalled  # a store is written from its files
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(folder.with_suffix(".lock"), blocking=False))
        except filelock.Timeout:  # another fit, such as another fold of a search, is using it
            yield encode_all(encoder, sequence)
            return
        log.info("Training through a feature store in %s; the same command resumes it", folder.parent)
        yield update_store(folder, Origin(encoder, None), Dataset(sequence.files or []), prune=True).signatures
        shutil.rmtree(folder)


def _work_store(encoder: EncoderUnion, items: DescriptorSequence) -> Path | None:
    work_dir = settings.current().work_dir
    is_small = len(items) <= _MOST_IMAGES_WITHOUT_STORE and exact_solver_fits(len(items), encoder.n_features_out_)
    if work_dir is None or is_small or items.files is None or not can_save(encoder):
        return None
    return Path(work_dir, f"store-{encoder.identity_[:16]}")
