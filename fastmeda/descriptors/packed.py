"""Many images' descriptors in one array, in memory or on disk."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from fastmeda._core.checks import as_matrix
from fastmeda._core.files import atomic_file, npy_header
from fastmeda._core.types import Array, PathLike
from fastmeda.descriptors.sets import Descriptors


class PackedDescriptors:
    """Many sets in one array, such as a memory map: set i is values[offsets[i] : offsets[i + 1]], without a copy."""

    def __init__(
        self,
        values: Array,
        offsets: ArrayLike,
        xy: Array | None = None,
        scale: Array | None = None,
        image_sizes: Array | None = None,
        summaries: Array | None = None,
    ) -> None:
        self.all = Descriptors(as_matrix("values", values), xy, scale)
        self.offsets = np.asarray(offsets)
        self.image_sizes = image_sizes
        self.summaries = summaries
        steps = np.diff(self.offsets, prepend=0, append=len(values))
        if self.offsets.ndim != 1 or self.offsets.dtype.kind not in "iu" or (steps < 0).any():
            raise ValueError(f"offsets must be integers that never fall, from 0 to at most {len(values)}")

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Descriptors:
        index = range(len(self))[index]
        found = self.all.take(slice(self.offsets[index], self.offsets[index + 1]))
        size = None if self.image_sizes is None else tuple(map(int, self.image_sizes[index]))
        summary = None if self.summaries is None else self.summaries[index]
        return dataclasses.replace(found, image_size=size, summary=summary)  # type: ignore[arg-type]

    @classmethod
    def open(cls, folder: PathLike) -> "PackedDescriptors":
        """Map a folder that `DescriptorSequence.cache` wrote."""
        offsets = np.load(Path(folder, "offsets.npy"))
        parts = {file.stem: np.load(file, mmap_mode="r") for name in _PARTS if (file := Path(folder, name)).exists()}
        return cls(offsets=offsets, **parts)


_PARTS = ("values.npy", "xy.npy", "scale.npy", "image_sizes.npy", "summaries.npy")


def write_packed(folder: PathLike, sets: Iterable[Descriptors]) -> None:
    """The offsets are written last, so an unfinished folder does not open."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    if any(Path(folder).iterdir()):
        raise FileExistsError(f"{folder} is not empty; PackedDescriptors.open reads a cache that is already there")
    offsets, layouts = [0], dict[str, tuple[int, Array]]()
    for found in sets:
        size = None if found.image_size is None else [found.image_size]
        summary = None if found.summary is None else found.summary[None]
        for name, part in zip(_PARTS, (found.values, found.xy, found.scale, size, summary), strict=True):
            if len(offsets) > 1 and (part is not None) != (name in layouts):
                raise ValueError(f"either all the sets must have {Path(name).stem}, or none")
            if part is not None:
                rows, like = layouts.get(name, (0, np.asarray(part)[:0].copy()))
                block = np.asarray(part).astype(like.dtype, casting="safe", copy=False)
                with open(Path(folder, name), "ab") as file:
                    file.write(b"" if name in layouts else npy_header(like.shape, like.dtype))
                    file.write(np.concatenate([like, block]).tobytes())
                layouts[name] = rows + len(block), like
        offsets.append(offsets[-1] + len(found))
    for name, (rows, like) in layouts.items():
        with open(Path(folder, name), "r+b") as header:
            header.write(npy_header((rows, *like.shape[1:]), like.dtype))
    with atomic_file(Path(folder, "offsets.npy")) as index:
        np.save(index, np.array(offsets))
