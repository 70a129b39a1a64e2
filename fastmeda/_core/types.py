"""Names for the kinds of value that every layer passes around."""

import os
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray
PathLike: TypeAlias = str | os.PathLike[str]
Seed: TypeAlias = int | np.random.RandomState | None
Candidates: TypeAlias = float | Sequence[float]  # one value, or several to choose from
Rows: TypeAlias = slice | Sequence[int] | Array  # a slice, row numbers or a mask
Span: TypeAlias = tuple[int, int]  # start and stop
