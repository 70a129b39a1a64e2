"""Labels as users give them, checked and made into a task."""

import contextlib
import dataclasses
import math
from collections.abc import Iterable, Sized
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from fastmeda._core.checks import column_names
from fastmeda._core.types import Array
from fastmeda.tasks.base import Task
from fastmeda.tasks.classes import ClassTask, TwoClassTask
from fastmeda.tasks.concepts import ConceptTask


@runtime_checkable
class Labelled(Protocol):
    """A data set or a feature store."""

    @property
    def labels(self) -> Array | None: ...

    @property
    def concepts(self) -> list[str] | None: ...

    @property
    def groups(self) -> Array | None: ...

    @property
    def weights(self) -> Array | None: ...


def read_task(
    X: Sized,
    y: object = None,
    *,
    concepts: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Task:
    """The task of the samples X. A data set or a store gives the labels, groups and weights that are left out."""
    if isinstance(X, Labelled):
        groups = X.groups if groups is None else groups
        sample_weight = X.weights if sample_weight is None else sample_weight
        if y is None:
            y, concepts = X.labels, X.concepts
    task = _task_of(y, concepts, classes)
    if len(task) != len(X):
        raise ValueError(f"X and y have inconsistent numbers of samples: {len(X)} and {len(task)}")
    return dataclasses.replace(task, groups=_numbered(groups, len(X)), weights=_weights(sample_weight, len(X)))


def task_without_samples(classes: Array, multilabel: bool) -> Task:
    if multilabel:
        return ConceptTask(classes, np.empty((0, len(classes)), np.int8))
    return _class_task(classes, np.empty(0, int))


def _is_tag_list(label: object) -> bool:
    return isinstance(label, set | list | tuple) and len(label) != 1 and all(isinstance(tag, str) for tag in label)


def _is_missing(label: object) -> bool:
    is_pandas_na = type(label).__name__ == "NAType"
    return label is None or is_pandas_na or (isinstance(label, float) and math.isnan(label))


def _refuse_missing(labels: Iterable[object]) -> None:
    for row, label in enumerate(labels):
        if _is_missing(label):
            raise ValueError(f"Input y contains NaN or None in row {row}; a sample needs a label")


def label_array(y: object) -> Array:
    """From a list, an array, a sparse matrix or a data frame."""
    labels = y.toarray() if issparse(y) else np.asarray(y)  # type: ignore[attr-defined]
    if labels.ndim == 2 and labels.shape[1] > 1 and labels.dtype.hasobject:  # a frame of mixed or nullable columns
        with contextlib.suppress(TypeError, ValueError):
            return np.array([[math.nan if _is_missing(mark) else mark for mark in row] for row in labels], float)
    return labels


def _task_of(y: object, concepts: ArrayLike | None, classes: ArrayLike | None) -> Task:
    if y is None:
        raise ValueError("fitting requires y to be passed, but the target y is None")
    if isinstance(y, list) and any(map(_is_tag_list, y[:100])):
        raise ValueError("y holds lists of tags; turn them into a 0/1 matrix with MultiLabelBinarizer")
    if isinstance(y, list | tuple) or getattr(y, "ndim", 0) == 1 and np.asarray(y).dtype.hasobject:
        _refuse_missing(y)  # type: ignore[arg-type]
    labels = label_array(y)
    if concepts is None and labels.ndim == 2 and labels.shape[1] > 1:
        concepts = column_names(y)
    if concepts is not None or (labels.ndim == 2 and labels.shape[1] > 1):
        return _concept_task(labels, None if concepts is None else np.asarray(concepts))
    labels = labels if labels.ndim == 1 else column_or_1d(labels, warn=True)
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        raise ValueError("Input y contains NaN or infinity")
    if labels.dtype.kind not in "biuU":
        check_classification_targets(np.tile(np.unique(labels), 3))  # tiled, or one image a class warns
    known = np.unique(labels if classes is None else classes)
    if len(known) < 2:
        raise ValueError(f"training needs at least 2 classes, and its {len(labels)} samples have {len(known)} class")
    codes = np.searchsorted(known, labels).clip(max=len(known) - 1)
    if (known[codes] != labels).any():
        raise ValueError(f"y holds {labels[known[codes] != labels][0]!r}, which is not in classes")
    return _class_task(known, codes)


def _class_task(classes: Array, codes: Array) -> ClassTask:
    signs = np.full((len(codes), len(classes)), -1, np.int8)
    signs[np.arange(len(codes)), codes] = 1
    return TwoClassTask(classes, signs[:, 1:]) if len(classes) == 2 else ClassTask(classes, signs)


def _concept_task(marks: Array, names: Array | None) -> ConceptTask:
    if marks.ndim != 2 or (names is not None and len(names) != marks.shape[1]):
        raise ValueError(f"y must have a column for each concept; its shape is {marks.shape}")
    judged = marks == marks
    values = set(np.unique(marks[judged]).tolist())
    if not (values <= {0, 1} or values <= {-1, 1}):
        raise ValueError("a multi-label y must hold 1 and 0, with NaN for not judged")
    signs = np.where(judged, np.where(marks == 1, 1, -1), 0).astype(np.int8)
    return ConceptTask(np.arange(marks.shape[1]) if names is None else names, signs)


def _numbered(groups: ArrayLike | None, count: int) -> Array | None:
    if groups is None:
        return None
    names = np.asarray(groups)
    if names.shape != (count,) or any(map(_is_missing, names.tolist())):
        raise ValueError(f"groups must hold a name or a number for each of the {count} samples")
    return np.unique(names.astype(str) if names.dtype.hasobject else names, return_inverse=True)[1]


def _weights(sample_weight: ArrayLike | None, count: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = np.array(np.asarray(sample_weight), float)
    if weights.shape != (count,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"sample_weight must hold a non-negative number for each of the {count} samples")
    if not weights.any():
        raise ValueError("sample_weight must hold at least one weight that is not zero")
    return weights
