"""Dot products through BLAS, in bounded pieces, so that memory maps and float16 are never copied whole."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas

from fastmeda._core.checks import as_real, not_finite, working_dtype
from fastmeda._core.limits import BATCH_BYTES, batches
from fastmeda._core.parallel import map_indices
from fastmeda._core.types import Array

_TILE_ROWS = 4096  # threaded OpenBLAS crashes in syrk on some tens of thousands


def centred_columns(X: Array, centre: Array, rows: int = 1) -> Iterator[tuple[slice, Array]]:
    """Slabs of X - centre, in one buffer. Centring keeps float32 products from cancelling.

    Matrices that are given the same number of `rows`, at least their own, are cut alike.
    """
    width = min(X.shape[1], max(256, BATCH_BYTES // 2 // (centre.itemsize * max(len(X), rows))))
    buffer = np.empty(len(X) * width, centre.dtype)
    for columns in batches(X.shape[1], 0, width):
        slab = buffer[: len(X) * (columns.stop - columns.start)].reshape(len(X), columns.stop - columns.start)
        with np.errstate(invalid="ignore"):  # infinities get an error of their own
            np.subtract(X[:, columns], centre[columns], out=slab, casting="same_kind")
        yield columns, slab


def _centred_products(X: Array, Y: Array | None, centre: Array) -> Array:
    """(X - centre) (Y - centre)^T. Without Y, only the lower triangle of X's with itself."""
    syrk, gemm = blas.get_blas_funcs(("syrk", "gemm"), dtype=centre.dtype)
    transposed = np.zeros((len(X if Y is None else Y), len(X)), centre.dtype, order="F")
    if Y is None:
        for _, slab in centred_columns(X, centre):
            transposed = syrk(1.0, slab.T, beta=1.0, c=transposed, trans=1, overwrite_c=True)
        return transposed.T
    rows = max(len(X), len(Y))
    for (_, left), (_, right) in zip(centred_columns(X, centre, rows), centred_columns(Y, centre, rows), strict=True):
        transposed = gemm(1.0, right.T, left.T, beta=1.0, c=transposed, trans_a=1, overwrite_c=True)
    return transposed.T


def centred_gram(X: Array, centre: Array) -> Array:
    gram = np.empty((len(X), len(X)), centre.dtype)
    tiles = list(batches(len(X), 0, _TILE_ROWS))
    for number, rows in enumerate(tiles):
        gram[rows, rows] = _centred_products(X[rows], None, centre)
        for columns in tiles[:number]:
            gram[rows, columns] = _centred_products(X[rows], X[columns], centre)
    for rows in batches(len(X), 0, 128):
        gram[rows, rows] = np.tril(gram[rows, rows]) + np.tril(gram[rows, rows], -1).T
        gram[: rows.start, rows] = gram[rows, : rows.start].T
    if not np.isfinite(gram.diagonal()).all():
        raise not_finite("X")
    return gram


def squared_distances(X: Array, Y: Array | None, centre: Array) -> Array:
    if Y is None:
        products = centred_gram(X, centre)
        of_x = of_y = products.diagonal().copy()
    else:
        left = np.subtract(X, centre, dtype=centre.dtype)
        of_x = np.einsum("ij,ij->i", left, left)
        if not np.isfinite(of_x).all():
            raise not_finite("X")
        products, of_y = np.empty((len(X), len(Y)), centre.dtype), np.empty(len(Y), centre.dtype)
        for rows in batches(len(Y), 16 * centre.nbytes):  # Y may be all of a model's support vectors
            right = np.subtract(Y[rows], centre, dtype=centre.dtype)
            products[:, rows] = left @ right.T
            of_y[rows] = np.einsum("ij,ij->i", right, right)
    products *= -2
    for rows in batches(len(X), 16 * products[0].nbytes):
        products[rows] += of_x[rows, None] + of_y
    return np.maximum(products, 0, out=products)


def _products(block: Array, coef: Array) -> Array:
    """block coef^T. Long rows are cut into fixed slabs for our threads, and summed in float64."""
    slabs = list(batches(block.shape[1], 0, 8192 if block.size * len(coef) > 2**24 else block.shape[1]))

    def product(i: int) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            return as_real(block[:, slabs[i]], working_dtype(block, coef)) @ coef[:, slabs[i]].T

    return sum(map_indices(product, len(slabs)), np.zeros((len(block), len(coef))))


def linear_scores(X: Array, coef: Array, intercept: Array, rows: Array | None = None) -> Array:
    """X[rows] coef^T + intercept, in float64."""
    scores = np.empty((len(X if rows is None else rows), len(coef)))
    for batch in batches(len(scores), X.shape[1] * working_dtype(X, coef).itemsize):
        scores[batch] = _products(X[batch if rows is None else rows[batch]], coef)
    if not np.isfinite(scores).all():
        raise not_finite("X")
    return scores + intercept
