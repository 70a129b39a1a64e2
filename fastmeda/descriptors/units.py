"""Descriptors in any units, and with values that stand for a missing measurement."""

from typing import Self

import numpy as np

from fastmeda._core.checks import finite_range
from fastmeda._core.parallel import map_indices
from fastmeda._core.types import Array, Seed
from fastmeda.descriptors.base import DescriptorStep
from fastmeda.descriptors.columns import NamedColumns
from fastmeda.descriptors.sampling import sample_sets
from fastmeda.descriptors.sequence import Items
from fastmeda.descriptors.sets import Descriptors, Item
from fastmeda.formats.state import State, saved_as

_ALIKE_RATIO = 4.0  # columns whose spreads are within this factor of the median are taken to share a unit
_USUAL_SPREADS = (2.0**-12, 2.0**14)
_USUAL_OFFSET = 100.0  # in spreads
_FAR = 10.0  # in widths of a column's range: what lies further out is not a measurement
_FEWEST_LEVELS = 12  # a column with fewer holds flags or codes, which may lie far apart
_MOST_ROWS = 20_000


def _bounds(column: Array) -> tuple[float, float]:
    """Of believable values. Each value counts once, so a fill value is an outlier however often it occurs."""
    distinct = np.unique(column)
    if len(distinct) < _FEWEST_LEVELS:
        return -np.inf, np.inf
    trimmed = 2 + len(distinct) // 1000
    low, high = distinct[trimmed], distinct[-1 - trimmed]
    return low - _FAR * (high - low), high + _FAR * (high - low)


def _describe(column: Array) -> tuple[float, float, float, float]:
    """The median and the spread of the believable values, and their bounds."""
    low, high = _bounds(column)
    values = column[(column >= low) & (column <= high)]
    median, width = float(np.median(values)), float(np.ptp(values))
    spread = width * float(((values - median) / width).std()) if width else 0.0  # in widths, so no square overflows
    return median, spread, low, high


@saved_as("descriptor-scaler")
class DescriptorScaler(DescriptorStep, NamedColumns):
    """Brings columns in different units to one spread, and replaces fill values such as -9999 by the column's median.

    standardize: True gives every column a median of 0 and a spread of 1. "auto" does so only if their spreads differ
                 widely. Otherwise, as for SIFT or a network's features, they keep their proportions, and their values
                 too unless those are huge, tiny or far from 0. False passes the descriptors through.

    The result is (values - `offsets_`) / `units_`.
    """

    def __init__(self, standardize: bool | str = "auto", *, n_jobs: int | None = None, random_state: Seed = 0) -> None:
        self.standardize = standardize
        self.n_jobs = n_jobs
        self.random_state = random_state

    def saved_state(self) -> State:
        names = ("medians_", "lows_", "highs_", "offsets_", "units_")
        return super().saved_state() | dict.fromkeys(names, (len(self.medians_),))

    def check_params(self) -> None:
        if self.standardize not in (True, False, "auto"):
            raise ValueError(f"standardize must be true, false or 'auto', not {self.standardize!r}")

    def fit(self, X: Items = (), y: object = None) -> Self:
        self.check_params()
        sample = sample_sets(X, self.random_state, self.n_jobs)
        values = sample.stacked()
        columns = np.array(values[:: 1 + len(values) // _MOST_ROWS].T, np.float64, order="C")
        found = map_indices(lambda j: _describe(columns[j]), len(columns), self.n_jobs)
        self._start_fit(sample)
        self.medians_, spreads, self.lows_, self.highs_ = np.array(found).T.copy()
        self.offsets_, self.units_ = self._choose_units(spreads, are_bytes=values.dtype == np.uint8)
        return self

    def _choose_units(self, spreads: Array, are_bytes: bool) -> tuple[Array, Array]:
        unchanged = np.zeros(len(spreads)), np.ones(len(spreads))
        varied = spreads[spreads > 0]
        if not self.standardize or not len(varied) or (are_bytes and self.standardize == "auto"):
            return unchanged
        usual = float(np.median(varied))
        # Wide sets from one source always have a few quiet or loud columns.
        least, most = np.quantile(varied, [0.05, 0.99] if len(varied) >= 64 else [0, 1])
        are_alike = (
            usual / _ALIKE_RATIO <= least and most <= usual * _ALIKE_RATIO and varied.max() <= 5 * _ALIKE_RATIO * usual
        )
        if self.standardize != "auto" or not are_alike:
            return self.medians_, np.where(spreads > 0, spreads, usual)
        if _USUAL_SPREADS[0] <= usual <= _USUAL_SPREADS[1] and abs(self.medians_).max() <= _USUAL_OFFSET * usual:
            return unchanged
        return self.medians_, np.full(len(spreads), usual)

    def apply(self, item: Item) -> Descriptors:
        found = self._read(item, len(self.medians_))
        values = found.values
        least, most = finite_range("X", values)
        if self.standardize and values.dtype != np.uint8 and (least < self.lows_.max() or most > self.highs_.min()):
            is_fill = (values < self.lows_) | (values > self.highs_)
            # A set that is far out as a whole is unusual, and not incomplete.
            is_unusual = is_fill.mean() > 0.5 and len(np.unique(values[is_fill])) > 2
            if is_fill.any() and not is_unusual:
                values = np.where(is_fill, self.medians_, values)
        if self.offsets_.any() or (self.units_ != 1).any():
            values = (values - self.offsets_) / self.units_
        return found if values is found.values else found.with_values(values.astype(np.float32))
