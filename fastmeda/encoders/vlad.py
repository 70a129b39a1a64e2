"""VLAD: sums of residuals to the nearest words."""

import functools
from typing import Any

import numpy as np

from fastmeda import _native
from fastmeda._core.checks import Array
from fastmeda._core.model_file import saved_as
from fastmeda.descriptors.sampling import Sample
from fastmeda.encoders.base import VectorEncoder
from fastmeda.encoders.pyramid import Tiles
from fastmeda.encoders.vocabulary import WordIndex, fit_words


@saved_as("vlad")
class VLADEncoder(VectorEncoder):
    """VLAD in VLFeat's layout: (cell, word, dimension).

    words:           a given vocabulary (n_words, k), instead of k-means
    intra_normalize: give each word's block unit norm before the cell is normalised
    normalize:       False gives the plain sums, and ignores the other normalisation options
    """

    _kernel_refuses_nan = True

    def __init__(
        self,
        n_words: int = 256,
        *,
        words: Any = None,
        pyramid: Any = (1,),
        intra_normalize: bool = True,
        signed_root: bool = False,
        normalize: bool = True,
        level_weights: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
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

    def _learn(self, sample: Sample) -> int:
        self.words_ = fit_words(sample, self.n_words, self.words, self.random_state)
        return self.words_.size

    @functools.cached_property
    def _index(self) -> WordIndex:
        return WordIndex(self.words_)

    def _encode(self, values: Array, tiles: Tiles, cells: Array) -> None:
        sums = _native.float32.sum_residuals(values, self.words_, self._index.nearest(values), *tiles)
        cells[:] = self._pyramid.pool(sums)

    def _normalize(self, cells: Array, signed_root: bool) -> None:
        if self.intra_normalize:
            blocks = cells.reshape(-1, self.n_dims_)
            _native.float32.normalize_blocks(blocks, np.ones(len(blocks), np.float32), signed_root)
        super()._normalize(cells, signed_root and not self.intra_normalize)
