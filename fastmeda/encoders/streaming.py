"""Signatures batch by batch, here or on a cluster."""

from collections.abc import Iterator
from typing import Any

from fastmeda._core.checks import Array
from fastmeda._core.cluster import run_tasks
from fastmeda._core.limits import allocate, batches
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
    signatures, start = allocate((len(X), encoder.n_features_out_), "holding the signatures"), 0
    for block in encode_batches(encoder, X):
        signatures[start : (start := start + len(block))] = block
    return signatures
