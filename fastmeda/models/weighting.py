"""Fusion weights and calibration, from out-of-fold scores (members, n, problems)."""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from fastmeda._core.checks import Array
from fastmeda.svm.targets import Targets

_PRIOR = 1.0  # a Gaussian prior, which decides when there are few samples or the scores separate them


def _log_loss(logits: Array, signs: Array, exclusive: bool) -> tuple[float, Array]:
    """The summed loss and its gradient: softmax if the columns are exclusive classes, and otherwise logistic."""
    if exclusive:
        logs = log_softmax(logits, axis=1)
        return -logs[signs > 0].sum(), np.exp(logs) - (signs > 0)
    margins = signs * logits
    return np.logaddexp(0, -margins)[signs != 0].sum(), -signs * expit(-margins)


def fit_logits(scores: Array, targets: Targets, start: Array, shared: bool, least: float = 0) -> tuple[Array, Array]:
    """Weights (members, problems) of at least `least`, and offsets (problems,), of greatest likelihood near `start`."""
    members, _, problems = scores.shape
    exclusive = not targets.multilabel and problems > 1
    shape = (members, 1 if shared else problems)

    def unpack(vector: Array) -> tuple[Array, Array]:
        # Exclusive classes get no offsets, so that calibration never changes which one wins.
        return vector[:-problems].reshape(shape), vector[-problems:] * (not exclusive)

    def objective(vector: Array) -> tuple[float, Array]:
        weights, offsets = unpack(vector)
        logits = np.einsum("mnp,mp->np", scores, np.broadcast_to(weights, (members, problems))) + offsets
        loss, slopes = _log_loss(logits, targets.signs, exclusive)
        by_weight, drift = np.einsum("mnp,np->mp", scores, slopes), weights - start
        by_weight = (by_weight.sum(axis=1, keepdims=True) if shared else by_weight) + _PRIOR * drift
        loss += _PRIOR / 2 * (drift**2).sum() + 0.05 * (offsets**2).sum()
        return loss, np.append(by_weight, slopes.sum(axis=0) * (not exclusive) + 0.1 * offsets)

    first = np.append(np.broadcast_to(start, shape), np.zeros(problems))
    bounds: Any = [(least, None)] * (len(first) - problems) + [(None, None)] * problems
    weights, offsets = unpack(minimize(objective, first, jac=True, method="L-BFGS-B", bounds=bounds).x)
    return np.broadcast_to(weights, (members, problems)).copy(), offsets


def fusion_weights(scores: Array, targets: Targets, choice: Any) -> Array:
    """(members, problems), non-negative, each column summing to 1."""
    members, _, problems = scores.shape
    if not isinstance(choice, str):
        weights = np.repeat(np.array(choice, float)[:, None], problems, axis=1)
    elif choice == "equal" or members == 1:
        weights = np.ones((members, problems))
    elif choice == "select":
        weights = np.eye(members)[:, np.argmax([targets.quality(each) for each in scores], axis=0)]
    else:
        weights, _ = fit_logits(scores, targets, np.full((members, 1), 2 / members), shared=True)
        if choice == "per_concept":
            weights, _ = fit_logits(scores, targets, weights, shared=False)
    weights[:, ~weights.any(axis=0)] = 1
    return weights / weights.sum(axis=0)
