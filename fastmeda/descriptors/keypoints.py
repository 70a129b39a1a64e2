"""Keypoints and their SIFT descriptors, through OpenCV."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastmeda import _native
from fastmeda._core.checks import check_choice, check_count
from fastmeda._core.types import Array
from fastmeda.descriptors.base import PixelExtractor, count_if_empty
from fastmeda.descriptors.sets import Descriptors, Item
from fastmeda.formats.state import saved_as

if TYPE_CHECKING:
    from cv2 import KeyPoint

_HARRIS_DIAMETER = 4.0  # SIFT's bins are 1.5 diameters wide: 6 pixels


class KeypointExtractor(PixelExtractor):
    detector: str
    max_keypoints: int | None

    def check_params(self) -> None:
        super().check_params()
        check_choice("detector", self.detector, ("dog", "harris"))
        if self.max_keypoints is not None:
            check_count("max_keypoints", self.max_keypoints)

    def _find(self, image: Item, describe: bool) -> tuple[Array, Sequence["KeyPoint"], Array | None]:
        """The uint8 image, its keypoints and, if asked for and there are any, their SIFT descriptors."""
        import cv2

        pixels, white = self._pixels(image, False, least_side=32, enlarged_side=96)
        if pixels.dtype != np.uint8:
            pixels = np.rint(pixels * (255 / white)).clip(0, 255).astype(np.uint8)
        if min(pixels.shape) < 8:
            return pixels, (), None
        sift = cv2.SIFT.create(self.max_keypoints or 0)
        if self.detector == "dog":
            keypoints, values = sift.detectAndCompute(pixels, None) if describe else (sift.detect(pixels), None)
        else:
            corners = cv2.goodFeaturesToTrack(pixels, self.max_keypoints or 0, 1e-3, 3, useHarrisDetector=True)
            places = [] if corners is None else corners.reshape(-1, 2).tolist()
            upright = [cv2.KeyPoint(x, y, _HARRIS_DIAMETER, 0) for x, y in places]
            keypoints, values = sift.compute(pixels, upright) if describe and upright else (upright, None)
        return pixels, keypoints, values


def keypoint_frames(keypoints: Sequence["KeyPoint"]) -> Array:
    """(m, 4): x, y, diameter, and the angle in degrees."""
    return np.array([(*point.pt, point.size, point.angle) for point in keypoints], np.float32).reshape(-1, 4)


def at_frames(values: Array, frames: Array, pixels: Array) -> Descriptors:
    return Descriptors(values, frames[:, :2].copy(), frames[:, 2].copy(), (pixels.shape[1], pixels.shape[0]))


@saved_as("keypoint-sift")
class KeypointSIFT(KeypointExtractor):
    """OpenCV's SIFT at keypoints, as uint8.

    detector:      "dog" (difference of Gaussians, with scale and orientation) or "harris" (upright, one scale)
    max_keypoints: keep the strongest; None keeps all
    root:          RootSIFT as float32 of unit norm
    max_side:      larger images are shrunk to this first; None keeps them
    stretch, page: as in DenseSIFT
    """

    def __init__(
        self,
        detector: str = "dog",
        *,
        max_keypoints: int | None = None,
        root: bool = False,
        max_side: int | None = 480,
        stretch: bool = True,
        page: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.detector = detector
        self.max_keypoints = max_keypoints
        self.root = root
        self.max_side = max_side
        self.stretch = stretch
        self.page = page
        self.n_jobs = n_jobs

    def offered_settings(self) -> set[str]:
        return super().offered_settings() - {"root"}  # recipes take the root in a later step

    def apply(self, item: Item) -> Descriptors:
        pixels, keypoints, values = self._find(item, describe=True)
        values = np.empty((0, 128), np.uint8) if values is None else values.astype(np.uint8)
        count_if_empty(item, values)
        if self.root:
            values = _native.float32.root_descriptors(values)
        return at_frames(values, keypoint_frames(keypoints), pixels)
