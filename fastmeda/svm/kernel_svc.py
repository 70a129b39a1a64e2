"""The exact one-vs-all SVM."""

from typing import Any

import numpy as np

from fastmeda._core.checks import Array, as_real, check_candidates, check_positive, finite_range, working_dtype
from fastmeda._core.limits import batches, require_memory
from fastmeda._core.model_file import saved_as
from fastmeda.kernels.dot import centred_columns, linear_scores
from fastmeda.kernels.fitted import HISTOGRAM_KERNELS, FittedKernel
from fastmeda.svm.base import SignatureClassifier
from fastmeda.svm.dual import out_of_fold_scores, solve
from fastmeda.svm.targets import Targets


@saved_as("kernel-svc")
class KernelSVC(SignatureClassifier):
    """One-vs-all SVMs, solved in parallel on one shared Gram matrix.

    kernel:       "rbf", "linear", "chi2" (exponential), "additive_chi2", "intersection", "multi_meda", "precomputed"
    C:            a number, or several to choose from by `cv`-fold cross-validation (for each concept if multi-label)
    gamma, interaction: None fits them on the training set; see `kernel_`
    n_bins, form, order: as in `multi_meda_kernel`
    class_weight: None, "balanced" or a dict

    A linear model keeps `coef_`. Others keep `dual_coef_` over `support_vectors_`, the training rows `support_`.
    """

    def __init__(
        self,
        kernel: str = "rbf",
        C: Any = 10.0,
        *,
        gamma: float | None = None,
        n_bins: int | None = None,
        form: str = "product",
        interaction: float | None = None,
        order: int | None = None,
        class_weight: Any = None,
        tol: float = 1e-3,
        cv: int = 5,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.n_bins = n_bins
        self.form = form
        self.interaction = interaction
        self.order = order
        self.class_weight = class_weight
        self.tol = tol
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def make_kernel(self) -> FittedKernel:
        name = str(self.kernel).replace("-", "_")  # the method is spelt multi-meda
        return FittedKernel(name, self.gamma, self.n_bins, self.form, self.interaction, self.order)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.positive_only = self.make_kernel().name in HISTOGRAM_KERNELS
        return tags

    def _gram(self, X: Array) -> Array:
        if self.kernel != "precomputed":
            size = len(X) ** 2 * working_dtype(X).itemsize
            require_memory(size, f"the Gram matrix of {len(X):,} samples", "use solver='pegasos' (AutoSVC, PegasosSVC)")
            return self.kernel_(X)
        gram = np.ascontiguousarray(as_real(X))
        finite_range("X", gram)
        if X.shape[0] != X.shape[1]:
            raise ValueError(f"a precomputed X must be a square matrix; its shape is {X.shape}")
        return gram

    def _fit(self, X: Array, targets: Targets, folds: Array | None) -> Array | None:
        candidates, tolerance = check_candidates("C", self.C), check_positive("tol", self.tol)
        costs = targets.costs(self.class_weight)
        self.kernel_ = self.make_kernel().fit(X)
        gram, scores = self._gram(X), None
        self.C_ = np.full(costs.shape[1], candidates[0])
        if folds is not None or len(candidates) > 1:
            folds = targets.folds(self.cv, self.random_state) if folds is None else folds
            trials = np.array([out_of_fold_scores(gram, C * costs, folds, tolerance) for C in candidates])
            best = np.argmax([targets.quality(trial) for trial in trials], axis=0)
            self.C_, scores = np.array(candidates)[best], np.take_along_axis(trials, best[None, None], 0)[0]
        beta, self.intercept_, _ = solve(gram, self.C_ * costs, tolerance)
        del gram
        if self.kernel == "linear":
            self._keep_weights(X, beta)
        else:
            self.support_ = np.flatnonzero(beta.any(axis=0))
            self.dual_coef_ = beta[:, self.support_]
            if self.kernel != "precomputed":
                self.support_vectors_ = as_real(X[self.support_])
        return scores

    def _keep_weights(self, X: Array, beta: Array) -> None:
        centre = self.kernel_.centre_
        del self.kernel_
        self.coef_ = np.empty((len(beta), X.shape[1]), centre.dtype)
        for columns, slab in centred_columns(X, centre):
            self.coef_[:, columns] = beta.astype(centre.dtype) @ slab
        self.intercept_ -= self.coef_ @ centre

    def _decide(self, X: Array) -> Array:
        if self.kernel == "linear":
            return linear_scores(X, self.coef_, self.intercept_)
        scores = np.tile(self.intercept_, (len(X), 1))
        for rows in batches(len(X) if len(self.support_) else 0, 8 * max(len(self.support_), X.shape[1])):
            if self.kernel == "precomputed":
                gram = X[rows][:, self.support_]
            else:
                gram = self.kernel_(X[rows], self.support_vectors_)
            scores[rows] += gram @ self.dual_coef_.T
        return scores
