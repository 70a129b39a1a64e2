"""Slopes, offsets and thresholds that let rare classes and concepts be found, from held-out scores (n, problems).

An SVM that saw few examples of a class gives every new image a score near -1 for it. The order of those scores is
still good, so each class needs only its own scale.
"""

import dataclasses

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from fastmeda._core.types import Array
from fastmeda.tasks.base import ClassWeight, Task
from fastmeda.tasks.classes import ClassTask

_EVEN_RATIO = 1.1  # between the largest class and the smallest, up to which balancing gains nothing
_SLOPE_PRIOR = 30.0  # the precision of the logarithms of the slopes about their common value
_OFFSET_PRIOR = 1.0
_COMMON_PRIOR = 0.5  # keeps the common slope finite when the scores separate the classes


def needs_balancing(task: Task, class_weight: ClassWeight) -> bool:
    if not isinstance(task, ClassTask) or isinstance(class_weight, dict):
        return True
    counts = np.bincount(task.codes[task.sample_weights() > 0], minlength=len(task.classes))
    return bool(counts.max() > _EVEN_RATIO * counts.min())


def equally_weighted(task: ClassTask, class_weight: ClassWeight) -> ClassTask:
    """The same samples, weighted so that each class counts equally, or as a dict of weights says."""
    if not len(task):
        return task
    weights = abs(task.costs("balanced"))[:, 0]
    if isinstance(class_weight, dict):
        weights = weights * abs(dataclasses.replace(task, weights=None).costs(class_weight))[:, 0]
    return dataclasses.replace(task, weights=weights)


def class_balance(scores: Array, task: ClassTask) -> tuple[Array, Array]:
    """A slope and an offset for each problem. The slopes have a median of 1, so scores stay on the scale of margins."""
    tested = task.totals() > 0
    if not tested.any():
        return np.ones(task.n_problems), np.zeros(task.n_problems)
    if task.n_problems == 1:
        return np.ones(1), -np.array([_two_class_threshold(scores[:, 0], task)])
    centres, spreads = _of_other_classes(scores, task)
    log_slopes, offsets = np.zeros((2, task.n_problems))
    if tested.sum() > 1:
        rows = np.flatnonzero(tested[task.codes])  # the others have no weight
        among_tested = dataclasses.replace(
            task.take(rows), classes=task.classes[tested], signs=task.signs[rows][:, tested]
        )
        standard = ((scores[rows] - centres) / spreads)[:, tested]
        log_slopes[tested], offsets[tested] = _fit_softmax(standard, among_tested)
    slopes = np.exp(log_slopes) / spreads
    unit = np.median(slopes)
    return slopes / unit, (offsets - slopes * centres) / unit + np.median(centres)


def _of_other_classes(scores: Array, task: ClassTask) -> tuple[Array, Array]:
    """The mean and the spread of each class's scores on other classes' samples, which even one example has."""
    weights = (task.signs < 0) * task.sample_weights()[:, None]
    unknown = ~weights.any(axis=0)  # the only class that could be held out
    weights[:, unknown] = 1
    centres = np.average(scores, axis=0, weights=weights)
    spreads = np.sqrt(np.average((scores - centres) ** 2, axis=0, weights=weights))
    return centres, np.maximum(spreads, max(0.02 * spreads.max(), 1e-9))


def _fit_softmax(standard: Array, task: ClassTask) -> tuple[Array, Array]:
    """Each class's log-slope and offset, relative to a slope that they share, of greatest likelihood."""
    classes = task.n_problems
    scale = classes * np.median(np.bincount(task.codes)) / task.sample_weights().sum()

    def objective(vector: Array) -> tuple[float, Array]:
        common, log_slopes, offsets = vector[0], vector[1 : 1 + classes], vector[1 + classes :]
        terms = np.exp(common + log_slopes) * standard
        loss, gradient = task.log_loss(terms + offsets)
        by_slope = scale * (gradient * terms).sum(axis=0)
        penalty = _COMMON_PRIOR * common**2 + _SLOPE_PRIOR * log_slopes @ log_slopes + _OFFSET_PRIOR * offsets @ offsets
        return scale * loss + penalty / 2, np.hstack(
            [
                by_slope.sum() + _COMMON_PRIOR * common,
                by_slope + _SLOPE_PRIOR * log_slopes,
                scale * gradient.sum(axis=0) + _OFFSET_PRIOR * offsets,
            ]
        )

    bounds = [(-4, 4)] * (1 + classes) + [(-np.inf, np.inf)] * classes
    best = minimize(objective, np.zeros(1 + 2 * classes), jac=True, method="L-BFGS-B", bounds=bounds).x
    return best[1 : 1 + classes], best[1 + classes :] / np.exp(best[0])


def _soft_counts(scores: Array, signed_weights: Array) -> tuple[Array, Array, Array]:
    """Candidate thresholds, and the weights of the positives and of the negatives above each.

    Each score is blurred, so that the best threshold does not hang on one sample, and lies well inside any gap.
    """
    is_positive = signed_weights > 0
    residuals = scores - np.where(is_positive, scores[is_positive].mean(), scores[~is_positive].mean())
    blur = max(0.3 * residuals.std(), 0.02 * np.ptp(scores), 1e-9)
    thresholds = np.linspace(scores.min(), scores.max(), 200)
    sides = np.array([signed_weights.clip(min=0), (-signed_weights).clip(min=0)])
    hits, false_alarms = np.array([sides @ expit((scores - threshold) / blur) for threshold in thresholds]).T
    return thresholds, hits, false_alarms


def _beyond(scores: Array) -> float:
    """The threshold for a class with no held-out example: just past the other samples' scores, unless 0 is nearer."""
    return min(0.0, float(scores.max())) if len(scores) else 0.0


def _two_class_threshold(scores: Array, task: ClassTask) -> float:
    """The one that makes the weighted share of right decisions greatest."""
    signed_weights = task.costs(None)[:, 0]
    if not (signed_weights > 0).any():
        return _beyond(scores)
    if not (signed_weights < 0).any():
        return -_beyond(-scores)
    thresholds, hits, false_alarms = _soft_counts(scores, signed_weights)
    return float(thresholds[np.argmax(hits - false_alarms)])


def concept_thresholds(scores: Array, task: Task, has_examples: Array, class_weight: ClassWeight) -> Array:
    """For each concept, the threshold with the best F1 score. It stays 0 if the scores are near chance."""
    chosen = np.zeros(task.n_problems)
    costs = task.costs(class_weight if isinstance(class_weight, dict) else None)
    for concept in np.flatnonzero(has_examples):
        judged = costs[:, concept] != 0
        own_scores, signed_weights = scores[judged, concept], costs[judged, concept].astype(float)
        present, absent = signed_weights.clip(min=0).sum(), -signed_weights.clip(max=0).sum()
        if not present:
            chosen[concept] = _beyond(own_scores)
        elif absent:
            thresholds, hits, false_alarms = _soft_counts(own_scores, signed_weights)
            best = np.argmax(hits / (present + hits + false_alarms))
            if hits[best] / present > 2 * false_alarms[best] / absent:
                chosen[concept] = thresholds[best]
    return chosen
