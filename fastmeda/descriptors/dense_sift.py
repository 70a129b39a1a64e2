"""Dense SIFT."""

import os
from collections.abc import Sequence

import numpy as np

from fastmeda import _native
from fastmeda._core.checks import check_positive
from fastmeda._core.parallel import thread_count
from fastmeda._core.progress import warn_once
from fastmeda.descriptors.base import Extractor
from fastmeda.descriptors.grid import check_grid, make_grid
from fastmeda.descriptors.sets import Descriptors, Item
from fastmeda.formats.state import saved_as
from fastmeda.io.images import load_pixels


@saved_as("dense-sift")
class DenseSIFT(Extractor):
    """SIFT on a regular grid at several scales, with the layout and values of VLFeat's vl_phow.

    step:               grid spacing in pixels
    sizes:              bin sizes in pixels; a patch spans 3 size + 1
    contrast_threshold: patches with less mean gradient (white is 1) become zero
    root:               RootSIFT as float32 of unit norm, instead of uint8
    max_side:           larger images are shrunk to this first; None keeps them
    """

    def __init__(
        self,
        step: int = 4,
        sizes: Sequence[int] = (4, 6, 8, 10),
        *,
        contrast_threshold: float = 0.005,
        root: bool = False,
        max_side: int | None = 480,
        n_jobs: int | None = None,
    ) -> None:
        self.step = step
        self.sizes = sizes
        self.contrast_threshold = contrast_threshold
        self.root = root
        self.max_side = max_side
        self.n_jobs = n_jobs

    def check_params(self) -> None:
        check_grid(self.step, self.sizes)
        check_positive("contrast_threshold", self.contrast_threshold, zero=True)

    def offered_settings(self) -> set[str]:
        return super().offered_settings() - {"root"}  # recipes take the root in a later step

    def apply(self, item: Item) -> Descriptors:
        pixels, white = load_pixels(item, False, self.max_side)
        height, width = pixels.shape
        grid = make_grid(width, height, *check_grid(self.step, self.sizes))
        if len(grid.levels):
            values = _native.float32.dense_sift(
                pixels, 1 / white, grid.levels, self.step, self.contrast_threshold, thread_count()
            )
        else:
            values = np.empty((0, 128), np.uint8)
            if isinstance(item, str | os.PathLike):
                warn_once(f"{item} is smaller than any patch ({width}x{height}), so its signature says nothing")
        if self.root:
            values = _native.float32.root_descriptors(values)
        return Descriptors(values, grid.xy, grid.scale, (width, height))
