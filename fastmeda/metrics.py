"""Mean per-class accuracy and average precision."""

import math
from collections.abc import Hashable, Mapping

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import average_precision_score, precision_recall_curve, recall_score

from fastmeda._core.types import Array

__all__ = [
    "average_precision",
    "class_accuracies",
    "concept_average_precisions",
    "inferred_average_precision",
    "mean_average_precision",
    "mean_class_accuracy",
    "ranking",
    "trec_average_precision",
]


def class_accuracies(y_true: ArrayLike, y_pred: ArrayLike) -> dict[Hashable, float]:
    """The recall of each class that occurs in `y_true`."""
    classes = np.unique(y_true)
    return dict(zip(classes.tolist(), recall_score(y_true, y_pred, labels=classes, average=None).tolist(), strict=True))


def mean_class_accuracy(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    return float(np.mean(list(class_accuracies(y_true, y_pred).values())))


def average_precision(y_true: ArrayLike, scores: ArrayLike, *, interpolated: bool = False) -> float:
    """AP of one concept; NaN if it has no positive example.

    `y_true` is 1, 0, or NaN for not judged (left out). Tied scores enter the ranking together.
    The interpolated kind is the mean, over recalls 0, 0.1, ... 1, of the best precision at or beyond each.
    """
    truth, scores = np.asarray(y_true, float), np.asarray(scores)
    if truth.ndim != 1 or truth.shape != scores.shape:
        raise ValueError(f"y_true and scores must be vectors of one length, not {truth.shape} and {scores.shape}")
    judged = ~np.isnan(truth)
    truth, scores = truth[judged] > 0, scores[judged]
    if not truth.any():
        return math.nan
    if not interpolated:
        return float(average_precision_score(truth, scores))
    precision, recall, _ = precision_recall_curve(truth, scores)
    precision, recall = precision[:-1], recall[:-1]  # the last point is a convention, not a threshold
    return float(np.mean([precision[recall >= level / 10 - 1e-12].max() for level in range(11)]))


def concept_average_precisions(y_true: ArrayLike, scores: ArrayLike, *, interpolated: bool = False) -> Array:
    """AP for each column; NaN marks the concepts with no positive example."""
    truth, scores = np.asarray(y_true, float), np.asarray(scores)
    if truth.ndim != 2 or truth.shape != scores.shape:
        raise ValueError(f"y_true and scores must be matrices of one shape, not {truth.shape} and {scores.shape}")
    return np.array(
        [average_precision(*pair, interpolated=interpolated) for pair in zip(truth.T, scores.T, strict=True)]
    )


def mean_average_precision(y_true: ArrayLike, scores: ArrayLike, *, interpolated: bool = False) -> float:
    """The mean AP over the concepts that have a positive example."""
    precisions = concept_average_precisions(y_true, scores, interpolated=interpolated)
    if np.isnan(precisions).all():
        raise ValueError("y_true has no positive example of any concept")
    return float(np.nanmean(precisions))


def ranking(run: Mapping[str, float]) -> list[str]:
    """Documents in trec_eval's order: by score in single precision, then by name, both descending."""
    scores = np.array(list(run.values()), np.float32)
    if np.isnan(scores).any():
        raise ValueError("run contains NaN scores")
    return [name for _, name in sorted(zip(scores.tolist(), run, strict=True), reverse=True)]


def _relevance(run: Mapping[str, float], judgements: Mapping[str, int]) -> tuple[Array, float]:
    """The judgement at each rank (NaN outside the pool), and the number of relevant documents (NaN for none)."""
    ranked = np.array([judgements.get(name, math.nan) for name in ranking(run)], float)
    return ranked, sum(grade > 0 for grade in judgements.values()) or math.nan


def trec_average_precision(run: Mapping[str, float], judgements: Mapping[str, int]) -> float:
    """trec_eval's `map` for one topic. `run` maps documents to scores; unjudged ones count as not relevant."""
    ranked, relevant = _relevance(run, judgements)
    ranks = np.flatnonzero(ranked > 0) + 1
    return float((np.arange(1, len(ranks) + 1) / ranks).sum() / relevant)


def inferred_average_precision(run: Mapping[str, float], judgements: Mapping[str, int]) -> float:
    """trec_eval's `infAP` for one topic. A judgement of -1 means pooled but not judged."""
    ranked, relevant = _relevance(run, judgements)
    hits = np.flatnonzero(ranked > 0)
    pooled_above, judged_above = (np.cumsum(mask)[hits] - 1 for mask in (~np.isnan(ranked), ranked >= 0))
    precision_above = (np.arange(len(hits)) + 1e-5) / (judged_above + 2e-5)
    return float(((1 + pooled_above * precision_above) / (hits + 1)).sum() / relevant)
