"""The lazy sequence of descriptor sets that lets a plain Pipeline stream."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias, overload

import numpy as np
from PIL import Image

from fastmeda._core.limits import batches
from fastmeda._core.parallel import map_indices, thread_count
from fastmeda._core.types import Array, PathLike, Rows
from fastmeda.descriptors.packed import PackedDescriptors, write_packed
from fastmeda.descriptors.sets import Descriptors, Item, as_descriptors

Stage: TypeAlias = Callable[[Item], Descriptors]


class DescriptorSequence:
    """Descriptor sets that are computed when they are read. Slices and index arrays give lazy views."""

    def __init__(
        self,
        items: Sequence[Item] | Array | PackedDescriptors,
        stages: tuple[Stage, ...] = (),
        rows: range | Array | None = None,
    ) -> None:
        self._items, self._stages = items, stages
        self._rows = range(len(items)) if rows is None else rows

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Item]:
        return (self[i] for i in range(len(self)))

    @overload
    def __getitem__(self, key: int) -> Item: ...

    @overload
    def __getitem__(self, key: Rows) -> "DescriptorSequence": ...

    def __getitem__(self, key: int | Rows) -> "Item | DescriptorSequence":
        if isinstance(key, tuple) and key[1:] == (...,):  # as scikit-learn's splitters ask
            key = key[0]
        if isinstance(key, int | np.integer):
            item = self._items[self._rows[key]]
            for stage in self._stages:
                item = stage(item)
            return item
        rows = self._rows[key] if isinstance(key, slice) else np.asarray(self._rows, np.intp)[key]
        return DescriptorSequence(self._items, self._stages, rows)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A view travels with its own items only, by paths that hold in a process that started elsewhere."""
        items = (self._items[row] for row in self._rows)
        portable = [os.path.abspath(item) if isinstance(item, str | os.PathLike) else item for item in items]
        return DescriptorSequence, (portable, self._stages)

    def __repr__(self) -> str:
        return f"<DescriptorSequence of {len(self)} sets>"

    def then(self, stage: Stage) -> "DescriptorSequence":
        return DescriptorSequence(self._items, (*self._stages, stage), self._rows)

    def _compute(self) -> list[Descriptors]:
        return map_indices(lambda i: as_descriptors(self[i]), len(self))

    @property
    def files(self) -> list[str] | None:
        """The items' paths, if they are all files and no step has been applied to them."""
        if self._stages:
            return None
        paths = list(itertools.takewhile(lambda item: isinstance(item, str | os.PathLike), self))
        return list(map(str, paths)) if len(paths) == len(self) else None

    def some_inputs(self, count: int) -> list[Item]:
        """Up to `count` evenly spread items, if no step has been applied to them."""
        return [] if self._stages else list(self[:: max(1, len(self) // count)][:count])

    def cache(self, folder: PathLike) -> "DescriptorSequence":
        """Compute every set once, into a new folder, and return the same sequence read from there."""
        views = (self[batch] for batch in batches(len(self), 0, 8 * thread_count()))
        write_packed(folder, (found for view in views for found in view._compute()))
        return DescriptorSequence(PackedDescriptors.open(folder))


Items: TypeAlias = Iterable[Item] | PackedDescriptors


def as_sequence(X: Items) -> DescriptorSequence:
    """Any collection of images or descriptor sets, without loading or copying one."""
    if isinstance(X, DescriptorSequence):
        return X
    if isinstance(X, str | os.PathLike | Descriptors | Image.Image) or (isinstance(X, np.ndarray) and X.ndim == 2):
        raise ValueError("X must be a sequence of images or descriptor sets; wrap a single one in a list")
    return DescriptorSequence(X if isinstance(X, np.ndarray | PackedDescriptors) else list(X))
