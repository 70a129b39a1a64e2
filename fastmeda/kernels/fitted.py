"""One class for each kernel. Free parameters are chosen from the training signatures, once."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np

from fastmeda._core.checks import as_real, check_choice, check_positive, finite_range, working_dtype
from fastmeda._core.types import Array
from fastmeda.formats.state import Estimator, State, saved_as
from fastmeda.kernels.dot import centred_gram, squared_distances
from fastmeda.kernels.gram import HistogramPair
from fastmeda.kernels.histogram import additive_chi2_kernel, chi2_kernel, intersection_kernel
from fastmeda.kernels.multi_meda import check_form, check_n_bins, joint_log_distances, marginals, multi_meda_kernel

_SAMPLE_ROWS = 300


class Kernel(Estimator, ABC):
    takes_histograms: ClassVar[bool] = False

    def fit(self, X: Array) -> Self:
        return self

    @abstractmethod
    def __call__(self, X: Array, Y: Array | None = None) -> Array:
        """The Gram matrix of X against Y, or against itself."""


def _sample(X: Array) -> Array:
    """Evenly spaced rows."""
    return X[np.linspace(0, len(X) - 1, min(len(X), _SAMPLE_ROWS)).astype(int)]


def _centre(X: Array) -> Array:
    with np.errstate(invalid="ignore"):  # infinities get an error of their own
        return _sample(X).mean(axis=0, dtype=np.float64).astype(working_dtype(X))


def _inverse_mean(distances: Array) -> float:
    usable = distances[np.isfinite(distances) & ~np.eye(len(distances), dtype=bool)]
    return 1 / float(usable.mean(dtype=np.float64)) if usable.any() else 1.0


@saved_as("linear-kernel")
class Linear(Kernel):
    """Dot products about a centre. An SVM with a bias is the same on centred features, and they round less."""

    def saved_state(self) -> State:
        return {"centre_": (None,)}

    def fit(self, X: Array) -> Self:
        self.centre_ = _centre(X)
        return self

    def __call__(self, X: Array, Y: Array | None = None) -> Array:
        return centred_gram(X, self.centre_) if Y is None else (X - self.centre_) @ (Y - self.centre_).T


@saved_as("rbf-kernel")
class RBF(Kernel):
    def __init__(self, gamma: float | None = None) -> None:
        self.gamma = gamma

    def saved_state(self) -> State:
        return {"centre_": (None,), "gamma_": float}

    def fit(self, X: Array) -> Self:
        self.centre_ = _centre(X)
        if self.gamma is None:
            self.gamma_ = _inverse_mean(squared_distances(_sample(X), None, self.centre_))
        else:
            self.gamma_ = check_positive("gamma", self.gamma)
        return self

    def __call__(self, X: Array, Y: Array | None = None) -> Array:
        distances = squared_distances(X, Y, self.centre_)
        distances *= -self.gamma_
        return np.exp(distances, out=distances)


@saved_as("chi2-kernel")
class Chi2(Kernel):
    takes_histograms = True

    def __init__(self, gamma: float | None = None) -> None:
        self.gamma = gamma

    def saved_state(self) -> State:
        return {"gamma_": float}

    def fit(self, X: Array) -> Self:
        if self.gamma is None:
            self.gamma_ = _inverse_mean(-additive_chi2_kernel(_sample(X)))
        else:
            self.gamma_ = check_positive("gamma", self.gamma)
        return self

    def __call__(self, X: Array, Y: Array | None = None) -> Array:
        return chi2_kernel(X, Y, self.gamma_)


@saved_as("additive-chi2-kernel")
class AdditiveChi2(Kernel):
    takes_histograms = True

    def __call__(self, X: Array, Y: Array | None = None) -> Array:
        return additive_chi2_kernel(X, Y)


@saved_as("intersection-kernel")
class Intersection(Kernel):
    takes_histograms = True

    def __call__(self, X: Array, Y: Array | None = None) -> Array:
        return intersection_kernel(X, Y)


@saved_as("precomputed-kernel")
class Precomputed(Kernel):
    """X is already a Gram matrix."""

    def __call__(self, X: Array, Y: Array | None = None) -> Array:
        gram = np.ascontiguousarray(as_real(X))
        finite_range("X", gram)
        if X.shape[0] != X.shape[1]:
            raise ValueError(f"a precomputed X must be a square matrix; its shape is {X.shape}")
        return gram


@saved_as("multi-meda-kernel")
class MultiMEDA(Kernel):
    takes_histograms = True

    def __init__(
        self,
        n_bins: int,
        form: str = "product",
        gamma: float | None = None,
        interaction: float | None = None,
        order: int | None = None,
    ) -> None:
        self.n_bins = n_bins
        self.form = form
        self.gamma = gamma
        self.interaction = interaction
        self.order = order

    def saved_state(self) -> State:
        return {"gamma_": int | float | None, "interaction_": int | float | None}

    def fit(self, X: Array) -> Self:
        if self.n_bins is None:
            raise ValueError("the Multi-MEDA kernel needs n_bins, the number of letters; or use MultiMEDAClassifier")
        check_form(self.form, self.gamma, self.interaction, self.order)
        rows = _sample(X)
        pair = HistogramPair(rows, None)
        check_n_bins(pair, self.n_bins)
        self.gamma_ = self.gamma
        self.interaction_ = self.interaction
        if self.form == "product" and self.interaction is None and self.order is None:
            spread = (1 - (np.sqrt(marginals(rows, self.n_bins)).mean(axis=0) ** 2).sum(axis=1)).sum()
            self.interaction_ = 1 / max(1.0, float(spread))
        elif self.form == "log" and self.gamma is None:
            self.gamma_ = _inverse_mean(pair.gram("LOG_COSINE", None, None, n_bins=self.n_bins, factor=-2))
        elif self.form == "joint" and self.gamma is None:
            logs = joint_log_distances(rows, None, self.n_bins, None)
            self.gamma_ = math.exp(-min(np.median(logs[np.isfinite(logs)]), 700)) if np.isfinite(logs).any() else 1.0
        self._refuse_collapse(rows)
        return self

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
        return multi_meda_kernel(
            X, Y, n_bins=self.n_bins, form=self.form, gamma=self.gamma_, interaction=self.interaction_, order=self.order
        )


KERNELS: dict[str, type[Kernel]] = {
    "multi_meda": MultiMEDA,
    "chi2": Chi2,
    "additive_chi2": AdditiveChi2,
    "intersection": Intersection,
    "rbf": RBF,
    "linear": Linear,
    "precomputed": Precomputed,
}


def make_kernel(name: str, options: Mapping[str, object]) -> Kernel:
    """The named kernel, with those of the options that it takes."""
    name = str(name).replace("-", "_")  # the method is spelt multi-meda
    check_choice("kernel", name, KERNELS)
    return KERNELS[name](**{key: options[key] for key in KERNELS[name]._get_param_names()})
