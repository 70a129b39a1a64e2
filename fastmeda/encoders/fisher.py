"""Improved Fisher vectors."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fastmeda._core.checks import check_count, finite_matrix
from fastmeda._core.parallel import thread_count
from fastmeda._core.types import Array, Seed
from fastmeda.descriptors.sampling import Sample
from fastmeda.encoders.base import VectorEncoder
from fastmeda.encoders.mixture import Mixture, learn_mixture
from fastmeda.encoders.pyramid import Cells, Levels
from fastmeda.formats.state import State, saved_as


@saved_as("fisher")
class FisherEncoder(VectorEncoder):
    """Fisher vectors in VLFeat's layout and signs: (cell, mean or variance block, component, dimension).

    With z = (x - mean) / deviation and posteriors q over N descriptors, the blocks are
    sum q z / (N sqrt(weight)) and sum q (z^2 - 1) / (N sqrt(2 weight)).

    n_components: the number of Gaussians in the mixture
    mixture:      given (weights, means, variances), instead of fitting by EM
    normalize:    False gives the plain vector, and ignores the other normalisation options
    """

    def __init__(
        self,
        n_components: int = 256,
        *,
        mixture: tuple[ArrayLike, ArrayLike, ArrayLike] | None = None,
        pyramid: Levels = (1,),
        signed_root: bool = True,
        normalize: bool = True,
        level_weights: Sequence[float] | None = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.n_components = n_components
        self.mixture = mixture
        self.pyramid = pyramid
        self.signed_root = signed_root
        self.normalize = normalize
        self.level_weights = level_weights
        self.n_jobs = n_jobs
        self.random_state = random_state

    def learn(self, sample: Sample) -> None:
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

    def cell_width(self) -> int:
        return 2 * self.means_.size

    def saved_state(self) -> State:
        table = (len(self.weights_), self.n_dims_)
        return super().saved_state() | {"weights_": (None,), "means_": table, "variances_": table}

    @functools.cached_property
    def _mixture(self) -> Mixture:
        return Mixture(self.weights_, self.means_, self.variances_)

    @functools.cached_property
    def _gains(self) -> tuple[Array, Array]:
        root = np.sqrt(self.weights_)[:, None]
        of_sums = np.stack([1 / (root * np.sqrt(self.variances_)), 1 / (np.sqrt(2) * root * self.variances_)])
        return of_sums.astype(np.float32), (1 / (np.sqrt(2) * root)).astype(np.float32)

    def encode(self, values: Array, cells: Cells, out: Array) -> None:
        sums, masses = self._mixture.statistics(values, cells.tiles, thread_count())
        sums *= self._gains[0]
        sums[:, 1] -= masses[..., None] * self._gains[1]
        cells.pool_into(out, sums.reshape(len(sums), -1), average=True)
