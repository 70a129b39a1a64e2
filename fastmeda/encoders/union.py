"""Several chains of steps side by side, with their common steps run once. It is every model's encoder."""

import time
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator

from fastmeda._core.limits import spans
from fastmeda._core.settings import configure
from fastmeda._core.types import Array, Seed, Span
from fastmeda.descriptors.base import DescriptorStep, Extractor, require_images
from fastmeda.descriptors.sampling import Sample, sample_sets
from fastmeda.descriptors.sequence import DescriptorSequence, Items, as_sequence
from fastmeda.descriptors.sets import Item
from fastmeda.encoders.base import Encoder, SignatureStep
from fastmeda.encoders.recall import Extracted, Recall
from fastmeda.formats.state import State, fingerprint, saved_as

Chain: TypeAlias = Sequence[BaseEstimator]  # descriptor steps, then an encoder; any may be in a FrozenEstimator

_INPUT = -1  # the parent of a chain's first step


def thawed(step: BaseEstimator) -> BaseEstimator:
    return step.estimator if isinstance(step, FrozenEstimator) else step


def is_chain(steps: Chain) -> bool:
    plain = list(map(thawed, steps))
    return bool(plain) and isinstance(plain[-1], Encoder) and all(isinstance(s, DescriptorStep) for s in plain[:-1])


class _Tree(NamedTuple):
    """Chains merged where they start alike. A step comes after its parent."""

    steps: list[BaseEstimator]
    parents: list[int]
    leaves: list[int]  # each chain's encoder

    @classmethod
    def of(cls, chains: Sequence[Chain]) -> Self:
        tree = cls([], [], [])
        known: dict[tuple[int, str], int] = {}
        for chain in chains:
            node = _INPUT
            for step in chain:
                key = (node, fingerprint(step))
                if key not in known:
                    known[key] = len(tree.steps)
                    tree.steps.append(step)
                    tree.parents.append(node)
                node = known[key]
            tree.leaves.append(node)
        return tree


