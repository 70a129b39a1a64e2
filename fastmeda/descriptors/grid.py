"""VLFeat's multi-scale grid of 4x4-bin patches, whose centres coincide across bin sizes."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from fastmeda import _native
from fastmeda._core.checks import Array, check_count
from fastmeda._core.limits import MOST_DESCRIPTOR_BYTES, gigabytes


class Grid(NamedTuple):
    levels: Array  # a row for each bin size that fits: size, gcd(size, step), offset, patches across, patches down
    xy: Array
    scale: Array


def check_grid(step: Any, sizes: Any) -> tuple[int, tuple[int, ...]]:
    sizes = tuple(sizes) if isinstance(sizes, tuple | list | range | np.ndarray) and len(sizes) else (sizes,)
    return check_count("step", step, most=4096), tuple(check_count("each of sizes", size, most=4096) for size in sizes)


@functools.lru_cache(maxsize=8)
def make_grid(width: int, height: int, step: int, sizes: tuple[int, ...]) -> Grid:
    levels = []
    for size in sizes:
        offset = 3 * (max(sizes) - size) // 2
        across, down = ((side - 1 - 3 * size - offset) // step + 1 for side in (width, height))
        if across > 0 and down > 0:
            levels.append((size, math.gcd(size, step), offset, across, down))
    count = sum(across * down for *_, across, down in levels)
    if 128 * count > MOST_DESCRIPTOR_BYTES:
        limit = gigabytes(MOST_DESCRIPTOR_BYTES)
        raise ValueError(f"{count:,} descriptors are over the limit of {limit} an image; lower max_side or raise step")
    table = np.array(levels, np.intp).reshape(-1, 5)
    xy, scale = np.empty((count, 2), np.float32), np.empty(count, np.float32)
    _native.float32.place_patches(table, step, xy, scale)
    xy.flags.writeable = scale.flags.writeable = False  # images of one size share them
    return Grid(table, xy, scale)
