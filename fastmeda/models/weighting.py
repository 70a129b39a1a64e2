"""Fusion weights and calibration, from out-of-fold scores (members, n, problems)."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from scipy.optimize import minimize

from fastmeda._core.checks import check_choice, check_positive
from fastmeda._core.types import Array
from fastmeda.tasks.base import Task

FusionWeights: TypeAlias = str | Sequence[float]

_PRIOR = 1.0  # a Gaussian prior, which decides when there are few samples or the scores separate them
_FIRM_PRIOR = 3.0  # toward weights that a recipe knows to be safe


def score_scales(scores: Array, task: Task) -> Array:
    """The spread of each problem's scores. Exclusive classes share one, which keeps the ranking of them."""
    if not len(scores):  # nothing could be held out
        return np.ones(task.n_problems)
    pooled = scores if task.multilabel else scores.reshape(-1, 1)
    # The floor keeps a member that learnt nothing but a constant from being blown up.
    spread = np.maximum(pooled.std(axis=0), 0.1 * abs(pooled.mean(axis=0)))
    return np.broadcast_to(np.where(spread > 1e-9, spread, 1), task.n_problems)


def fit_logits(
    scores: Array, task: Task, start: Array, shared: bool, least: float = 0, pull: float = _PRIOR
) -> tuple[Array, Array]:
    """Weights (members, problems) of at least `least`, and offsets (problems,), of greatest likelihood near `start`."""
    members, _, problems = scores.shape
    exclusive = not task.multilabel and problems > 1
    shape = (members, 1 if shared else problems)

    def unpack(vector: Array) -> tuple[Array, Array]:
        # Exclusive classes get no offsets, so that calibration never changes which one wins.
        return vector[:-problems].reshape(shape), vector[-problems:] * (not exclusive)

    def objective(vector: Array) -> tuple[float, Array]:
        weights, offsets = unpack(vector)
        logits = np.einsum("mnp,mp->np", scores, np.broadcast_to(weights, (members, problems))) + offsets
        loss, slopes = task.log_loss(logits)
        by_weight, drift = np.einsum("mnp,np->mp", scores, slopes), weights - start
        by_weight = (by_weight.sum(axis=1, keepdims=True) if shared else by_weight) + pull * drift
        loss += pull / 2 * (drift**2).sum() + 0.05 * (offsets**2).sum()
        return loss, np.append(by_weight, slopes.sum(axis=0) * (not exclusive) + 0.1 * offsets)

    first = np.append(np.broadcast_to(start, shape), np.zeros(problems))
    bounds = [(least, np.inf)] * (len(first) - problems) + [(-np.inf, np.inf)] * problems
    weights, offsets = unpack(minimize(objective, first, jac=True, method="L-BFGS-B", bounds=bounds).x)
    return np.broadcast_to(weights, (members, problems)).copy(), offsets


def calibration(scores: Array, task: Task) -> tuple[Array, Array]:
    """A slope and an offset for each problem, which turn scores (n, problems) into log-odds."""
    scales = score_scales(scores, task)
    (slopes,), offsets = fit_logits((scores / scales)[None], task, np.ones((1, 1)), not task.multilabel, 1e-3)
    return slopes / scales, offsets


def check_fusion_weights(choice: FusionWeights, members: int) -> None:
    if isinstance(choice, str):
        check_choice("weights", choice, ("overall", "per_concept", "select", "equal"))
    elif np.shape(choice) != (members,) or not sum(check_positive("weights", each, zero=True) for each in choice):
        raise ValueError(f"weights must be {members} numbers, not all zero")


def fusion_weights(scores: Array, task: Task, choice: FusionWeights, prior: Sequence[float] | None) -> Array:
    """(members, problems), non-negative, each column summing to 1."""
    members, _, problems = scores.shape
    if not isinstance(choice, str):
        weights = np.repeat(np.array(choice, float)[:, None], problems, axis=1)
    elif choice == "equal" or members == 1:
        weights = np.ones((members, problems))
    elif choice == "select":
        weights = np.eye(members)[:, np.argmax([task.quality(each) for each in scores], axis=0)]
    else:
        start = np.full(members, 2 / members) if prior is None else np.array(prior, float)
        weights, _ = fit_logits(
            scores, task, start[:, None], shared=True, pull=_PRIOR if prior is None else _FIRM_PRIOR
        )
        if choice == "per_concept":
            weights, _ = fit_logits(scores, task, weights, shared=False)
    weights[:, ~weights.any(axis=0)] = 1
    return weights / weights.sum(axis=0)
