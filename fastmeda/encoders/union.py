"""Several encoding pipelines side by side, with their common steps run once."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, Self

import joblib
import numpy as np
from sklearn.base import clone

from fastmeda._core.checks import Array
from fastmeda._core.model_file import saved_as
from fastmeda._core.settings import configure
from fastmeda.descriptors.base import DescriptorStep, Extractor, refuse_single_image
from fastmeda.descriptors.sampling import Sample, sample_sets
from fastmeda.descriptors.sequence import as_sequence
from fastmeda.encoders.base import Encoder, SignatureStep

_INPUT = -1


def is_chain(steps: Sequence[Any]) -> bool:
    """Whether the steps are descriptor steps followed by one encoder."""
    return bool(steps) and isinstance(steps[-1], Encoder) and all(isinstance(s, DescriptorStep) for s in steps[:-1])


@saved_as("encoder-union")
class EncoderUnion(SignatureStep):
    """Concatenates the signatures of several chains, each a list of descriptor steps that ends in an encoder.

    Chains that start with equal steps share them, and equal chains share their columns.
    `columns_[i]` is the (start, stop) of chain i.
    """

    def __init__(self, chains: Sequence[Sequence[Any]], *, n_jobs: int | None = None) -> None:
        self.chains = chains
        self.n_jobs = n_jobs

    @classmethod
    def of_fitted(cls, chain: Sequence[Any]) -> "EncoderUnion":
        union = cls([[clone(step) for step in chain]])
        union.steps_, union.parents_ = list(chain), list(range(_INPUT, len(chain) - 1))
        union.columns_, union.n_features_out_ = [(0, chain[-1].n_features_out_)], chain[-1].n_features_out_
        return union

    def fit(self, X: Any, y: Any = None) -> Self:
        if not self.chains or not all(map(is_chain, self.chains)):
            raise ValueError("each chain must be a list of descriptor steps that ends in an encoder")
        self.check_items(X)
        steps: list[Any] = []
        parents: list[int] = []
        known: dict[tuple[int, str], int] = {}
        outputs: dict[int, Any] = {_INPUT: as_sequence(X)}  # whole and lazy until a step needs a sample
        leaves = []
        for chain in self.chains:
            node = _INPUT
            for step in map(clone, chain):
                parent, node = node, known.setdefault((node, joblib.hash(step)), len(steps))
                if node < len(steps):
                    continue
                if not isinstance(step, Extractor) and not isinstance(outputs[parent], Sample):
                    outputs[parent] = sample_sets(outputs[parent], getattr(step, "random_state", 0), self.n_jobs)
                    if not any(map(len, outputs[parent])):
                        raise ValueError("the training images give 0 descriptors: they are too small, or blank")
                steps.append(step.fit(outputs[parent]))
                parents.append(parent)
                outputs[node] = None if isinstance(step, Encoder) else step.transform(outputs[parent])
            leaves.append(node)
        spans, length = {}, 0
        for node in sorted(set(leaves)):
            spans[node] = (length, length := length + steps[node].n_features_out_)
        self.steps_, self.parents_, self.columns_ = steps, parents, [spans[node] for node in leaves]
        self.n_features_out_ = length
        return self

    def check_items(self, X: Any) -> None:
        if isinstance(self.chains[0][0], Extractor):
            refuse_single_image(X)

    def transform(self, X: Any) -> Array:
        self.check_items(X)
        return super().transform(X)

    def _run_steps(self, item: Any, row: Array) -> Iterator[int]:
        outputs, start = {_INPUT: item}, 0
        for node, (step, parent) in enumerate(zip(self.steps_, self.parents_, strict=True)):
            if isinstance(step, Encoder):
                step.encode_into(outputs[parent], row[start : (start := start + step.n_features_out_)])
            else:
                outputs[node] = step.apply(outputs[parent])
            if parent not in self.parents_[node + 1 :]:
                del outputs[parent]  # so that its memory is reused while it is in cache
            yield node
        if start != len(row):
            raise ValueError("the encoder's steps do not fill its signature; the model is damaged")

    def encode_into(self, item: Any, row: Array) -> None:
        for _ in self._run_steps(item, row):
            pass

    def cost_shares(self, items: Sequence[Any]) -> Array:
        """The fraction of the time that each of `steps_` takes on these items."""
        seconds, row = np.zeros(len(self.steps_)), np.empty(self.n_features_out_, np.float32)
        with configure(threads=1):
            clock = time.perf_counter()
            for node in (node for item in items for node in self._run_steps(item, row)):
                before, clock = clock, time.perf_counter()
                seconds[node] += clock - before
        return seconds / seconds.sum()

    def nodes_of(self, chains: Sequence[int]) -> set[int]:
        """The indices in `steps_` of the steps that these chains run."""
        leaves = [node for node, step in enumerate(self.steps_) if isinstance(step, Encoder)]
        leaf_of_span = dict(zip(sorted(set(self.columns_)), leaves, strict=True))
        nodes = {leaf_of_span[self.columns_[chain]] for chain in chains}
        for node in reversed(range(len(self.steps_))):
            nodes |= {self.parents_[node]} if node in nodes else set()
        return nodes - {_INPUT}
