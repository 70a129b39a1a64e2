"""Gaussians of local descriptors (Serra, Grana, Manfredi and Cucchiara)."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fastmeda import _native
from fastmeda._core.checks import check_choice, check_positive, finite_matrix, not_finite
from fastmeda._core.parallel import thread_count
from fastmeda._core.types import Array, Seed
from fastmeda.descriptors.sampling import Sample
from fastmeda.encoders.base import VectorEncoder
from fastmeda.encoders.pyramid import Cells, Levels
from fastmeda.formats.state import State, saved_as

# On the eigenvalues of the logarithm, by item size. For float64 it is about the rounding of a float32 signature.
LOG_TOLERANCES = {4: 1e-3, 8: 2e-7}
_WIDEST_FLOAT64_SERIES = 512  # beyond this LAPACK is as quick
_UNIT_SPREAD = 0.5**0.5  # of unit-norm SIFT about its mean, for which eps and mean_weight are stated


def write_log_triangles(matrices: Array, out: Array) -> None:
    """out[c] = the upper triangle of log(I + matrices[c]), times sqrt(2) off the diagonal. Reads lower triangles."""
    kernels, tolerance = _native.for_dtype(matrices.dtype), LOG_TOLERANCES[matrices.itemsize]
    left = np.arange(len(matrices))
    if matrices.itemsize == 4 or matrices.shape[1] <= _WIDEST_FLOAT64_SERIES:
        left = np.flatnonzero(~kernels.log_triangles(matrices, out, tolerance, thread_count()))
    for cell in left:
        lower = np.tril(matrices[cell]).astype(np.float64)
        if not np.isfinite(lower).all():
            raise not_finite("the covariance of X, whose values are far beyond the training descriptors' range,")
        values, vectors = np.linalg.eigh(lower)
        kept = values > 1e-14 * values[-1].clip(0)  # few descriptors leave many zeros
        factor = vectors[:, kept] * np.sqrt(np.log1p(values[kept]))
        logarithm = factor @ factor.T
        logarithm *= np.sqrt(2)
        np.fill_diagonal(logarithm, logarithm.diagonal() / np.sqrt(2))
        out[cell] = logarithm[~np.tri(len(lower), k=-1, dtype=bool)]


@saved_as("gaussian")
class GaussianEncoder(VectorEncoder):
    """For each cell: the mean, then the upper triangle of the log-covariance, times sqrt(2) off the diagonal.

    An empty cell has mean 0, and a cell of under two descriptors has covariance 0.

    scale:       descriptors are divided by this (512 for uint8 SIFT). "auto" fits it, and removes a large offset.
    eps:         added to the covariance C of the scaled descriptors
    tangent:     "identity" for log(I + C / eps). A matrix P, or "mean" for the training images' mean
                 C + eps I, gives log(P^-1/2 (C + eps I) P^-1/2).
    mean_weight: multiplies the mean
    normalize:   False ignores signed_root and level_weights

    The paper's signature is GaussianEncoder(pyramid=(1, 2, 4), scale=512, mean_weight=1, normalize=False).
    """

    def __init__(
        self,
        pyramid: Levels = (1,),
        *,
        tangent: str | ArrayLike = "identity",
        eps: float = 1e-3,
        scale: float | str = "auto",
        mean_weight: float = 8.0,
        signed_root: bool = True,
        normalize: bool = True,
        level_weights: Sequence[float] | None = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.pyramid = pyramid
        self.tangent = tangent
        self.eps = eps
        self.scale = scale
        self.mean_weight = mean_weight
        self.signed_root = signed_root
        self.normalize = normalize
        self.level_weights = level_weights
        self.n_jobs = n_jobs
        self.random_state = random_state

    def learn(self, sample: Sample) -> None:
        width = self.n_dims_
        check_positive("eps", self.eps)
        check_positive("mean_weight", self.mean_weight, zero=True)
        if self.scale == "auto":
            mean, spread = sample.centre_and_spread()
            # An offset far beyond the spread would drown the covariances, so the excess is taken away.
            self.centre_ = mean * (1 - 2 * spread / max(float(np.linalg.norm(mean)), 2 * spread))
            self.scale_ = spread / _UNIT_SPREAD
        else:
            self.centre_, self.scale_ = np.zeros(width), check_positive("scale", self.scale)
        self.tangent_ = self._learn_tangent(sample)

    def cell_width(self) -> int:
        return self.n_dims_ + self.n_dims_ * (self.n_dims_ + 1) // 2

    def saved_state(self) -> State:
        width = self.n_dims_
        tangent = type(None) if self.tangent_ is None else (width, width)
        return super().saved_state() | {"centre_": (width,), "scale_": float, "tangent_": tangent}

    def _learn_tangent(self, sample: Sample) -> Array | None:
        width = self.n_dims_
        if not isinstance(self.tangent, str):
            point = finite_matrix("tangent", self.tangent)
            if point.shape != (width, width) or not np.allclose(point, point.T) or np.linalg.eigvalsh(point)[0] <= 0:
                raise ValueError(f"tangent must be a symmetric positive definite matrix of shape ({width}, {width})")
            return point
        check_choice("tangent", self.tangent, ("identity", "mean"))
        if self.tangent == "identity":
            return None
        usable = [found.values for found in sample if len(found) > 1]
        total = sum((np.cov(values / self.scale_, rowvar=False) for values in usable), np.zeros((width, width)))
        return total / max(len(usable), 1) + self.eps * np.eye(width)

    @functools.cached_property
    def _whitening(self) -> tuple[Array, float]:
        """W = (P / top)^-1/2, whose eigenvalues are at least 1, and log(eps / top), for P's top eigenvalue."""
        values, vectors = np.linalg.eigh(np.asarray(self.tangent_))
        return (vectors * np.sqrt(values[-1] / values)) @ vectors.T, float(np.log(self.eps / values[-1]))

    def encode(self, values: Array, cells: Cells, out: Array) -> None:
        kernels, width = _native.for_dtype(values.dtype), self.n_dims_
        centre = self.centre_.astype(kernels.REAL)
        means, ratios = kernels.cell_gaussians(
            values, centre, 1 / self.scale_, 1 / self.eps, *cells.tiles, cells.members, thread_count()
        )
        np.multiply(means, self.mean_weight, out=out[:, :width])
        if self.tangent_ is None:
            write_log_triangles(ratios, out[:, width:])
            return
        whitener, shift = self._whitening[0].astype(kernels.REAL), self._whitening[1]
        identity = np.eye(width, dtype=kernels.REAL)
        full = np.tril(ratios) + np.tril(ratios, -1).mT + identity
        write_log_triangles(whitener @ full @ whitener - identity, out[:, width:])
        out[:, np.cumsum(np.arange(width + 1, 1, -1)) - 1] += shift  # the diagonal
