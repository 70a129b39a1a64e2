"""A model's scores against the labels of a data set."""

import dataclasses
import functools
from typing import Any

import numpy as np

from fastmeda import metrics
from fastmeda._core.checks import Array
from fastmeda._core.progress import log
from fastmeda.io.datasets import Dataset


def class_scores(model: Any, scores: Array) -> Array:
    """From (n, problems) to a column for each class: probabilities if the model is calibrated."""
    if getattr(model, "probability", False):
        return model.probabilities(scores)
    return scores if scores.shape[1] == len(model.classes_) else np.hstack([-scores, scores])


def aligned_labels(model: Any, data: Dataset) -> Array:
    """The labels in the model's terms: class names, or a column for each of its concepts."""
    names = model.classes_.astype(str).tolist()
    if data.labels is None:
        raise ValueError("the data has no labels: put every file in a class folder, or give a label table")
    if (data.labels.ndim == 2) != model.multilabel_:
        raise ValueError(f"the model is {'multi' if model.multilabel_ else 'single'}-label, and the data is not")
    if not model.multilabel_:
        unknown = sorted(set(data.labels.astype(str).tolist()) - set(names))
        if len(unknown) == len(np.unique(data.labels)):
            raise ValueError(f"the model knows none of the data's classes, such as {unknown[0]!r}; it has {names[:5]}")
        if unknown:
            log.warning("The model was not trained on these classes, so they count as mistakes: %s", ", ".join(unknown))
        return data.labels.astype(str)
    unnamed = data.concepts is None or model.classes_.dtype.kind in "iu"
    if unnamed and data.labels.shape[1] == len(names):
        log.warning("The concepts have no names on one side, so they are matched by position")
        return data.labels
    missing = [name for name in names if name not in (data.concepts or ())]
    if missing or data.concepts is None:
        raise ValueError(f"the data has no column for the model's concept {missing[0]!r}")
    return data.labels[:, [data.concepts.index(name) for name in names]]


@dataclasses.dataclass(frozen=True)
class Evaluation:
    paths: list[str]
    classes: Array
    truth: Array  # from aligned_labels
    scores: Array  # from class_scores

    @property
    def multilabel(self) -> bool:
        return self.truth.ndim == 2

    @property
    def predicted(self) -> Array:
        return self.classes[self.scores.argmax(axis=1)]

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        """The measures as fractions, and under "per_class" each class's accuracy or each concept's AP."""
        if not self.multilabel:
            return {
                "accuracy": float(np.mean(self.truth == self.predicted)),
                "mean_class_accuracy": metrics.mean_class_accuracy(self.truth, self.predicted),
                "per_class": metrics.class_accuracies(self.truth, self.predicted),
            }
        precisions = metrics.concept_average_precisions(self.truth, self.scores)
        scored = ~np.isnan(precisions)
        return {
            "map": metrics.mean_average_precision(self.truth, self.scores),
            "interpolated_map": metrics.mean_average_precision(self.truth, self.scores, interpolated=True),
            "per_class": dict(zip(self.classes[scored].tolist(), precisions[scored].tolist(), strict=True)),
            "without_positives": self.classes[~scored].tolist(),
        }


def measures(summary: dict[str, Any]) -> dict[str, float]:
    return {name: value for name, value in summary.items() if isinstance(value, float)}
