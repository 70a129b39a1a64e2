"""Oracles for one binary problem, with y in {-1, 1}."""

from typing import Any

import numpy as np


def dual_objective(gram: Any, beta: Any) -> float:
    """sum alpha - beta' K beta / 2, for beta = y alpha."""
    return float(abs(beta).sum() - beta @ np.asarray(gram, float) @ beta / 2)


def svm_dual(gram: Any, y: Any, C: Any, tol: float = 1e-6) -> tuple[Any, float]:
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


def pegasos(X: Any, y: Any, alpha: float, n_epochs: int = 1) -> tuple[Any, float]:
    """Eq. 9 of the paper, sample by sample, in the order given."""
    w, b = np.zeros(X.shape[1]), 0.0
    for t, i in enumerate(list(range(len(X))) * n_epochs, 1):
        eta, x = 1 / (1 + alpha * t), np.asarray(X[i], float)
        violated = y[i] * (w @ x + b) < 1
        w = (1 - alpha * eta) * w + violated * eta * y[i] * x
        b += violated * eta * y[i]
    return w, b
