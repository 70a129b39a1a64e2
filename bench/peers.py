"""How each job is done without fastmeda."""

import cv2
import numpy as np
from cyvlfeat.kmeans import kmeans_quantize
from cyvlfeat.sift import dsift
from cyvlfeat.vlad import vlad
from scipy import linalg, sparse
from sklearn.metrics.pairwise import manhattan_distances

from fastmeda import reference


def vl_phow(image, step=4, sizes=(4, 6, 8, 10)):
    """Descriptors and (x, y). VLFeat ships vl_phow for MATLAB only, so this makes the same calls."""
    values, places = [], []
    for size in sizes:
        side, offset = 2 * int(np.ceil(4 * size / 6)) + 1, 3 * (max(sizes) - size) // 2
        smooth = cv2.GaussianBlur(image, (side, side), size / 6, borderType=cv2.BORDER_REPLICATE)
        bounds = np.array([offset, offset, image.shape[0] - 1, image.shape[1] - 1])
        frames, found = dsift(smooth, step, size, bounds, window_size=1.5, norm=True, fast=True)
        found[frames[:, 2] < 0.005] = 0
        values.append(found)
        places.append(frames[:, 1::-1])
    return np.vstack(values), np.vstack(places)


def calc_hist(values, n_bins, bounds=(0, 256)):
    image = values[:, None, :]
    if values.shape[1] > 128:
        return np.vstack(
            [
                calc_hist(np.ascontiguousarray(part), n_bins, bounds)
                for part in np.hsplit(values, range(128, values.shape[1], 128))
            ]
        )
    return np.array([cv2.calcHist([image], [j], None, [n_bins], bounds).ravel() for j in range(values.shape[1])])


def numpy_meda(values, edges):
    """`edges` is (n - 1, k). Summing bytes into uint16 is NumPy's quickest count."""
    above = [(values > edge).view(np.uint8).sum(axis=0, dtype=np.uint16) for edge in edges]
    return -np.diff(above, axis=0, prepend=len(values), append=0).T


def numpy_multi_meda(X, Y, n_bins, interaction):
    left, right = (np.sqrt(interaction * side).reshape(len(side), -1, n_bins).transpose(1, 0, 2) for side in (X, Y))
    gram = np.ones((len(X), len(Y)), X.dtype)
    for p, q in zip(left, right, strict=True):
        gram *= p @ q.T + (1 - interaction)
    return gram


def numpy_cosine_product(X, Y, n_bins):
    left, right = (side.reshape(len(side), -1, n_bins).transpose(1, 0, 2) for side in (X, Y))
    gram = np.ones((len(X), len(Y)), X.dtype)
    for p, q in zip(*(side / np.linalg.norm(side, axis=2, keepdims=True) for side in (left, right)), strict=True):
        gram *= p @ q.T
    return gram


def intersection(X, Y):
    return (X.sum(axis=1)[:, None] + Y.sum(axis=1) - manhattan_distances(X, Y)) / 2


def _gaussian(mean, values, vectors):
    logarithm = (vectors * np.log1p(values.clip(0) / 1e-3)) @ vectors.T
    logarithm *= np.where(np.eye(len(mean)), 1, np.sqrt(2)).astype(logarithm.dtype)
    return np.concatenate([mean, logarithm[~np.tri(len(mean), k=-1, dtype=bool)]])


def gaussians_by_cov(values, xy, image_size, levels=(1, 2, 4), scale=512):
    cells = []
    for mask in reference.pyramid_cells(xy, image_size, [(n, n) for n in levels]):
        x = values[mask] / scale if mask.sum() > 1 else np.zeros((2, values.shape[1]))
        cells.append(_gaussian(x.mean(axis=0), *np.linalg.eigh(np.cov(x, rowvar=False))))
    return np.concatenate(cells)


def gaussians_by_moments(values, xy, image_size):
    """float32 moments of the 4x4 cells, summed up the pyramid, and LAPACK's divide and conquer."""
    parts = [values[mask] * np.float32(1 / 512) for mask in reference.pyramid_cells(xy, image_size, [(4, 4)])]
    moments = [np.array(each, np.float32) for each in zip(*((len(x), x.sum(0), x.T @ x) for x in parts), strict=True)]
    cells = []
    for n in (1, 2, 4):
        pooled = [each.reshape(n, 4 // n, n, 4 // n, *each.shape[1:]).sum(axis=(1, 3)) for each in moments]
        for cell in np.ndindex(n, n):
            count, total, scatter = (each[cell] for each in pooled)
            covariance = (scatter - np.outer(total, total) / count) / (count - 1)
            cells.append(_gaussian(total / count, *linalg.eigh(covariance, driver="evd", check_finite=False)))
    return np.concatenate(cells)


def vlfeat_vlad(values, words):
    assignments = np.zeros((len(values), len(words)), values.dtype)
    assignments[np.arange(len(values)), kmeans_quantize(values, words)] = 1
    return vlad(values, words, assignments, normalize_components=True)


def numpy_vlad(values, words):
    scores = values @ words.T
    scores -= 0.5 * (words**2).sum(axis=1)
    nearest, count = scores.argmax(axis=1), len(values)
    member = sparse.csc_array((np.ones(count, values.dtype), nearest, np.arange(count + 1)), (len(words), count))
    sums = member @ values - np.bincount(nearest, minlength=len(words))[:, None].astype(values.dtype) * words
    sums /= np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)
    return sums.ravel() / np.linalg.norm(sums)


def faiss_search(words):
    """faiss bundles an old OpenBLAS that must be told about AVX-512 when it loads."""
    import os
    from unittest import mock

    from threadpoolctl import threadpool_limits

    from fastmeda import _native

    with mock.patch.dict(os.environ, {"OPENBLAS_CORETYPE": "SkylakeX"} if "avx512" in _native.AVAILABLE else {}):
        import faiss
    threadpool_limits(1)
    index = faiss.IndexFlatL2(words.shape[1])
    index.add(words)
    return lambda values: np.bincount(index.search(values, 1)[1].ravel(), minlength=len(words))


def opencv_image(path, max_side=480):
    image = cv2.imread(path, cv2.IMREAD_GRAYSCALE)
    if (factor := max_side / max(image.shape)) < 1:
        image = cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    return image.astype(np.float32) / 255


def gaussian_pipeline(path):
    """A JPEG file to a normalised signature, from the same descriptors as the `gaussian` method."""
    image = opencv_image(path)
    sizes = [size for size in (3, 5, 8, 12) if 3 * size < min(image.shape)]
    cells = gaussians_by_cov(*vl_phow(image, 4, sizes), image.shape[::-1]).reshape(21, -1)
    cells[:, :128] *= 8
    cells = np.sign(cells) * np.sqrt(abs(cells))
    norms = np.linalg.norm(cells, axis=1) * np.sqrt(np.repeat([3, 12, 48], [1, 4, 16]))
    return (cells / np.maximum(norms, 1e-12)[:, None]).astype(np.float32).ravel()
