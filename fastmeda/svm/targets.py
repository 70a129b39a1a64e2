"""Labels as one-vs-all problems."""

import dataclasses
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from fastmeda._core.checks import Array, check_count, check_positive
from fastmeda.metrics import concept_average_precisions


def winning_codes(scores: Array) -> Array:
    """Each row's class, from scores (n, problems)."""
    return (scores[:, 0] > 0).astype(int) if scores.shape[1] == 1 else scores.argmax(axis=1)


def _is_tag_list(label: Any) -> bool:
    return isinstance(label, set | list | tuple) and len(label) != 1 and all(isinstance(tag, str) for tag in label)


@dataclasses.dataclass(frozen=True)
class Targets:
    classes: Array
    signs: Array  # (n, problems) int8: 1, -1, or 0 for not judged. Two classes make one problem, for the second.
    codes: Array | None  # each sample's index in `classes`; None for multi-label data

    @classmethod
    def of(cls, y: Any, concepts: Any = None, classes: Any = None) -> "Targets":
        if isinstance(y, Targets):
            return y
        if y is None:
            raise ValueError("fitting requires y to be passed, but the target y is None")
        if isinstance(y, list) and any(label is None or (isinstance(label, float) and label != label) for label in y):
            raise ValueError("Input y contains NaN or None; a sample needs a label")
        if isinstance(y, list) and any(map(_is_tag_list, y[:100])):
            raise ValueError("y holds lists of tags; turn them into a 0/1 matrix with MultiLabelBinarizer")
        y = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
        if concepts is not None or (y.ndim == 2 and y.shape[1] > 1):
            return cls._of_matrix(y, concepts)
        y = y if y.ndim == 1 else column_or_1d(y, warn=True)
        if y.dtype.kind == "f" and not np.isfinite(y).all():
            raise ValueError("Input y contains NaN or infinity")
        if y.dtype.kind not in "biuU":
            check_classification_targets(np.tile(np.unique(y), 3))  # tiled, or one image a class warns
        classes = np.unique(y if classes is None else classes)
        if len(classes) < 2:
            raise ValueError(f"training needs at least 2 classes, and its {len(y)} samples have {len(classes)} class")
        codes = np.searchsorted(classes, y).clip(max=len(classes) - 1)
        if (classes[codes] != y).any():
            raise ValueError(f"y holds {y[classes[codes] != y][0]!r}, which is not in classes")
        signs = np.full((len(y), len(classes)), -1, np.int8)
        signs[np.arange(len(y)), codes] = 1
        return cls(classes, signs[:, 1:] if len(classes) == 2 else signs, codes)

    @classmethod
    def _of_matrix(cls, y: Array, concepts: Any) -> "Targets":
        if y.ndim != 2 or (concepts is not None and len(concepts) != y.shape[1]):
            raise ValueError(f"y must have a column for each concept; its shape is {y.shape}")
        marks = set(np.unique(y[y == y]).tolist())
        if not (marks <= {0, 1} or marks <= {-1, 1}):
            raise ValueError("a multi-label y must hold 1 and 0, with NaN for not judged")
        signs = np.where(y == y, np.where(y == 1, 1, -1), 0).astype(np.int8)
        return cls(np.arange(y.shape[1]) if concepts is None else np.asarray(concepts), signs, None)

    def __len__(self) -> int:
        return len(self.signs)

    @property
    def multilabel(self) -> bool:
        return self.codes is None

    def plain(self) -> Array:
        """As other libraries' classifiers take them."""
        if self.codes is not None:
            return self.classes[self.codes]
        return (self.signs > 0).astype(int) if self.signs.all() else np.where(self.signs, self.signs > 0, np.nan)

    def take(self, rows: Any) -> "Targets":
        return Targets(self.classes, self.signs[rows], None if self.codes is None else self.codes[rows])

    def costs(self, class_weight: Any) -> Array:
        """(n, problems): the sign times the sample's weight. Multi-label weights are those of 0 and 1."""
        labels = [0, 1] if self.codes is None else self.classes.tolist()
        if class_weight is None:
            return self.signs
        if class_weight == "balanced":
            sides = [(self.signs == side).sum(axis=0) for side in (-1, 1)]
            counts = np.array(sides) if self.codes is None else np.bincount(self.codes, minlength=len(labels))
            weights = counts.sum(axis=0) / (np.count_nonzero(counts, axis=0).clip(1) * counts.clip(1))
        elif isinstance(class_weight, dict) and set(class_weight) <= set(labels):
            weights = np.array([check_positive("class_weight", class_weight.get(c, 1), zero=True) for c in labels])
        else:
            raise ValueError(f"class_weight must be None, 'balanced' or a dict over {labels}, not {class_weight!r}")
        each = np.where(self.signs > 0, weights[1], weights[0]) if self.codes is None else weights[self.codes, None]
        return self.signs * each

    def folds(self, count: int, random_state: Any) -> Array:
        """Each sample's fold. Classes are dealt out in turn, so one with few samples is no obstacle."""
        groups = np.unique(self.signs, axis=0, return_inverse=True)[1].ravel() if self.codes is None else self.codes
        shuffled = check_random_state(random_state).permutation(len(self))
        folds = np.empty(len(self), int)
        folds[shuffled[np.argsort(groups[shuffled], kind="stable")]] = np.arange(len(self)) % check_count(
            "cv", count, 2
        )
        return folds

    def quality(self, scores: Array) -> Array:
        """For each problem: its AP if multi-label (0 without positives), and otherwise the mean class accuracy."""
        if self.codes is None:
            return np.nan_to_num(concept_average_precisions(self.plain(), scores))
        right = winning_codes(scores) == self.codes
        counts = np.bincount(self.codes)
        return np.full(scores.shape[1], (np.bincount(self.codes, right)[counts > 0] / counts[counts > 0]).mean())
