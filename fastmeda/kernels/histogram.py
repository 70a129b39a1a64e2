"""The chi-squared and intersection kernels."""

from numpy.typing import ArrayLike

from fastmeda._core.checks import check_positive
from fastmeda._core.types import Array
from fastmeda.kernels.gram import HistogramPair


def additive_chi2_kernel(
    X: ArrayLike, Y: ArrayLike | None = None, *, out: Array | None = None, n_jobs: int | None = None
) -> Array:
    """-sum (x - y)^2 / (x + y), as in scikit-learn."""
    pair = HistogramPair(X, Y)
    return pair.gram("CHI2", out, n_jobs, factor=-1 / pair.gain)


def chi2_kernel(
    X: ArrayLike, Y: ArrayLike | None = None, gamma: float = 1.0, *, out: Array | None = None, n_jobs: int | None = None
) -> Array:
    """exp(-gamma sum (x - y)^2 / (x + y)), as in scikit-learn."""
    pair = HistogramPair(X, Y)
    return pair.gram("CHI2", out, n_jobs, factor=-check_positive("gamma", gamma) / pair.gain, exponentiate=True)


def intersection_kernel(
    X: ArrayLike, Y: ArrayLike | None = None, *, out: Array | None = None, n_jobs: int | None = None
) -> Array:
    """sum min(x, y)"""
    return HistogramPair(X, Y).gram("INTERSECTION", out, n_jobs)
