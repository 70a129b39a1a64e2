"""One image's descriptors as a .npy file."""

import numpy as np

from fastmeda._core.checks import as_matrix
from fastmeda._core.files import read_npy
from fastmeda._core.limits import MOST_DESCRIPTOR_BYTES
from fastmeda._core.types import Array, PathLike
from fastmeda.io.images import unreadable


def is_descriptor_file(path: PathLike) -> bool:
    return str(path).lower().endswith(".npy")


def read_descriptors(path: PathLike) -> Array:
    try:
        if not is_descriptor_file(path):
            raise ValueError("this step takes descriptors (.npy files); images need an extractor such as DenseSIFT")
        with open(path, "rb") as file:
            values = as_matrix("its content", read_npy(file, MOST_DESCRIPTOR_BYTES))
        if not np.isfinite(values).all():
            raise ValueError("it contains NaN or infinity")
    except MemoryError:
        raise
    except Exception as error:  # a damaged header fails in NumPy's parser under many names
        raise unreadable(path, error) from error
    return values
