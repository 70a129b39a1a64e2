"""What encoders share: sampling, streaming, the pyramid and normalisation."""

import functools
from abc import abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np

from fastmeda import _native
from fastmeda._core.checks import finite_range
from fastmeda._core.limits import MOST_SIGNATURE_VALUES, require_memory
from fastmeda._core.parallel import map_indices
from fastmeda._core.types import Array
from fastmeda.descriptors.base import Step
from fastmeda.descriptors.columns import NamedColumns
from fastmeda.descriptors.sampling import Sample, sample_sets
from fastmeda.descriptors.sequence import DescriptorSequence, Items, as_sequence
from fastmeda.descriptors.sets import Item
from fastmeda.encoders.pyramid import Cells, Levels, Pyramid, make_pyramid
from fastmeda.formats.state import State


class SignatureStep(Step):
    """Gives one float32 row for each item."""

    n_features_out_: int

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_out_")

    @abstractmethod
    def encode_into(self, item: Item, row: Array) -> None:
        """Write one item's signature."""

    def encode_rows(self, items: DescriptorSequence, rows: Array) -> Array:
        """Items are streamed on all cores, one in memory for each thread."""
        map_indices(lambda i: self.encode_into(items[i], rows[i]), len(items), self.n_jobs)
        return rows

    def transform(self, X: Items) -> Array:
        """Signatures (n, n_features_out_)."""
        return self.signatures(X)

    def get_feature_names_out(self, input_features: object = None) -> Array:
        self._require_fitted()
        return np.array([f"{type(self).__name__.lower()}{i}" for i in range(self.n_features_out_)], object)

    def signatures(self, X: Items) -> Array:
        """The same as `transform`, but always an array, whatever `set_output` asks for."""
        self._require_fitted()
        items = as_sequence(X)
        shape = (len(items), self.n_features_out_)
        require_memory(4 * shape[0] * shape[1], "holding all the signatures", "write them to a FeatureStore")
        return self.encode_rows(items, np.empty(shape, np.float32))


class Encoder(SignatureStep, NamedColumns):
    """The base class of steps that turn a descriptor set into a signature of fixed length.

    A subclass keeps its parameters in `__init__`, as scikit-learn asks, and defines `learn`, `cell_width` and
    `encode`. If it has a `pyramid` parameter, it encodes each cell of that. `n_dims_` is the descriptors' width.
    """

    pyramid: Levels = (1,)

    @abstractmethod
    def learn(self, sample: Sample) -> None:
        """Set the fitted attributes from a sample of the training sets. `sample.stacked()` gives it as one array."""

    @abstractmethod
    def cell_width(self) -> int:
        """The number of values that `encode` writes for each cell, once `learn` has run."""

    @abstractmethod
    def encode(self, values: Array, cells: Cells, out: Array) -> None:
        """Fill `out` (cells, cell width), which starts as zeros, from one image's finite descriptors (m, n_dims_).

        `cells.rows()` gives each cell's row numbers in `values`, and a cell may be empty. It is called from several
        threads at once, so it must not change the encoder.
        """

    def saved_state(self) -> State:
        if self.n_features_out_ != self._pyramid.n_cells * self.cell_width():
            raise ValueError(f"the fit of {type(self).__name__} does not give {self.n_features_out_} values")
        return super().saved_state() | {"n_dims_": int, "n_features_out_": int}

    def _derived(self) -> set[str]:
        """The names of cached tables, which come from the parameters and the fit."""
        return {name for name in vars(self) if isinstance(getattr(type(self), name, 0), functools.cached_property)}

    def _forget_derived(self) -> None:
        for name in self._derived():
            delattr(self, name)

    def __getstate__(self) -> dict[str, object]:
        derived = self._derived()  # native tables cannot be copied
        return {name: value for name, value in super().__getstate__().items() if name not in derived}

    def set_params(self, **params: object) -> Self:
        self._forget_derived()
        return super().set_params(**params)

    @functools.cached_property
    def _pyramid(self) -> Pyramid:
        return make_pyramid(self.pyramid)

    def fit(self, X: Items, y: object = None) -> Self:
        self._forget_derived()
        n_cells = self._pyramid.n_cells
        sample = sample_sets(X, self.random_state, self.n_jobs)
        self._pyramid.cells(sample[0])  # refuses sets without positions before the work
        self._start_fit(sample)
        self.n_dims_ = sample[0].values.shape[1]
        self.learn(sample)
        length = int(n_cells * self.cell_width())
        if length > MOST_SIGNATURE_VALUES:
            raise ValueError(
                f"a signature of {length:,} values is over the limit of {MOST_SIGNATURE_VALUES:,}; "
                "use DescriptorPCA or fewer cells"
            )
        self.n_features_out_ = length
        return self

    def encode_into(self, item: Item, row: Array) -> None:
        found = self._read(item, self.n_dims_)
        finite_range("X", found.values)
        row.fill(0)
        self.encode(found.values, self._pyramid.cells(found), row.reshape(self._pyramid.n_cells, -1))


class VectorEncoder(Encoder):
    """An encoder for linear classifiers: an optional signed square root, then weighted L2 norms for the cells."""

    signed_root: bool
    normalize: bool
    level_weights: Sequence[float] | None

    @functools.cached_property
    def _cell_norms(self) -> Array:
        return self._pyramid.cell_norms(self.level_weights)

    def fit(self, X: Items, y: object = None) -> Self:
        make_pyramid(self.pyramid).cell_norms(self.level_weights)  # refuses wrong weights before the work
        return super().fit(X)

    def encode_into(self, item: Item, row: Array) -> None:
        super().encode_into(item, row)
        out = row.reshape(self._pyramid.n_cells, -1)
        if self.normalize:
            self._normalize(out, self.signed_root)
        finite_range("the signature of X, whose values are far beyond the training descriptors' range,", out)

    def _normalize(self, out: Array, signed_root: bool) -> None:
        _native.float32.normalize_blocks(out, self._cell_norms, signed_root)
