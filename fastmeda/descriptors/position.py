"""Position and scale as extra dimensions."""

from typing import Self

import numpy as np

from fastmeda._core.checks import check_positive
from fastmeda._core.types import Array, Seed
from fastmeda.descriptors.base import DescriptorStep
from fastmeda.descriptors.columns import NamedColumns
from fastmeda.descriptors.sampling import sample_sets
from fastmeda.descriptors.sequence import Items
from fastmeda.descriptors.sets import Descriptors, Item
from fastmeda.formats.state import State, saved_as


@saved_as("append-position")
class AppendPosition(DescriptorStep, NamedColumns):
    """Appends x and y in [-0.5, 0.5] and, if `scale`, log2(scale in pixels) / 4 less its training mean.

    All three are multiplied by `weight` and by the training descriptors' root-mean-square distance from
    their mean, so that one weight suits descriptors of any range.
    """

    def __init__(
        self, weight: float = 1.0, *, scale: bool = True, n_jobs: int | None = None, random_state: Seed = 0
    ) -> None:
        self.weight = weight
        self.scale = scale
        self.n_jobs = n_jobs
        self.random_state = random_state

    def check_params(self) -> None:
        check_positive("weight", self.weight)

    def saved_state(self) -> State:
        return super().saved_state() | {"spread_": float, "mean_octave_": float}

    def fit(self, X: Items = (), y: object = None) -> Self:
        self.check_params()
        sample = sample_sets(X, self.random_state, self.n_jobs)
        self._start_fit(sample)
        self.mean_octave_ = float(np.concatenate([_octaves(found) for found in sample]).mean()) if self.scale else 0.0
        _, self.spread_ = sample.centre_and_spread()
        return self

    def apply(self, item: Item) -> Descriptors:
        found = self._read(item)
        xy, *sides = found.places("AppendPosition")
        width, gain = found.values.shape[1], self.weight * self.spread_
        values = np.empty((len(found), width + 2 + bool(self.scale)), np.float32)
        values[:, :width] = found.values
        for axis, side in enumerate(sides):
            values[:, width + axis] = (xy[:, axis] + (0.5 - side / 2)) * (gain / side)
        if self.scale:
            values[:, -1] = (_octaves(found) - self.mean_octave_) * (gain / 4)
        return found.with_values(values)


def _octaves(found: Descriptors) -> Array:
    scale = np.asarray(found.scale, np.float32)
    if scale.shape != (len(found),) or not (scale > 0).all():
        raise ValueError("AppendPosition needs a positive scale for each descriptor, or scale=False")
    return np.log2(scale)
