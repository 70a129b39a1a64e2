"""k-means words, and the nearest word to each descriptor."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from fastmeda import _native
from fastmeda._core.checks import Array, check_count, finite_matrix, not_finite
from fastmeda._core.parallel import library_threads, thread_count
from fastmeda.descriptors.sampling import Sample

_ROWS_PER_WORD = 100
_KMEANS_ROUNDS = 15


def learn_words(sample: Sample, n_words: int, random_state: Any) -> Array:
    """float32 words. For descriptors that are whole numbers up to 255 they are too, which speeds assignment."""
    from sklearn.cluster import KMeans

    values = sample.stacked(n_words, f"a vocabulary of {n_words} words")
    order = check_random_state(random_state).permutation(len(values))
    values = values[order[: max(_ROWS_PER_WORD * n_words, 20_000)]].astype(np.float32)
    centre, spread = sample.centre_and_spread()
    scaled = (values - centre.astype(np.float32)) / np.float32(spread)
    # Blank patches are all alike, so starting rows are drawn among distinct ones.
    candidates = scaled[: 8 * n_words]
    distinct = np.sort(np.unique(candidates.view(f"V{4 * values.shape[1]}"), return_index=True)[1])
    start = candidates[np.resize(distinct, n_words)]
    # One thread, since k-means adds up its threads' sums in no fixed order.
    with library_threads(1, wait=True), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        found = KMeans(n_words, init=start, max_iter=_KMEANS_ROUNDS, copy_x=False).fit(scaled).cluster_centers_
    words = (found * spread + centre).astype(np.float32)
    return np.rint(words).clip(0, 255) if _are_bytes(values) and values.max() > 64 else words


def fit_words(sample: Sample, n_words: int, given: Any, random_state: Any) -> Array:
    if given is None:
        return learn_words(sample, check_count("n_words", n_words), random_state)
    words, width = finite_matrix("words", given, np.float32), sample[0].values.shape[1]
    if words.shape[1] != width or not len(words):
        raise ValueError(f"words must have shape (n_words, {width}), not {words.shape}")
    return words


def _are_bytes(values: Array) -> bool:
    return bool(((values >= 0) & (values <= 255) & (values == np.rint(values))).all())


class WordIndex:
    """Tables for finding nearest words. Of equally near words, the first is taken."""

    def __init__(self, words: Array) -> None:
        self._whole = _are_bytes(words) and words.shape[1] <= 8192
        centre = words.mean(axis=0)  # about it, the products are small and do not cancel
        centre = np.rint(centre) if self._whole else centre
        centred = (words - centre).astype(np.float64)
        gain = 2.0 ** -np.frexp(np.abs(centred).max())[1]
        bias = -gain * (centred**2).sum(axis=1)
        pack, count = _native.float32.pack_affine, len(words)
        table = pack((2 * gain * centred).astype(np.float32), bias.astype(np.float32), -np.inf)
        self._floats = centre, table, False, count
        if self._whole:
            pairs = np.pad(2 * words, [(0, 0), (0, words.shape[1] % 2)]).astype(np.int16).view(np.float32)
            bias = 2**30 - (words.astype(np.int64) ** 2).sum(axis=1)
            self._integers = centre, pack(pairs, bias.astype(np.int32).view(np.float32), 0), True, count

    def nearest(self, values: Array) -> Array:
        tables = self._integers if self._whole and values.dtype == np.uint8 else self._floats
        nearest = _native.float32.nearest_words(values, *tables, thread_count() if len(values) > 100 else 1)
        if nearest is None:
            raise not_finite("X")
        return nearest
