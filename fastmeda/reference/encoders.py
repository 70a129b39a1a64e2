"""Oracles for one cell's signature, before normalisation. `values` is (m, k)."""

from collections.abc import Callable, Sequence

import numpy as np


def pyramid_cells(xy: np.ndarray, image_size: tuple[int, int], grids: Sequence[tuple[int, int]]) -> list[np.ndarray]:
    """For each cell of each (rows, columns) grid, a mask of its descriptors."""
    masks = []
    for rows, columns in grids:
        column, row = np.floor((np.asarray(xy, float) + 0.5) * (columns, rows) / image_size).T
        cell = row.clip(0, rows - 1) * columns + column.clip(0, columns - 1)
        masks += [cell == each for each in range(rows * columns)]
    return masks


def meda(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Counts (k, n), for edges (k, n - 1)."""
    letters = (np.asarray(values, float)[:, :, None] > edges).sum(axis=2)
    return (letters[:, :, None] == np.arange(edges.shape[1] + 1)).sum(axis=0)


def gaussian_signature(values: np.ndarray, eps: float = 1e-3, tangent: np.ndarray | None = None) -> np.ndarray:
    """The mean, then the triangle of log(I + C/eps), or of log(P^-1/2 (C + eps I) P^-1/2)."""
    x = np.asarray(values, float)
    identity = np.eye(x.shape[1])
    mean = x.sum(axis=0) / max(len(x), 1)
    covariance = (x - mean).T @ (x - mean) / max(len(x) - 1, 1) + eps * identity

    def apply(function: Callable[[np.ndarray], np.ndarray], matrix: np.ndarray) -> np.ndarray:
        eigenvalues, vectors = np.linalg.eigh(matrix)
        return vectors @ np.diag(function(eigenvalues)) @ vectors.T

    whitener = apply(lambda value: value**-0.5, eps * identity if tangent is None else tangent)
    logarithm = apply(np.log, whitener @ covariance @ whitener)
    return np.concatenate([mean, np.where(identity, logarithm, np.sqrt(2) * logarithm)[np.triu_indices(len(mean))]])


def _residuals(values: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.asarray(values, float)[:, None, :] - centres


def _assignments(values: np.ndarray, words: np.ndarray) -> np.ndarray:
    return np.eye(len(words))[(_residuals(values, words) ** 2).sum(axis=2).argmin(axis=1)]


def bag_of_words(values: np.ndarray, words: np.ndarray) -> np.ndarray:
    return _assignments(values, words).sum(axis=0)


def vlad(values: np.ndarray, words: np.ndarray) -> np.ndarray:
    """(words, k)"""
    return (_assignments(values, words)[:, :, None] * _residuals(values, words)).sum(axis=0)


def fisher_vector(values: np.ndarray, weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    z = _residuals(values, means) / np.sqrt(variances)
    logs = np.log(weights) - 0.5 * (z**2 + np.log(variances)).sum(axis=2)
    q = np.exp(logs - logs.max(axis=1, keepdims=True))
    q = (q / q.sum(axis=1, keepdims=True))[:, :, None] / max(len(z), 1)
    root = np.sqrt(weights)[:, None]
    return np.concatenate([(q * z).sum(axis=0) / root, (q * (z**2 - 1)).sum(axis=0) / (np.sqrt(2) * root)]).ravel()
