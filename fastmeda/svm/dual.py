"""Many SVM problems on one Gram matrix."""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastmeda import _native
from fastmeda._core.parallel import thread_count
from fastmeda._core.types import Array
from fastmeda.tasks.base import NEVER_HELD_OUT, held_folds

_ENTRIES_PER_CALL = 4e8  # a fraction of a second, so that Ctrl-C is answered


class Solution(NamedTuple):
    beta: Array  # (problems, n): y alpha
    bias: Array  # (problems,)
    gradient: Array  # (problems, n): y - K beta, with y = 0 for samples of cost 0


def solve(gram: Array, costs: Array, tolerance: float) -> Solution:
    """costs (n, problems) holds y C for each sample, and 0 to leave it out. LIBSVM's problem and stopping rule."""
    bounds = np.ascontiguousarray(costs.T, np.float64)
    beta, gradient, solved = np.zeros(bounds.shape), np.sign(bounds), np.zeros(len(bounds), np.uint8)
    threads, n = thread_count(), len(gram)
    steps_left = max(2_000_000, 100 * n)
    while steps_left > 0 and (unsolved := int((solved == 0).sum())):
        steps = int(min(steps_left, max(8, _ENTRIES_PER_CALL * min(threads, unsolved) / (unsolved * (n + 200)))))
        _native.float64.smo_steps(gram, bounds, beta, gradient, solved, tolerance, steps, min(threads, unsolved))
        steps_left -= steps
    if not solved.all():
        warnings.warn("the SVM stopped before converging; scale the features or lower C", ConvergenceWarning, 2)

    free = (beta != 0) & (beta != bounds)
    counts = np.count_nonzero(free, axis=1)
    bias = np.einsum("ij,ij->i", gradient, free) / counts.clip(1)
    for problem in np.flatnonzero(counts == 0):
        bias[problem] = _middle_bias(gradient[problem], beta[problem], bounds[problem])
    return Solution(beta, bias, gradient)


def _middle_bias(gradient: Array, beta: Array, bounds: Array) -> float:
    """Without free support vectors, the middle of the optimal range. With no samples at all, -1."""
    rising, falling = gradient[beta < bounds.clip(min=0)], gradient[beta > bounds.clip(max=0)]
    ends = [end(side) for end, side in ((np.max, rising), (np.min, falling)) if len(side)]
    return float(np.mean(ends or [-1]))


def out_of_fold_scores(gram: Array, costs: Array, folds: Array, tolerance: float) -> Array:
    """A fold is held out by a cost of 0, so the Gram matrix is never copied."""
    scores = np.empty(costs.shape)
    for fold in held_folds(folds):
        held = folds == fold
        _, bias, gradient = solve(gram, costs * ~held[:, None], tolerance)
        scores[held] = bias - gradient[:, held].T
    return scores[folds != NEVER_HELD_OUT]
