"""Telling descriptor sets from images, where the items show it."""

import os
from collections.abc import Sequence

import numpy as np

from fastmeda._core.types import Array
from fastmeda.descriptors.sets import Descriptors, Item
from fastmeda.io.arrays import is_descriptor_file

_ROWS = 128  # of each array, which are enough to judge it


def are_descriptor_sets(items: Sequence[Item]) -> bool:
    """Neighbouring columns of a picture are alike. Those of noise are not, so arrays need a second sign."""
    if any(isinstance(item, Descriptors) or _is_descriptor_path(item) for item in items):
        return True
    arrays = [item for item in items if isinstance(item, np.ndarray) and item.ndim == 2 and item.dtype.kind in "uif"]
    if len(arrays) < len(items) or len({array.shape[1] for array in arrays}) != 1:
        return False
    heights, width = {len(array) for array in arrays}, arrays[0].shape[1]
    if width in heights or width < 2:
        return False
    samples, likeness = [], []
    for array in filter(len, arrays):
        samples.append(array[:: max(1, len(array) // _ROWS)].astype(np.float64))
        likeness.append(_column_likeness(samples[-1]))
        if not likeness[-1][0] < 0.75:
            return False
    if not samples:
        return False
    typical = np.mean(likeness, axis=0)
    # SIFT repeats every 8 orientations. So may stripes, but they are as strongly opposed half a period apart.
    if width == 128 and typical[7] > max(0.15, typical[0], typical[6] + 0.1, -1.3 * typical.min()):
        return True
    is_striped = width > 16 and typical.min() < -0.15
    return bool(typical[0] < 0.3 and not is_striped and (len(heights) > 2 or _share_column_means(samples)))


def _is_descriptor_path(item: Item) -> bool:
    return isinstance(item, str | os.PathLike) and is_descriptor_file(item)


def _column_likeness(values: Array) -> Array:
    """The correlation of columns 1 to 8 apart; NaN for a flat array."""
    with np.errstate(all="ignore"):
        centred = values - values.mean()
        products = [np.mean(centred[:, lag:] * centred[:, :-lag]) for lag in range(1, min(9, values.shape[1]))]
        return np.array(products) / np.mean(centred * centred)


def _share_column_means(samples: list[Array]) -> bool:
    """Whether each column has a level of its own, the same in different arrays."""
    if len(samples) < 2 or samples[0].shape[1] < 16:
        return False
    one, other = (np.diff(np.concatenate(samples[start::2]).mean(axis=0)) for start in (0, 1))
    return bool(one @ other > 0.85 * np.linalg.norm(one) * np.linalg.norm(other))
