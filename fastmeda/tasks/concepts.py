"""Tasks in which a sample may show any number of concepts."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fastmeda import metrics
from fastmeda._core.progress import log
from fastmeda._core.types import Array
from fastmeda.tasks.base import ClassWeight, Measures, Task


class ConceptTask(Task):
    multilabel = True

    def plain(self) -> Array:
        present = self.signs > 0
        return present.astype(int) if self.signs.all() else np.where(self.signs == 0, np.nan, present)

    def strata(self) -> Array:
        return np.unique(self.signs, axis=0, return_inverse=True)[1].ravel()

    def _class_weights(self, class_weight: ClassWeight) -> Array:
        """The weights are those of 0 (absent) and 1 (present)."""
        counts = np.array([self.sample_weights() @ (self.signs == side) for side in (-1, 1)])
        absent, present = self._weights_of([0, 1], counts, class_weight)
        return np.asarray(np.where(self.signs > 0, present, absent))

    def decide(self, scores: Array) -> Array:
        return (scores > 0).astype(int)

    def quality(self, scores: Array) -> Array:
        """Each concept's average precision, or 0 if it has no positive example."""
        counted = self.sample_weights() > 0
        return np.nan_to_num(metrics.concept_average_precisions(self.plain()[counted], scores[counted]))

    def share_right(
        self, labels: Array, concepts: Sequence[str] | None, decisions: Array, weights: ArrayLike | None
    ) -> float:
        """A sample is right if all of its judged concepts are."""
        if concepts is not None and self.classes.dtype.kind not in "iu":
            labels = self._aligned(labels, concepts)
        if labels.shape != decisions.shape:
            raise ValueError(f"y has the shape {labels.shape}, and the predictions have {decisions.shape}")
        marks = labels.astype(float)
        is_right = (np.isnan(marks) | ((marks > 0) == (decisions > 0))).all(axis=1)
        return float(np.average(is_right, weights=None if weights is None else np.asarray(weights)))

    def _aligned(self, labels: Array, concepts: Sequence[str] | None) -> Array:
        unnamed = concepts is None or self.classes.dtype.kind in "iu"
        if unnamed and labels.shape[1] == self.n_problems:
            log.warning("The concepts have no names on one side, so they are matched by position")
            return labels
        columns = list(concepts or ())
        missing = [name for name in self.names if name not in columns]
        if len(missing) == self.n_problems:
            raise ValueError(f"the data has no column for any of the model's concepts, such as {missing[0]!r}")
        if missing:  # as when no image of a small table has that tag
            log.warning("The data does not mention these concepts, so they count as not judged: %s", ", ".join(missing))
        unjudged = np.full(len(labels), np.nan)
        return np.column_stack([unjudged if name in missing else labels[:, columns.index(name)] for name in self.names])

    def measure(self, truth: Array, class_scores: Array) -> Measures:
        precisions = metrics.concept_average_precisions(truth, class_scores).tolist()
        per_class = {name: value for name, value in zip(self.names, precisions, strict=True) if not math.isnan(value)}
        overall = {
            "map": metrics.mean_average_precision(truth, class_scores),
            "interpolated_map": metrics.mean_average_precision(truth, class_scores, interpolated=True),
        }
        return Measures(overall, per_class, [name for name in self.names if name not in per_class])
