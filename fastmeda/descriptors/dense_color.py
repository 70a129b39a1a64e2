"""Local colour statistics."""

from collections.abc import Sequence

import numpy as np

from fastmeda.descriptors.base import PixelExtractor, count_if_empty
from fastmeda.descriptors.grid import check_grid, make_grid, small_image_sides
from fastmeda.descriptors.sets import Descriptors, Item
from fastmeda.formats.state import saved_as
from fastmeda.io.images import to_float


@saved_as("dense-color")
class DenseColor(PixelExtractor):
    """The mean and standard deviation of R, G and B in each of 4x4 bins: 96 float32 values, on DenseSIFT's grid.

    The layout is (bin row, bin column, mean or deviation, channel), with white at 1.
    step, sizes, max_side, stretch and page are as in DenseSIFT.
    """

    def __init__(
        self,
        step: int = 4,
        sizes: Sequence[int] = (6,),
        *,
        max_side: int | None = 480,
        stretch: bool = True,
        page: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.step = step
        self.sizes = sizes
        self.max_side = max_side
        self.stretch = stretch
        self.page = page
        self.n_jobs = n_jobs

    def check_params(self) -> None:
        super().check_params()
        check_grid(self.step, self.sizes)

    def apply(self, item: Item) -> Descriptors:
        import cv2

        step, sizes = check_grid(self.step, self.sizes)
        pixels = to_float(*self._pixels(item, True, *small_image_sides(step, sizes)))
        height, width = pixels.shape[:2]
        grid = make_grid(width, height, step, sizes)
        values = np.empty((len(grid.xy), 96), np.float32)
        start = 0
        for size, pitch, offset, across, down in grid.levels.tolist():
            mean, square = (
                cv2.blur(power, (size, size), borderType=cv2.BORDER_REPLICATE)[offset::pitch, offset::pitch]
                for power in (pixels, pixels * pixels)
            )
            # Each bin is one opaque item, which NumPy gathers several times faster than six floats.
            bins = np.concatenate([mean, np.sqrt(np.maximum(square - mean * mean, 0))], axis=2).view("V24")[..., 0]
            hop, gap = self.step // pitch, size // pitch
            patches = np.lib.stride_tricks.sliding_window_view(bins, (3 * gap + 1,) * 2)[::hop, ::hop, ::gap, ::gap]
            values[start : start + across * down].view("V24").reshape(down, across, 4, 4)[...] = patches
            start += across * down
        count_if_empty(item, values)
        return Descriptors(values, grid.xy, grid.scale, (width, height))
