"""The exact SVM while it fits in memory, and Pegasos beyond."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

from fastmeda._core.checks import Array, check_choice, working_dtype
from fastmeda._core.limits import batches, collect, fits_comfortably
from fastmeda._core.model_file import saved_as
from fastmeda._core.progress import log, with_progress
from fastmeda.kernels.maps import Chi2Map, LandmarkMap
from fastmeda.svm.base import SignatureClassifier
from fastmeda.svm.kernel_svc import KernelSVC
from fastmeda.svm.pegasos import PegasosSVC
from fastmeda.svm.targets import Targets


def exact_solver_fits(count: int, length: int, itemsize: int = 4) -> bool:
    """The signatures and their Gram matrix together."""
    return fits_comfortably(count * (count + length) * itemsize)


@saved_as("auto-svc")
class AutoSVC(SignatureClassifier):
    """Fits `exact`, a KernelSVC, or else `online`, a PegasosSVC, behind a feature map for the same kernel.

    solver:      "auto", "exact" or "pegasos"; `solver_` says which ran
    feature_map: "landmarks", "chi2" (explicit, additive), or "auto": none for the linear kernel, "chi2" for the
                 additive chi-squared kernel, and otherwise `n_landmarks` landmarks
    """

    def __init__(
        self,
        exact: KernelSVC | None = None,
        online: PegasosSVC | None = None,
        *,
        solver: str = "auto",
        feature_map: str = "auto",
        n_landmarks: int = 2048,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.exact = exact
        self.online = online
        self.solver = solver
        self.feature_map = feature_map
        self.n_landmarks = n_landmarks
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _make_map(self, exact: KernelSVC) -> Any:
        kernel = exact.make_kernel()
        if kernel.name == "precomputed":
            raise ValueError("a precomputed kernel needs the exact solver")
        if self.feature_map == "landmarks" and kernel.name == "additive_chi2":
            raise ValueError("landmarks need a positive kernel; additive_chi2 takes feature_map='chi2'")
        if self.feature_map == "chi2" or kernel.name == "additive_chi2":
            return Chi2Map()
        if self.feature_map == "auto" and kernel.name == "linear":
            return None
        return LandmarkMap(kernel, self.n_landmarks, self.random_state)

    def _fit(self, X: Array, targets: Targets, folds: Array | None) -> Array | None:
        check_choice("solver", self.solver, ("auto", "exact", "pegasos"))
        check_choice("feature_map", self.feature_map, ("auto", "landmarks", "chi2"))
        exact = KernelSVC() if self.exact is None else clone(self.exact)
        fits = exact_solver_fits(len(X), X.shape[1], working_dtype(X).itemsize)
        self.solver_ = self.solver if self.solver != "auto" else "exact" if fits else "pegasos"
        log.info("Solver: %s, on %d signatures of %d values", self.solver_, *X.shape)
        if self.solver_ == "exact":
            self.map_: Any = None
            self.svm_: Any = exact
            return exact.fit_out_of_fold(X, targets, folds)
        if not np.array_equal(exact.C, KernelSVC().C):
            log.warning("C belongs to the exact solver, and Pegasos is running; its parameter is alpha")
        self.map_ = self._make_map(exact)
        self.svm_ = PegasosSVC(class_weight=exact.class_weight) if self.online is None else clone(self.online)
        if self.map_ is not None:
            shape = len(X), self.map_.fit(X).n_features_out_
            X = collect(with_progress(self._mapped(X), len(X), "Mapping"), shape, "holding the mapped signatures")
        return self.svm_.fit_out_of_fold(X, targets, folds)

    def _mapped(self, X: Array) -> Iterator[Array]:
        row_bytes = 8 * max(X.shape[1], self.map_.n_features_out_)
        return (self.map_.transform(X[rows]) for rows in batches(len(X), row_bytes))

    def _decide(self, X: Array) -> Array:
        if self.map_ is None:
            return self.svm_._decide(X)
        return np.concatenate([self.svm_._decide(block) for block in self._mapped(X)])
