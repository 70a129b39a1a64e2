"""Base classes of the steps between an image and its signature."""

import copy
import logging
from abc import ABCMeta, abstractmethod
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from PIL import Image
from sklearn.base import TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from fastmeda._core.parallel import map_indices, thread_count
from fastmeda._core.progress import Remark, remark_on
from fastmeda._core.settings import configure
from fastmeda._core.types import Array, Seed
from fastmeda.descriptors.mistaken import are_descriptor_sets
from fastmeda.descriptors.sampling import Sample
from fastmeda.descriptors.sequence import DescriptorSequence, Items, as_sequence
from fastmeda.descriptors.sets import Descriptors, Item
from fastmeda.formats.state import Estimator
from fastmeda.io.images import Picture, check_reading, load_pixels

_LEAST_SIDE = 8  # smaller images hold nothing worth enlarging
_EMPTY = Remark("gave no descriptors", "such images are too small or too flat to describe", logging.WARNING)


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


class DescriptorStep(Step, auto_wrap_output_keys=None):  # type: ignore[call-arg]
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

    # Sets are never tables. These let a pipeline that ends in an encoder give a data frame all the same.

    def fit_transform(self, X: Items, y: object = None) -> DescriptorSequence | Sample:
        return self.fit(X, y).transform(X)

    def set_output(self, *, transform: str | None = None) -> Self:
        return self

    def get_feature_names_out(self, input_features: object = None) -> None:
        return None


def require_images(X: Items) -> None:
    """Refuse what would pass for images: one colour image, as a stack three pixels wide, or descriptor sets."""
    if isinstance(X, Image.Image) or (isinstance(X, np.ndarray) and X.ndim == 3 and X.shape[2] <= 4):
        raise ValueError("X must be a sequence of images; wrap a single one in a list")
    can_be_read_twice = isinstance(X, list | tuple | np.ndarray | DescriptorSequence)
    if can_be_read_twice and are_descriptor_sets(as_sequence(X).some_inputs(8)):
        raise ValueError(
            'X holds descriptor sets, and this model takes images; make the method with descriptors="given", '
            "or leave the extractor out of the pipeline. If these arrays are images, give them shape (height, width, 1)"
        )


class Extractor(DescriptorStep, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """The base class of steps that take images: paths, Pillow images or arrays.

    A subclass keeps its parameters in `__init__`, as scikit-learn asks, and defines `apply(image)`, which returns
    that image's `Descriptors`. `read_image` gives the pixels of any kind of image.
    """

    is_costly: ClassVar[bool] = False  # if so, the images that fitting samples are not extracted a second time

    def transform(self, X: Items) -> DescriptorSequence | Sample:
        require_images(X)
        return super().transform(X)

    def own_files(self) -> list[Path]:
        """The files that it reads besides the images, which a command must not overwrite."""
        return []

    def check_own_files(self) -> None:
        """Raise an error unless those files are what it was fitted with."""

    def extract(self, image: Picture) -> Descriptors:
        """The descriptors of one image."""
        self._require_fitted()
        self.check_params()
        with configure(threads=thread_count(self.n_jobs)):
            return self.apply(image)


class PixelExtractor(Extractor):
    """An extractor whose parameters say how its images are read."""

    max_side: int | None
    stretch: bool
    page: int | None

    def check_params(self) -> None:
        check_reading(self.stretch, self.page)

    def _pixels(self, image: Item, color: bool, least_side: int = 0, enlarged_side: int = 0) -> tuple[Array, float]:
        """Pixels and their white. With `stretch`, a shorter side under `least_side` becomes `enlarged_side`."""
        pixels, white = load_pixels(image, color, self.max_side, stretch=self.stretch, page=self.page)
        shorter, longer = sorted(pixels.shape[:2])
        factor = min(enlarged_side / shorter, (self.max_side or np.inf) / longer)
        if self.stretch and _LEAST_SIDE <= shorter < least_side and factor > 1:
            import cv2

            pixels = cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC).clip(0, white)
        return pixels, white


def count_if_empty(image: Item, values: Array) -> None:
    """Have the job report an image that gave no descriptors, or only zeros."""
    if not len(values) or not (values[len(values) // 2].any() or values.any()):
        remark_on(image, _EMPTY)
