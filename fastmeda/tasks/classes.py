"""Tasks in which each sample has one class."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax, softmax
from sklearn.metrics import accuracy_score

from fastmeda import metrics
from fastmeda._core.progress import log
from fastmeda._core.types import Array
from fastmeda.tasks.base import ClassWeight, Measures, Task


class ClassTask(Task):
    """Three or more classes, with a problem for each."""

    multilabel = False

    @functools.cached_property
    def codes(self) -> Array:
        """Each sample's index in `classes`."""
        return self._winners(self.signs)

    def _winners(self, scores: Array) -> Array:
        return self.per_class(scores).argmax(axis=1)

    def plain(self) -> Array:
        return self.classes[self.codes]

    def strata(self) -> Array:
        return self.codes

    def totals(self) -> Array:
        """The summed weights of each class's samples."""
        return np.bincount(self.codes, self.sample_weights(), minlength=len(self.classes))

    def _class_weights(self, class_weight: ClassWeight) -> Array:
        return self._weights_of(self.classes.tolist(), self.totals(), class_weight)[self.codes, None]

    def decide(self, scores: Array) -> Array:
        return self.classes[self._winners(scores)]

    def probabilities(self, log_odds: Array) -> Array:
        return softmax(log_odds, axis=1)

    def log_loss(self, log_odds: Array) -> tuple[float, Array]:
        logs, is_true, weights = log_softmax(log_odds, axis=1), self.signs > 0, self.sample_weights()
        return -logs[is_true] @ weights, (np.exp(logs) - is_true) * weights[:, None]

    def quality(self, scores: Array) -> Array:
        """The mean per-class accuracy, which all the problems share."""
        weights = self.sample_weights()
        totals = np.bincount(self.codes, weights)
        hits = np.bincount(self.codes, weights * (self._winners(scores) == self.codes))
        recalls = hits[totals > 0] / totals[totals > 0]
        return np.full(self.n_problems, recalls.mean() if len(recalls) else 0.0)

    def share_right(
        self, labels: Array, concepts: Sequence[str] | None, decisions: Array, weights: ArrayLike | None
    ) -> float:
        return float(accuracy_score(labels, decisions, sample_weight=weights))

    def _aligned(self, labels: Array, concepts: Sequence[str] | None) -> Array:
        truth = labels.astype(str)
        unknown = sorted(set(truth.tolist()) - set(self.names))
        if len(unknown) == len(np.unique(truth)):
            raise ValueError(
                f"the model knows none of the data's classes, such as {unknown[0]!r}; it has {self.names[:5]}"
            )
        if unknown:
            log.warning("The model was not trained on these classes, so they count as mistakes: %s", ", ".join(unknown))
        return truth

    def measure(self, truth: Array, class_scores: Array) -> Measures:
        predicted = np.array(self.names)[class_scores.argmax(axis=1)]
        per_class = {str(name): value for name, value in metrics.class_accuracies(truth, predicted).items()}
        overall = {
            "accuracy": float(np.mean(truth == predicted)),
            "mean_class_accuracy": float(np.mean(list(per_class.values()))),
        }
        return Measures(overall, per_class)


class TwoClassTask(ClassTask):
    """Two classes make one problem, whose score is that of the second."""

    def decision_values(self, scores: Array) -> Array:
        return scores[:, 0]

    def per_class(self, scores: Array) -> Array:
        return np.hstack([-scores, scores])

    probabilities = Task.probabilities
    log_loss = Task.log_loss
