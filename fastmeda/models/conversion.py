"""The one way from scikit-learn pipelines to encoders and models.

A pipeline is a model if it reads: descriptor steps, an encoder or a union, and then any steps that end in a
classifier. Another model may take the place of the encoder and what follows it. Anything else is refused by name.
"""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline

from fastmeda.descriptors.base import DescriptorStep, Extractor, Step
from fastmeda.encoders.base import SignatureStep
from fastmeda.encoders.union import Chain, EncoderUnion, thawed
from fastmeda.models.heads import ClassifierHead
from fastmeda.models.model import Design, ExplicitModel, Model


class _Parts(NamedTuple):
    """A pipeline's own step objects, cut after its encoder."""

    leading: list[BaseEstimator]  # descriptor steps
    encoder: BaseEstimator | None  # an Encoder, an EncoderUnion or a Model
    rest: list[BaseEstimator]

    def chains(self, inner: Iterable[Chain]) -> list[Chain]:
        return [[*self.leading, *chain] for chain in inner]

    def classifier(self) -> BaseEstimator:
        if not self.rest or not is_classifier(self.rest[-1]):
            last = (self.rest or [self.encoder])[-1]
            raise _refusal(last, "is not a classifier, and a model ends in one")
        return self.rest[0] if len(self.rest) == 1 else make_pipeline(*self.rest)


def _refusal(step: BaseEstimator, reason: str) -> ValueError:
    return ValueError(f"this pipeline cannot be used here: its step {type(thawed(step)).__name__} {reason}")


def _flat_steps(estimator: BaseEstimator) -> list[BaseEstimator]:
    inner = thawed(estimator)
    if isinstance(inner, Pipeline):
        steps = [each for _, step in inner.steps if step not in (None, "passthrough") for each in _flat_steps(step)]
    elif isinstance(inner, EncoderUnion) and inner is not estimator:
        return [EncoderUnion([[FrozenEstimator(step) for step in chain] for chain in inner.fitted_chains()])]
    else:
        return [estimator]
    return steps if inner is estimator else [FrozenEstimator(thawed(step)) for step in steps]


def _holds_steps(estimator: BaseEstimator) -> bool:
    """Whether it is, or hides, a step that works on images or descriptor sets."""
    inner = thawed(estimator)
    params = inner.get_params().values() if hasattr(inner, "get_params") else ()
    return any(
        isinstance(each, Step) or (isinstance(each, Model) and bool(each.design().chains)) for each in (inner, *params)
    )


def _cut(estimator: BaseEstimator) -> _Parts:
    steps = _flat_steps(estimator)
    leading = list(itertools.takewhile(lambda step: isinstance(thawed(step), DescriptorStep), steps))
    rest = steps[len(leading) :]
    if late := [step for step in leading[1:] if isinstance(thawed(step), Extractor)]:
        raise _refusal(late[0], "takes images, so it must come first")
    if rest and isinstance(rest[0], Model):
        if rest[1:]:
            raise _refusal(rest[1], "follows a classifier")
        return _Parts(leading, rest[0], [])
    encoder = rest.pop(0) if rest and isinstance(thawed(rest[0]), SignatureStep) else None
    if encoder is None and leading and not rest:
        raise _refusal(leading[-1], "gives descriptor sets, and an encoder must follow it")
    if encoder is None and rest and is_classifier(rest[0]) and _holds_steps(rest[0]):
        raise _refusal(rest[0], "hides an encoder; put it around the whole model instead")
    if encoder is None and (leading or any(map(_holds_steps, rest))):
        advice = "subclass Extractor, DescriptorStep or Encoder, or join chains with EncoderUnion"
        raise _refusal(rest[0], f"stands before the signatures are made, and is not a fastmeda step; {advice}")
    if extra := list(filter(_holds_steps, rest)):
        raise _refusal(extra[0], "takes descriptor sets, and follows the encoder")
    return _Parts(leading, encoder, rest)


def _own_chains(encoder: BaseEstimator | None, fitted: bool) -> list[Chain]:
    if isinstance(encoder, EncoderUnion):
        return encoder.fitted_chains() if fitted else list(encoder.chains)
    return [] if encoder is None else [[encoder]]


def design_of(estimator: BaseEstimator) -> Design:
    """Unfitted copies of the steps of a pipeline, a model or a bare classifier."""
    parts = _cut(estimator)
    if not isinstance(parts.encoder, Model):
        chains = parts.chains(_own_chains(parts.encoder, fitted=False))
        return Design(clone(chains), ClassifierHead(clone(parts.classifier()), len(chains)))
    inner = parts.encoder.design()
    if parts.leading and (takes_images := [c[0] for c in inner.chains if isinstance(thawed(c[0]), Extractor)]):
        raise _refusal(takes_images[0], "takes images, so it must come first")
    if parts.leading and not inner.chains:
        raise _refusal(parts.encoder, "has no encoder for the descriptor sets before it")
    return Design(clone(parts.chains(inner.chains)), inner.head)


def _fitted_encoder(parts: _Parts) -> EncoderUnion | None:
    inner = parts.encoder.encoder_ if isinstance(parts.encoder, Model) else parts.encoder
    if inner is None or (isinstance(inner, EncoderUnion) and not parts.leading):
        return inner
    return EncoderUnion.of_fitted(parts.chains(_own_chains(inner, fitted=True)))


def fitted_model(estimator: BaseEstimator) -> Model:
    """A fitted pipeline or classifier as a model that shares its steps."""
    if isinstance(estimator, Model):
        return estimator
    parts = _cut(estimator)
    encoder = _fitted_encoder(parts)
    if isinstance(parts.encoder, Model):
        return ExplicitModel.of_fitted(encoder, parts.encoder.head_, parts.encoder.task)
    columns = [] if encoder is None else encoder.columns_
    head = ClassifierHead(parts.classifier(), len(columns)).read_columns(columns)
    return ExplicitModel.of_fitted(encoder, head, parts.rest[-1].task)


def encoder_of(estimator: BaseEstimator) -> EncoderUnion:
    """The encoder of a model or a pipeline: its own if it is fitted, and otherwise an unfitted copy."""
    parts = _cut(estimator)
    if parts.rest and not is_classifier(parts.rest[-1]):
        raise _refusal(parts.rest[0], "follows the encoder, and a store holds the encoder's own signatures")
    if parts.encoder is not None and all(thawed(s).__sklearn_is_fitted__() for s in (*parts.leading, parts.encoder)):
        encoder = _fitted_encoder(parts)
    elif isinstance(parts.encoder, Model):
        encoder = EncoderUnion(design_of(estimator).chains)
    else:
        encoder = EncoderUnion(clone(parts.chains(_own_chains(parts.encoder, fitted=False))))
    if encoder is None or not encoder.chains:
        raise TypeError(f"{type(estimator).__name__} is not an encoder, a pipeline that ends in one, or a model")
    return encoder
