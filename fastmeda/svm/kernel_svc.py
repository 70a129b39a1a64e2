"""The exact one-vs-all SVM."""

from typing import Any

import numpy as np

from fastmeda._core.checks import Array, as_real, check_candidates, check_positive, finite_range, working_dtype
from fastmeda._core.limits import batches, require_memory
from fastmeda._core.model_file import saved_as
from fastmeda.kernels.dot import centred_columns, linear_scores
from fastmeda.kernels.fitted import HISTOGRAM_KERNELS, FittedKernel
from fastmeda.svm.base import SignatureClassifier
from fastmeda.svm.dual import Solution, out_of_fold_scores, solve
from fastmeda.svm.targets import Targets

_FIRST_ROWS, _MOST_ROUNDS = 256, 12


@saved_as("kernel-svc")
class KernelSVC(SignatureClassifier):
    """One-vs-all SVMs, solved in parallel on one shared Gram matrix.

    kernel:       "rbf", "linear", "chi2" (exponential), "additive_chi2", "intersection", "multi_meda", "precomputed"
    C:            a number, or several to choose from by `cv`-fold cross-validation (for each concept if multi-label)
    gamma, interaction: None fits them on the training set; see `kernel_`
    n_bins, form, order: as in `multi_meda_kernel`
    class_weight: None, "balanced" or a dict
    tol:          the stopping tolerance, as in LIBSVM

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
        self.C_, scores = np.full(costs.shape[1], candidates[0]), None
        validating = folds is not None or len(candidates) > 1
        if validating or not self._fit_near_margins(X, self.C_ * costs, tolerance):
            gram = self._gram(X)
            if validating:
                folds = targets.folds(self.cv, self.random_state) if folds is None else folds
                trials = np.array([out_of_fold_scores(gram, C * costs, folds, tolerance) for C in candidates])
                best = np.argmax([targets.quality(trial) for trial in trials], axis=0)
                self.C_, scores = np.array(candidates)[best], np.take_along_axis(trials, best[None, None], 0)[0]
            solution = solve(gram, self.C_ * costs, tolerance)
            del gram
            self._keep(X, np.arange(len(X)), solution)
        if self.kernel == "linear":
            del self.kernel_
        return scores

    def _fit_near_margins(self, X: Array, costs: Array, tolerance: float) -> bool:
        """Many narrow rows often have few support vectors, and then most of the Gram matrix is never needed.

        Solves a subset and adds the rows that break its margins, until none does: that is the whole problem's optimum.
        Gives up once the subset looks likely to hold much of the set.
        """
        several_optima = self.form == "log"  # it is not positive semi-definite
        if self.kernel == "precomputed" or several_optima or len(X) < 4 * max(_FIRST_ROWS, X.shape[1]):
            return False
        rows = np.sort(np.random.default_rng(0).choice(len(X), _FIRST_ROWS, replace=False))
        for _ in range(_MOST_ROUNDS):
            subset = X[rows]
            solution = solve(self._gram(subset), costs[rows], tolerance)
            self._keep(subset, rows, solution)
            shortfall = ((1 - np.sign(costs) * self._decide(X)) * (costs != 0)).max(axis=1)
            shortfall[rows] = 0
            broken = np.count_nonzero(shortfall > tolerance / 2)
            if not broken:
                return bool(solution.beta.any())  # without support vectors, the other rows are still unchecked
            if len(rows) + broken > 0.4 * len(X) and len(rows) > len(X) / 24:
                break
            rows = np.union1d(rows, np.argsort(-shortfall)[: min(broken, len(rows))])
        return False

    def _keep(self, X: Array, rows: Array, solution: Solution) -> None:
        """X holds the training set's `rows`."""
        self.intercept_ = solution.bias
        if self.kernel == "linear":
            self._keep_weights(X, solution.beta)
            return
        used = np.flatnonzero(solution.beta.any(axis=0))
        self.support_, self.dual_coef_ = rows[used], solution.beta[:, used]
        if self.kernel != "precomputed":
            self.support_vectors_ = as_real(X[used])

    def _keep_weights(self, X: Array, beta: Array) -> None:
        centre = self.kernel_.centre_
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
