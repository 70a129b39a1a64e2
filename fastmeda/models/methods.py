"""A named method as an estimator, whose parameters are the method's settings."""

from collections.abc import Mapping, Sequence
from typing import Self, cast

from sklearn.base import clone

from fastmeda._core.checks import check_choice
from fastmeda.encoders.bow import BoWEncoder
from fastmeda.encoders.meda import MEDAEncoder
from fastmeda.encoders.union import Chain, first_difference, thawed
from fastmeda.formats.state import fingerprint, saved_as
from fastmeda.models.heads import ClassifierHead
from fastmeda.models.model import Design, ExplicitModel, Model
from fastmeda.models.recipes import NETWORK_METHODS, RECIPES, fused, svm
from fastmeda.models.rescaling_heads import CalibratedHead, DecidingHead
from fastmeda.models.settings import Settings
from fastmeda.models.sources import SOURCES
from fastmeda.stores.store import Origin

METHODS = tuple(RECIPES)
DEFAULT_METHOD = "gaussian"
_OWN_PARAMS = ("name", "descriptors", "frozen")


@saved_as("method")
class Method(Model):
    """What `make_method` returns.

    Recipes change from one release to the next. `frozen`, a model whose design takes the recipe's place, keeps the
    method as it was when a file was written.
    """

    def __init__(
        self,
        name: str = DEFAULT_METHOD,
        *,
        descriptors: str | None = None,
        frozen: Model | None = None,
        **settings: object,
    ) -> None:
        self.name = name
        self.descriptors = descriptors
        self.frozen = frozen
        self.settings = settings

    @property
    def n_jobs(self) -> int | None:
        return cast(int | None, self.settings.get("n_jobs"))

    @n_jobs.setter
    def n_jobs(self, count: int | None) -> None:
        self.set_params(n_jobs=count)

    @property
    def source(self) -> str:
        """The name of its descriptors."""
        return self.descriptors or ("network" if self.name in NETWORK_METHODS else "dense")

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """With `deep`, the settings that were not given are there too, where all the steps agree on their value."""
        given = {name: getattr(self, name) for name in _OWN_PARAMS} | self.settings
        if not deep:
            return given
        values = self._follow_recipe()[1].values
        return {name: each[0] for name, each in values.items() if len(set(map(fingerprint, each))) == 1} | given

    def set_params(self, **params: object) -> Self:
        changed = self._with(params)
        changed.design()  # refuses wrong names before anything changes
        self.__dict__.update(changed.__dict__)
        return self

    def _with(self, params: Mapping[str, object]) -> "Method":
        return Method(**{**self.get_params(deep=False), **params})  # type: ignore[arg-type]

    def takes(self, name: str, value: object) -> bool:
        """Whether the method has a setting of this name."""
        if name in _OWN_PARAMS:
            return True
        return not self._with({name: value})._follow_recipe()[1].unused()

    def _follow_recipe(self) -> tuple[Design, Settings]:
        settings = Settings(self.settings)
        if self.frozen is None:
            check_choice("method", self.name, METHODS)
            check_choice("descriptors", self.source, SOURCES)
            chains, head = RECIPES[self.name](SOURCES[self.source], settings)
        else:
            chains, head = self.frozen.design()
            chains = [settings.apply_to_chain(chain) for chain in chains]
        if isinstance(head, CalibratedHead):
            head = DecidingHead(head.head, probability=True, cv=head.cv, random_state=head.random_state)
        elif not isinstance(head, DecidingHead):
            head = DecidingHead(head)
        # A recipe has already applied the settings to the steps inside.
        return Design(chains, settings.apply(head, nested=self.frozen is not None)), settings

    def design(self) -> Design:
        design, settings = self._follow_recipe()
        if unused := settings.unused():
            names = ", ".join(sorted(settings.values))
            raise ValueError(f"this method has no parameter {unused[0]!r}; it has {names}")
        return design

    def design_for(self, origin: Origin) -> Design:
        """A store outlives the recipe that wrote it, and still serves that method and those that share its encoder."""
        today, writer = self.design(), origin.method
        if _are_alike(today.chains, origin.encoder.chains):
            return today
        if not isinstance(writer, Method) or writer.source != self.source or writer.name not in METHODS:
            return today
        as_written = self._with({"frozen": writer.frozen})._follow_recipe()[0]
        if writer.name == self.name:
            return as_written
        writer_today = self._with({"name": writer.name, "frozen": None})._follow_recipe()[0]
        return Design(as_written.chains, today.head) if _are_alike(writer_today.chains, today.chains) else today

    def for_store(self, design: Design) -> "Method":
        frozen = clone(ExplicitModel(*design))
        return Method(self.name, descriptors=self.source, frozen=frozen)


def _are_alike(old: Sequence[Chain], new: Sequence[Chain]) -> bool:
    return first_difference(old, new, ignore=("n_jobs",)) is None


def make_method(name: str = DEFAULT_METHOD, *, descriptors: str | None = None, **settings: object) -> Method:
    """An unfitted model.

    descriptors: "dense", "dog", "harris", "pca-sift" or "network" for images, and "given" for descriptor sets or .npy
                 files. The default is "dense", or "network" for the dino methods.
    settings:    parameters of the method's steps, such as `C=1`, or `fisherencoder__n_components=64` to pick one step.
                 Several values of `n_bins` or `C` are chosen among by cross-validation, for each concept if
                 multi-label. `probability=True` adds calibrated probabilities.
    """
    return Method(name, descriptors=descriptors).set_params(**settings)


def method_of(origin: Origin) -> Method:
    """The method that a store was written for, or else the usual classifier behind each of its encoder's chains."""
    if isinstance(origin.method, Method):
        return clone(origin.method)
    if isinstance(origin.method, Model):
        return Method("custom", frozen=origin.method)
    chains = origin.encoder.chains
    kernels = ["chi2" if isinstance(thawed(chain[-1]), MEDAEncoder | BoWEncoder) else "linear" for chain in chains]
    members = [Design([chain], ClassifierHead(svm(kernel), 1)) for chain, kernel in zip(chains, kernels, strict=True)]
    return Method("custom", frozen=ExplicitModel(*fused(Settings({}), members)))
