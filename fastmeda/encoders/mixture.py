"""A diagonal Gaussian mixture. Its E-step is the Fisher kernel, which makes EM far quicker than scikit-learn's."""

import numpy as np

from fastmeda import _native
from fastmeda._core.parallel import thread_count
from fastmeda._core.types import Array, Seed
from fastmeda.descriptors.sampling import Sample
from fastmeda.encoders.pyramid import Tiles
from fastmeda.encoders.vocabulary import learn_words

_EM_ROUNDS = 20
_EM_PARTS = 16  # fixed, so that sums do not depend on the thread count
_VARIANCE_FLOOR = 0.01  # of the mean variance of a dimension; blank patches would shrink a component to a point


class Mixture:
    def __init__(self, weights: Array, means: Array, variances: Array) -> None:
        self.weights = weights
        self.means = means
        self.variances = variances
        self._tables = _native.float32.MixtureTables(weights, means, variances)

    def __reduce__(self) -> tuple[type, tuple[Array, ...]]:
        return Mixture, (self.weights, self.means, self.variances)  # the tables are laid out for this processor

    def statistics(self, values: Array, tiles: Tiles, threads: int) -> tuple[Array, Array]:
        """Sums (tiles, 2, components, k) of q (x - mean) and q (x - mean)^2, and sums (tiles, components) of q."""
        return self._tables.statistics(values, tiles.order, tiles.starts, threads)


def learn_mixture(sample: Sample, size: int, random_state: Seed, n_jobs: int | None) -> Mixture:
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
