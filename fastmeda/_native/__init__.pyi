"""Types for the kernel modules. Which one is in use is known only at run time, so each is described as a class."""

import enum
from typing import type_check_only

import numpy as np
from numpy import ndarray as Array

from fastmeda._native import probe as probe

@type_check_only
class Kernels:
    """What both precisions have."""

    REAL: type[np.float32 | np.float64]

    class GramKind(enum.IntEnum):
        PRODUCT = 0
        ORDER = 1
        LOG_COSINE = 2
        CHI2 = 3
        INTERSECTION = 4

    def aligned_zeros(self, rows: int, columns: int) -> Array: ...
    def row_ranges(self, values: Array, threads: int) -> tuple[Array, Array]: ...
    def value_range(self, values: Array, threads: int) -> tuple[float, float]: ...
    def meda_counts(self, values: Array, edges: Array, order: Array | None, starts: Array) -> Array: ...
    def gram_stripe(
        self,
        X: Array,
        Y: Array,
        out: Array,
        first: int,
        last: int,
        symmetric: bool,
        kind: GramKind,
        n_bins: int,
        order: int,
        interaction: float,
        gain: float,
        factor: float,
        exponentiate: bool,
        threads: int,
    ) -> None: ...
    def has_equal_marginals(self, X: Array, n_bins: int) -> bool: ...
    def cell_gaussians(
        self,
        values: Array,
        centre: Array,
        gain: float,
        factor: float,
        order: Array | None,
        starts: Array,
        members: Array,
        threads: int,
    ) -> tuple[Array, Array]: ...
    def pegasos_steps(
        self,
        X: Array,
        rows: Array,
        targets: Array,
        centre: Array,
        gain: float,
        alphas: Array,
        bias_rate: float,
        t: float,
        block_size: int,
        sums: Array,
        biases: Array,
        losses: Array,
        threads: int,
    ) -> None: ...
    def blend_rows(self, average: Array, sums: Array, rates: Array, share: float, threads: int) -> None: ...
    def column_moments(
        self, X: Array, rows: Array, anchor: Array, sums: Array, squares: Array, threads: int
    ) -> None: ...
    def log_triangles(self, matrices: Array, out: Array, tolerance: float, threads: int) -> Array: ...

@type_check_only
class Float32Kernels(Kernels):
    GRID_LEVEL: np.dtype[np.void]

    class WordTables:
        def __init__(self, words: Array) -> None: ...
        def nearest(self, values: Array, threads: int) -> Array: ...

    class MixtureTables:
        def __init__(self, weights: Array, means: Array, variances: Array) -> None: ...
        def statistics(
            self, values: Array, order: Array | None, starts: Array, threads: int
        ) -> tuple[Array, Array]: ...

    def group_by_tile(
        self, xy: Array, width: float, height: float, lefts: Array, tops: Array
    ) -> tuple[Array, Array]: ...
    def normalize_blocks(self, blocks: Array, norms: Array, signed_root: bool) -> None: ...
    def place_patches(self, levels: Array, step: int, xy: Array, sizes: Array) -> None: ...
    def dense_sift(
        self, pixels: Array, gain: float, levels: Array, step: int, threshold: float, threads: int
    ) -> Array: ...
    def root_descriptors(self, values: Array) -> Array: ...
    def project(self, values: Array, mean: Array, axes: Array, root: bool, threads: int) -> Array: ...
    def are_bytes(self, values: Array) -> bool: ...
    def sum_residuals(
        self, values: Array, words: Array, nearest: Array, order: Array | None, starts: Array
    ) -> Array: ...

@type_check_only
class Float64Kernels(Kernels):
    def smo_steps(
        self,
        gram: Array,
        bounds: Array,
        beta: Array,
        gradient: Array,
        solved: Array,
        tolerance: float,
        steps: int,
        threads: int,
    ) -> None: ...

LEVELS: tuple[str, ...]
AVAILABLE: list[str]
level: str
float32: Float32Kernels
float64: Float64Kernels

def select(highest: str) -> None: ...
def for_dtype(dtype: np.dtype[np.generic]) -> Kernels: ...
