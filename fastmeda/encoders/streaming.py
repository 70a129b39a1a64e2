"""Signatures batch by batch, here or on a cluster."""

from collections.abc import Iterator

from fastmeda._core import settings
from fastmeda._core.cluster import run_tasks
from fastmeda._core.limits import allocate, batches, collect
from fastmeda._core.parallel import thread_count
from fastmeda._core.progress import with_progress
from fastmeda._core.types import Array
from fastmeda.descriptors.sequence import DescriptorSequence, Items, as_sequence
from fastmeda.encoders.base import SignatureStep


def split_items(X: Items, length: int) -> Iterator[DescriptorSequence]:
    """Lazy batches: long enough to keep every core busy, and small in memory."""
    items, threads = as_sequence(X), thread_count()
    return (items[batch] for batch in batches(len(items), 4 * length / max(1, threads // 4), 128 * threads))


def _transform(encoder: SignatureStep, batch: DescriptorSequence) -> Array:
    return encoder.signatures(batch)


def encode_batches(encoder: SignatureStep, X: Items) -> Iterator[Array]:
    items = as_sequence(X)
    blocks = run_tasks(_transform, encoder, split_items(items, encoder.n_features_out_))
    return with_progress(blocks, len(items), "Encoding")


def encode_all(encoder: SignatureStep, X: Items) -> Array:
    """All the signatures, in a temporary memory map if they are too large for memory."""
    items = as_sequence(X)
    shape = (len(items), encoder.n_features_out_)
    if settings.current().client is not None:
        return collect(encode_batches(encoder, items), shape, "holding the signatures")
    # Threads write in place, which saves a copy and shares out the cost of touching new memory.
    signatures = allocate(shape, "holding the signatures")
    blocks = (
        encoder.encode_rows(items[rows], signatures[rows]) for rows in batches(len(items), 0, 64 * thread_count())
    )
    for _ in with_progress(blocks, len(items), "Encoding"):
        pass
    return signatures
