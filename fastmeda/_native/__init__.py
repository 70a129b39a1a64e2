"""The compiled kernels: one module for each precision and instruction set, chosen here. The stub gives their types."""

import importlib
import os
from types import ModuleType

import numpy as np

try:
    probe = importlib.import_module(f"{__name__}.probe")
except ModuleNotFoundError as error:
    raise ImportError(
        f"fastmeda's kernels are not built in {os.path.dirname(__file__)}. If this is a checkout that "
        "hides an installed copy, run from another folder; otherwise build it with `pip install -e .`"
    ) from error

LEVELS = ("baseline", "avx2", "avx512")
AVAILABLE: list[str] = probe.instruction_sets()

level: str
float32: ModuleType
float64: ModuleType


def select(highest: str) -> None:
    """Use the best instruction set that the processor has, up to `highest`."""
    global level, float32, float64
    if highest not in LEVELS:
        raise ValueError(f"FASTMEDA_ISA must be one of {', '.join(LEVELS)}, not {highest!r}")
    level = AVAILABLE[: LEVELS.index(highest) + 1][-1]
    float32 = importlib.import_module(f"{__name__}.float32_{level}")
    float64 = importlib.import_module(f"{__name__}.float64_{level}")


def for_dtype(dtype: np.dtype[np.generic]) -> ModuleType:
    """The float64 kernels for float64 data, and the float32 kernels for anything narrower."""
    return float64 if dtype.itemsize == 8 else float32


select(os.environ.get("FASTMEDA_ISA", "").lower() or LEVELS[-1])
