"""Checks a pair of histogram matrices, and drives the native Gram kernels over them."""

import math
from typing import Any

import numpy as np

from fastmeda import _native
from fastmeda._core.checks import Array, as_matrix, as_real, finite_range, working_dtype
from fastmeda._core.limits import BATCH_BYTES, require_memory
from fastmeda._core.parallel import thread_count

_STRIPE_TERMS = 1e10  # a fraction of a second, so that Ctrl-C is answered
_TERMS_WORTH_A_THREAD = 2**18


class HistogramPair:
    """Checked X and Y of one dtype. `gain` is a power of two that brings their largest value near 2^30."""

    def __init__(self, X: Any, Y: Any, dtype: np.dtype[Any] | None = None) -> None:
        self.symmetric = Y is None or Y is X
        X = as_matrix("X", X)
        Y = X if self.symmetric else as_matrix("Y", Y)
        if X.shape[1] != Y.shape[1]:
            raise ValueError(f"X has width {X.shape[1]} and Y has width {Y.shape[1]}")
        self.dtype = dtype or working_dtype(X, Y)
        self.X, largest = self._checked("X", X)
        self.Y, also = (self.X, 0) if self.symmetric else self._checked("Y", Y)
        self.gain = 2.0 ** min(30 - math.frexp(max(largest, also))[1], 120)

    def _checked(self, name: str, array: Array) -> tuple[Array, float]:
        array = as_real(array, self.dtype)
        low, high = finite_range(name, array)
        if low < 0:
            raise ValueError(f"Negative values in data: {name} must hold histograms")
        return array, high

    def output(self, out: Array | None) -> Array:
        shape = (len(self.X), len(self.Y))
        if out is None:
            require_memory(math.prod(shape) * self.dtype.itemsize, "the Gram matrix", "pass a memory map as out")
            return np.empty(shape, self.dtype)
        if not (isinstance(out, np.ndarray) and out.shape == shape and out.dtype == self.dtype and out.flags.carray):
            raise ValueError(f"out must be a writable C-ordered {self.dtype} array of shape {shape}")
        if np.may_share_memory(out, self.X) or np.may_share_memory(out, self.Y):
            raise ValueError("out must not overlap X or Y")
        return out

    def gram(
        self,
        kind: str,
        out: Array | None,
        n_jobs: int | None,
        *,
        n_bins: int = 1,
        order: int = 0,
        interaction: float = 1.0,
        factor: float = 1.0,
        exponentiate: bool = False,
    ) -> Array:
        """`factor` times the native kernel `kind`, exponentiated if asked."""
        out, kernels, (X, Y) = self.output(out), _native.for_dtype(self.dtype), (self.X, self.Y)
        if not out.size:
            return out
        # Tiles are wide in Y, so a few rows of Y are better taken as X.
        flipped = len(Y) < min(16, len(X))
        X, Y, target = (Y, X, np.empty(out.shape[::-1], self.dtype)) if flipped else (X, Y, out)
        threads = min(thread_count(n_jobs), 1 + out.size * X.shape[1] // _TERMS_WORTH_A_THREAD)
        stripe = min(_STRIPE_TERMS * threads / Y.size, BATCH_BYTES / X[0].nbytes)
        stripe = 32 * max(1, int(stripe) // 32)
        terms = n_bins, order, interaction, self.gain, max(factor, -3e38), exponentiate
        for first in range(0, len(X), stripe):
            last = min(first + stripe, len(X))
            kernels.gram_stripe(X, Y, target, first, last, self.symmetric, kernels.GramKind[kind], *terms, threads)
        if flipped:
            out[:] = target.T
        return out
