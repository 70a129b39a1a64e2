"""Bag of visual words."""

import functools

import numpy as np
from numpy.typing import ArrayLike

from fastmeda._core.types import Array, Seed
from fastmeda.descriptors.sampling import Sample
from fastmeda.encoders.base import Encoder
from fastmeda.encoders.pyramid import Cells, Levels
from fastmeda.encoders.vocabulary import WordIndex, fit_words
from fastmeda.formats.state import State, saved_as


@saved_as("bow")
class BoWEncoder(Encoder):
    """A histogram of nearest words for each cell.

    words:     a given vocabulary (n_words, k), instead of k-means
    normalize: each cell sums to 1 (0 if empty); False gives counts
    """

    def __init__(
        self,
        n_words: int = 500,
        *,
        words: ArrayLike | None = None,
        pyramid: Levels = (1,),
        normalize: bool = True,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.n_words = n_words
        self.words = words
        self.pyramid = pyramid
        self.normalize = normalize
        self.n_jobs = n_jobs
        self.random_state = random_state

    def learn(self, sample: Sample) -> None:
        self.words_ = fit_words(sample, self.n_words, self.words, self.random_state)

    def cell_width(self) -> int:
        return len(self.words_)

    def saved_state(self) -> State:
        return super().saved_state() | {"words_": (None, self.n_dims_)}

    @functools.cached_property
    def _index(self) -> WordIndex:
        return WordIndex(self.words_)

    def encode(self, values: Array, cells: Cells, out: Array) -> None:
        order, starts = cells.tiles
        n_words, n_tiles = len(self.words_), len(starts) - 1
        nearest = self._index.nearest(values)
        if order is not None:  # each tile counts in its own run of bins
            nearest = nearest[order] + np.repeat(np.arange(n_tiles) * n_words, np.diff(starts))
        counts = np.bincount(nearest, minlength=n_tiles * n_words).astype(np.float32)
        cells.pool_into(out, counts.reshape(n_tiles, n_words), average=self.normalize)
