"""What single-label and multi-label tasks share."""

import dataclasses
import warnings
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import ClassVar, Protocol, Self, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.utils import check_random_state

from fastmeda._core.checks import check_count, check_positive
from fastmeda._core.types import Array, Rows, Seed

NEVER_HELD_OUT = -1
_PLENTY_OF_EXAMPLES = 300


@runtime_checkable
class Splitter(Protocol):
    """As in scikit-learn."""

    def split(self, X: Array, y: Array, groups: Array | None) -> Iterable[tuple[Array, Array]]: ...


def held_folds(folds: Array) -> list[int]:
    return np.unique(folds[folds != NEVER_HELD_OUT]).tolist()


Folding: TypeAlias = int | Splitter | Iterable[tuple[Array, Array]]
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

    def folds(self, cv: Folding, random_state: Seed) -> Array:
        """Each sample's fold, or NEVER_HELD_OUT. A group is always in one fold.

        For a number of folds, the groups of each stratum are dealt out in turn, so a small stratum is no obstacle.
        """
        groups = np.arange(len(self)) if self.groups is None else self.groups
        _, first_samples, group_of_sample = np.unique(groups, return_index=True, return_inverse=True)
        if isinstance(cv, Splitter | Iterable) and not isinstance(cv, str):
            fold_of_group = self._folds_of_splitter(cv)[first_samples]
        else:
            shuffled = check_random_state(random_state).permutation(len(first_samples))
            order = shuffled[np.argsort(self.strata()[first_samples[shuffled]], kind="stable")]
            fold_of_group = np.empty(len(order), int)
            fold_of_group[order] = np.arange(len(order)) % check_count("cv", cv, 2)
        return self._without_lone_folds(fold_of_group[group_of_sample], group_of_sample)

    def _folds_of_splitter(self, cv: Splitter | Iterable[tuple[Array, Array]]) -> Array:
        folds = np.full(len(self), NEVER_HELD_OUT)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")  # `folds` keeps them whole
            splits = list(cv.split(self.signs, self.strata(), self.groups) if isinstance(cv, Splitter) else cv)
        for fold, (train, test) in enumerate(splits):
            if len(np.union1d(train, test)) != len(self):
                raise ValueError("cv must train on all the samples that it does not hold out")
            folds[np.intersect1d(test, np.flatnonzero(folds == NEVER_HELD_OUT))] = fold
        return folds

    def _without_lone_folds(self, folds: Array, groups: Array) -> Array:
        """A class that lies in one fold cannot be learnt without it, so its groups are never held out."""
        lone = np.zeros(len(self), bool)
        for members in self.examples().T:
            if members.any() and np.ptp(folds[members]) == 0:
                lone |= members
        return np.where(np.isin(groups, groups[lone]), NEVER_HELD_OUT, folds)

    def enough_folds(self, cv: Folding, random_state: Seed) -> Array:
        """Only as many of the folds as give plenty of held-out examples of every class: each one costs a fit."""
        folds, examples = self.folds(cv, random_state), self.examples()
        for last in held_folds(folds):
            kept = (folds != NEVER_HELD_OUT) & (folds <= last)
            if examples[kept].sum(axis=0).min() >= _PLENTY_OF_EXAMPLES:
                return np.where(kept, folds, NEVER_HELD_OUT)
        return folds

    def held_out(self, folds: Array) -> Self:
        """The samples that out-of-fold scores have rows for."""
        return self.take(folds != NEVER_HELD_OUT)

    def examples(self) -> Array:
        """(n, classes): whether each sample shows each class."""
        return self.per_class(self.signs) > 0

    def sample_weights(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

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
            return counts.sum(axis=0) / (np.count_nonzero(counts, axis=0).clip(1) * np.where(counts > 0, counts, 1))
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
        margins, costs = self.signs * log_odds, self.costs(None)
        return (np.logaddexp(0, -margins) * abs(costs)).sum(), -costs * expit(-margins)

    @abstractmethod
    def quality(self, scores: Array) -> Array:
        """For each problem, a measure of these samples' scores that is higher for better ones."""

    @abstractmethod
    def share_right(
        self, labels: Array, concepts: Sequence[str] | None, decisions: Array, weights: ArrayLike | None
    ) -> float:
        """The weighted share of the results of `decide` that agree with another data set's labels."""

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
