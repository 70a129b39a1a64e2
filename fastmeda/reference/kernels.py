"""Oracles for Gram matrices."""

import functools
import math

import numpy as np


def _pairs(X: np.ndarray, Y: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    return np.asarray(X, float)[:, None], np.asarray(X if Y is None else Y, float)[None]


def additive_chi2_kernel(X: np.ndarray, Y: np.ndarray | None = None) -> np.ndarray:
    x, y = _pairs(X, Y)
    return -((x - y) ** 2 / np.where(x + y > 0, x + y, 1)).sum(axis=2)


def chi2_kernel(X: np.ndarray, Y: np.ndarray | None = None, gamma: float = 1.0) -> np.ndarray:
    return np.exp(gamma * additive_chi2_kernel(X, Y))


def intersection_kernel(X: np.ndarray, Y: np.ndarray | None = None) -> np.ndarray:
    return np.minimum(*_pairs(X, Y)).sum(axis=2)


def _marginals(signatures: np.ndarray, n_bins: int) -> np.ndarray:
    counts = signatures.reshape(*signatures.shape[:-1], -1, n_bins)
    counts = np.where(counts.any(axis=-1, keepdims=True), counts, 1)
    return counts / counts.sum(axis=-1, keepdims=True)


def joint_histogram(signature: np.ndarray, n_bins: int) -> np.ndarray:
    """All n^k products of the marginals."""
    return functools.reduce(np.kron, _marginals(np.asarray(signature, float), n_bins))


def multi_meda_kernel(
    X: np.ndarray,
    Y: np.ndarray | None = None,
    *,
    n_bins: int,
    form: str = "product",
    gamma: float = 1.0,
    interaction: float = 1.0,
    order: int | None = None,
) -> np.ndarray:
    p, q = (_marginals(side, n_bins) for side in _pairs(X, Y))
    if form == "joint":
        pp, qq, pq = ((n_bins * (a * b).sum(axis=3)).prod(axis=2) for a, b in ((p, p), (q, q), (p, q)))
        return np.exp(-gamma * (pp + qq - 2 * pq))
    if form == "log":
        cosines = (p * q).sum(axis=3) / np.sqrt((p * p).sum(axis=3) * (q * q).sum(axis=3))
        return (cosines ** (2 * gamma)).prod(axis=2)
    s = np.sqrt(p * q).sum(axis=3)
    if order is None:
        return (1 - interaction + interaction * s).prod(axis=2)
    # The coefficients of prod_j (t + s_j) are the elementary symmetric polynomials.
    return np.apply_along_axis(lambda row: np.poly(-row)[order], 2, s) / math.comb(s.shape[2], order)
