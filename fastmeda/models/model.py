"""A model is an encoder and a head. The public models differ only in how they design the two."""

import dataclasses
import functools
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from fastmeda._core.cluster import run_tasks
from fastmeda._core.limits import batches
from fastmeda._core.parallel import library_threads, thread_count
from fastmeda._core.progress import with_progress
from fastmeda._core.types import Array
from fastmeda.descriptors.sequence import DescriptorSequence
from fastmeda.descriptors.sets import Item
from fastmeda.encoders.streaming import split_items
from fastmeda.encoders.union import Chain, EncoderUnion
from fastmeda.formats.state import State, saved_as
from fastmeda.io.datasets import Dataset
from fastmeda.models.heads import FusedHead, Head, Inputs
from fastmeda.models.training import training_signatures
from fastmeda.stores.store import FeatureStore, Origin
from fastmeda.svm.base import Classifier
from fastmeda.tasks.base import Task
from fastmeda.tasks.groups import copied_rows, joined
from fastmeda.tasks.labels import read_task


class Design(NamedTuple):
    """The chains of a model's encoder, and the head that reads their columns in that order."""

    chains: list[Chain]
    head: Head


class Model(Classifier):
    """X is a sequence of images or descriptor sets, a Dataset, or a feature store that the same encoder made.

    A fitted model has `encoder_`, an EncoderUnion (None if its classifiers take X as it is), and `head_`.
    """

    @abstractmethod
    def design(self) -> Design:
        """Unfitted steps that nothing else holds."""

    def design_for(self, origin: Origin) -> Design:
        """The design to use with a store that already exists."""
        return self.design()

    def for_store(self, design: Design) -> "Model":
        """The unfitted model that a store keeps, to train on it later."""
        return clone(self)

    def fit(
        self,
        X: object,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        concepts: ArrayLike | None = None,
    ) -> Self:
        """A Dataset or a store brings its own labels, groups and weights.

        groups:   samples that share a name here, such as shots of one part, are held out together
        concepts: the names of the columns of a multi-label y
        """
        self._forget_fit()
        task_of = functools.partial(read_task, y=y, concepts=concepts, groups=groups, sample_weight=sample_weight)
        with self._threads():
            if isinstance(X, FeatureStore):
                design = self.design_for(X.origin)
                if not design.chains:
                    return self.fit_head(design.head, None, Inputs(None, X), task_of(X))
                X.origin.require_chains(design.chains, X.path, ignore=("n_jobs", "random_state"))
                return self.fit_head(design.head, X.encoder, Inputs(X.checked_signatures()), task_of(X))
            design = self.design()
            items = self._items(X, bool(design.chains), reset=True)
            task = task_of(X if isinstance(X, Dataset) else items)
            if not design.chains:
                return self.fit_head(design.head, None, Inputs(None, items), task)
            encoder = EncoderUnion(design.chains)
            with training_signatures(encoder, items) as signatures:
                return self.fit_head(design.head, encoder, Inputs(signatures, items), task)

    def fit_head(
        self, head: Head, encoder: EncoderUnion | None, inputs: Inputs, task: Task, chains: slice = slice(None)
    ) -> Self:
        """Finish a fit on signatures that `encoder` made. If other models share it, `chains` are this one's."""
        if inputs.signatures is not None:  # copies of one image have one signature
            task = dataclasses.replace(task, groups=joined(task.groups, copied_rows(inputs.signatures)))
        head.fit(inputs, [] if encoder is None else encoder.columns_[chains], task)
        return self._keep(encoder, head, task)

    def _keep(self, encoder: EncoderUnion | None, head: Head, task: Task) -> Self:
        self.encoder_ = encoder
        self.head_ = head
        return self._keep_task(task)

    def saved_state(self) -> State:
        self.head_.check(self.task.n_problems, [] if self.encoder_ is None else self.encoder_.columns_)
        return super().saved_state() | {"encoder_": EncoderUnion | None, "head_": Head}

    def _items(self, X: object, has_encoder: bool, reset: bool) -> Sequence[Item]:
        """X as something with a length. A table that goes straight to classifiers is checked as scikit-learn does."""
        if isinstance(X, Dataset):
            X = X.paths
        elif isinstance(X, Iterator):
            X = list(X)
        is_list_of_items = isinstance(X, list | tuple) and len(X) and np.ndim(X[0]) != 1
        if has_encoder or is_list_of_items or isinstance(X, DescriptorSequence) or getattr(X, "ndim", 2) > 2:
            return cast(Sequence[Item], X)
        return validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)

    def score_inputs(self, inputs: Inputs) -> Array:
        # BLAS threads spin after a call, which would take cores from the encoding of the next batch.
        with library_threads(thread_count() if self.encoder_ is None else 1):
            return self.head_.scores(inputs)

    def score_batches(self, X: object) -> Iterator[Array]:
        """Scores (batch, problems) in order, so that any number of images takes the same memory."""
        encoder = self.encoder_
        if encoder is None:
            table = X if isinstance(X, FeatureStore) else self._items(X, False, reset=False)
            return iter([self.score_inputs(Inputs(None, table))])
        if isinstance(X, FeatureStore):
            if X.encoder_id != encoder.identity_ and not encoder.encodes_as(X.encoder):
                X.require_encoder(encoder.identity_)
            X.report_changed_files()
            blocks = (self.score_inputs(Inputs(X[rows])) for rows in batches(len(X), 4 * X.shape[1], 4096))
            return with_progress(blocks, len(X), "Predicting")
        items = self._items(X, True, reset=False)
        encoder.check_items(items)
        tasks = split_items(items, encoder.n_features_out_)
        return with_progress(run_tasks(_score_batch, self, tasks), len(items), "Predicting")

    def _scores(self, X: object) -> Array:
        return np.concatenate([np.empty((0, self.task.n_problems)), *self.score_batches(X)])

    def _gives_probabilities(self) -> bool:
        return (self.head_ if self.__sklearn_is_fitted__() else self.design().head).gives_probabilities()

    def class_scores(self, scores: Array) -> Array:
        """From (n, problems) to a column for each class: probabilities if the model is calibrated."""
        if self._gives_probabilities():
            return self.task.probabilities(self.head_.log_odds(scores))
        return self.task.per_class(scores)

    @available_if(_gives_probabilities)
    def predict_proba(self, X: object) -> Array:
        """(n, classes)"""
        with self._threads():
            return self.class_scores(self._scores(X))

    def _fusion(self) -> FusedHead:
        head = self.head_.unwrapped()
        if not isinstance(head, FusedHead):
            raise AttributeError("this model does not fuse classifiers")
        return head

    @property
    def weights_(self) -> Array:
        return self._fusion().weights_

    @property
    def scales_(self) -> Array:
        return self._fusion().scales_

    @property
    def member_quality_(self) -> Array:
        return self._fusion().member_quality_


def _score_batch(model: Model, items: DescriptorSequence) -> Array:
    assert model.encoder_ is not None
    return model.score_inputs(Inputs(model.encoder_.signatures(items), items))


@saved_as("explicit-model")
class ExplicitModel(Model):
    """A model whose parameters are its design."""

    def __init__(self, chains: Sequence[Chain], head: Head, *, n_jobs: int | None = None) -> None:
        self.chains = chains
        self.head = head
        self.n_jobs = n_jobs

    @classmethod
    def of_fitted(cls, encoder: EncoderUnion | None, head: Head, task: Task) -> Self:
        return cls([] if encoder is None else encoder.chains, clone(head))._keep(encoder, head, task)

    def design(self) -> Design:
        return Design(clone(list(self.chains)), clone(self.head))
