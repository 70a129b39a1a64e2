"""What every classifier here shares: labels, and predictions from one-vs-all scores."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol, Self, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from fastmeda._core.checks import column_names
from fastmeda._core.parallel import library_threads, thread_count
from fastmeda._core.settings import configure
from fastmeda._core.types import Array
from fastmeda.descriptors.sequence import DescriptorSequence
from fastmeda.formats.state import Estimator, State
from fastmeda.tasks.base import Task
from fastmeda.tasks.labels import Labelled, label_array, read_task, task_without_samples


@runtime_checkable
class StoredSignatures(Protocol):
    """A feature store, as far as a solver needs to know."""

    encoder_id: str

    def checked_signatures(self) -> Array: ...

    def require_encoder(self, encoder_id: str) -> None: ...

    def __len__(self) -> int: ...


Signatures: TypeAlias = ArrayLike | StoredSignatures


class _Names(list):
    def __contains__(self, item: object) -> bool:
        return item == 1 or super().__contains__(item)


class _ConceptNames(np.ndarray):
    """scikit-learn's scorers take `classes_` for the values in y, and refuse a positive label of 1 unless listed."""

    def tolist(self) -> list:
        return _Names(super().tolist())


class Classifier(ClassifierMixin, Estimator, ABC):
    """y is a vector of labels, or a 0/1 matrix with a column for each concept and NaN for not judged."""

    n_jobs: int | None

    @property
    def classes_(self) -> Array:
        """The labels, or the names or numbers of the concepts."""
        if "classes_" not in vars(self):
            raise AttributeError(f"this {type(self).__name__} has no classes_ until it is fitted")
        return vars(self)["classes_"].view(_ConceptNames) if self.multilabel_ else vars(self)["classes_"]

    @abstractmethod
    def _scores(self, X: object) -> Array:
        """(n, problems)"""

    def saved_state(self) -> State:
        state: State = {"classes_": (None,), "multilabel_": bool}
        if hasattr(self, "n_features_in_"):  # scikit-learn records these for tables
            state["n_features_in_"] = int
        if hasattr(self, "feature_names_in_"):
            state["feature_names_in_"] = (self.n_features_in_,)
        return state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    @property
    def task(self) -> Task:
        """How this classifier's scores are read."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted; call fit first")
        return task_without_samples(np.asarray(self.classes_), self.multilabel_)

    def _keep_task(self, task: Task) -> Self:
        self.__dict__["classes_"] = task.classes
        self.multilabel_ = task.multilabel
        return self

    def _threads(self) -> contextlib.AbstractContextManager[None]:
        return configure(threads=thread_count(self.n_jobs))

    def decision_function(self, X: object) -> Array:
        """(n, classes), or (n,) for the second of two classes. Higher means more likely."""
        with self._threads():
            return self.task.decision_values(self._scores(X))

    def predict(self, X: object) -> Array:
        """Labels, or for multi-label data a 0/1 matrix."""
        with self._threads():
            return self.task.decide(self._scores(X))

    def score(self, X: object, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """The share of samples whose label is right, or whose judged concepts all are."""
        names: Sequence[str] | None = column_names(y)
        if y is None and isinstance(X, Labelled):
            y, names = X.labels, X.concepts
        return self.task.share_right(label_array(y), names, self.predict(X), sample_weight)


class SignatureClassifier(Classifier):
    """Takes a matrix, a memory map or a feature store, and never copies it whole."""

    @abstractmethod
    def _fit(self, X: Array, task: Task, folds: Array | None) -> Array | None:
        """Fit on everything. Given folds, also return the held-out samples' scores from fits without their folds."""

    @abstractmethod
    def _decide(self, X: Array) -> Array:
        """Scores (n, problems) of a checked matrix."""

    def saved_state(self) -> State:
        return super().saved_state() | ({"encoder_id_": str} if hasattr(self, "encoder_id_") else {})

    def _matrix(self, X: object, reset: bool) -> Array:
        if isinstance(X, StoredSignatures):
            if reset:
                self.encoder_id_ = X.encoder_id
            X.require_encoder(getattr(self, "encoder_id_", X.encoder_id))
            X = X.checked_signatures()
        if isinstance(X, DescriptorSequence):
            raise ValueError("X holds descriptor sets; put an encoder before this classifier")
        # Kernels refuse NaN as they read, which saves a pass over the data. No kernel reads a given Gram matrix.
        is_gram = self.__sklearn_tags__().input_tags.pairwise
        return validate_data(self, X, reset=reset, ensure_all_finite=is_gram and not reset)

    def fit(
        self,
        X: Signatures,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Samples that share a name in `groups` stay together in cross-validation. A store brings its own labels."""
        self._forget_fit()
        matrix = self._matrix(X, reset=True)
        task = read_task(
            X if isinstance(X, StoredSignatures) else matrix, y, groups=groups, sample_weight=sample_weight
        )
        self._fit_checked(matrix, task, None)
        return self

    def fit_task(self, X: object, task: Task, folds: Array | None = None) -> Array | None:
        """Fit. Given folds, return each held-out sample's scores from a fit that did not see its fold."""
        self._forget_fit()
        return self._fit_checked(self._matrix(X, reset=True), task, folds)

    def _fit_checked(self, matrix: Array, task: Task, folds: Array | None) -> Array | None:
        with self._threads(), library_threads(thread_count()):
            held_out = self._fit(matrix, task, folds)
        self._keep_task(task)
        return held_out

    def _scores(self, X: object) -> Array:
        with library_threads(thread_count()):
            return self._decide(self._matrix(X, reset=False))
