"""A model's scores against the labels of a data set."""

import dataclasses
import functools

import numpy as np

from fastmeda._core.types import Array
from fastmeda.io.datasets import Dataset
from fastmeda.models.model import Model
from fastmeda.stores.store import FeatureStore
from fastmeda.tasks.base import Measures, Task


@dataclasses.dataclass(frozen=True)
class Evaluation:
    task: Task
    paths: list[str]
    truth: Array  # from Task.truth
    scores: Array  # from Model.class_scores

    @property
    def classes(self) -> Array:
        return np.array(self.task.names)

    @property
    def predicted(self) -> Array:
        return self.classes[self.scores.argmax(axis=1)]

    @functools.cached_property
    def measures(self) -> Measures:
        return self.task.measure(self.truth, self.scores)


def evaluate_model(model: Model, data: Dataset | FeatureStore) -> Evaluation:
    truth = model.task.truth(data.labels, data.concepts)
    scores = model.class_scores(np.concatenate(list(model.score_batches(data))))
    return Evaluation(model.task, data.paths, truth, scores)
