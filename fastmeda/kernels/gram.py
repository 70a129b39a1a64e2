"""Checks a pair of histogram matrices, and drives the native Gram kernels over them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastmeda import _native
from fastmeda._core.checks import as_matrix, as_real, not_finite, working_dtype
from fastmeda._core.limits import BATCH_BYTES, require_memory
from fastmeda._core.parallel import thread_count
from fastmeda._core.types import Array

_STRIPE_TERMS = 1e10  # a fraction of a second, so that Ctrl-C is answered
_MOST_GAIN_EXPONENT = 120  # float32 must hold the gain

# Chi-squared takes cubes, so its values are scaled into range. One gain for a whole batch would let a huge row
# wipe out the others. So rows fall into bands by their largest value, and a pair takes the gain of its higher band.
_BAND_BITS = 32
_USUAL_CEILING = 20  # largest values from 2^-12 to 2^20 share a band, so most data is in one
_SCALED_CEILING = 38  # sums of cubes under 2^38 fit in float32


class _Form(NamedTuple):
    """What the native kernel computes."""

    kind: str
    n_bins: int
    order: int
    interaction: float
    gain: float
    factor: float
    exponentiate: bool


class HistogramPair:
    """Checked X and Y of one dtype. `gain` is a power of two that brings their largest value near 2^30."""

    def __init__(self, X: ArrayLike, Y: ArrayLike | None, dtype: np.dtype[np.generic] | None = None) -> None:
        self.symmetric = Y is None or Y is X
        X = as_matrix("X", X)
        Y = X if self.symmetric else as_matrix("Y", Y)
        if X.shape[1] != Y.shape[1]:
            raise ValueError(f"X has width {X.shape[1]} and Y has width {Y.shape[1]}")
        self.dtype = dtype or working_dtype(X, Y)
        self.X, self._x_peaks = self._checked("X", X)
        self.Y, self._y_peaks = (self.X, self._x_peaks) if self.symmetric else self._checked("Y", Y)
        largest = max(self._x_peaks.max(initial=0), self._y_peaks.max(initial=0))
        self.gain = 2.0 ** min(30 - math.frexp(largest)[1], _MOST_GAIN_EXPONENT)

    def _checked(self, name: str, array: Array) -> tuple[Array, Array]:
        """The matrix in the working dtype, and each row's largest value."""
        array = as_real(array, self.dtype)
        lows, highs = _native.for_dtype(self.dtype).row_ranges(array, thread_count())
        if np.isnan(lows).any():
            raise not_finite(name)
        if (lows < 0).any():
            raise ValueError(f"Negative values in data: {name} must hold histograms")
        return array, highs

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
        """`factor` times the native kernel `kind`, exponentiated if asked. "CHI2" is of the values times `gain`."""
        out = self.output(out)
        if not out.size:
            return out
        form = _Form(kind, n_bins, order, interaction, self.gain, factor, exponentiate)
        if kind == "CHI2":
            self._fill_by_bands(out, form, thread_count(n_jobs))
        else:
            _fill(out, self.X, self.Y, self.symmetric, form, thread_count(n_jobs))
        return out

    def _fill_by_bands(self, out: Array, form: _Form, threads: int) -> None:
        ceilings = _band_ceilings(np.concatenate([self._x_peaks, self._y_peaks]))
        if ceilings.min() == ceilings.max():
            _fill(out, self.X, self.Y, self.symmetric, _for_band(form, int(ceilings[0])), threads)
            return
        x_ceilings, y_ceilings = np.split(ceilings, [len(self.X)])
        for y_ceiling in np.unique(y_ceilings).tolist():
            columns = np.flatnonzero(y_ceilings == y_ceiling)
            Y = self.Y[columns]
            pair_ceilings = np.maximum(x_ceilings, y_ceiling)
            batch = max(1, BATCH_BYTES // (max(Y.shape) * Y.itemsize))  # bounds both X[rows] and the block
            for ceiling in np.unique(pair_ceilings).tolist():
                members = np.flatnonzero(pair_ceilings == ceiling)
                for rows in np.split(members, range(batch, len(members), batch)):
                    block = np.empty((len(rows), len(columns)), self.dtype)
                    _fill(block, self.X[rows], Y, False, _for_band(form, ceiling), threads)
                    out[np.ix_(rows, columns)] = block


def _band_ceilings(peaks: Array) -> Array:
    """For each row's largest value, the exponent at the top of its band."""
    exponents = np.frexp(peaks)[1]
    ceilings = exponents + (_USUAL_CEILING - exponents) % _BAND_BITS
    if peaks.any():  # an empty row has no scale, so it takes the gain of whichever row it meets
        ceilings[peaks == 0] = ceilings[peaks > 0].min()
    return ceilings


def _for_band(form: _Form, ceiling: int) -> _Form:
    """The same chi-squared kernel, with the gain of this band."""
    gain = 2.0 ** min(_SCALED_CEILING - ceiling, _MOST_GAIN_EXPONENT)
    return form._replace(gain=gain, factor=form.factor * form.gain / gain)


def _fill(out: Array, X: Array, Y: Array, symmetric: bool, form: _Form, threads: int) -> None:
    if len(Y) < min(16, len(X)):
        # Tiles are up to 32 rows of Y wide, and many rows against a few would leave most lanes idle.
        flipped = np.empty(out.shape[::-1], out.dtype)
        _fill(flipped, Y, X, symmetric, form, threads)
        out[:] = flipped.T
        return
    kernels = _native.for_dtype(out.dtype)
    factor = max(form.factor, float(np.finfo(out.dtype).min))
    terms = kernels.GramKind[form.kind], form.n_bins, form.order, form.interaction, form.gain, factor, form.exponentiate
    most_rows = min(_STRIPE_TERMS * threads / Y.size, BATCH_BYTES / X[0].nbytes)
    stripe = 32 * max(1, int(most_rows) // 32)
    for first in range(0, len(X), stripe):
        kernels.gram_stripe(X, Y, out, first, min(first + stripe, len(X)), symmetric, *terms, threads)
