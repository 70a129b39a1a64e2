"""Base classes of the steps between an image and its signature."""

import copy
from abc import ABCMeta, abstractmethod
from typing import Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from fastmeda._core.parallel import map_indices, thread_count
from fastmeda._core.settings import configure
from fastmeda._core.types import Seed
from fastmeda.descriptors.sampling import Sample
from fastmeda.descriptors.sequence import DescriptorSequence, Items, as_sequence
from fastmeda.descriptors.sets import Descriptors, Item
from fastmeda.formats.state import Estimator
from fastmeda.io.images import Picture


class Step(TransformerMixin, Estimator, metaclass=ABCMeta, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A transformer whose samples are images or descriptor sets."""

    n_jobs: int | None = None
    random_state: Seed = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.requires_fit = self._learns()
        return tags

    def _learns(self) -> bool:
        """A step that keeps the plain `fit` can be used at once."""
        return type(self).fit is not DescriptorStep.fit

    def __sklearn_is_fitted__(self) -> bool:
        return not self._learns() or self._has_fit()

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted; call fit first")


class DescriptorStep(Step):
    """Gives one descriptor set for each item, lazily. A subclass that learns something also overrides `fit`."""

    @abstractmethod
    def apply(self, item: Item) -> Descriptors:
        """One item's descriptors. It is called from several threads at once, so it must not change the step."""

    def check_params(self) -> None:
        """Raise a ValueError for a parameter that is not usable. It is called before any work."""

    def fit(self, X: Items = (), y: object = None) -> Self:
        self.check_params()
        return self

    def transform(self, X: Items) -> DescriptorSequence | Sample:
        """A lazy `DescriptorSequence`. It holds a frozen copy of this step, so later changes do not reach it."""
        self._require_fitted()
        self.check_params()
        if isinstance(X, Sample):
            sample = X
            return Sample(map_indices(lambda i: self.apply(sample[i]), len(sample), self.n_jobs))
        return as_sequence(X).then(copy.deepcopy(self).apply)


def refuse_single_image(X: Items) -> None:
    """One colour image would otherwise pass for a stack of images three pixels wide."""
    if isinstance(X, np.ndarray) and X.ndim == 3 and X.shape[2] <= 4:
        raise ValueError("X must be a sequence of images; wrap a single one in a list")


class Extractor(DescriptorStep):
    """The base class of steps that take images: paths, Pillow images or arrays.

    A subclass keeps its parameters in `__init__`, as scikit-learn asks, and defines `apply(image)`, which returns
    that image's `Descriptors`. `read_image` gives the pixels of any kind of image.
    """

    def transform(self, X: Items) -> DescriptorSequence | Sample:
        refuse_single_image(X)
        return super().transform(X)

    def extract(self, image: Picture) -> Descriptors:
        """The descriptors of one image."""
        self._require_fitted()
        self.check_params()
        with configure(threads=thread_count(self.n_jobs)):
            return self.apply(image)
