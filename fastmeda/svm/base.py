"""What every classifier here shares: labels, and predictions from one-vs-all scores."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from fastmeda._core import settings
from fastmeda._core.checks import Array
from fastmeda._core.model_file import is_fitted_name
from fastmeda._core.parallel import library_threads, thread_count
from fastmeda.descriptors.sequence import DescriptorSequence
from fastmeda.io.datasets import Dataset
from fastmeda.io.store import FeatureStore
from fastmeda.svm.targets import Targets, winning_codes


def read_targets(X: Any, y: Any, concepts: Any = None, classes: Any = None) -> Targets:
    """A store's or a data set's own labels serve when y is None."""
    if y is None and isinstance(X, FeatureStore | Dataset):
        y, concepts = X.labels, X.concepts
    targets = Targets.of(y, concepts, classes)
    if len(targets) != len(X):
        raise ValueError(f"X and y have inconsistent numbers of samples: {len(X)} and {len(targets)}")
    return targets


class Classifier(ClassifierMixin, BaseEstimator):
    """y is a vector of labels, or a 0/1 matrix with a column for each concept and NaN for not judged."""

    n_jobs: int | None

    def _scores(self, X: Any) -> Array:
        """(n, problems)"""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def _start_fit(self) -> None:
        for name in [name for name in vars(self) if is_fitted_name(name)]:
            delattr(self, name)

    def _finish_fit(self, targets: Targets) -> Self:
        self.classes_, self.multilabel_ = targets.classes, targets.multilabel
        return self

    def _threads(self) -> Any:
        return settings.configure(threads=thread_count(self.n_jobs))

    def decision_function(self, X: Any) -> Array:
        """(n, classes), or (n,) for the second of two classes. Higher means more likely."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted; call fit first")
        with self._threads():
            scores = self._scores(X)
        return scores[:, 0] if len(self.classes_) == 2 and not self.multilabel_ else scores

    def predict(self, X: Any) -> Array:
        """Labels, or for multi-label data a 0/1 matrix."""
        scores = self.decision_function(X)
        if self.multilabel_:
            return (scores > 0).astype(int)
        return self.classes_[winning_codes(np.c_[scores])]


class SignatureClassifier(Classifier):
    """Takes a matrix, a memory map or a feature store, and never copies it whole."""

    @property
    def _is_given_a_gram_matrix(self) -> bool:
        return getattr(self, "kernel", None) == "precomputed"

    def _fit(self, X: Array, targets: Targets, folds: Array | None) -> Array | None:
        """Fit on everything. Given folds, also return each sample's scores from a fit without its fold."""
        raise NotImplementedError

    def _decide(self, X: Array) -> Array:
        raise NotImplementedError

    def _matrix(self, X: Any, reset: bool) -> Array:
        if isinstance(X, FeatureStore):
            if reset:
                self.encoder_id_ = X.encoder_id
            X.require_encoder(getattr(self, "encoder_id_", X.encoder_id))
            X = X.signatures
        if isinstance(X, DescriptorSequence):
            raise ValueError("X holds descriptor sets; put an encoder before this classifier")
        # Kernels refuse NaN as they read, which saves a pass over the data.
        return validate_data(self, X, reset=reset, ensure_all_finite=self._is_given_a_gram_matrix and not reset)

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_out_of_fold(X, y, None)
        return self

    def fit_out_of_fold(self, X: Any, y: Any, folds: Array | None) -> Any:
        """Fit, and return scores (n, problems) for each sample from a model that did not see its fold."""
        self._start_fit()
        matrix = self._matrix(X, reset=True)
        targets = read_targets(X if isinstance(X, FeatureStore) else matrix, y)
        with self._threads(), library_threads(thread_count()):
            scores = self._fit(matrix, targets, folds)
        self._finish_fit(targets)
        return scores

    def _scores(self, X: Any) -> Array:
        with library_threads(thread_count()):
            return self._decide(self._matrix(X, reset=False))
