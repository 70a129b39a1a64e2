"""Explicit feature maps, whose dot products approximate a kernel without an N x N matrix."""

from typing import Self, TypeAlias

import numpy as np
from sklearn.utils import check_random_state

from fastmeda._core.checks import as_real, check_count
from fastmeda._core.types import Array, Seed
from fastmeda.formats.state import Estimator, State, saved_as
from fastmeda.kernels.fitted import Kernel


@saved_as("chi2-map")
class Chi2Map(Estimator):
    """scikit-learn's map for the additive chi-squared kernel: three features for each one."""

    def saved_state(self) -> State:
        return {"n_features_out_": int}

    def fit(self, X: Array) -> Self:
        self.n_features_out_ = 3 * X.shape[1]
        return self

    def transform(self, X: Array) -> Array:
        from sklearn.kernel_approximation import AdditiveChi2Sampler

        return AdditiveChi2Sampler(sample_steps=2).transform(as_real(X))


@saved_as("landmark-map")
class LandmarkMap(Estimator):
    """Nystroem's map: x -> K(x, L) K(L, L)^-1/2, for landmarks L drawn from the training rows.

    scikit-learn's Nystroem would call a custom kernel once for each pair.
    """

    def __init__(self, kernel: Kernel, n_landmarks: int, random_state: Seed) -> None:
        self.kernel = kernel
        self.n_landmarks = n_landmarks
        self.random_state = random_state

    def saved_state(self) -> State:
        whitener = (len(self.landmarks_), self.n_features_out_)
        return {"landmarks_": (None, None), "whitener_": whitener, "n_features_out_": int}

    def fit(self, X: Array) -> Self:
        count = check_count("n_landmarks", self.n_landmarks)
        chosen = check_random_state(self.random_state).permutation(len(X))[:count]
        self.kernel.fit(X)
        self.landmarks_ = as_real(X[np.sort(chosen)])
        values, vectors = np.linalg.eigh(self.kernel(self.landmarks_).astype(np.float64))
        kept = values >= 1e-6 * max(values[-1], 0)  # Eq. 8 has negative eigenvalues too
        self.whitener_ = (vectors[:, kept] / np.sqrt(values[kept].clip(1e-30))).astype(self.landmarks_.dtype)
        self.n_features_out_ = int(kept.sum())
        return self

    def transform(self, X: Array) -> Array:
        return self.kernel(X, self.landmarks_) @ self.whitener_


FeatureMap: TypeAlias = Chi2Map | LandmarkMap
