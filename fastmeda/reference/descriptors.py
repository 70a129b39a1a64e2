"""Oracles for descriptors. Images are floats with white at 1."""

from collections.abc import Iterator, Sequence

import numpy as np

EPSILON = float(np.finfo(np.float32).eps)


def _filter(image: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Along both image axes, repeating the border."""
    for axis in (0, 1):
        places = np.arange(image.shape[axis])
        shifted = [image.take(places + i - len(taps) // 2, axis, mode="clip") for i in range(len(taps))]
        image = np.tensordot(taps, shifted, 1)
    return image


def _bin_values(
    plane: np.ndarray, size: int, step: int, largest: int
) -> Iterator[tuple[np.ndarray, tuple[float, float]]]:
    """The 4x4 samples of `plane` under each patch of the grid, and the patch's centre."""
    offset = 3 * (largest - size) // 2
    for y in range(offset, plane.shape[0] - 3 * size, step):
        for x in range(offset, plane.shape[1] - 3 * size, step):
            yield plane[y : y + 3 * size + 1 : size, x : x + 3 * size + 1 : size], (x + 1.5 * size, y + 1.5 * size)


def dense_sift(
    image: np.ndarray, step: int = 4, sizes: Sequence[int] = (4, 6, 8, 10), contrast_threshold: float = 0.005
) -> tuple[np.ndarray, np.ndarray]:
    """uint8 descriptors (m, 128) and their centres (m, 2)."""
    values, centres = [], []
    for size in (size for size in sizes if min(image.shape) > 3 * size):
        sigma = size / 6
        gauss = np.exp(-0.5 * (np.arange(-np.ceil(4 * sigma), np.ceil(4 * sigma) + 1) / sigma) ** 2)
        gy, gx = np.gradient(_filter(np.asarray(image, float), gauss / gauss.sum()))
        r = (abs(gx) - abs(gy) - EPSILON) / (abs(gx) + abs(gy) + EPSILON)
        acute = np.pi / 4 + (0.1821 * r**2 - 0.9675) * r  # VLFeat's arctangent
        bins = np.where(gy < 0, -1, 1) * np.where(gx < 0, np.pi - acute, acute) * 4 / np.pi
        share = np.maximum(0, 1 - abs((bins[..., None] - np.arange(8) + 4) % 8 - 4))
        reach = np.arange(1 - size, size)
        pooled = _filter(np.hypot(gx, gy)[..., None] * share, 1 - abs(reach) / size)
        window = np.array([np.exp(-0.5 * ((reach - size * (b - 1.5)) / (1.5 * size)) ** 2).mean() for b in range(4)])
        for patch, centre in _bin_values(pooled, size, step, max(sizes)):
            raw = (patch * np.outer(window, window)[..., None]).ravel()
            clipped = np.minimum(raw / (np.linalg.norm(raw) + EPSILON), 0.2)
            has_contrast = raw.sum() / (3 * size + 1) ** 2 >= contrast_threshold
            values.append(has_contrast * np.minimum(512 * clipped / (np.linalg.norm(clipped) + EPSILON), 255))
            centres.append(centre)
    return np.array(values).reshape(-1, 128).astype(np.uint8), np.array(centres).reshape(-1, 2)


def dense_color(image: np.ndarray, step: int = 4, sizes: Sequence[int] = (6,)) -> np.ndarray:
    values = []
    for size in sizes:
        mean, square = (_filter(np.asarray(image, float) ** power, np.full(size, 1 / size)) for power in (1, 2))
        plane = np.concatenate([mean, np.sqrt(np.maximum(square - mean**2, 0))], axis=2)
        values += [patch.ravel() for patch, _ in _bin_values(plane, size, step, max(sizes))]
    return np.array(values).reshape(-1, 96)


def root_sift(values: np.ndarray) -> np.ndarray:
    x = np.asarray(values, float)
    return np.sign(x) * np.sqrt(abs(x) / np.maximum(abs(x).sum(axis=1, keepdims=True), 1e-300))


def pca(values: np.ndarray, n_components: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and the leading axes as rows, each up to its sign."""
    x = np.asarray(values, float)
    return x.mean(axis=0), np.linalg.svd(x - x.mean(axis=0), full_matrices=False)[2][:n_components]
