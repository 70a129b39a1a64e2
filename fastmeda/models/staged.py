"""Models in two stages: one union of encoders, then a classifier for each member on its own columns."""

from collections.abc import Collection, Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.validation import validate_data

from fastmeda._core.checks import Array
from fastmeda._core.cluster import run_tasks
from fastmeda._core.limits import batches
from fastmeda._core.model_file import fingerprint, saved_as
from fastmeda._core.parallel import library_threads, thread_count
from fastmeda._core.progress import with_progress
from fastmeda.descriptors.sequence import DescriptorSequence
from fastmeda.encoders.base import Encoder
from fastmeda.encoders.streaming import encode_all, split_items
from fastmeda.encoders.union import EncoderUnion, is_chain
from fastmeda.io.datasets import Dataset
from fastmeda.io.store import FeatureStore
from fastmeda.svm.base import Classifier, SignatureClassifier, read_targets
from fastmeda.svm.targets import Targets


def flat_steps(estimator: Any, fitted: bool = False) -> list[Any]:
    """The steps in nested pipelines and single-member models. With `fitted`, a model's own fitted copies."""
    if isinstance(estimator, Pipeline):
        inner = [step for _, step in estimator.steps if step not in (None, "passthrough")]
    elif not isinstance(estimator, StagedClassifier) or estimator._fuses:
        return [estimator]
    elif fitted and estimator.__sklearn_is_fitted__():
        inner = [*(estimator.encoder_.steps_ if estimator.encoder_ else ()), *estimator.classifiers_]
    else:
        inner = estimator._members()
    return [step for each in inner for step in flat_steps(each, fitted)]


def split_member(member: Any, fitted: bool = False) -> tuple[list[Any], Any]:
    """Its steps up to the encoder (none if it has no such chain), and the rest as one classifier."""
    steps = flat_steps(member, fitted)
    cut = next((i for i, step in enumerate(steps[:-1], 1) if isinstance(step, Encoder)), 0)
    cut = cut if is_chain(steps[:cut]) else 0
    return steps[:cut], steps[-1] if cut == len(steps) - 1 else make_pipeline(*steps[cut:])


def as_union(estimator: Any) -> EncoderUnion:
    """The encoding part of a model, pipeline or encoder; fitted if it was, and otherwise a fresh copy."""
    if isinstance(estimator, StagedClassifier):
        return getattr(estimator, "encoder_", None) or estimator.make_encoder()
    if isinstance(estimator, EncoderUnion):
        return estimator if estimator.__sklearn_is_fitted__() else clone(estimator)
    chain = split_member(estimator, fitted=True)[0] or flat_steps(estimator)
    if not is_chain(chain):
        raise TypeError(f"{type(estimator).__name__} is not an encoder, a pipeline that ends in one, or a model")
    fitted = all(step.__sklearn_is_fitted__() for step in chain)
    return EncoderUnion.of_fitted(chain) if fitted else EncoderUnion([[clone(step) for step in chain]])


def require_same_settings(stored: EncoderUnion, asked: EncoderUnion, folder: Any, ignore: Collection[str]) -> None:
    theirs, ours = ([step for chain in union.chains for step in chain] for union in (stored, asked))
    problem, advice = f"the store {folder} was made by another encoder", "use its method and settings, or another store"
    if list(map(type, theirs)) != list(map(type, ours)):
        raise ValueError(f"{problem} ({', '.join(dict.fromkeys(type(step).__name__ for step in theirs))}); {advice}")
    for old, new in zip(theirs, ours, strict=True):
        for name, was in old.get_params().items():
            if name not in ignore and fingerprint(was) != fingerprint(now := getattr(new, name)):
                raise ValueError(f"{problem}, with {type(old).__name__}.{name}={was!r} and not {now!r}; {advice}")


def member_scores(classifier: Any, X: Any) -> Array:
    """(n, problems) from any scikit-learn classifier."""
    if hasattr(classifier, "decision_function"):
        scores = np.asarray(classifier.decision_function(X))
        return scores.reshape(len(scores), -1)
    chances = classifier.predict_proba(X)
    if isinstance(chances, list):  # one (n, 2) array for each concept
        return np.stack([2 * each[:, -1] - 1 for each in chances], axis=1)
    is_binary = chances.shape[1] == 2 and np.allclose(chances.sum(axis=1), 1)
    return 2 * (chances[:, 1:] if is_binary else chances) - 1


def _score_batch(model: "StagedClassifier", items: DescriptorSequence) -> Array:
    return model.score_signatures(model.encoder_.transform(items), items)


