"""Linear one-vs-all SVMs by Pegasos, on data of any size."""

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fastmeda._core.checks import check_candidates, check_choice, check_count, draw_seed, working_dtype
from fastmeda._core.cluster import run_tasks, worker_count
from fastmeda._core.limits import require_memory
from fastmeda._core.mapped import ByReference
from fastmeda._core.progress import with_progress
from fastmeda._core.types import Array, Candidates, Seed
from fastmeda.formats.state import State, saved_as
from fastmeda.kernels.dot import linear_scores
from fastmeda.svm.base import SignatureClassifier, Signatures, StoredSignatures
from fastmeda.svm.checkpoint import Checkpoint
from fastmeda.svm.sgd import Iterate, Plan, run_epoch, standardization
from fastmeda.tasks.base import NEVER_HELD_OUT, ClassWeight, Folding, Task, held_folds
from fastmeda.tasks.labels import read_task


@saved_as("pegasos-svc")
class PegasosSVC(SignatureClassifier):
    """Minimises alpha/2 |w|^2 + the mean hinge loss, reading the data once an epoch for all classes.

    alpha:  lambda. "auto" is 1 / (4 n), like an SVM with C = 4; `partial_fit` cannot know n, and takes 1e-5.
            Several values are compared on a held-out part (1 in `cv`) in shared passes, and the best
            is then fitted on everything; `validation_scores_` is (alphas, epochs).
    n_epochs, shuffle: passes over the data, and whether each takes a new order
    class_weight: None, "balanced" or a dict
    rule:   "averaged" works on features centred and scaled to unit mean square norm, averages the iterates
            and moves the bias slowly. "paper" is Eq. 9 with eta = 1 / (1 + alpha t), on the raw features.

    `objective_` has a value for each epoch: the mean over classes of the penalty at its end plus the hinge
    loss that its samples met. `coef_` and `intercept_` apply to the raw features.
    """

    def __init__(
        self,
        alpha: str | Candidates = "auto",
        n_epochs: int = 10,
        *,
        rule: str = "averaged",
        shuffle: bool = True,
        class_weight: ClassWeight = None,
        cv: Folding = 5,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.alpha = alpha
        self.n_epochs = n_epochs
        self.rule = rule
        self.shuffle = shuffle
        self.class_weight = class_weight
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def saved_state(self) -> State:
        problems, width = self.task.n_problems, self.n_features_in_
        model: State = {"coef_": (problems, width), "intercept_": (problems,), "objective_": (None,)}
        progress: State = {"alpha_": float, "centre_": (width,), "gain_": float, "t_": int}
        sweep: State = {"validation_scores_": (None, None)} if hasattr(self, "validation_scores_") else {}
        return super().saved_state() | model | progress | sweep

    def _alphas(self, automatic: float) -> list[float]:
        if isinstance(self.alpha, str) and self.alpha == "auto":
            return [automatic]
        return check_candidates("alpha", self.alpha)

    def _plan(self, X: Array, rows: Array, n_problems: int, scaling: tuple[Array, float] | None = None) -> Plan:
        check_choice("rule", self.rule, ("averaged", "paper"))
        dtype, paper = working_dtype(X), self.rule == "paper"
        size = 3 * n_problems * X.shape[1] * dtype.itemsize
        require_memory(size, f"Pegasos on {n_problems} problems", "use shorter signatures or fewer values of alpha")
        moments = standardization(X, rows, dtype)  # also refuses NaN before anything has changed
        centre, gain = scaling or ((np.zeros(X.shape[1], dtype), 1.0) if paper else moments)
        seed = draw_seed(self.random_state)
        return Plan(ByReference(X), rows, centre, gain, n_problems, paper, bool(self.shuffle), seed, moments)

    def _train(
        self, plan: Plan, costs: Array, alphas: Array, record: Callable[[Iterate], ArrayLike]
    ) -> tuple[Iterate, Array]:
        """All the epochs, from the last checkpoint if there is one. Returns a record of each."""
        epochs, checkpoint = check_count("n_epochs", self.n_epochs), Checkpoint(plan, costs, alphas, self.n_epochs)
        state, history = checkpoint.restore(Iterate.zero(alphas, plan.centre))
        for _ in with_progress([[epoch] for epoch in range(len(history), epochs)], epochs, "Pegasos", "epoch"):
            state = _spread_epoch(plan, state, costs)
            history.append(np.asarray(record(state)))
            if len(history) < epochs:
                checkpoint.save(state, history)
        checkpoint.discard()
        return state, np.array(history)

    def _fit_rows(self, X: Array, costs: Array, rows: Array) -> tuple[Plan, Iterate, Array]:
        plan = self._plan(X, rows, costs.shape[1])
        return plan, *self._train(
            plan, costs[rows], np.full(costs.shape[1], self.alpha_), lambda s: s.objectives.mean()
        )

    def _sweep(self, X: Array, task: Task, costs: Array, alphas: list[float]) -> Array:
        folds = task.folds(self.cv, self.random_state)
        held = folds == min(held_folds(folds), default=0)
        plan = self._plan(X, np.flatnonzero(~held), len(alphas) * costs.shape[1])

        def validate(state: Iterate) -> list[float]:
            scores = linear_scores(X, *state.on_raw_features(plan), np.flatnonzero(held))
            return [task.take(held).quality(part).mean() for part in np.hsplit(scores, len(alphas))]

        return self._train(plan, np.tile(costs[~held], len(alphas)), np.repeat(alphas, costs.shape[1]), validate)[1].T

    def _fit(self, X: Array, task: Task, folds: Array | None) -> Array | None:
        alphas, costs, scores = self._alphas(0.25 / len(X)), task.costs(self.class_weight), None
        self.alpha_ = alphas[0]
        if len(alphas) > 1:
            self.validation_scores_ = self._sweep(X, task, costs, alphas)
            self.alpha_ = alphas[self.validation_scores_[:, -1].argmax()]
        if folds is not None:
            scores = np.empty(costs.shape)
            for held in (folds == fold for fold in held_folds(folds)):
                plan, state, _ = self._fit_rows(X, costs, np.flatnonzero(~held))
                scores[held] = linear_scores(X, *state.on_raw_features(plan), np.flatnonzero(held))
            scores = scores[folds != NEVER_HELD_OUT]
        plan, state, self.objective_ = self._fit_rows(X, costs, np.arange(len(X)))
        self._keep(plan, state)
        self._state: Iterate | None = None
        return scores

    def _keep(self, plan: Plan, state: Iterate) -> None:
        self.coef_, self.intercept_ = state.on_raw_features(plan)
        self.centre_, self.gain_, self.t_ = plan.centre, plan.gain, state.t

    def partial_fit(
        self, X: Signatures, y: object = None, classes: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """One pass over a batch. The first batch fixes the centring and scaling, and needs every class or `classes`."""
        first, (alpha, *others) = not self.__sklearn_is_fitted__(), self._alphas(1e-5)
        if self.class_weight == "balanced" or (others and first):
            raise ValueError("partial_fit sees one batch at a time, so it needs one alpha and explicit class weights")
        matrix = self._matrix(X, reset=first)
        if not first and classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} is not the same as on the last call to partial_fit")
        task = read_task(
            X if isinstance(X, StoredSignatures) else matrix,
            y,
            classes=classes if first else self.classes_,
            sample_weight=sample_weight,
        )
        costs = task.costs(self.class_weight)
        if not first and (costs.shape[1], task.multilabel) != (len(self.coef_), self.multilabel_):
            raise ValueError("y has other classes or concepts than on the last call to partial_fit")
        with self._threads():
            plan = self._plan(
                matrix, np.arange(len(matrix)), costs.shape[1], None if first else (self.centre_, self.gain_)
            )
            if first:
                self.alpha_, self.objective_ = alpha, np.empty(0)
            state = Iterate.zero(np.full(costs.shape[1], alpha), plan.centre) if first else self._resumed_state()
            self._state = _spread_epoch(plan, state, costs)
        self.objective_ = np.append(self.objective_, self._state.objectives.mean())
        self._keep(plan, self._state)
        return self._keep_task(task) if first else self

    def _resumed_state(self) -> Iterate:
        """`fit` and model files keep only the model, which then serves as the current iterate."""
        state = getattr(self, "_state", None)
        if state is None:
            state = Iterate.zero(np.full(len(self.coef_), self.alpha_), self.centre_)
            state.t, state.weights[:, : len(self.centre_)] = self.t_, self.coef_ / self.gain_
            state.sums[:] = state.weights * (1 + self.alpha_ * self.t_)
            state.biases[:] = state.intercepts[:] = self.intercept_ + self.coef_ @ self.centre_
        return state

    def _decide(self, X: Array) -> Array:
        return linear_scores(X, self.coef_, self.intercept_)


def _spread_epoch(plan: Plan, state: Iterate, costs: Array) -> Iterate:
    groups = min(worker_count(), costs.shape[1])
    tasks = zip(state.split(groups), np.array_split(costs, groups, axis=1), strict=True)
    return Iterate.join(list(run_tasks(run_epoch, plan, tasks)))
