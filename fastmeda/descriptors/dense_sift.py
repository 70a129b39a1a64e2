"""Dense SIFT."""

from collections.abc import Sequence

import numpy as np

from fastmeda import _native
from fastmeda._core.checks import check_positive
from fastmeda._core.parallel import thread_count
from fastmeda.descriptors.base import PixelExtractor, count_if_empty
from fastmeda.descriptors.grid import check_grid, make_grid, small_image_sides
from fastmeda.descriptors.sets import Descriptors, Item
from fastmeda.formats.state import saved_as


@saved_as("dense-sift")
class DenseSIFT(PixelExtractor):
    """SIFT on a regular grid at several scales, with the layout and values of VLFeat's vl_phow.

    step:               grid spacing in pixels
    sizes:              bin sizes in pixels; a patch spans 3 size + 1
    contrast_threshold: patches with less mean gradient (white is 1) become zero
    root:               RootSIFT as float32 of unit norm, instead of uint8
    max_side:           larger images are shrunk to this first; None keeps them
    stretch:            bring dim, deep or offset samples to the full range, and enlarge tiny images;
                        False takes them as they are, as vl_phow does
    page:               which page or channel of a file to read, from 0; None finds the one picture
    """

    def __init__(
        self,
        step: int = 4,
        sizes: Sequence[int] = (4, 6, 8, 10),
        *,
        contrast_threshold: float = 0.005,
        root: bool = False,
        max_side: int | None = 480,
        stretch: bool = True,
        page: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.step = step
        self.sizes = sizes
        self.contrast_threshold = contrast_threshold
        self.root = root
        self.max_side = max_side
        self.stretch = stretch
        self.page = page
        self.n_jobs = n_jobs

    def check_params(self) -> None:
        super().check_params()
        check_grid(self.step, self.sizes)
        check_positive("contrast_threshold", self.contrast_threshold, zero=True)

    def offered_settings(self) -> set[str]:
        return super().offered_settings() - {"root"}  # recipes take the root in a later step

    def apply(self, item: Item) -> Descriptors:
        step, sizes = check_grid(self.step, self.sizes)
        pixels, white = self._pixels(item, False, *small_image_sides(step, sizes))
        height, width = pixels.shape
        grid = make_grid(width, height, step, sizes)
        if len(grid.levels):
            values = _native.float32.dense_sift(
                pixels, 1 / white, grid.levels, self.step, self.contrast_threshold, thread_count()
            )
        else:
            values = np.empty((0, 128), np.uint8)
        count_if_empty(item, values)
        if self.root:
            values = _native.float32.root_descriptors(values)
        return Descriptors(values, grid.xy, grid.scale, (width, height))
