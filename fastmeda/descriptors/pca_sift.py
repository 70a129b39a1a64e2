"""PCA-SIFT (Ke and Sukthankar): gradient patches at keypoints, projected on a fitted eigenspace."""

from typing import Self

import numpy as np

from fastmeda._core.limits import batches
from fastmeda._core.types import Array, Seed
from fastmeda.descriptors.base import count_if_empty
from fastmeda.descriptors.keypoints import KeypointExtractor, at_frames, keypoint_frames
from fastmeda.descriptors.projection import DescriptorPCA
from fastmeda.descriptors.sequence import Items, as_sequence
from fastmeda.descriptors.sets import Descriptors, Item
from fastmeda.formats.state import State, saved_as

SIDE = 41
PATCH_DIAMETERS = 6.0  # the span of SIFT's four bins
_SAMPLES = np.stack([*np.meshgrid(*[np.linspace(-0.5, 0.5, SIDE)] * 2), np.ones((SIDE, SIDE))]).reshape(3, -1)


def gradient_patches(pixels: Array, frames: Array) -> Array:
    """(m, 2 * 39 * 39): x then y differences of each 41x41 patch, at its keypoint's scale and angle, of unit norm."""
    import cv2

    out = np.empty((len(frames), 2, SIDE - 2, SIDE - 2), np.float32)
    x, y, diameter, degrees = frames.T
    cos, sin = (PATCH_DIAMETERS * diameter * f(np.radians(degrees)) for f in (np.cos, np.sin))
    to_image = np.array([[cos, -sin, x], [sin, cos, y]]).transpose(0, 2, 1)  # (x or y, keypoint, 3)
    # A patch is read from the image blurred to the keypoint's sigma (half its diameter), in half octaves.
    levels = np.rint(2 * np.log2(diameter / 2)).clip(0).astype(int)
    image: Array = pixels.astype(np.float32)
    blur, pitch, samples = 0.5, 1, _SAMPLES.astype(np.float32)
    for level in range(levels.max(initial=-1) + 1):
        sigma = 2 ** (level / 2)
        image, blur = cv2.GaussianBlur(image, (0, 0), (sigma**2 - blur**2) ** 0.5 / pitch), sigma
        if sigma >= 4 * pitch:
            image, pitch = np.ascontiguousarray(image[::2, ::2]), 2 * pitch
        at_level = np.flatnonzero(levels == level)
        for batch in batches(len(at_level), 0, 32):
            rows = at_level[batch]
            map_x, map_y = to_image[:, rows] / pitch @ samples
            patches = cv2.remap(image, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            patches = patches.reshape(-1, SIDE, SIDE)
            out[rows, 0] = patches[:, 1:-1, 2:] - patches[:, 1:-1, :-2]
            out[rows, 1] = patches[:, 2:, 1:-1] - patches[:, :-2, 1:-1]
    flat = out.reshape(len(frames), 2 * (SIDE - 2) ** 2)
    flat *= 1 / np.maximum(np.sqrt(np.einsum("ij,ij->i", flat, flat)), 1e-6)[:, None]
    return flat


@saved_as("pca-sift")
class PCASIFT(KeypointExtractor):
    """PCA-SIFT descriptors as float32. `fit` learns the eigenspace from training images' patches.

    n_components is the descriptors' width. detector, max_keypoints, max_side, stretch and page are as in KeypointSIFT.
    """

    def __init__(
        self,
        n_components: int = 36,
        *,
        detector: str = "dog",
        max_keypoints: int | None = None,
        max_side: int | None = 480,
        stretch: bool = True,
        page: int | None = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.n_components = n_components
        self.detector = detector
        self.max_keypoints = max_keypoints
        self.max_side = max_side
        self.stretch = stretch
        self.page = page
        self.n_jobs = n_jobs
        self.random_state = random_state

    def saved_state(self) -> State:
        return {"projection_": DescriptorPCA}

    def _patches(self, image: Item) -> Descriptors:
        pixels, keypoints, _ = self._find(image, describe=False)
        frames = keypoint_frames(keypoints)
        count_if_empty(image, frames)
        return at_frames(gradient_patches(pixels, frames), frames, pixels)

    def fit(self, X: Items = (), y: object = None) -> Self:
        self.check_params()
        projection = DescriptorPCA(self.n_components, n_jobs=self.n_jobs, random_state=self.random_state)
        self.projection_ = projection.fit(as_sequence(X).then(self._patches))
        return self

    def apply(self, item: Item) -> Descriptors:
        return self.projection_.apply(self._patches(item))
