"""Improved Fisher vectors."""

import functools
from typing import Any

import numpy as np

from fastmeda._core.checks import Array, check_count, finite_matrix, finite_range
from fastmeda._core.model_file import saved_as
from fastmeda._core.parallel import thread_count
from fastmeda.descriptors.sampling import Sample
from fastmeda.encoders.base import VectorEncoder
from fastmeda.encoders.mixture import Mixture, learn_mixture
from fastmeda.encoders.pyramid import Tiles


@saved_as("fisher")
class FisherEncoder(VectorEncoder):
    """Fisher vectors in VLFeat's layout and signs: (cell, mean or variance block, component, dimension).

    With z = (x - mean) / deviation and posteriors q over N descriptors, the blocks are
    sum q z / (N sqrt(weight)) and sum q (z^2 - 1) / (N sqrt(2 weight)).

    mixture:   given (weights, means, variances), instead of fitting by EM
    normalize: False gives the plain vector, and ignores the other normalisation options
    """

    _kernel_refuses_nan = True

    def __init__(
        self,
        n_components: int = 256,
        *,
        mixture: Any = None,
        pyramid: Any = (1,),
        signed_root: bool = True,
        normalize: bool = True,
        level_weights: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.mixture = mixture
        self.pyramid = pyramid
        self.signed_root = signed_root
        self.normalize = normalize
        self.level_weights = level_weights
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _learn(self, sample: Sample) -> int:
        if self.mixture is None:
            size = check_count("n_components", self.n_components)
            found = learn_mixture(sample, size, self.random_state, self.n_jobs)
            weights, means, variances = found.weights, found.means, found.variances
        else:
            weights, means, variances = (finite_matrix("mixture", np.atleast_2d(part)) for part in self.mixture)
            weights = weights.ravel()
            if (
                not means.shape == variances.shape == (len(weights), self.n_dims_)
                or min(*weights, variances.min()) <= 0
            ):
                raise ValueError(
                    f"mixture must be positive weights (n,), means and positive variances (n, {self.n_dims_})"
                )
        self.weights_, self.means_, self.variances_ = weights, means, variances
        return 2 * means.size

    @functools.cached_property
    def _mixture(self) -> Mixture:
        return Mixture(self.weights_, self.means_, self.variances_)

    @functools.cached_property
    def _gains(self) -> tuple[Array, Array]:
        root = np.sqrt(self.weights_)[:, None]
        of_sums = np.stack([1 / (root * np.sqrt(self.variances_)), 1 / (np.sqrt(2) * root * self.variances_)])
        return of_sums.astype(np.float32), (1 / (np.sqrt(2) * root)).astype(np.float32)

    def _encode(self, values: Array, tiles: Tiles, cells: Array) -> None:
        sums, masses = self._mixture.statistics(values, tiles, thread_count())
        if np.isnan(masses).any():  # a bad value spoils them, so good sets need no pass of their own
            finite_range("X", values)
        sums *= self._gains[0]
        sums[:, 1] -= masses[..., None] * self._gains[1]
        self._average(sums.reshape(len(sums), -1), tiles, cells, True)
