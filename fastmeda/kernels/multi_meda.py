"""The Multi-MEDA kernel, in O(kn) a pair."""

import math

import numpy as np
from numpy.typing import ArrayLike

from fastmeda import _native
from fastmeda._core.checks import as_real, check_choice, check_count, check_positive
from fastmeda._core.limits import batches
from fastmeda._core.types import Array
from fastmeda.kernels.gram import HistogramPair

FORMS = ("product", "log", "joint")


def multi_meda_kernel(
    X: ArrayLike,
    Y: ArrayLike | None = None,
    *,
    n_bins: int,
    form: str = "product",
    gamma: float | None = None,
    interaction: float | None = None,
    order: int | None = None,
    out: Array | None = None,
    n_jobs: int | None = None,
) -> Array:
    """Compares MEDA signatures through the products of their k marginals p_j and q_j.

    Each marginal is scaled to sum to 1, and an empty one is uniform, so K(x, x) = 1.

    "product": prod_j (1 - a + a s_j), for s_j = <sqrt p_j, sqrt q_j> and a = `interaction` (default 1).
               With `order` = l instead: the mean over all l-subsets of the product of their s_j.
    "log":     prod_j cos(p_j, q_j)^(2 gamma), the paper's Eq. 8. Not positive semi-definite in general.
    "joint":   exp(-gamma (P(p,p) + P(q,q) - 2 P(p,q))), for P(p,q) = prod_j n <p_j, q_j>: Eq. 7.

    `gamma` defaults to 1.
    """
    check_form(form, gamma, interaction, order)
    pair = HistogramPair(X, Y)
    check_n_bins(pair, n_bins)
    if form == "joint":
        out = _joint_form(pair, n_bins, gamma or 1.0, pair.output(out), n_jobs)
    elif form == "log":
        out = pair.gram("LOG_COSINE", out, n_jobs, n_bins=n_bins, factor=2 * (gamma or 1.0), exponentiate=True)
    elif order is None:
        out = pair.gram("PRODUCT", out, n_jobs, n_bins=n_bins, interaction=interaction or 1.0)
    else:
        check_count("order", order, most=pair.X.shape[1] // n_bins)
        out = pair.gram("ORDER", out, n_jobs, n_bins=n_bins, order=order)
    if pair.symmetric:
        np.fill_diagonal(out, 1)
    return out


def check_form(form: str, gamma: float | None, interaction: float | None, order: int | None) -> None:
    check_choice("form", form, FORMS)
    if form == "product" and gamma is not None:
        raise ValueError("gamma belongs to the log and joint forms; the product form takes interaction or order")
    if form != "product" and (interaction is not None or order is not None):
        raise ValueError("interaction and order belong to the product form")
    if interaction is not None and order is not None:
        raise ValueError("give interaction or order, not both")
    if gamma is not None:
        check_positive("gamma", gamma)
    if interaction is not None:
        check_positive("interaction", interaction, most=1)


def _divisors(number: int) -> list[int]:
    small = [n for n in range(1, math.isqrt(number) + 1) if number % n == 0]
    return sorted({*small, *(number // n for n in small)})[1:-1]


def check_n_bins(pair: HistogramPair, n_bins: int) -> None:
    """Refuse a number of letters that the sums show to be wrong: in a cell, MEDA's marginals all have one sum.

    Histograms whose sums are equal under no number of letters did not come from MEDA, and are taken as given.
    """
    width = pair.X.shape[1]
    if width % check_count("n_bins", n_bins):
        raise ValueError(f"X has width {width}, which is not a multiple of n_bins={n_bins}")
    has_equal_marginals = _native.for_dtype(pair.dtype).has_equal_marginals
    for histograms in (pair.X,) if pair.symmetric else (pair.X, pair.Y):
        rows = histograms[:: max(1, len(histograms) // 8)]
        if rows.size < 16 * n_bins:  # too few sums to tell design from chance
            continue
        fits = has_equal_marginals(rows, n_bins)
        for other in _divisors(n_bins if fits else width):
            if has_equal_marginals(rows, other) and _are_varied(rows, other):
                raise ValueError(f"n_bins={n_bins} does not match the marginals' sums, which show {other} letters")


def are_meda_signatures(X: Array) -> bool:
    rows = as_real(X[:: max(1, len(X) // 8)])
    has_equal_marginals = _native.for_dtype(rows.dtype).has_equal_marginals
    return rows.size >= 100 and any(
        has_equal_marginals(rows, n) and _are_varied(rows, n) for n in _divisors(X.shape[1])
    )


def _are_varied(rows: Array, n_bins: int) -> bool:
    """Flat or one-hot marginals have equal sums under several numbers of letters, and so prove nothing."""
    return len(np.unique(rows)) > 3 and bool(np.ptp(rows.reshape(-1, n_bins), axis=1).any())


def marginals(X: Array, n_bins: int) -> Array:
    """(n, k, n_bins) in float64, each summing to 1."""
    counts = X.reshape(len(X), -1, n_bins).astype(np.float64)
    counts[~counts.any(axis=2)] = 1
    return counts / counts.sum(axis=2, keepdims=True)


def _log_norms(X: Array, n_bins: int) -> Array:
    """log sqrt P(p, p)"""
    parts = (marginals(X[rows], n_bins) for rows in batches(len(X), 32 * X.shape[1]))
    return np.concatenate([0.5 * np.log(n_bins * (part**2).sum(axis=2)).sum(axis=1) for part in parts])


def joint_log_distances(X: Array, Y: Array | None, n_bins: int, n_jobs: int | None) -> Array:
    """log(P(p,p) + P(q,q) - 2 P(p,q)). P overflows even float64, so it never leaves its logarithm.

    For norms A >= B and the cosine c of the joint histograms, the distance is A^2 ((1 - r)^2 + 2 r (1 - c)), r = B/A.
    """
    pair = HistogramPair(X, Y, np.dtype(np.float64))
    log_cosines = pair.gram("LOG_COSINE", None, n_jobs, n_bins=n_bins)
    of_x, of_y = _log_norms(pair.X, n_bins)[:, None], _log_norms(pair.Y, n_bins)
    log_ratio = -np.abs(of_x - of_y)
    relative = np.expm1(log_ratio) ** 2 - 2 * np.exp(log_ratio) * np.expm1(log_cosines)
    relative[relative < 2e-15 * X.shape[1]] = 0  # rounding, which A^2 would blow up between equal signatures
    with np.errstate(divide="ignore"):
        return 2 * np.maximum(of_x, of_y) + np.log(relative)


def _joint_form(pair: HistogramPair, n_bins: int, gamma: float, out: Array, n_jobs: int | None) -> Array:
    for rows in batches(len(pair.X), 0, 512):
        for columns in batches(rows.stop if pair.symmetric else len(pair.Y), 0, 512):
            other = None if pair.symmetric and rows == columns else pair.Y[columns]
            exponent = joint_log_distances(pair.X[rows], other, n_bins, n_jobs) + math.log(gamma)
            out[rows, columns] = np.exp(-np.exp(exponent.clip(max=7)))
            if pair.symmetric:
                out[columns, rows] = out[rows, columns].T
    return out
