"""Local colour statistics."""

from collections.abc import Sequence

import numpy as np

from fastmeda.descriptors.base import Extractor
from fastmeda.descriptors.grid import check_grid, make_grid
from fastmeda.descriptors.sets import Descriptors, Item
from fastmeda.formats.state import saved_as
from fastmeda.io.images import load_pixels, to_float


@saved_as("dense-color")
class DenseColor(Extractor):
    """The mean and standard deviation of R, G and B in each of 4x4 bins: 96 float32 values, on DenseSIFT's grid.

    The layout is (bin row, bin column, mean or deviation, channel), with white at 1.
    step, sizes and max_side are as in DenseSIFT.
    """

    def __init__(
        self, step: int = 4, sizes: Sequence[int] = (6,), *, max_side: int | None = 480, n_jobs: int | None = None
    ) -> None:
        self.step = step
        self.sizes = sizes
        self.max_side = max_side
        self.n_jobs = n_jobs

    def check_params(self) -> None:
        check_grid(self.step, self.sizes)

    def apply(self, item: Item) -> Descriptors:
        import cv2

        pixels = to_float(*load_pixels(item, True, self.max_side))
        height, width = pixels.shape[:2]
        grid = make_grid(width, height, *check_grid(self.step, self.sizes))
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
        return Descriptors(values, grid.xy, grid.scale, (width, height))
