"""VLFeat's multi-scale grid of 4x4-bin patches, whose centres coincide across bin sizes."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastmeda import _native
from fastmeda._core.checks import check_count
from fastmeda._core.limits import MOST_DESCRIPTOR_BYTES, gigabytes
from fastmeda._core.types import Array


class Grid(NamedTuple):
    levels: Array  # a record for each bin size that fits: size, pitch (its gcd with the step), offset, across, down
    xy: Array
    scale: Array


def check_grid(step: int, sizes: int | Sequence[int] | Array) -> tuple[int, tuple[int, ...]]:
    step = check_count("step", step, most=4096)
    if isinstance(sizes, tuple | list | range | np.ndarray) and len(sizes):
        return step, tuple(check_count("each of sizes", size, most=4096) for size in sizes)
    return step, (check_count("each of sizes", sizes, most=4096),)


def small_image_sides(step: int, sizes: tuple[int, ...]) -> tuple[int, int]:
    """The side under which two of the largest patches do not fit, and a side that gives such an image enough."""
    span = 3 * max(sizes) + 1
    return span + step, max(2 * span, span + step, 64)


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
    table = np.array(levels, _native.float32.GRID_LEVEL)
    xy = np.empty((count, 2), np.float32)
    scale = np.empty(count, np.float32)
    _native.float32.place_patches(table, step, xy, scale)
    xy.flags.writeable = scale.flags.writeable = False  # images of one size share them
    return Grid(table, xy, scale)
