"""The features of a linear probe."""

import numpy as np

from fastmeda._core.types import Array, Seed
from fastmeda.descriptors.sampling import Sample
from fastmeda.descriptors.sets import Item
from fastmeda.encoders.base import Encoder
from fastmeda.encoders.pyramid import Cells
from fastmeda.formats.state import State, saved_as


@saved_as("summary")
class SummaryEncoder(Encoder):
    """Each set's `summary`, such as a network's class token, and then its mean descriptor.

    Sets without a summary give the mean alone. An empty set has a mean of 0.
    """

    def __init__(self, *, n_jobs: int | None = None, random_state: Seed = 0) -> None:
        self.n_jobs = n_jobs
        self.random_state = random_state

    def learn(self, sample: Sample) -> None:
        self.summary_width_ = 0 if sample[0].summary is None else len(sample[0].summary)

    def cell_width(self) -> int:
        return self.summary_width_ + self.n_dims_

    def saved_state(self) -> State:
        return super().saved_state() | {"summary_width_": int}

    def encode(self, values: Array, cells: Cells, out: Array) -> None:
        out[0, self.summary_width_ :] = values.sum(axis=0, dtype=np.float64) / max(len(values), 1)

    def encode_into(self, item: Item, row: Array) -> None:
        found = self._read(item, self.n_dims_)
        super().encode_into(found, row)
        if self.summary_width_:
            if np.shape(found.summary) != (self.summary_width_,):  # type: ignore[arg-type]
                raise ValueError(f"each set needs a summary of {self.summary_width_} values, as the training sets had")
            row[: self.summary_width_] = found.summary
