"""The sample of descriptors that projections and vocabularies are fitted on."""

import numpy as np

from fastmeda._core.checks import draw_seed, finite_range
from fastmeda._core.parallel import map_indices
from fastmeda._core.types import Array, Seed
from fastmeda.descriptors.sequence import Items, as_sequence
from fastmeda.descriptors.sets import Descriptors, as_descriptors

SAMPLE_ROWS = 100_000
SAMPLE_VALUES = 2**25  # fewer rows of very wide descriptors
SAMPLE_IMAGES = 200  # or more, up to MOST_SAMPLE_IMAGES, when they have few descriptors each
MOST_SAMPLE_IMAGES = 5000


class Sample(list[Descriptors]):
    """Thinned sets. Sampling one again returns it, so several steps can be fitted on one extraction."""

    def stacked(self, least: int = 1, purpose: str = "fitting") -> Array:
        """All the descriptors as one array, of at least `least` rows."""
        values = np.concatenate([found.values for found in self])
        if len(values) < least:
            raise ValueError(
                f"{purpose} needs at least {least} descriptors, and X gives {len(values)}; "
                "give more images or larger ones, or ask for fewer components or words"
            )
        finite_range("X", values)
        return values

    def centre_and_spread(self) -> tuple[Array, float]:
        """The mean descriptor, and the root-mean-square distance from it (1 if all are alike)."""
        values = self.stacked()
        values = values[:: max(1, len(values) // 20_000)].astype(np.float64)
        return values.mean(axis=0), float(np.sqrt(values.var(axis=0).sum())) or 1.0


def sample_sets(X: Items, random_state: Seed, n_jobs: int | None) -> Sample:
    """Equal shares of random rows from randomly chosen sets. It depends on the seed alone, not on threads."""
    if isinstance(X, Sample):
        return X
    sets = as_sequence(X)
    if not len(sets):
        raise ValueError("X is empty")
    seed = draw_seed(random_state)
    chosen = np.random.default_rng(seed).permutation(len(sets))[:MOST_SAMPLE_IMAGES]
    first = as_descriptors(sets[chosen[0]])
    width = first.values.shape[1]
    wanted = min(SAMPLE_ROWS, SAMPLE_VALUES // width)
    share = -(-wanted // min(len(sets), SAMPLE_IMAGES))

    def thin(i: int) -> Descriptors:
        image = chosen[len(sample) + i]
        found = as_descriptors(sets[image], width, first.columns)
        if len(found) <= share:
            return found
        return found.take(np.sort(np.random.default_rng([seed, image]).choice(len(found), share, replace=False)))

    sample = Sample()
    while len(sample) < len(chosen) and sum(map(len, sample)) < 0.8 * wanted:
        sample += map_indices(thin, min(SAMPLE_IMAGES, len(chosen) - len(sample)), n_jobs)
    return sample
