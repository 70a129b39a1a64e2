"""Fitting extracts a sample of the images, and encoding then needs them all. This spares the sample a second pass."""

import collections
import dataclasses
import operator
from collections.abc import Callable
from typing import cast

import numpy as np

from fastmeda._core.limits import memory
from fastmeda.descriptors.sequence import DescriptorSequence
from fastmeda.descriptors.sets import Descriptors, Item, as_descriptors

_MOST_BYTES = 2**28


@dataclasses.dataclass
class Extracted:
    """An image, with the descriptors that some of a union's steps gave for it."""

    image: Item
    by_step: dict[int, Descriptors]

    def take(self) -> tuple[Item, dict[int, Descriptors]]:
        """Once, so that the memory is freed as the encoding goes on."""
        by_step, self.by_step = self.by_step, {}
        return self.image, by_step

    def __reduce__(self) -> tuple[Callable[..., Item], tuple[object, ...]]:
        """A worker is sent the image alone, which is far smaller."""
        return operator.getitem, (DescriptorSequence([self.image]), 0)


class Recall:
    def __init__(self, images: DescriptorSequence) -> None:
        self.images = images
        self._kept: dict[int, dict[int, Descriptors]] = collections.defaultdict(dict)  # by image, and then by step
        self._bytes = 0

    def extractions(self, step: int, extract: Callable[[Item], Descriptors]) -> DescriptorSequence:
        """The lazy descriptors of every image. Those that are read are kept, up to a bound on their size."""

        def remembered(number: Item) -> Descriptors:
            row = int(cast(int, number))
            if step in self._kept.get(row, ()):
                return self._kept[row][step]
            found = as_descriptors(extract(self.images[row]))
            if self._bytes + found.values.nbytes <= min(_MOST_BYTES, memory() / 8):
                self._bytes += found.values.nbytes
                self._kept[row][step] = found
            return found

        return DescriptorSequence(np.arange(len(self.images)), (remembered,))

    def items(self) -> DescriptorSequence:
        if not self._kept:
            return self.images
        wrapped = [
            Extracted(image, self._kept[row]) if row in self._kept else image for row, image in enumerate(self.images)
        ]
        return DescriptorSequence(cast(list[Item], wrapped))
