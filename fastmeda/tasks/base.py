"""What single-label and multi-label tasks share."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import ClassVar, Self, TypeAlias

import numpy as np
from scipy.special import expit
from sklearn.utils import check_random_state

from fastmeda._core.checks import check_count, check_positive
from fastmeda._core.types import Array, Rows, Seed

ClassWeight: TypeAlias = str | Mapping[Hashable, float] | None


@dataclasses.dataclass(frozen=True)
class Measures:
    """All as fractions."""

    overall: dict[str, float]
    per_class: dict[str, float]  # each class's accuracy, or each concept's average precision
    without_positives: list[str] | None = None  # the concepts that are left out of the mean


@dataclasses.dataclass(frozen=True)
class Task(ABC):
    """Labelled samples as one-vs-all problems. Inside the library, scores always have the shape (n, problems).

    A fitted classifier's task has no samples, and still knows how to read its scores.
    """

    classes: Array
    signs: Array  # (n, problems) int8: 1, -1, or 0 for not judged
    groups: Array | None = None  # numbers; samples that share one stay on one side of every split
    weights: Array | None = None

    multilabel: ClassVar[bool]

    def __len__(self) -> int:
        return len(self.signs)

    @property
    def n_problems(self) -> int:
        return self.signs.shape[1]

    @property
    def names(self) -> list[str]:
        return self.classes.astype(str).tolist()

    def take(self, rows: Rows) -> Self:
        groups, weights = (None if part is None else part[rows] for part in (self.groups, self.weights))
        return dataclasses.replace(self, signs=self.signs[rows], groups=groups, weights=weights)

    @abstractmethod
    def plain(self) -> Array:
        """The labels as other libraries' classifiers take them."""

    @abstractmethod
    def strata(self) -> Array:
        """A number for each sample, equal for samples with equal labels."""

    def folds(self, count: int, random_state: Seed) -> Array:
        """Each sample's fold. The groups of each stratum are dealt out in turn, so a small one is no obstacle."""
        groups = np.arange(len(self)) if self.groups is None else self.groups
        _, first_samples, group_of_sample = np.unique(groups, return_index=True, return_inverse=True)
        shuffled = check_random_state(random_state).permutation(len(first_samples))
        order = shuffled[np.argsort(self.strata()[first_samples[shuffled]], kind="stable")]
        fold_of_group = np.empty(len(order), int)
        fold_of_group[order] = np.arange(len(order)) % check_count("cv", count, 2)
        return fold_of_group[group_of_sample]

    def costs(self, class_weight: ClassWeight) -> Array:
        """(n, problems): the sign times the weights of the sample and of its class."""
        costs = self.signs if class_weight is None else self.signs * self._class_weights(class_weight)
        return costs if self.weights is None else costs * self.weights[:, None]

    @abstractmethod
    def _class_weights(self, class_weight: ClassWeight) -> Array:
        """Each sample's, in a shape that broadcasts to `signs`."""

    @staticmethod
    def _weights_of(labels: list[Hashable], counts: Array, class_weight: ClassWeight) -> Array:
        if class_weight == "balanced":
            return counts.sum(axis=0) / (np.count_nonzero(counts, axis=0).clip(1) * counts.clip(1))
        if isinstance(class_weight, dict) and set(class_weight) <= set(labels):
            return np.array([check_positive("class_weight", class_weight.get(each, 1), zero=True) for each in labels])
        raise ValueError(f"class_weight must be None, 'balanced' or a dict over {labels}, not {class_weight!r}")

    def decision_values(self, scores: Array) -> Array:
        """As scikit-learn's `decision_function` returns them."""
        return scores

    def per_class(self, scores: Array) -> Array:
        """A column for each class."""
        return scores

    @abstractmethod
    def decide(self, scores: Array) -> Array:
        """Labels, or a 0/1 matrix of concepts."""

    def probabilities(self, log_odds: Array) -> Array:
        """A column for each class."""
        return expit(self.per_class(log_odds))

    def log_loss(self, log_odds: Array) -> tuple[float, Array]:
        """The negative log-likelihood of the labels, and its gradient."""
        margins = self.signs * log_odds
        return np.logaddexp(0, -margins)[self.signs != 0].sum(), -self.signs * expit(-margins)

    @abstractmethod
    def quality(self, scores: Array) -> Array:
        """For each problem, a measure of these samples' scores that is higher for better ones."""

    def truth(self, labels: Array | None, concepts: Sequence[str] | None) -> Array:
        """Another data set's labels in this task's terms: class names, or a column for each of its concepts."""
        if labels is None:
            raise ValueError("the data has no labels: put every file in a class folder, or give a label table")
        if (labels.ndim == 2) != self.multilabel:
            raise ValueError(f"the model is {'multi' if self.multilabel else 'single'}-label, and the data is not")
        return self._aligned(labels, concepts)

    @abstractmethod
    def _aligned(self, labels: Array, concepts: Sequence[str] | None) -> Array: ...

    @abstractmethod
    def measure(self, truth: Array, class_scores: Array) -> Measures:
        """Scores with a column for each class, against labels from `truth`."""
