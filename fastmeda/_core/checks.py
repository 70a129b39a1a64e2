"""Checks of parameters and arrays, whose errors name the argument."""

import math
import numbers
from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from fastmeda import _native
from fastmeda._core.parallel import thread_count
from fastmeda._core.types import Array, Seed


def check_count(name: str, value: object, least: int = 1, most: int = 2**31 - 1) -> int:
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or not least <= value <= most:
        limits = f"of at least {least}" if most == 2**31 - 1 else f"from {least} to {most}"
        raise ValueError(f"{name} must be an integer {limits}, not {value!r}")
    return int(value)


def check_positive(name: str, value: object, *, zero: bool = False, most: float = math.inf) -> float:
    number = float(value) if isinstance(value, float | numbers.Real) else math.nan
    if not (math.isfinite(number) and (number > 0 or (zero and number == 0)) and number <= most):
        limit = "" if most == math.inf else f" of at most {most}"
        raise ValueError(f"{name} must be a {'non-negative' if zero else 'positive'} number{limit}, not {value!r}")
    return number


def check_candidates(name: str, value: object) -> list[float]:
    """One positive number, or several to choose from."""
    values = list(value) if isinstance(value, list | tuple | np.ndarray) and len(value) else [value]
    return [check_positive(name, each) for each in values]


def check_choice(name: str, value: object, choices: Collection[str | None]) -> None:
    if not (isinstance(value, str | None) and value in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def draw_seed(random_state: Seed) -> int:
    return int(check_random_state(random_state).randint(2**31))


def as_matrix(name: str, value: object) -> Array:
    array = np.asarray(value)
    if array.ndim != 2 or array.shape[1] == 0 or array.dtype.kind not in "buif":
        raise ValueError(f"{name} must be a 2-D array of real numbers, not {array.dtype} of shape {array.shape}")
    return array


def working_dtype(*arrays: Array) -> np.dtype:
    """float32, unless that would round one of the arrays."""
    wide = any(array.dtype.itemsize > (4 if array.dtype.kind == "f" else 2) for array in arrays)
    return np.dtype(np.float64 if wide else np.float32)


def has_plain_rows(array: Array) -> bool:
    """Whether kernels can read the rows in place."""
    dtype = array.dtype
    return dtype.char in "Befd" and dtype.isnative and array.strides[1] == dtype.itemsize and array.flags.aligned


def as_real(array: Array, dtype: np.dtype | None = None) -> Array:
    """A float32 or float64 matrix with contiguous rows; the array itself if it is one."""
    dtype = dtype or working_dtype(array)
    return array if array.dtype == dtype and has_plain_rows(array) else np.array(array, dtype, order="C")


def not_finite(name: str) -> ValueError:
    return ValueError(f"{name} contains NaN or infinity")


def finite_range(name: str, array: Array) -> tuple[float, float]:
    """Bounds on a matrix from `as_real` or of uint8, in one pass that also refuses NaN and infinity."""
    if array.itemsize == 1:
        return 0, 255
    low, high = _native.for_dtype(array.dtype).value_range(array, thread_count())
    if math.isnan(low):
        raise not_finite(name)
    return low, high


def finite_matrix(name: str, value: ArrayLike, dtype: type = np.float64) -> Array:
    """A checked copy of a matrix that was given as a parameter."""
    array: Array = np.array(as_matrix(name, value), dtype, order="C")
    finite_range(name, array)
    return array


def column_names(table: object) -> tuple[str, ...] | None:
    """The names of a data frame's columns, if they are all text."""
    names = tuple(getattr(table, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None
