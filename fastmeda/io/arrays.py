"""One image's descriptors as a .npy file."""

import math

import numpy as np

from fastmeda._core.checks import Array, as_matrix
from fastmeda._core.files import PathLike
from fastmeda._core.limits import MOST_DESCRIPTOR_BYTES, gigabytes
from fastmeda.io.images import unreadable


def is_descriptor_file(path: PathLike) -> bool:
    return str(path).lower().endswith(".npy")


def read_descriptors(path: PathLike) -> Array:
    try:
        if not is_descriptor_file(path):
            raise ValueError("this step takes descriptors (.npy files); images need an extractor such as DenseSIFT")
        with open(path, "rb") as file:
            old = np.lib.format.read_magic(file) == (1, 0)
            shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(
                file
            )
            if math.prod(shape) * dtype.itemsize > MOST_DESCRIPTOR_BYTES:
                raise ValueError(f"shape {shape} is over the limit of {gigabytes(MOST_DESCRIPTOR_BYTES)} an image")
            file.seek(0)
            values = as_matrix("its content", np.lib.format.read_array(file, allow_pickle=False))
        if not np.isfinite(values).all():
            raise ValueError("it contains NaN or infinity")
    except MemoryError:
        raise
    except Exception as error:  # a damaged header fails in NumPy's parser under many names
        raise unreadable(path, error) from error
    return values
