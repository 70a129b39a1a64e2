"""A named kernel whose free parameters are chosen from training signatures, once."""

import math
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from fastmeda._core.checks import Array, check_choice, check_positive, working_dtype
from fastmeda._core.model_file import saved_as
from fastmeda.kernels.dot import centred_gram, squared_distances
from fastmeda.kernels.gram import HistogramPair
from fastmeda.kernels.histogram import additive_chi2_kernel, chi2_kernel, intersection_kernel
from fastmeda.kernels.multi_meda import check_form, check_n_bins, joint_log_distances, marginals, multi_meda_kernel

HISTOGRAM_KERNELS = ("multi_meda", "chi2", "additive_chi2", "intersection")
KERNELS = (*HISTOGRAM_KERNELS, "rbf", "linear", "precomputed")
_SAMPLE_ROWS = 300


def _inverse_mean(distances: Array) -> float:
    usable = distances[np.isfinite(distances) & ~np.eye(len(distances), dtype=bool)]
    return 1 / float(usable.mean(dtype=np.float64)) if usable.any() else 1.0


@saved_as("kernel")
class FittedKernel(BaseEstimator):
    def __init__(
        self,
        name: str,
        gamma: float | None = None,
        n_bins: Any = None,
        form: str = "product",
        interaction: float | None = None,
        order: int | None = None,
    ) -> None:
        self.name = name
        self.gamma = gamma
        self.n_bins = n_bins
        self.form = form
        self.interaction = interaction
        self.order = order

    def fit(self, X: Array) -> Self:
        """Parameters come from at most 300 evenly spaced rows."""
        check_choice("kernel", self.name, KERNELS)
        self.gamma_ = None if self.gamma is None else check_positive("gamma", self.gamma)
        self.interaction_ = self.interaction
        if self.name == "precomputed":
            return self
        rows = X[np.linspace(0, len(X) - 1, min(len(X), _SAMPLE_ROWS)).astype(int)]
        if self.name in ("linear", "rbf"):
            with np.errstate(invalid="ignore"):
                self.centre_ = rows.mean(axis=0, dtype=np.float64).astype(working_dtype(X))
        if self.name == "multi_meda":
            self._fit_multi_meda(rows)
        elif self.gamma_ is None and self.name == "chi2":
            self.gamma_ = _inverse_mean(-additive_chi2_kernel(rows))
        elif self.gamma_ is None and self.name == "rbf":
            self.gamma_ = _inverse_mean(squared_distances(rows, None, self.centre_))
        return self

    def _fit_multi_meda(self, rows: Array) -> None:
        if self.n_bins is None:
            raise ValueError("the Multi-MEDA kernel needs n_bins, the number of letters; or use MultiMEDAClassifier")
        check_form(self.form, self.gamma, self.interaction, self.order)
        pair = HistogramPair(rows, None)
        check_n_bins(pair, self.n_bins)
        if self.form == "product" and self.interaction is None and self.order is None:
            spread = (1 - (np.sqrt(marginals(rows, self.n_bins)).mean(axis=0) ** 2).sum(axis=1)).sum()
            self.interaction_ = 1 / max(1.0, float(spread))
        elif self.form == "log" and self.gamma is None:
            self.gamma_ = _inverse_mean(pair.gram("LOG_COSINE", None, None, n_bins=self.n_bins, factor=-2))
        elif self.form == "joint" and self.gamma is None:
            logs = joint_log_distances(rows, None, self.n_bins, None)
            self.gamma_ = math.exp(-min(np.median(logs[np.isfinite(logs)]), 700)) if np.isfinite(logs).any() else 1.0
        self._refuse_collapse(rows)

    def _refuse_collapse(self, rows: Array) -> None:
        distinct = np.unique(rows[:: 1 + len(rows) // 128], axis=0)
        gram = self(distinct)
        np.fill_diagonal(gram, 0)
        isolated = (gram.max(axis=1) < 1e-6).mean() > 0.9 and rows.shape[1] >= 8 * self.n_bins
        all_or_nothing = self.form == "joint" and ((gram > 1e-4) & (gram < 1 - 1e-4)).mean() < 0.15
        if len(distinct) >= 10 and (isolated or all_or_nothing):
            cause = "Eq. 7's products" if self.form == "joint" else "its products"
            raise ValueError(
                f"the Multi-MEDA Gram matrix has collapsed to zeros and ones: {cause} over "
                f"{rows.shape[1] // self.n_bins} marginals span too many orders of magnitude; "
                "use form='product' with the fitted interaction, or fewer dimensions"
            )

    def __call__(self, X: Array, Y: Array | None = None) -> Array:
        match self.name:
            case "multi_meda":
                params = {
                    "form": self.form,
                    "gamma": self.gamma_,
                    "interaction": self.interaction_,
                    "order": self.order,
                }
                return multi_meda_kernel(X, Y, n_bins=self.n_bins, **params)  # type: ignore[arg-type]
            case "chi2":
                return chi2_kernel(X, Y, self.gamma_ or 1.0)
            case "additive_chi2":
                return additive_chi2_kernel(X, Y)
            case "intersection":
                return intersection_kernel(X, Y)
            case "rbf":
                distances = squared_distances(X, Y, self.centre_)
                distances *= -(self.gamma_ or 1.0)
                return np.exp(distances, out=distances)
        # An SVM with a bias is the same on centred features.
        return centred_gram(X, self.centre_) if Y is None else (X - self.centre_) @ (Y - self.centre_).T
