"""A diagonal Gaussian mixture. Its E-step is the Fisher kernel, which makes EM far quicker than scikit-learn's."""

from typing import Any

import numpy as np

from fastmeda import _native
from fastmeda._core.checks import Array
from fastmeda._core.parallel import thread_count
from fastmeda.descriptors.sampling import Sample
from fastmeda.encoders.pyramid import Tiles
from fastmeda.encoders.vocabulary import learn_words

_EM_ROUNDS = 20
_EM_PARTS = 16  # fixed, so that sums do not depend on the thread count
_VARIANCE_FLOOR = 0.01  # of the mean variance of a dimension; blank patches would shrink a component to a point


class Mixture:
    def __init__(self, weights: Array, means: Array, variances: Array) -> None:
        self.weights, self.means, self.variances = weights, means, variances
        kernels, shares = _native.float32, weights / weights.sum()
        centre = (shares @ means).astype(np.float32)
        centred = means - centre
        spread = np.sqrt(shares @ (variances + centred**2))
        # The log-density is bias + weighting . (z, z^2), for z = (x - centre) / spread.
        weighting = np.dstack([centred * spread / variances, -0.5 * spread**2 / variances]).reshape(len(means), -1)
        peaks = np.log(weights) - 0.5 * np.log(variances / spread**2).sum(axis=1)
        biases = peaks - 0.5 * (centred**2 / variances).sum(axis=1)
        units = np.linalg.norm(weighting, axis=1) / kernels.INT16_NORM
        pairs = np.rint(weighting / units[:, None]).astype(np.int16).view(np.float32)
        self._tables = (
            kernels.pack_affine(pairs, np.zeros(len(means), np.float32), 0),
            kernels.pad_rows(np.array([units / kernels.INT16_NORM, biases, peaks], np.float32)),
            kernels.pad_rows(np.vstack([centre, 1 / spread, centred, variances**-0.5]).astype(np.float32, "C")),
        )

    def statistics(self, values: Array, tiles: Tiles, threads: int) -> tuple[Array, Array]:
        """Sums (tiles, 2, components, k) of q (x - mean) and q (x - mean)^2, and sums (tiles, components) of q."""
        return _native.float32.mixture_statistics(values, len(self.means), *self._tables, *tiles, threads)


def learn_mixture(sample: Sample, size: int, random_state: Any, n_jobs: int | None) -> Mixture:
    means = learn_words(sample, size, random_state).astype(np.float64)
    values = sample.stacked(size, "a mixture")
    variance = sample.centre_and_spread()[1] ** 2 / values.shape[1]
    parts = Tiles(None, np.linspace(0, len(values), _EM_PARTS + 1).astype(np.intp))
    # Narrow, equal components make the first round a hard assignment to the k-means words.
    mixture = Mixture(np.full(size, 1 / size), means, np.full_like(means, 0.1 * variance))
    for _ in range(_EM_ROUNDS):
        sums, masses = (part.sum(0, np.float64) for part in mixture.statistics(values, parts, thread_count(n_jobs)))
        masses += 1  # one imagined descriptor at each mean, with the overall variance, keeps small components sane
        shift = sums[0] / masses[:, None]
        variances = np.maximum((sums[1] + variance) / masses[:, None] - shift**2, _VARIANCE_FLOOR * variance)
        mixture = Mixture(masses / masses.sum(), mixture.means + shift, variances)
    return mixture
