"""Base classes of the steps between an image and its signature."""

import copy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError

from fastmeda._core.parallel import map_indices
from fastmeda.descriptors.sampling import Sample
from fastmeda.descriptors.sequence import as_sequence
from fastmeda.descriptors.sets import Descriptors


class Step(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A transformer whose samples are images or descriptor sets."""

    n_jobs: int | None = None
    _fitted_attribute: str | None = None  # None: there is nothing to learn

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted_attribute is None or hasattr(self, self._fitted_attribute)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.requires_fit = self._fitted_attribute is not None
        return tags

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted; call fit first")


class DescriptorStep(Step):
    """Gives one descriptor set for each item, lazily."""

    def apply(self, item: Any) -> Descriptors:
        raise NotImplementedError

    def _check_params(self) -> None:
        pass

    def fit(self, X: Any = None, y: Any = None) -> Self:
        self._check_params()
        return self

    def transform(self, X: Any) -> Any:
        """A lazy `DescriptorSequence`. It holds a frozen copy of this step, so later changes do not reach it."""
        self._require_fitted()
        self._check_params()
        if isinstance(X, Sample):
            return Sample(map_indices(lambda i: self.apply(X[i]), len(X), self.n_jobs))
        return as_sequence(X).then(copy.deepcopy(self).apply)


def refuse_single_image(X: Any) -> None:
    """One colour image would otherwise pass for a stack of images three pixels wide."""
    if isinstance(X, np.ndarray) and X.ndim == 3 and X.shape[2] <= 4:
        raise ValueError("X must be a sequence of images; wrap a single one in a list")


class Extractor(DescriptorStep):
    """Takes images: paths, Pillow images or arrays."""

    def transform(self, X: Any) -> Any:
        refuse_single_image(X)
        return super().transform(X)

    def extract(self, image: Any) -> Descriptors:
        """The descriptors of one image."""
        self._require_fitted()
        self._check_params()
        return map_indices(lambda _: self.apply(image), 1, self.n_jobs)[0]
