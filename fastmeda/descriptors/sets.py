"""One image's descriptors."""

import dataclasses
import os
from collections.abc import Sequence
from typing import TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike

from fastmeda._core.checks import as_matrix, as_real, column_names
from fastmeda._core.types import Array, Rows
from fastmeda.io.arrays import read_descriptors
from fastmeda.io.images import Picture

_KERNEL_DTYPES = frozenset(map(np.dtype, (np.uint8, np.float32, np.float64)))


@dataclasses.dataclass(frozen=True, eq=False)
class Descriptors:
    """A set of local descriptors.

    values:     (m, k)
    xy:         (m, 2), each centre's column and row in pixels; (0, 0) is the middle of the top left pixel
    scale:      (m,), in pixels: the bin size for dense descriptors, the diameter for keypoints
    image_size: (width, height) of the image that was described, after any shrinking
    columns:    the names of the k values, if they came from a data frame
    summary:    a vector that describes the whole image, such as a network's class token
    """

    values: Array
    xy: Array | None = None
    scale: Array | None = None
    image_size: tuple[int, int] | None = None
    columns: tuple[str, ...] | None = None
    summary: Array | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype, copy=copy)

    def with_values(self, values: Array) -> "Descriptors":
        return dataclasses.replace(self, values=values, columns=None)

    def take(self, rows: Rows) -> "Descriptors":
        xy, scale = (None if part is None else np.asarray(part)[rows] for part in (self.xy, self.scale))
        return dataclasses.replace(self, values=self.values[rows], xy=xy, scale=scale)

    def places(self, purpose: str) -> tuple[Array, int, int]:
        """Checked float32 `xy`, and the image's width and height."""
        if self.xy is None or self.image_size is None:
            raise ValueError(f"{purpose} needs positions: pass Descriptors with xy and image_size, not bare arrays")
        xy = np.ascontiguousarray(self.xy, np.float32)
        if xy.shape != (len(self), 2) or not np.isfinite(xy).all():
            raise ValueError(f"xy must be finite and of shape ({len(self)}, 2); its shape is {xy.shape}")
        if len(self.image_size) != 2 or not min(self.image_size) > 0:
            raise ValueError(f"image_size must be a positive (width, height), not {self.image_size}")
        return xy, *self.image_size


Item: TypeAlias = Picture | Descriptors  # an image, or a descriptor set: `Descriptors`, a bare array or a .npy path


def as_descriptors(item: Item, width: int | None = None, columns: Sequence[str] | None = None) -> Descriptors:
    """A set, bare array, data frame or .npy path, with values that kernels can read: C-ordered uint8 or floats.

    Named columns are put in the order of `columns`.
    """
    name = "X"
    if isinstance(item, str | os.PathLike):
        name = str(item)
        item = read_descriptors(item)
    found = item if isinstance(item, Descriptors) else Descriptors(cast(Array, item))
    values = as_matrix("each descriptor set in X", found.values)
    own_columns = found.columns or column_names(found.values)
    if columns and own_columns and tuple(columns) != own_columns:
        if sorted(columns) != sorted(own_columns) or len(set(columns)) < len(columns):
            raise ValueError(f"{name} has the columns {list(own_columns)}, and the training sets had {list(columns)}")
        values = values[:, [own_columns.index(column) for column in columns]]
        own_columns = tuple(columns)
    if width is not None and values.shape[1] != width:
        raise ValueError(f"{name} has descriptors of width {values.shape[1]}, not {width}")
    flags = values.flags
    if not (values.dtype in _KERNEL_DTYPES and flags.c_contiguous and flags.aligned):
        values = np.ascontiguousarray(values if values.dtype == np.uint8 else as_real(values))
    return dataclasses.replace(found, values=values, columns=own_columns)
