"""Heads: the part of a model that turns signatures into scores."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from fastmeda._core.limits import spans
from fastmeda._core.types import Array, Seed, Span
from fastmeda.formats.state import Estimator, State, saved_as
from fastmeda.models.weighting import FusionWeights, check_fusion_weights, fusion_weights, score_scales
from fastmeda.svm.base import Classifier, SignatureClassifier
from fastmeda.tasks.base import NEVER_HELD_OUT, Folding, Task, held_folds


class Inputs(NamedTuple):
    """Samples as a head gets them. A classifier with no encoder before it takes the items themselves."""

    signatures: Array | None
    items: object = None


class Head(Estimator, ABC):
    """It reads the columns of some of the encoder's chains, and gives scores (n, problems)."""

    @abstractmethod
    def leaves(self) -> list["ClassifierHead"]:
        """The heads inside it that hold a classifier, in the order of their chains."""

    def chain_count(self) -> int:
        return sum(leaf.n_chains for leaf in self.leaves())

    @abstractmethod
    def fit(self, inputs: Inputs, columns: Sequence[Span], task: Task, folds: Array | None = None) -> Array | None:
        """`columns` has a span for each chain. Given folds, return the held-out samples' out-of-fold scores."""

    @abstractmethod
    def scores(self, inputs: Inputs) -> Array: ...

    @abstractmethod
    def check(self, n_problems: int, columns: Collection[Span]) -> None:
        """Raise a ValueError unless the fit suits this many problems, and an encoder with these columns."""

    def offered_settings(self) -> set[str]:
        return super().offered_settings() - {"n_chains", "prior"}

    def gives_probabilities(self) -> bool:
        return False

    def log_odds(self, scores: Array) -> Array:
        """From its own scores, if it gives probabilities."""
        return scores

    def unwrapped(self) -> "Head":
        """The head whose scores this one only rescales."""
        return self


@saved_as("classifier-head")
class ClassifierHead(Head):
    """One classifier, ours or another library's, which `fit` fits in place."""

    def __init__(self, classifier: BaseEstimator, n_chains: int) -> None:
        self.classifier = classifier
        self.n_chains = n_chains

    def saved_state(self) -> State:
        return {"columns_": list}

    def leaves(self) -> list["ClassifierHead"]:
        return [self]

    def check(self, n_problems: int, columns: Collection[Span]) -> None:
        width = sum(stop - start for start, stop in self.columns_)
        if not set(self.columns_) <= set(columns) or (width and width != self.classifier.n_features_in_):
            raise ValueError("a classifier does not match the encoder's columns")
        if isinstance(self.classifier, Classifier) and self.classifier.task.n_problems != n_problems:
            raise ValueError("a classifier does not match the model's classes")

    def read_columns(self, columns: Sequence[Span]) -> Self:
        self.columns_ = list(dict.fromkeys(columns))  # equal chains share their columns
        return self

    def _own(self, inputs: Inputs) -> object:
        if not self.columns_:
            if inputs.items is None:
                raise ValueError("a feature store cannot feed members that have no encoder")
            return inputs.items
        assert inputs.signatures is not None
        if all(left[1] == right[0] for left, right in itertools.pairwise(self.columns_)):
            return inputs.signatures[:, self.columns_[0][0] : self.columns_[-1][1]]
        return np.hstack([inputs.signatures[:, start:stop] for start, stop in self.columns_])

    def fit(self, inputs: Inputs, columns: Sequence[Span], task: Task, folds: Array | None = None) -> Array | None:
        X = self.read_columns(columns)._own(inputs)
        if isinstance(self.classifier, SignatureClassifier):
            return self.classifier.fit_task(X, task, folds)
        held_out = None if folds is None else self._refit_for_each_fold(X, task, folds)
        _fit_foreign(self.classifier, X, task)
        return held_out

    def _refit_for_each_fold(self, X: object, task: Task, folds: Array) -> Array:
        held_out = np.empty(task.signs.shape)
        for fold in held_folds(folds):
            seen, unseen = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            fitted = _fit_foreign(clone(self.classifier), _safe_indexing(X, seen), task.take(seen))
            found = _scores_of(fitted, _safe_indexing(X, unseen))
            if found.shape[1] != task.n_problems:
                raise ValueError(f"{type(self.classifier).__name__} needs at least 2 samples of each class for fusion")
            held_out[unseen] = found
        return held_out[folds != NEVER_HELD_OUT]

    def scores(self, inputs: Inputs) -> Array:
        return _scores_of(self.classifier, self._own(inputs))


