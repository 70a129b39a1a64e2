"""The exact one-vs-all SVM."""

import numpy as np
from sklearn.utils import Tags

from fastmeda._core.checks import as_real, check_candidates, check_positive, working_dtype
from fastmeda._core.limits import batches, require_memory
from fastmeda._core.types import Array, Candidates, Seed
from fastmeda.formats.state import State, saved_as
from fastmeda.kernels.dot import centred_columns, linear_scores
from fastmeda.kernels.fitted import KERNELS, RBF, Kernel, Linear, MultiMEDA, Precomputed, make_kernel
from fastmeda.svm.base import SignatureClassifier
from fastmeda.svm.dual import Solution, out_of_fold_scores, solve
from fastmeda.tasks.base import ClassWeight, Folding, Task


@saved_as("kernel-svc")
class KernelSVC(SignatureClassifier):
    """One-vs-all SVMs, solved in parallel on one shared Gram matrix.

    kernel:       "rbf", "linear", "chi2" (exponential), "additive_chi2", "intersection", "multi_meda", "precomputed"
    C:            a number, or several to choose from by cross-validation (for each concept if multi-label)
    cv:           the number of folds, or a scikit-learn splitter
    gamma, interaction: None fits them on the training set; see `kernel_`
    n_bins, form, order: as in `multi_meda_kernel`
    ridge:        added to the Gram matrix's diagonal in training, in units of the samples' variance. It gives the
                  squared hinge loss, which leans on every sample, and suits short signatures of few images.
    class_weight: None, "balanced" or a dict
    tol:          the stopping tolerance, as in LIBSVM

    A linear model keeps `coef_`. Others keep `dual_coef_` over `support_vectors_`, the training rows `support_`.
    """

    def __init__(
        self,
        kernel: str = "rbf",
        C: Candidates = 10.0,
        *,
        gamma: float | None = None,
        n_bins: int | None = None,
        form: str = "product",
        interaction: float | None = None,
        order: int | None = None,
        ridge: float = 0.0,
        class_weight: ClassWeight = None,
        tol: float = 1e-3,
        cv: Folding = 5,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.n_bins = n_bins
        self.form = form
        self.interaction = interaction
        self.order = order
        self.ridge = ridge
        self.class_weight = class_weight
        self.tol = tol
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def make_kernel(self) -> Kernel:
        return make_kernel(self.kernel, self.get_params())

    def offered_settings(self) -> set[str]:
        idle = () if isinstance(self.make_kernel(), MultiMEDA) else ("n_bins", "form", "interaction", "order")
        return super().offered_settings().difference(idle)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        kernel = KERNELS.get(str(self.kernel).replace("-", "_"), Kernel)
        tags.input_tags.pairwise = kernel is Precomputed
        tags.input_tags.positive_only = kernel.takes_histograms
        return tags

    def saved_state(self) -> State:
        problems, width = self.task.n_problems, self.n_features_in_
        state = super().saved_state() | {"C_": (problems,), "intercept_": (problems,)}
        if hasattr(self, "coef_"):
            return state | {"coef_": (problems, width)}
        if isinstance(self.kernel_, RBF) and self.kernel_.centre_.shape != (width,):
            raise ValueError(f"the centre of the RBF kernel should be ({width},)")
        state |= {"kernel_": Kernel, "support_": (None,), "dual_coef_": (problems, len(self.support_))}
        if not isinstance(self.kernel_, Precomputed):
            state["support_vectors_"] = (len(self.support_), width)
        return state

    def _fit(self, X: Array, task: Task, folds: Array | None) -> Array | None:
        candidates, tolerance = check_candidates("C", self.C), check_positive("tol", self.tol)
        costs = task.costs(self.class_weight)
        kernel = self.make_kernel().fit(X)
        if not isinstance(kernel, Precomputed):
            size = len(X) ** 2 * working_dtype(X).itemsize
            require_memory(size, f"the Gram matrix of {len(X):,} samples", "use solver='pegasos' (AutoSVC, PegasosSVC)")
        gram = kernel(X)
        if ridge := check_positive("ridge", self.ridge, zero=True):
            gram = gram.copy() if isinstance(kernel, Precomputed) else gram
            variance = gram.diagonal().mean(dtype=np.float64) - gram.mean(dtype=np.float64)
            np.fill_diagonal(gram, gram.diagonal() + ridge * variance)
        self.C_ = np.full(task.n_problems, candidates[0])
        held_out = None
        if folds is not None or len(candidates) > 1:
            folds = task.folds(self.cv, self.random_state) if folds is None else folds
            trials = np.array([out_of_fold_scores(gram, C * costs, folds, tolerance) for C in candidates])
            best = np.argmax([task.held_out(folds).quality(trial) for trial in trials], axis=0)  # for each problem
            self.C_ = np.array(candidates)[best]
            held_out = np.take_along_axis(trials, best[None, None], 0)[0]
        solution = solve(gram, self.C_ * costs, tolerance)
        del gram
        if isinstance(kernel, Linear):
            self._keep_weights(X, kernel.centre_, solution)
        else:
            self._keep_support(X, kernel, solution)
        return held_out

    def _keep_weights(self, X: Array, centre: Array, solution: Solution) -> None:
        self.coef_ = np.empty((len(solution.beta), X.shape[1]), centre.dtype)
        for columns, slab in centred_columns(X, centre):
            self.coef_[:, columns] = solution.beta.astype(centre.dtype) @ slab
        self.intercept_ = solution.bias - self.coef_ @ centre

    def _keep_support(self, X: Array, kernel: Kernel, solution: Solution) -> None:
        self.kernel_ = kernel
        self.intercept_ = solution.bias
        self.support_ = np.flatnonzero(solution.beta.any(axis=0))
        self.dual_coef_ = solution.beta[:, self.support_]
        if not isinstance(kernel, Precomputed):
            self.support_vectors_ = as_real(X[self.support_])

    def _decide(self, X: Array) -> Array:
        if hasattr(self, "coef_"):
            return linear_scores(X, self.coef_, self.intercept_)
        scores = np.tile(self.intercept_, (len(X), 1))
        for rows in batches(len(X) if len(self.support_) else 0, 8 * max(len(self.support_), X.shape[1])):
            if isinstance(self.kernel_, Precomputed):
                gram = X[rows][:, self.support_]
            else:
                gram = self.kernel_(X[rows], self.support_vectors_)
            scores[rows] += gram @ self.dual_coef_.T
        return scores
