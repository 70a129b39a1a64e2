"""Oracles for one binary problem, with y in {-1, 1}."""

from collections.abc import Iterable, Sequence

import numpy as np


def dual_objective(gram: np.ndarray, beta: np.ndarray) -> float:
    """sum alpha - beta' K beta / 2, for beta = y alpha."""
    return float(abs(beta).sum() - beta @ np.asarray(gram, float) @ beta / 2)


def svm_dual(gram: np.ndarray, y: np.ndarray, C: float | np.ndarray, tol: float = 1e-6) -> tuple[np.ndarray, float]:
    """beta and the bias, by steps along the most violating pair. C is a number or one for each sample."""
    gram, beta = np.asarray(gram, float), np.zeros(len(y))
    low, high = np.minimum(y * C, 0), np.maximum(y * C, 0)
    while True:
        gradient = y - gram @ beta
        i = np.where(beta < high - 1e-12, gradient, -np.inf).argmax()
        j = np.where(beta > low + 1e-12, gradient, np.inf).argmin()
        if gradient[i] - gradient[j] < tol:
            return beta, float(gradient[i] + gradient[j]) / 2
        newton = (gradient[i] - gradient[j]) / max(gram[i, i] + gram[j, j] - 2 * gram[i, j], 1e-12)
        step = min(newton, high[i] - beta[i], beta[j] - low[j])
        beta[i] += step
        beta[j] -= step


def pegasos(X: np.ndarray, y: np.ndarray, alpha: float, n_epochs: int = 1) -> tuple[np.ndarray, float]:
    """Eq. 9 of the paper, sample by sample, in the order given."""
    w, b = np.zeros(X.shape[1]), 0.0
    for t, i in enumerate(list(range(len(X))) * n_epochs, 1):
        eta, x = 1 / (1 + alpha * t), np.asarray(X[i], float)
        violated = y[i] * (w @ x + b) < 1
        w = (1 - alpha * eta) * w + violated * eta * y[i] * x
        b += violated * eta * y[i]
    return w, b


def averaged_pegasos(
    X: np.ndarray, y: np.ndarray, alpha: float, rounds: Iterable[Sequence[int]], costs: np.ndarray | None = None
) -> tuple[np.ndarray, float]:
    """The default rule. `rounds` lists the rows in the order of their steps; `costs` weighs each row's loss.

    It is Eq. 9 on features that are centred and scaled to a mean square norm of 1, with a bias that moves a hundred
    times more slowly. After a round of m steps, t in all, the average moves 4m / (t + 3m) of the way to the iterate,
    so that iterate t counts about as t^3. Returns the average, as weights and a bias on the raw features.
    """
    X = np.asarray(X, float)
    costs = np.ones(len(X)) if costs is None else costs
    centre = X.mean(axis=0)
    spread = np.sqrt(X.var(axis=0).sum()) or 1.0
    w, b = np.zeros(X.shape[1]), 0.0
    mean_w, mean_b = np.zeros(X.shape[1]), 0.0
    t = 0
    for rows in rounds:
        for i in rows:
            t += 1
            eta = 1 / (1 + alpha * t)
            x = (X[i] - centre) / spread
            violated = y[i] * (w @ x + b) < 1
            step = violated * eta * costs[i] * y[i]
            w = (1 - alpha * eta) * w + step * x
            b += 0.01 * step
        share = 4 * len(rows) / (t + 3 * len(rows))
        mean_w += share * (w - mean_w)
        mean_b += share * (b - mean_b)
    return mean_w / spread, float(mean_b - mean_w @ centre / spread)
