"""What encoders share: sampling, streaming, the pyramid and normalisation."""

import functools
from typing import Any, Self

import numpy as np

from fastmeda import _native
from fastmeda._core.checks import Array, finite_range
from fastmeda._core.limits import MOST_SIGNATURE_VALUES, require_memory
from fastmeda._core.parallel import map_indices
from fastmeda.descriptors.base import Step
from fastmeda.descriptors.sampling import Sample, sample_sets
from fastmeda.descriptors.sequence import DescriptorSequence, as_sequence
from fastmeda.descriptors.sets import as_descriptors
from fastmeda.encoders.pyramid import Pyramid, Tiles, make_pyramid


class SignatureStep(Step):
    """Gives one float32 row for each item."""

    _fitted_attribute = "n_features_out_"
    n_features_out_: int

    def encode_into(self, item: Any, row: Array) -> None:
        raise NotImplementedError

    def encode_rows(self, items: DescriptorSequence, rows: Array) -> Array:
        """Items are streamed on all cores, one in memory for each thread."""
        map_indices(lambda i: self.encode_into(items[i], rows[i]), len(items), self.n_jobs)
        return rows

    def transform(self, X: Any) -> Array:
        """Signatures (n, n_features_out_)."""
        self._require_fitted()
        items = as_sequence(X)
        shape = (len(items), self.n_features_out_)
        require_memory(4 * shape[0] * shape[1], "holding all the signatures", "write them to a FeatureStore")
        return self.encode_rows(items, np.empty(shape, np.float32))


class Encoder(SignatureStep):
    """An encoder gives `_learn`, which returns a cell's width, and `_encode`, which fills one image's cells."""

    pyramid: Any
    random_state: Any
    _kernel_refuses_nan = False

    def _learn(self, sample: Sample) -> int:
        raise NotImplementedError

    def _encode(self, values: Array, tiles: Tiles, cells: Array) -> None:
        raise NotImplementedError

    def _derived(self) -> set[str]:
        """The names of cached tables, which come from the parameters and the fit."""
        return {name for name in vars(self) if isinstance(getattr(type(self), name, 0), functools.cached_property)}

    def _forget(self) -> None:
        for name in self._derived():
            delattr(self, name)

    def __getstate__(self) -> dict[str, Any]:
        derived = self._derived()  # a copy of a table would lose its alignment
        return {name: value for name, value in super().__getstate__().items() if name not in derived}

    def set_params(self, **params: Any) -> Self:
        self._forget()
        return super().set_params(**params)

    @functools.cached_property
    def _pyramid(self) -> Pyramid:
        return make_pyramid(self.pyramid)

    def fit(self, X: Any, y: Any = None) -> Self:
        self._forget()
        n_cells = self._pyramid.n_cells
        sample = sample_sets(X, self.random_state, self.n_jobs)
        self._pyramid.tiles(sample[0])  # refuses sets without positions before the work
        self.__dict__.pop("n_features_out_", None)
        self.n_dims_ = sample[0].values.shape[1]
        length = n_cells * self._learn(sample)
        if length > MOST_SIGNATURE_VALUES:
            raise ValueError(
                f"a signature of {length:,} values is over the limit of {MOST_SIGNATURE_VALUES:,}; "
                "use DescriptorPCA or fewer cells"
            )
        self.n_features_out_ = length
        return self

    def encode_into(self, item: Any, row: Array) -> None:
        found = as_descriptors(item, self.n_dims_)
        if not self._kernel_refuses_nan:
            finite_range("X", found.values)
        self._encode(found.values, self._pyramid.tiles(found), row.reshape(self._pyramid.n_cells, -1))

    def _average(self, sums: Array, tiles: Tiles, cells: Array, normalize: bool) -> None:
        """Pool sums from tiles into cells, divided by the number of descriptors in each cell if asked."""
        cells[:] = self._pyramid.pool(sums)
        if normalize:
            cells /= np.maximum(self._pyramid.pool(tiles.starts[1:, None] - tiles.starts[:-1, None]), 1, dtype="f")


class VectorEncoder(Encoder):
    """An encoder for linear classifiers: an optional signed square root, then weighted L2 norms for the cells."""

    signed_root: bool
    normalize: bool
    level_weights: Any

    @functools.cached_property
    def _cell_norms(self) -> Array:
        return self._pyramid.cell_norms(self.level_weights)

    def fit(self, X: Any, y: Any = None) -> Self:
        make_pyramid(self.pyramid).cell_norms(self.level_weights)  # refuses wrong weights before the work
        return super().fit(X)

    def encode_into(self, item: Any, row: Array) -> None:
        super().encode_into(item, row)
        cells = row.reshape(self._pyramid.n_cells, -1)
        if self.normalize:
            self._normalize(cells, self.signed_root)
        finite_range("the signature of X, whose values are far beyond the training descriptors' range,", cells)

    def _normalize(self, cells: Array, signed_root: bool) -> None:
        _native.float32.normalize_blocks(cells, self._cell_norms, signed_root)
