"""Bag of visual words."""

import functools
from typing import Any

import numpy as np

from fastmeda._core.checks import Array
from fastmeda._core.model_file import saved_as
from fastmeda.descriptors.sampling import Sample
from fastmeda.encoders.base import Encoder
from fastmeda.encoders.pyramid import Tiles
from fastmeda.encoders.vocabulary import WordIndex, fit_words


@saved_as("bow")
class BoWEncoder(Encoder):
    """A histogram of nearest words for each cell.

    words:     a given vocabulary (n_words, k), instead of k-means
    normalize: each cell sums to 1 (0 if empty); False gives counts
    """

    _kernel_refuses_nan = True

    def __init__(
        self,
        n_words: int = 500,
        *,
        words: Any = None,
        pyramid: Any = (1,),
        normalize: bool = True,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_words = n_words
        self.words = words
        self.pyramid = pyramid
        self.normalize = normalize
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _learn(self, sample: Sample) -> int:
        self.words_ = fit_words(sample, self.n_words, self.words, self.random_state)
        return len(self.words_)

    @functools.cached_property
    def _index(self) -> WordIndex:
        return WordIndex(self.words_)

    def _encode(self, values: Array, tiles: Tiles, cells: Array) -> None:
        nearest, n_words, n_tiles = self._index.nearest(values), len(self.words_), len(tiles.starts) - 1
        if tiles.order is not None:
            nearest = nearest[tiles.order] + np.repeat(np.arange(n_tiles) * n_words, np.diff(tiles.starts))
        counts = np.bincount(nearest, minlength=n_tiles * n_words).astype(np.float32)
        self._average(counts.reshape(n_tiles, n_words), tiles, cells, self.normalize)