def _fit_foreign(classifier: BaseEstimator, X: object, task: Task) -> BaseEstimator:
    """The weights and the groups go to the last step of a pipeline."""
    prefix, last = "", classifier
    if isinstance(classifier, Pipeline):
        name, last = classifier.steps[-1]
        prefix = f"{name}__"
    extras = {}
    if task.weights is not None:
        extras["sample_weight"] = task.weights
    if task.groups is not None and has_fit_parameter(last, "groups"):
        extras["groups"] = task.groups
    return classifier.fit(X, task.plain(), **{prefix + name: value for name, value in extras.items()})


def _scores_of(classifier: BaseEstimator, X: object) -> Array:
    """(n, problems) from any scikit-learn classifier."""
    if hasattr(classifier, "decision_function"):
        scores = np.asarray(classifier.decision_function(X))
        return scores.reshape(len(scores), -1)
    chances = classifier.predict_proba(X)
    if isinstance(chances, list):  # one (n, 2) array for each concept
        return np.stack([2 * each[:, -1] - 1 for each in chances], axis=1)
    is_binary = chances.shape[1] == 2 and np.allclose(chances.sum(axis=1), 1)
    return 2 * (chances[:, 1:] if is_binary else chances) - 1


@saved_as("fused-head")
class FusedHead(Head):
    """A weighted sum of other heads' scores, as `LateFusion` describes it.

    `prior` holds the weights that learnt ones start from and are pulled toward, if they are not equal.
    """

    def __init__(
        self,
        members: Sequence[Head],
        weights: FusionWeights,
        cv: Folding,
        random_state: Seed,
        prior: Sequence[float] | None = None,
    ) -> None:
        self.members = members
        self.prior = prior
        self.weights = weights
        self.cv = cv
        self.random_state = random_state

    def saved_state(self) -> State:
        table = (len(self.members), self.weights_.shape[-1])
        return {"weights_": table, "scales_": table, "member_quality_": (len(self.members),)}

    def leaves(self) -> list[ClassifierHead]:
        return [leaf for member in self.members for leaf in member.leaves()]

    def check(self, n_problems: int, columns: Collection[Span]) -> None:
        if self.weights_.shape[1] != n_problems:
            raise ValueError("the fusion weights do not match the model's classes")
        for member in self.members:
            member.check(n_problems, columns)

    def fit(self, inputs: Inputs, columns: Sequence[Span], task: Task, folds: Array | None = None) -> Array:
        check_fusion_weights(self.weights, len(self.members))
        folds = task.enough_folds(self.cv, self.random_state) if folds is None else folds
        own_chains = spans(member.chain_count() for member in self.members)
        held_out = np.array(
            [
                member.fit(inputs, columns[start:stop], task, folds)
                for member, (start, stop) in zip(self.members, own_chains, strict=True)
            ]
        )
        held = task.held_out(folds)
        self.member_quality_ = np.array([held.quality(scores).mean() for scores in held_out])
        self.scales_ = np.array([score_scales(scores, held) for scores in held_out])
        self.weights_ = fusion_weights(held_out / self.scales_[:, None], held, self.weights, self.prior)
        return self._fuse(held_out)

    def _fuse(self, scores: Array) -> Array:
        return np.einsum("mnp,mp->np", scores, self.weights_ / self.scales_)

    def scores(self, inputs: Inputs) -> Array:
        return self._fuse(np.array([member.scores(inputs) for member in self.members]))
