"""The lazy sequence of descriptor sets that lets a plain Pipeline stream."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastmeda._core.files import PathLike
from fastmeda._core.limits import batches
from fastmeda._core.parallel import map_indices, thread_count
from fastmeda.descriptors.packed import PackedDescriptors, write_packed
from fastmeda.descriptors.sets import Descriptors, as_descriptors

Stage = Callable[[Any], Descriptors]


class DescriptorSequence:
    """Descriptor sets that are computed when they are read. Slices and index arrays give lazy views."""

    def __init__(self, items: Any, stages: tuple[Stage, ...] = (), rows: Any = None) -> None:
        self._items, self._stages = items, stages
        self._rows = range(len(items)) if rows is None else rows

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and key[1:] == (...,):  # as scikit-learn's splitters ask
            key = key[0]
        if isinstance(key, int | np.integer):
            item = self._items[self._rows[key]]
            for stage in self._stages:
                item = stage(item)
            return item
        rows = self._rows[key] if isinstance(key, slice) else np.asarray(self._rows, np.intp)[key]
        return DescriptorSequence(self._items, self._stages, rows)

    def __reduce__(self) -> tuple[Any, ...]:
        """A view travels with its own items only."""
        return DescriptorSequence, ([self._items[row] for row in self._rows], self._stages)

    def __repr__(self) -> str:
        return f"<DescriptorSequence of {len(self)} sets>"

    def then(self, stage: Stage) -> "DescriptorSequence":
        return DescriptorSequence(self._items, (*self._stages, stage), self._rows)

    def cache(self, folder: PathLike) -> "DescriptorSequence":
        """Compute every set once, into a new folder, and return the same sequence read from there."""
        sets = self.then(as_descriptors)
        views = (sets[batch] for batch in batches(len(self), 0, 8 * thread_count()))
        write_packed(folder, (found for view in views for found in map_indices(view.__getitem__, len(view))))
        return DescriptorSequence(PackedDescriptors.open(folder))


def as_sequence(X: Any) -> DescriptorSequence:
    """Any collection of images or descriptor sets, without loading or copying one."""
    if isinstance(X, list):
        return DescriptorSequence(X.copy())
    if isinstance(X, DescriptorSequence):
        return X
    if isinstance(X, str | os.PathLike | Descriptors) or (isinstance(X, np.ndarray) and X.ndim == 2):
        raise ValueError("X must be a sequence of images or descriptor sets; wrap a single one in a list")
    return DescriptorSequence(X if isinstance(X, np.ndarray | PackedDescriptors) else list(X))