class StagedClassifier(Classifier):
    """X is a sequence of images or descriptor sets, a Dataset, or a feature store that the same encoder made."""

    encoder_: Any
    _fuses = False

    def _members(self) -> list[Any]:
        raise NotImplementedError

    def _fit_classifiers(self, inputs: list[Any], targets: Targets) -> None:
        classifier = self.classifiers_[0]
        classifier.fit(inputs[0], targets if isinstance(classifier, SignatureClassifier) else targets.plain())

    def _combine(self, scores: list[Array]) -> Array:
        return scores[0]

    def make_encoder(self) -> EncoderUnion:
        """The unfitted first stage."""
        chains = [chain for chain, _ in map(split_member, self._members()) if chain]
        return EncoderUnion([[clone(step) for step in chain] for chain in chains])

    def fit(self, X: Any, y: Any = None, *, concepts: Any = None) -> Self:
        """`concepts` names the columns of a multi-label y. A Dataset or a store brings its own labels."""
        self._start_fit()
        encoder = self.make_encoder()
        given, X = X, self._checked(X, bool(encoder.chains), reset=True)
        targets = read_targets(given if y is None else X, y, concepts)
        with self._threads():
            if not encoder.chains:
                return self.fit_encoded(None, None, targets, X)
            if isinstance(X, FeatureStore):
                require_same_settings(X.encoder, encoder, X.path, ignore=("n_jobs", "random_state"))
                return self.fit_encoded(X.encoder, X.signatures, targets)
            return self.fit_encoded(encoder, encode_all(encoder.fit(X), X), targets, X)

    def _checked(self, X: Any, has_encoder: bool, reset: bool) -> Any:
        X = X.paths if isinstance(X, Dataset) else list(X) if isinstance(X, Iterator) else X
        if has_encoder or isinstance(X, FeatureStore | DescriptorSequence):
            return X
        if isinstance(X, list | tuple) and len(X) and np.ndim(X[0]) != 1:  # for members that encode on their own
            return X
        return (
            X if getattr(X, "ndim", 2) > 2 else validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)
        )

    def fit_encoded(self, encoder: Any, signatures: Any, y: Any, X: Any = None, columns: Any = None) -> Self:
        """Fit the second stage on signatures that `encoder` made. `columns` are its chains' places in them."""
        targets, parts = Targets.of(y), list(map(split_member, self._members()))
        spans = iter(columns or (encoder.columns_ if encoder else ()))
        self.encoder_, self.columns_ = encoder, [next(spans) if chain else None for chain, _ in parts]
        self.classifiers_ = [clone(classifier) for _, classifier in parts]
        self._fit_classifiers(self._inputs(signatures, X), targets)
        return self._finish_fit(targets)

    def _inputs(self, signatures: Any, X: Any) -> list[Any]:
        if X is None and None in self.columns_:
            raise ValueError("a feature store cannot feed members that have no encoder")
        return [X if span is None else signatures[:, span[0] : span[1]] for span in self.columns_]

    def score_signatures(self, signatures: Any, X: Any = None) -> Array:
        inputs = self._inputs(signatures, X)
        # BLAS threads spin after a call, which would take cores from the encoding of the next batch.
        with library_threads(1 if self.encoder_ else thread_count()):
            return self._combine([member_scores(*pair) for pair in zip(self.classifiers_, inputs, strict=True)])

    def score_batches(self, X: Any) -> Iterator[Array]:
        """Scores (batch, problems) in order, so that any number of images takes the same memory."""
        if self.encoder_ is None:
            return iter([self.score_signatures(None, self._checked(X, False, reset=False))])
        blocks: Iterator[Array]
        if isinstance(X, FeatureStore):
            X.require_encoder(fingerprint(self.encoder_))
            blocks = (self.score_signatures(X[rows]) for rows in batches(len(X), 4 * X.shape[1], 4096))
        else:
            X = self._checked(X, True, reset=False)
            self.encoder_.check_items(X)
            blocks = run_tasks(_score_batch, self, split_items(X, self.encoder_.n_features_out_))
        return with_progress(blocks, len(X), "Predicting")

    def _scores(self, X: Any) -> Array:
        width = 1 if len(self.classes_) == 2 and not self.multilabel_ else len(self.classes_)
        return np.concatenate([np.empty((0, width)), *self.score_batches(X)])


@saved_as("image-classifier")
class ImageClassifier(StagedClassifier):
    """Runs a pipeline of descriptor steps, an encoder and a classifier in bounded memory.

    Unlike the plain pipeline, it predicts in batches, spills large training sets to disk, and takes feature stores.
    """

    def __init__(self, pipeline: Any, *, n_jobs: int | None = None) -> None:
        self.pipeline = pipeline
        self.n_jobs = n_jobs

    def _members(self) -> list[Any]:
        return [self.pipeline]

    @classmethod
    def of_fitted(cls, pipeline: Any) -> "ImageClassifier":
        model, (chain, classifier) = cls(clone(pipeline)), split_member(pipeline, fitted=True)
        model.encoder_ = EncoderUnion.of_fitted(chain) if chain else None
        model.classifiers_, model.columns_ = [classifier], model.encoder_.columns_ if chain else [None]
        model.classes_, model.multilabel_ = classifier.classes_, flat_steps(classifier)[-1].multilabel_
        return model
