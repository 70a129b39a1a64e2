"""VLAD: sums of residuals to the nearest words."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fastmeda import _native
from fastmeda._core.types import Array, Seed
from fastmeda.descriptors.sampling import Sample
from fastmeda.encoders.base import VectorEncoder
from fastmeda.encoders.pyramid import Cells, Levels
from fastmeda.encoders.vocabulary import WordIndex, fit_words
from fastmeda.formats.state import State, saved_as


@saved_as("vlad")
class VLADEncoder(VectorEncoder):
    """VLAD in VLFeat's layout: (cell, word, dimension).

    words:           a given vocabulary (n_words, k), instead of k-means
    intra_normalize: give each word's block unit norm before the cell is normalised
    normalize:       False gives the plain sums, and ignores the other normalisation options
    """

    def __init__(
        self,
        n_words: int = 256,
        *,
        words: ArrayLike | None = None,
        pyramid: Levels = (1,),
        intra_normalize: bool = True,
        signed_root: bool = False,
        normalize: bool = True,
        level_weights: Sequence[float] | None = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.n_words = n_words
        self.words = words
        self.pyramid = pyramid
        self.intra_normalize = intra_normalize
        self.signed_root = signed_root
        self.normalize = normalize
        self.level_weights = level_weights
        self.n_jobs = n_jobs
        self.random_state = random_state

    def learn(self, sample: Sample) -> None:
        self.words_ = fit_words(sample, self.n_words, self.words, self.random_state)

    def cell_width(self) -> int:
        return self.words_.size

    def saved_state(self) -> State:
        return super().saved_state() | {"words_": (None, self.n_dims_)}

    @functools.cached_property
    def _index(self) -> WordIndex:
        return WordIndex(self.words_)

    def encode(self, values: Array, cells: Cells, out: Array) -> None:
        sums = _native.float32.sum_residuals(values, self.words_, self._index.nearest(values), *cells.tiles)
        out[:] = cells.pool(sums)

    def _normalize(self, out: Array, signed_root: bool) -> None:
        if self.intra_normalize:
            blocks = out.reshape(-1, self.n_dims_)
            _native.float32.normalize_blocks(blocks, np.ones(len(blocks), np.float32), signed_root)
        super()._normalize(out, signed_root and not self.intra_normalize)
