"""The named methods. A recipe takes a source of descriptors and the user's settings, and gives a design.

Their defaults were chosen by cross-validation on training images; docs/methods.md gives the reasons.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline

from fastmeda.descriptors.dense_color import DenseColor
from fastmeda.descriptors.network_patches import NetworkPatches, SelectLayer
from fastmeda.descriptors.position import AppendPosition
from fastmeda.descriptors.projection import DescriptorPCA
from fastmeda.encoders.bow import BoWEncoder
from fastmeda.encoders.fisher import FisherEncoder
from fastmeda.encoders.gaussian import GaussianEncoder
from fastmeda.encoders.meda import MEDAEncoder
from fastmeda.encoders.summary import SummaryEncoder
from fastmeda.encoders.vlad import VLADEncoder
from fastmeda.models.conversion import design_of
from fastmeda.models.heads import FusedHead
from fastmeda.models.model import Design
from fastmeda.models.multi_meda import MultiMEDAClassifier
from fastmeda.models.settings import Settings
from fastmeda.models.sources import LEARNT_WIDTH, Source
from fastmeda.network.weights import is_onnx
from fastmeda.svm.auto import AutoSVC
from fastmeda.svm.kernel_svc import KernelSVC
from fastmeda.svm.pegasos import PegasosSVC

Recipe: TypeAlias = Callable[[Source, Settings], Design]


def svm(kernel: str, ridge: float = 0.0) -> AutoSVC:
    return AutoSVC(KernelSVC(kernel, ridge=ridge), PegasosSVC())


def member(settings: Settings, *steps: BaseEstimator) -> Design:
    """One pipeline, with the settings applied to it."""
    return design_of(make_pipeline(*settings.apply_to_chain(steps)))


def fused(
    settings: Settings, members: Sequence[Design], weights: str = "overall", prior: Sequence[float] | None = None
) -> Design:
    if len(members) == 1:
        return members[0]
    head = FusedHead([each.head for each in members], weights, cv=5, random_state=0, prior=prior)
    return Design([chain for each in members for chain in each.chains], settings.apply(head, nested=False))


def _for_letters(source: Source) -> list[BaseEstimator]:
    return source.projected(36, contrast_threshold=0)


def _meda_members(source: Source, settings: Settings) -> list[Design]:
    encoders = [MEDAEncoder(n_bins, pyramid=source.pyramid(1, 2)) for n_bins in settings.choices("n_bins") or [10]]
    return [member(settings, *_for_letters(source), encoder, svm("chi2")) for encoder in encoders]


def _multi_meda_members(source: Source, settings: Settings) -> list[Design]:
    models = [
        MultiMEDAClassifier(n_bins, pyramid=source.pyramid(1, 2)) for n_bins in settings.choices("n_bins") or [10]
    ]
    return [member(settings, *_for_letters(source), model) for model in models]


def meda(source: Source, settings: Settings) -> Design:
    return fused(settings, _meda_members(source, settings), "select")


def multi_meda(source: Source, settings: Settings) -> Design:
    return fused(settings, _multi_meda_members(source, settings), "select")


def bow(source: Source, settings: Settings) -> Design:
    # Words need no decorrelation, but sharing MEDA's projection makes SIFT's quicker to assign.
    descriptors = _for_letters(source) if source.is_histogram else source.steps()
    return member(settings, *descriptors, BoWEncoder(500, pyramid=source.pyramid(1, 2)), svm("chi2"))


def fusion(source: Source, settings: Settings) -> Design:
    members = [*_meda_members(source, settings), *_multi_meda_members(source, settings), bow(source, settings)]
    return fused(settings, members, "per_concept" if settings.choices("n_bins") else "overall")


def gaussian(source: Source, settings: Settings) -> Design:
    # A user's own sets may differ in their variance alone, which normalising would remove.
    encoder = GaussianEncoder(source.pyramid(1, 2, 4), normalize=source.extractor is not None)
    if source.is_dense_sift:
        encoder.set_params(eps=2.5e-4, scale=512)
    descriptors = source.projected(LEARNT_WIDTH) if source.is_learnt else source.steps(sizes=(3, 5, 8, 12))
    return member(settings, *descriptors, encoder, svm("linear"))


def fisher(source: Source, settings: Settings) -> Design:
    return member(settings, *source.projected(80), FisherEncoder(256, pyramid=source.pyramid(1, 2)), svm("linear"))


def vlad(source: Source, settings: Settings) -> Design:
    return member(settings, *source.projected(80), VLADEncoder(256, pyramid=source.pyramid(1, 2)), svm("linear"))


def best(source: Source, settings: Settings) -> Design:
    if not source.is_dense_sift:
        return fused(settings, [recipe(source, settings) for recipe in (gaussian, fisher, vlad)])
    coarse = source.projected(77, sizes=(8, 12, 16), contrast_threshold=0)
    fine = source.projected(64, step=3, sizes=(2, 3, 5), contrast_threshold=0)
    chains = [
        [*coarse, AppendPosition(), GaussianEncoder((1, 2, 4))],
        [*source.projected(77), AppendPosition(), FisherEncoder(256, pyramid=(1, 2))],
        [*source.projected(77), AppendPosition(), VLADEncoder(256, pyramid=(1, 2))],
        [*fine, FisherEncoder(256)],
        [DenseColor(), DescriptorPCA(32), FisherEncoder(64, pyramid=(1, (3, 1)))],
    ]
    return fused(settings, [gaussian(source, settings), *(member(settings, *chain, svm("linear")) for chain in chains)])


def dino(source: Source, settings: Settings, side: int = 224) -> Design:
    """A linear probe on the last layer, and the Gaussian of each chosen layer's patches."""
    if not source.is_learnt:
        raise ValueError("this method runs a network on images, so it takes no other descriptors")
    extractor = settings.apply(NetworkPatches(side=side))
    if not is_onnx(extractor.network):  # a user's graph gives its own outputs
        extractor = settings.apply(extractor.set_params(layers=(-7, -4, -1)))
    count = len(extractor.layer_numbers())

    def on_layer(index: int, *steps: BaseEstimator) -> Design:
        return member(settings, extractor, SelectLayer(index, count), *steps)

    members = [
        on_layer(count - 1, SummaryEncoder(), svm("linear", ridge=1.0)),
        on_layer(count - 1, DescriptorPCA(LEARNT_WIDTH), GaussianEncoder(signed_root=False), svm("linear", ridge=0.1)),
        *(on_layer(i, DescriptorPCA(LEARNT_WIDTH), GaussianEncoder(eps=1e-2), svm("linear")) for i in range(count - 1)),
    ]
    # With a few images a class the probe is safest, so earlier layers count only once held-out scores speak for them.
    return fused(settings, members, prior=[3, 0.5] + [0] * (count - 1))


def dino_fast(source: Source, settings: Settings) -> Design:
    return dino(source, settings, side=154)


NETWORK_METHODS = ("dino", "dino-fast")
RECIPES: dict[str, Recipe] = {
    "meda": meda,
    "multi-meda": multi_meda,
    "bow": bow,
    "gaussian": gaussian,
    "fisher": fisher,
    "vlad": vlad,
    "fusion": fusion,
    "best": best,
    "dino": dino,
    "dino-fast": dino_fast,
}
