"""PCA of descriptors."""

from typing import Self

import numpy as np

from fastmeda import _native
from fastmeda._core.checks import check_count, finite_range
from fastmeda._core.parallel import library_threads, thread_count
from fastmeda._core.types import Array, Seed
from fastmeda.descriptors.base import DescriptorStep
from fastmeda.descriptors.columns import NamedColumns
from fastmeda.descriptors.sampling import sample_sets
from fastmeda.descriptors.sequence import Items
from fastmeda.descriptors.sets import Descriptors, Item
from fastmeda.formats.state import State, saved_as


def _principal_axes(values: Array, gain: float, count: int) -> tuple[Array, Array, Array]:
    """The mean, the leading axes as rows, and their variances, for values * gain."""
    if values.shape[1] > 1024:
        from sklearn.decomposition import PCA

        with np.errstate(invalid="ignore", divide="ignore"):
            pca = PCA(count, svd_solver="randomized", copy=False, random_state=0).fit(values * np.float32(gain))
        return pca.mean_, pca.components_, pca.explained_variance_
    kernels = _native.for_dtype(values.dtype)
    origin = np.zeros(values.shape[1], kernels.REAL)
    one_tile, one_cell = np.array([0, len(values)]), np.ones((1, 1), np.uint8)
    (mean,), (lower,) = kernels.cell_gaussians(values, origin, gain, 1, None, one_tile, one_cell, 1)
    variances, axes = np.linalg.eigh(np.tril(lower).astype(np.float64))
    return mean, axes.T[::-1][:count], variances[::-1][:count]


@saved_as("descriptor-pca")
class DescriptorPCA(DescriptorStep, NamedColumns):
    """Projects descriptors on their principal components, as float32.

    n_components: how many to keep; narrower descriptors keep all of theirs
    root:         apply the RootSIFT map first, in the same pass
    whiten:       give each component unit variance
    """

    def __init__(
        self,
        n_components: int = 36,
        *,
        root: bool = False,
        whiten: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.n_components = n_components
        self.root = root
        self.whiten = whiten
        self.n_jobs = n_jobs
        self.random_state = random_state

    def saved_state(self) -> State:
        width = len(self.mean_)
        return super().saved_state() | {"mean_": (width,), "components_": (min(self.n_components, width), width)}

    def fit(self, X: Items = (), y: object = None) -> Self:
        sample = sample_sets(X, self.random_state, self.n_jobs)
        kept = min(check_count("n_components", self.n_components), sample[0].values.shape[1])
        values = sample.stacked(max(kept, 2), f"PCA to {kept} components")
        values = _native.float32.root_descriptors(values) if self.root else values
        peak = max(map(abs, finite_range("X", values))) or 1  # dividing by it keeps squares within float32
        # One thread, so that everything fitted downstream is the same for any n_jobs.
        with library_threads(1, wait=True):
            mean, axes, variances = _principal_axes(values, 1 / peak, kept)
        axes = axes * np.sign(np.take_along_axis(axes, abs(axes).argmax(axis=1)[:, None], 1))
        if self.whiten:
            axes = axes / (peak * np.sqrt(np.maximum(variances, 1e-8 * variances[0] or 1)))[:, None]
        self._start_fit(sample)
        self.mean_, self.components_ = (mean * peak).astype(np.float32), np.ascontiguousarray(axes, np.float32)
        return self

    def apply(self, item: Item) -> Descriptors:
        found = self._read(item, len(self.mean_))
        finite_range("X", found.values)
        values = _native.float32.project(found.values, self.mean_, self.components_, self.root, thread_count())
        return found.with_values(values)
