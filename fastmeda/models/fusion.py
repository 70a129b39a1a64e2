"""Late fusion."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from sklearn.utils.metaestimators import available_if

from fastmeda._core.checks import Array, check_choice, check_positive
from fastmeda._core.model_file import saved_as
from fastmeda.models.staged import StagedClassifier, member_scores
from fastmeda.models.weighting import fit_logits, fusion_weights
from fastmeda.svm.base import SignatureClassifier
from fastmeda.svm.targets import Targets


def _fit_out_of_fold(classifier: Any, X: Any, targets: Targets, folds: Array) -> Array:
    if isinstance(classifier, SignatureClassifier):
        return classifier.fit_out_of_fold(X, targets, folds)
    scores, y = np.empty(targets.signs.shape), targets.plain()
    for held in (folds == fold for fold in np.unique(folds)):
        seen, unseen = (_safe_indexing(X, np.flatnonzero(rows)) for rows in (~held, held))
        found = member_scores(clone(classifier).fit(seen, y[~held]), unseen)
        if found.shape[1] != targets.signs.shape[1]:
            raise ValueError(f"{type(classifier).__name__} needs at least 2 samples of each class for fusion")
        scores[held] = found
    classifier.fit(X, y)
    return scores


@saved_as("late-fusion")
class LateFusion(StagedClassifier):
    """A weighted sum of classifiers' scores, each divided by its out-of-fold standard deviation.

    estimators:  classifiers or pipelines, or (name, classifier) pairs. Equal leading steps run once.
    weights:     learnt on `cv`-fold out-of-fold scores: "overall", "per_concept", or "select" (the one best member,
                 for each concept if multi-label). Or "equal", or a number for each member.
    probability: calibrate on the same scores, for `predict_proba`; scores are then log-odds.
                 With one member, this calibrates any classifier.

    `weights_` and `scales_` are (members, problems); `member_quality_` is each one's out-of-fold mean class
    accuracy or mean AP.
    """

    def __init__(
        self,
        estimators: Sequence[Any],
        *,
        weights: Any = "overall",
        probability: bool = False,
        cv: int = 5,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimators = estimators
        self.weights = weights
        self.probability = probability
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    _fuses = True

    def _named(self) -> dict[str, Any]:
        listed = self.estimators if isinstance(self.estimators, list | tuple) else ()
        return dict(each if isinstance(each, tuple) else (f"member{i}", each) for i, each in enumerate(listed))

    def _members(self) -> list[Any]:
        if not self._named() or len(self._named()) != len(self.estimators):
            raise ValueError("estimators must be a non-empty list of classifiers, or of pairs with distinct names")
        return list(self._named().values())

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep=False)
        for name, member in self._named().items() if deep else ():
            params |= {f"{name}__{key}": value for key, value in getattr(member, "get_params", dict)().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        super().set_params(**{key: value for key, value in params.items() if "__" not in key})
        for (name, key), value in ((key.split("__", 1), value) for key, value in params.items() if "__" in key):
            if name not in self._named():
                raise ValueError(f"LateFusion has no member {name!r}; it has {', '.join(self._named())}")
            self._named()[name].set_params(**{key: value})
        return self

    def _fit_classifiers(self, inputs: list[Any], targets: Targets) -> None:
        if isinstance(self.weights, str):
            check_choice("weights", self.weights, ("overall", "per_concept", "select", "equal"))
        elif np.shape(self.weights) != (len(inputs),) or not sum(
            check_positive("weights", w, zero=True) for w in self.weights
        ):
            raise ValueError(f"weights must be {len(inputs)} numbers, not all zero")
        folds = targets.folds(self.cv, self.random_state)
        scores = np.array(
            [_fit_out_of_fold(*pair, targets, folds) for pair in zip(self.classifiers_, inputs, strict=True)]
        )
        self.member_quality_ = np.array([targets.quality(each).mean() for each in scores])
        # Exclusive classes share one scale, which keeps each member's ranking of them.
        pooled = scores if targets.multilabel else scores.reshape(len(scores), -1, 1)
        # The floor keeps a member that learnt nothing but a constant from being blown up.
        spread = np.maximum(pooled.std(axis=1), 0.1 * abs(pooled.mean(axis=1)))
        self.scales_ = np.broadcast_to(np.where(spread > 1e-9, spread, 1), (len(scores), scores.shape[2])).copy()
        scores /= self.scales_[:, None]
        self.weights_ = fusion_weights(scores, targets, self.weights)
        self.slopes_, self.offsets_ = np.ones(scores.shape[2]), np.zeros(scores.shape[2])
        if self.probability:
            fused = np.einsum("mnp,mp->np", scores, self.weights_)[None]
            (self.slopes_,), self.offsets_ = fit_logits(fused, targets, np.ones((1, 1)), not targets.multilabel, 1e-3)

    def _combine(self, scores: list[Array]) -> Array:
        return np.einsum("mnp,mp->np", scores, self.weights_ / self.scales_) * self.slopes_ + self.offsets_

    def probabilities(self, scores: Array) -> Array:
        """From scores (n, problems) to (n, classes)."""
        if self.multilabel_:
            return expit(scores)
        return expit(np.hstack([-scores, scores])) if len(self.classes_) == 2 else softmax(scores, axis=1)

    @available_if(lambda self: self.probability)
    def predict_proba(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return self.probabilities(scores[:, None] if scores.ndim == 1 else scores)
