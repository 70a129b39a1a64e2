"""MEDA: one histogram for each dimension of the descriptors."""

import functools

import numpy as np
from numpy.typing import ArrayLike

from fastmeda import _native
from fastmeda._core.checks import check_choice, check_count, finite_matrix
from fastmeda._core.types import Array, Seed
from fastmeda.descriptors.sampling import Sample
from fastmeda.encoders.base import Encoder
from fastmeda.encoders.pyramid import Cells, Levels
from fastmeda.formats.state import State, saved_as


def percentile_edges(column: Array, n_bins: int) -> list[float]:
    """Edges midway between neighbouring values, so that rounding never moves a run of ties across one.

    Ties stay in one letter, and the remaining letters share the remaining values equally.
    """
    ordered, edges, start = np.sort(column), list[float](), 0
    top = np.searchsorted(ordered, ordered[-1])  # where the run of the largest value starts
    while len(edges) < n_bins - 1 and start < top:
        share = -(-(len(ordered) - start) // (n_bins - len(edges)))
        start = int(np.searchsorted(ordered, ordered[min(start + share, top) - 1], "right"))
        edges.append(float(ordered[start - 1]) / 2 + float(ordered[start]) / 2)
    above_all = float(ordered[-1]) + 1e-4 * abs(float(ordered[-1]))
    return edges + [above_all] * (n_bins - 1 - len(edges))


@saved_as("meda")
class MEDAEncoder(Encoder):
    """Marginal histograms, laid out as (cell, dimension, letter). A value on an edge takes the lower letter.

    n_bins:    letters for each dimension
    edges:     "percentile", "uniform", or the inner edges as (n_bins - 1,) or (k, n_bins - 1)
    normalize: each marginal sums to 1 (0 in an empty cell); False gives counts
    """

    def __init__(
        self,
        n_bins: int = 10,
        *,
        edges: str | ArrayLike = "percentile",
        pyramid: Levels = (1,),
        normalize: bool = True,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.n_bins = n_bins
        self.edges = edges
        self.pyramid = pyramid
        self.normalize = normalize
        self.n_jobs = n_jobs
        self.random_state = random_state

    def learn(self, sample: Sample) -> None:
        n_bins = check_count("n_bins", self.n_bins, 2, 1024)
        if isinstance(self.edges, str):
            check_choice("edges", self.edges, ("percentile", "uniform"))
            values = sample.stacked(1, "fitting edges")
            if self.edges == "uniform":
                edges = np.linspace(values.min(0), values.max(0), n_bins + 1, axis=1, dtype=float)[:, 1:-1]
            else:
                columns = np.array(values.T, np.result_type(values, np.float32), order="C")
                edges = np.array([percentile_edges(column, n_bins) for column in columns])
        else:
            edges = finite_matrix("edges", np.atleast_2d(self.edges))
            if edges.shape[1] != n_bins - 1 or len(edges) not in (1, self.n_dims_) or (np.diff(edges) < 0).any():
                raise ValueError(
                    f"edges must rise, and have shape ({n_bins - 1},) or ({self.n_dims_}, {n_bins - 1}) "
                    f"for n_bins={n_bins}; their shape is {np.shape(self.edges)}"
                )
        self.edges_ = np.broadcast_to(edges, (self.n_dims_, n_bins - 1)).copy()

    def cell_width(self) -> int:
        return self.edges_.size + self.n_dims_

    def saved_state(self) -> State:
        return super().saved_state() | {"edges_": (self.n_dims_, None)}

    @functools.cached_property
    def _edges_by_itemsize(self) -> dict[int, Array]:
        """The edges rounded down to each dtype, which leaves every x > edge as it is."""
        exact = np.ascontiguousarray(self.edges_.T)
        single = exact.clip(-3e38, 3e38).astype(np.float32)
        tables = {8: exact, 4: np.where(single > exact, np.nextafter(single, np.float32(-np.inf)), single)}
        return tables | ({1: exact.clip(max=255).astype(np.uint8)} if exact.min() >= 0 else {})

    def encode(self, values: Array, cells: Cells, out: Array) -> None:
        if values.itemsize not in self._edges_by_itemsize:
            values = values.astype(np.float32)
        edges = self._edges_by_itemsize[values.itemsize]
        counts = _native.for_dtype(values.dtype).meda_counts(values, edges, *cells.tiles)
        cells.pool_into(out, counts, average=self.normalize)
