"""Feature stores from encoders, pipelines and models."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import BaseEstimator

from fastmeda._core.types import PathLike
from fastmeda.encoders.union import EncoderUnion
from fastmeda.io.datasets import Dataset
from fastmeda.io.manifest import ENCODER
from fastmeda.models.conversion import encoder_of
from fastmeda.models.model import Design, Model
from fastmeda.stores.store import FeatureStore, Origin
from fastmeda.stores.writer import update_store


def write_store(
    path: PathLike,
    encoder: BaseEstimator,
    paths: Sequence[PathLike],
    labels: ArrayLike | None = None,
    *,
    concepts: Sequence[str] | None = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    dtype: DTypeLike = "float32",
    skip_bad: bool = False,
    prune: bool = False,
) -> FeatureStore:
    """Encode image or .npy files into the folder `path`, or bring the store there up to date.

    encoder:  an encoder, a pipeline that ends in one, or a model. If unfitted, a copy is fitted on these files,
              and later calls keep that fit.
    groups, sample_weight: kept with the labels, for training on the store
    skip_bad: leave out unreadable files, logging each, instead of stopping at the first
    prune:    allow the store to lose its labels, groups or weights, or the rows of files that still exist

    Rows of unchanged files are kept, so a second call resumes an interrupted one or adds new files.
    """
    folder = Path(path)
    data = Dataset(
        [os.fspath(file) for file in paths],
        None if labels is None else np.asarray(labels),
        None if concepts is None else list(concepts),
        None if groups is None else np.asarray(groups),
        None if sample_weight is None else np.asarray(sample_weight),
    )
    return update_store(folder, _origin(encoder, folder), data, dtype=dtype, skip_bad=skip_bad, prune=prune)


def _origin(estimator: BaseEstimator, folder: Path) -> Origin:
    encoder = encoder_of(estimator)
    if not isinstance(estimator, Model):
        return Origin(encoder, None)
    if estimator.__sklearn_is_fitted__():
        return Origin(encoder, estimator.for_store(Design(list(encoder.chains), estimator.head_)))
    design = estimator.design_for(Origin.read(folder)) if (folder / ENCODER).exists() else estimator.design()
    return Origin(EncoderUnion(design.chains), estimator.for_store(design))
