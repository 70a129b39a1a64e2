"""Many SVM problems on one Gram matrix."""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastmeda import _native
from fastmeda._core.checks import Array
from fastmeda._core.parallel import thread_count

_ENTRIES_PER_CALL = 4e8  # a fraction of a second, so that Ctrl-C is answered


class Solution(NamedTuple):
    beta: Array  # (problems, n): y alpha
    bias: Array  # (problems,)
    scores: Array  # (n, problems), also for samples of cost 0


def solve(gram: Array, costs: Array, tolerance: float) -> Solution:
    """costs (n, problems) holds y C for each sample, and 0 to leave it out. LIBSVM's problem and stopping rule."""
    bounds = np.ascontiguousarray(costs.T, np.float64)
    beta, signs, solved = np.zeros_like(bounds), np.sign(bounds), np.zeros(len(bounds), np.uint8)
    gradient, threads, n = signs.copy(), thread_count(), len(gram)
    steps_left = max(2_000_000, 100 * n)
    while steps_left > 0 and (unsolved := int((solved == 0).sum())):
        steps = int(min(steps_left, max(8, _ENTRIES_PER_CALL * min(threads, unsolved) / (unsolved * (n + 200)))))
        _native.float64.smo_steps(gram, bounds, beta, gradient, solved, tolerance, steps, min(threads, unsolved))
        steps_left -= steps
    if not solved.all():
        warnings.warn("the SVM stopped before converging; scale the features or lower C", ConvergenceWarning, 2)

    can_rise, can_fall = beta < np.maximum(bounds, 0), beta > np.minimum(bounds, 0)
    free = can_rise & can_fall
    low, high = gradient.max(1, where=can_rise, initial=-np.inf), gradient.min(1, where=can_fall, initial=np.inf)
    # A problem with one side only scores that side's sign; one with no samples scores -1.
    low = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high, -1))
    middle = (low + np.where(np.isfinite(high), high, low)) / 2
    bias = np.where(free.any(axis=1), gradient.sum(1, where=free) / free.sum(axis=1).clip(1), middle)
    return Solution(beta, bias, (signs - gradient).T + bias)


def out_of_fold_scores(gram: Array, costs: Array, folds: Array, tolerance: float) -> Array:
    """A fold is held out by a cost of 0, so the Gram matrix is never copied."""
    scores = np.empty(costs.shape)
    for fold in np.unique(folds):
        held = folds == fold
        scores[held] = solve(gram, costs * ~held[:, None], tolerance).scores[held]
    return scores