@saved_as("encoder-union")
class EncoderUnion(SignatureStep):
    """Concatenates the signatures of several chains, each a list of descriptor steps that ends in an encoder.

    Chains that start with equal steps share them, and equal chains share their columns. A step in scikit-learn's
    FrozenEstimator keeps its fit.

    `columns_[i]` is the (start, stop) of chain i. `identity_` names this fit, and is kept by files and stores.
    """

    def __init__(self, chains: Sequence[Chain], *, n_jobs: int | None = None) -> None:
        self.chains = chains
        self.n_jobs = n_jobs

    def saved_state(self) -> State:
        in_order = all(_INPUT <= parent < node for node, parent in enumerate(self.parents_))
        own_spans = self._spans().values()
        if not in_order or len(self.parents_) != len(self.steps_) or set(self.columns_) != set(own_spans):
            raise ValueError("the encoder's steps do not match its columns")
        if self.n_features_out_ != max(stop for _, stop in own_spans):
            raise ValueError("the encoder's steps do not fill its signature")
        return {"steps_": list, "parents_": list, "columns_": list, "n_features_out_": int, "identity_": str}

    @classmethod
    def of_fitted(cls, chains: Sequence[Chain]) -> Self:
        """A union of steps that are already fitted."""
        return cls(clone(chains))._keep(_Tree.of(chains))

    def fit(self, X: Items, y: object = None) -> Self:
        self.fit_and_recall(X)
        return self

    def fit_and_recall(self, X: Items) -> DescriptorSequence:
        """Fit, and return X for encoding, with what costly extractors have already made of the sampled images."""
        if not self.chains or not all(map(is_chain, self.chains)):
            raise ValueError("each chain must be a list of descriptor steps that ends in an encoder")
        self.check_items(X)
        tree = _Tree.of(clone(self.chains))
        recall = Recall(as_sequence(X))
        outputs: dict[int, Items] = {_INPUT: recall.images}  # whole and lazy until a step needs a sample
        for node, (step, parent) in enumerate(zip(tree.steps, tree.parents, strict=True)):
            if not isinstance(thawed(step), Extractor):
                outputs[parent] = self._sample(outputs[parent], step.random_state)
            step.fit(outputs[parent], None)
            if isinstance(thawed(step), Extractor) and step.is_costly:
                outputs[node] = recall.extractions(node, step.apply)
            elif node not in tree.leaves:
                outputs[node] = step.transform(outputs[parent])
            if parent not in tree.parents[node + 1 :]:
                del outputs[parent]
        self._keep(tree)
        return recall.items()

    def _sample(self, sets: Items, random_state: Seed) -> Sample:
        sample = sample_sets(sets, random_state, self.n_jobs)
        if not any(map(len, sample)):
            raise ValueError("the training images give 0 descriptors: they are too small, or blank")
        return sample

    def _keep(self, tree: _Tree) -> Self:
        self.steps_ = list(map(thawed, tree.steps))
        self.parents_ = tree.parents
        span_of = self._spans()
        self.columns_ = [span_of[leaf] for leaf in tree.leaves]
        self.n_features_out_ = max(stop for _, stop in self.columns_)
        self.identity_ = self._content()
        return self

    def _spans(self) -> dict[int, Span]:
        """The columns of each encoder, by its place in `steps_`."""
        encoders = {node: step for node, step in enumerate(self.steps_) if isinstance(step, Encoder)}
        return dict(zip(encoders, spans(step.n_features_out_ for step in encoders.values()), strict=True))

    def _content(self) -> str:
        # A network is known by the digest of its weights, wherever they are.
        return fingerprint([self.steps_, self.parents_], ignore=("n_jobs", "network", "location_"))

    def encodes_as(self, other: "EncoderUnion") -> bool:
        """Whether the two give the same signatures: they are one fit, or were fitted apart to the same values."""
        return self.identity_ == other.identity_ or self._content() == other._content()

    def path_of(self, chain: int) -> list[int]:
        """The places in `steps_` of a chain's steps."""
        path = [next(node for node, span in self._spans().items() if span == self.columns_[chain])]
        while self.parents_[path[0]] != _INPUT:
            path.insert(0, self.parents_[path[0]])
        return path

    def fitted_chains(self) -> list[Chain]:
        return [[self.steps_[node] for node in self.path_of(chain)] for chain in range(len(self.columns_))]

    def check_items(self, X: Items) -> None:
        if isinstance(thawed(self.chains[0][0]), Extractor):
            require_images(X)

    def signatures(self, X: Items) -> Array:
        self.check_items(X)
        return super().signatures(X)

    def _run_steps(self, item: Item | Extracted, row: Array) -> Iterator[int]:
        """Encode one item, pausing after each step."""
        image, known = item.take() if isinstance(item, Extracted) else (item, {})
        outputs = {_INPUT: image}
        start = 0
        for node, (step, parent) in enumerate(zip(self.steps_, self.parents_, strict=True)):
            if isinstance(step, Encoder):
                step.encode_into(outputs[parent], row[start : start + step.n_features_out_])
                start += step.n_features_out_
            else:
                outputs[node] = known[node] if node in known else step.apply(outputs[parent])
            if parent not in self.parents_[node + 1 :]:
                del outputs[parent]  # so that its memory is reused while it is in cache
            yield node

    def encode_into(self, item: Item, row: Array) -> None:
        for _ in self._run_steps(item, row):
            pass

    def cost_shares(self, items: Sequence[Item]) -> Array:
        """The fraction of the time that each of `steps_` takes on these items."""
        seconds = np.zeros(len(self.steps_))
        row = np.empty(self.n_features_out_, np.float32)
        with configure(threads=1):
            for item in items:
                start = time.perf_counter()
                for node in self._run_steps(item, row):
                    seconds[node] += time.perf_counter() - start
                    start = time.perf_counter()
        return seconds / seconds.sum()


def extractors(chains: Sequence[Chain]) -> list[Extractor]:
    return [step for chain in chains for step in map(thawed, chain) if isinstance(step, Extractor)]


def first_difference(old: Sequence[Chain], new: Sequence[Chain], ignore: Collection[str]) -> str | None:
    """How the first chains' steps or settings differ from the second's, in words; None if they do not."""
    old_steps, new_steps = ([thawed(step) for chain in chains for step in chain] for chains in (old, new))
    if list(map(type, old_steps)) != list(map(type, new_steps)):
        return ", ".join(dict.fromkeys(type(step).__name__ for step in old_steps))
    for old_step, new_step in zip(old_steps, new_steps, strict=True):
        for name, was in old_step.get_params().items():
            now = getattr(new_step, name)
            if name not in ignore and fingerprint(was) != fingerprint(now):
                return f"{type(old_step).__name__}.{name}={was!r} and not {now!r}"
    return None
