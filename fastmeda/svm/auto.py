"""The exact SVM while it fits in memory, and Pegasos beyond."""

from collections.abc import Iterator

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags

from fastmeda._core.checks import check_choice, working_dtype
from fastmeda._core.limits import batches, collect, fits_comfortably
from fastmeda._core.progress import log, with_progress
from fastmeda._core.types import Array, Seed
from fastmeda.formats.state import State, saved_as
from fastmeda.kernels.fitted import AdditiveChi2, Kernel, Linear, Precomputed
from fastmeda.kernels.maps import Chi2Map, FeatureMap, LandmarkMap
from fastmeda.svm.base import SignatureClassifier
from fastmeda.svm.kernel_svc import KernelSVC
from fastmeda.svm.pegasos import PegasosSVC
from fastmeda.tasks.base import Task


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
        random_state: Seed = 0,
    ) -> None:
        self.exact = exact
        self.online = online
        self.solver = solver
        self.feature_map = feature_map
        self.n_landmarks = n_landmarks
        self.n_jobs = n_jobs
        self.random_state = random_state

    def saved_state(self) -> State:
        width = self.n_features_in_ if self.map_ is None else self.map_.n_features_out_
        if (self.svm_.n_features_in_, self.svm_.task.n_problems) != (width, self.task.n_problems):
            raise ValueError("the solver of AutoSVC does not match its features or its classes")
        if isinstance(self.map_, LandmarkMap) and self.map_.landmarks_.shape[1] != self.n_features_in_:
            raise ValueError(f"the landmarks of AutoSVC should have {self.n_features_in_} columns")
        return super().saved_state() | {"solver_": str, "svm_": KernelSVC | PegasosSVC, "map_": FeatureMap | None}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = self._solvers()[0].__sklearn_tags__().input_tags
        return tags

    def _solvers(self) -> tuple[KernelSVC, PegasosSVC]:
        """Fresh copies. Class weights that only one of them was given hold for whichever runs."""
        exact = KernelSVC() if self.exact is None else clone(self.exact)
        online = PegasosSVC() if self.online is None else clone(self.online)
        exact.class_weight = exact.class_weight or online.class_weight
        online.class_weight = online.class_weight or exact.class_weight
        return exact, online

    def _make_map(self, kernel: Kernel) -> FeatureMap | None:
        if isinstance(kernel, Precomputed):
            raise ValueError("a precomputed kernel needs the exact solver")
        if self.feature_map == "landmarks" and isinstance(kernel, AdditiveChi2):
            raise ValueError("landmarks need a positive kernel; additive_chi2 takes feature_map='chi2'")
        if self.feature_map == "chi2" or isinstance(kernel, AdditiveChi2):
            return Chi2Map()
        if self.feature_map == "auto" and isinstance(kernel, Linear):
            return None
        return LandmarkMap(kernel, self.n_landmarks, self.random_state)

    def _fit(self, X: Array, task: Task, folds: Array | None) -> Array | None:
        check_choice("solver", self.solver, ("auto", "exact", "pegasos"))
        check_choice("feature_map", self.feature_map, ("auto", "landmarks", "chi2"))
        exact, online = self._solvers()
        self.solver_ = self.solver
        if self.solver == "auto":
            self.solver_ = "exact" if exact_solver_fits(len(X), X.shape[1], working_dtype(X).itemsize) else "pegasos"
        log.info("Solver: %s, on %d signatures of %d values", self.solver_, *X.shape)
        self.map_: FeatureMap | None = None
        self.svm_: SignatureClassifier = exact
        if self.solver_ == "pegasos":
            if not np.array_equal(exact.C, KernelSVC().C):
                log.warning("C belongs to the exact solver, and Pegasos is running; its parameter is alpha")
            self.map_ = self._make_map(exact.make_kernel())
            self.svm_ = online
        if self.map_ is not None:
            shape = (len(X), self.map_.fit(X).n_features_out_)
            blocks = with_progress(_mapped(self.map_, X), len(X), "Mapping")
            X = collect(blocks, shape, "holding the mapped signatures")
        return self.svm_.fit_task(X, task, folds)

    def _decide(self, X: Array) -> Array:
        if self.map_ is None:
            return self.svm_._decide(X)
        return np.concatenate([self.svm_._decide(block) for block in _mapped(self.map_, X)])


def _mapped(feature_map: FeatureMap, X: Array) -> Iterator[Array]:
    row_bytes = 8 * max(X.shape[1], feature_map.n_features_out_)
    return (feature_map.transform(X[rows]) for rows in batches(len(X), row_bytes))
