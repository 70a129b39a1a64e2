"""Signatures batch by batch, here or on a cluster."""

import collections
from collections.abc import Iterator
from typing import Any

from fastmeda._core import settings
from fastmeda._core.checks import Array
from fastmeda._core.cluster import run_tasks
from fastmeda._core.limits import allocate, batches, collect
from fastmeda._core.parallel import thread_count
from fastmeda._core.progress import with_progress
from fastmeda.descriptors.sequence import DescriptorSequence, as_sequence


def split_items(X: Any, length: int) -> Iterator[DescriptorSequence]:
    """Lazy batches: long enough to keep every core busy, and small in memory."""
    items, threads = as_sequence(X), thread_count()
    return (items[batch] for batch in batches(len(items), 4 * length / max(1, threads // 4), 128 * threads))


def _transform(encoder: Any, batch: DescriptorSequence) -> Array:
    return encoder.transform(batch)


def encode_batches(encoder: Any, X: Any) -> Iterator[Array]:
    return with_progress(run_tasks(_transform, encoder, split_items(X, encoder.n_features_out_)), len(X), "Encoding")


def encode_all(encoder: Any, X: Any) -> Array:
    """All the signatures, in a temporary memory map if they are too large for memory."""
    items, shape = as_sequence(X), (len(X), encoder.n_features_out_)
    if settings.current().client is not None:
        return collect(encode_batches(encoder, items), shape, "holding the signatures")
    # Threads write in place, which saves a copy and shares out the cost of touching new memory.
    signatures = allocate(shape, "holding the signatures")
    blocks = (encoder.encode_rows(items[rows], signatures[rows]) for rows in batches(len(X), 0, 64 * thread_count()))
    collections.deque(with_progress(blocks, len(X), "Encoding"), 0)
    return signatures
