"""PCA of descriptors."""

from typing import Any, Self

import numpy as np

from fastmeda import _native
from fastmeda._core.checks import check_count, finite_range
from fastmeda._core.model_file import saved_as
from fastmeda._core.parallel import library_threads, thread_count
from fastmeda.descriptors.base import DescriptorStep
from fastmeda.descriptors.sampling import sample_sets
from fastmeda.descriptors.sets import Descriptors, as_descriptors


@saved_as("descriptor-pca")
class DescriptorPCA(DescriptorStep):
    """Projects descriptors on their principal components, as float32.

    n_components: how many to keep; narrower descriptors keep all of theirs
    root:         apply the RootSIFT map first, in the same pass
    whiten:       give each component unit variance
    """

    _fitted_attribute = "components_"

    def __init__(
        self,
        n_components: int = 36,
        *,
        root: bool = False,
        whiten: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.root = root
        self.whiten = whiten
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any = None, y: Any = None) -> Self:
        from sklearn.decomposition import PCA

        sample = sample_sets(X, self.random_state, self.n_jobs)
        width = sample[0].values.shape[1]
        kept = min(check_count("n_components", self.n_components), width)
        values = sample.stacked(max(kept, 2), f"PCA to {kept} components")
        values = _native.float32.root_descriptors(values) if self.root else values
        mean = values.mean(axis=0, dtype=np.float64)
        centred = np.subtract(values, mean.astype(np.result_type(values, np.float32)))
        spread = max(centred.max(), -centred.min()) or 1  # keeps squares within float32
        centred /= spread
        pca = PCA(kept, svd_solver="covariance_eigh" if width <= 1024 else "randomized", copy=False, random_state=0)
        # One thread, so that everything fitted downstream is the same for any n_jobs.
        with library_threads(1, wait=True), np.errstate(invalid="ignore", divide="ignore"):
            pca.fit(centred)
        deviations = np.sqrt(pca.explained_variance_) * spread
        axes = pca.components_ / (np.maximum(deviations, 1e-4 * spread)[:, None] if self.whiten else 1)
        self.mean_, self.components_ = mean.astype(np.float32), np.ascontiguousarray(axes, np.float32)
        return self

    def apply(self, item: Any) -> Descriptors:
        found = as_descriptors(item, len(self.mean_))
        finite_range("X", found.values)
        if self.root:  # the map comes before the centring, which then moves into the bias
            centre, bias = np.zeros_like(self.mean_), -(self.components_ * self.mean_).sum(axis=1)
        else:
            centre, bias = self.mean_, np.zeros(len(self.components_), np.float32)
        values = _native.float32.project(found.values, centre, self.components_, bias, self.root, thread_count())
        return found.with_values(values)
