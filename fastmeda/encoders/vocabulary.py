"""k-means words, and the nearest word to each descriptor."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from fastmeda import _native
from fastmeda._core.checks import check_count, finite_matrix
from fastmeda._core.parallel import library_threads, thread_count
from fastmeda._core.types import Array, Seed
from fastmeda.descriptors.sampling import Sample

_ROWS_PER_WORD = 100
_KMEANS_ROUNDS = 15


def learn_words(sample: Sample, n_words: int, random_state: Seed) -> Array:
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
    if _native.float32.are_bytes(values) and values.max() > 64:
        return np.rint(words).clip(0, 255)
    return words


def fit_words(sample: Sample, n_words: int, given: ArrayLike | None, random_state: Seed) -> Array:
    if given is None:
        return learn_words(sample, check_count("n_words", n_words), random_state)
    words = finite_matrix("words", given, np.float32)
    width = sample[0].values.shape[1]
    if words.shape[1] != width or not len(words):
        raise ValueError(f"words must have shape (n_words, {width}), not {words.shape}")
    return words


class WordIndex:
    """Tables for finding nearest words. Of equally near words, the first is taken."""

    def __init__(self, words: Array) -> None:
        self.words = words
        self._tables = _native.float32.WordTables(words)

    def __reduce__(self) -> tuple[type, tuple[Array]]:
        return WordIndex, (self.words,)  # the tables are laid out for this processor

    def nearest(self, values: Array) -> Array:
        """The number of each row's nearest word. The values must be finite."""
        return self._tables.nearest(values, thread_count())
