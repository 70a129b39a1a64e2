"""Sources of descriptors, and what a recipe needs to know about each."""

import dataclasses
import functools
from collections.abc import Callable

from sklearn.base import BaseEstimator

from fastmeda.descriptors.base import Extractor
from fastmeda.descriptors.dense_sift import DenseSIFT
from fastmeda.descriptors.keypoints import KeypointSIFT
from fastmeda.descriptors.network_patches import NetworkPatches
from fastmeda.descriptors.pca_sift import PCASIFT
from fastmeda.descriptors.projection import DescriptorPCA
from fastmeda.descriptors.units import DescriptorScaler
from fastmeda.encoders.pyramid import Levels

LEARNT_WIDTH = 128  # of a network's descriptors after PCA


@dataclasses.dataclass(frozen=True)
class Source:
    """
    extractor:     makes the step that reads images; None if the user gives descriptor sets
    has_positions: a spatial pyramid can be used
    is_histogram:  the RootSIFT map suits the descriptors
    width:         the number of values in a descriptor, if it is known before the data is seen
    is_dense_sift: a recipe may choose the grid, and knows the descriptors' scale
    is_learnt:     they are a network's: few and wide, and each already knows its surroundings
    """

    extractor: Callable[[], Extractor] | None
    has_positions: bool = True
    is_histogram: bool = False
    width: int | None = None
    is_dense_sift: bool = False
    is_learnt: bool = False

    def steps(self, **grid: object) -> list[BaseEstimator]:
        """The steps that give the descriptors. `grid` holds parameters for dense SIFT, which other sources ignore."""
        if self.extractor is None:
            return [DescriptorScaler()]
        return [self.extractor().set_params(**grid) if self.is_dense_sift else self.extractor()]

    def projected(self, width: int, **grid: object) -> list[BaseEstimator]:
        """The same, decorrelated and at most `width` wide. A network's descriptors keep more."""
        width = max(width, LEARNT_WIDTH) if self.is_learnt else width
        if self.width is not None and self.width <= width:
            return self.steps(**grid)
        return [*self.steps(**grid), DescriptorPCA(width, root=self.is_histogram)]

    def pyramid(self, *levels: int | tuple[int, int]) -> Levels:
        return levels if self.has_positions and not self.is_learnt else (1,)


SOURCES = {
    "dense": Source(DenseSIFT, is_histogram=True, width=128, is_dense_sift=True),
    "dog": Source(KeypointSIFT, is_histogram=True, width=128),
    "harris": Source(functools.partial(KeypointSIFT, "harris"), is_histogram=True, width=128),
    "pca-sift": Source(PCASIFT, width=36),
    "network": Source(NetworkPatches, is_learnt=True),
    "given": Source(None, has_positions=False),
}
