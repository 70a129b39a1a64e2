"""The named methods: each is a list of members, and each member a list of steps."""

from collections.abc import Callable
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from fastmeda._core.checks import check_choice
from fastmeda.descriptors.dense_color import DenseColor
from fastmeda.descriptors.dense_sift import DenseSIFT
from fastmeda.descriptors.keypoints import KeypointSIFT
from fastmeda.descriptors.pca_sift import PCASIFT
from fastmeda.descriptors.position import AppendPosition
from fastmeda.descriptors.projection import DescriptorPCA
from fastmeda.encoders.base import VectorEncoder
from fastmeda.encoders.bow import BoWEncoder
from fastmeda.encoders.fisher import FisherEncoder
from fastmeda.encoders.gaussian import GaussianEncoder
from fastmeda.encoders.meda import MEDAEncoder
from fastmeda.encoders.union import EncoderUnion
from fastmeda.encoders.vlad import VLADEncoder
from fastmeda.models.fusion import LateFusion
from fastmeda.models.multi_meda import MultiMEDAClassifier
from fastmeda.models.overrides import apply_settings, has_setting
from fastmeda.models.staged import ImageClassifier, StagedClassifier
from fastmeda.svm.auto import AutoSVC
from fastmeda.svm.kernel_svc import KernelSVC
from fastmeda.svm.pegasos import PegasosSVC


def _svm(kernel: str) -> AutoSVC:
    return AutoSVC(KernelSVC(kernel), PegasosSVC())


def _root_sift(width: int, *sift: Any, **options: Any) -> list[Any]:
    return [DenseSIFT(*sift, **options), DescriptorPCA(width, root=True)]


def _histogram_input() -> list[Any]:
    return _root_sift(36, contrast_threshold=0)


def _placed(steps: list[Any], encoder: Any) -> list[Any]:
    return [*steps, AppendPosition(), encoder, _svm("linear")]


# Settings were chosen by cross-validation on training images; docs/methods.md gives the reasons.
_RECIPES: dict[str, Callable[[], list[Any]]] = {
    "meda": lambda: [*_histogram_input(), MEDAEncoder(pyramid=(1, 2)), _svm("chi2")],
    "multi-meda": lambda: [*_histogram_input(), MultiMEDAClassifier(pyramid=(1, 2))],
    "bow": lambda: [*_histogram_input(), BoWEncoder(500, pyramid=(1, 2)), _svm("chi2")],
    "gaussian": lambda: [
        DenseSIFT(4, (3, 5, 8, 12)),
        GaussianEncoder((1, 2, 4), eps=2.5e-4, scale=512),
        _svm("linear"),
    ],
    "fisher": lambda: [*_root_sift(80), FisherEncoder(256, pyramid=(1, 2)), _svm("linear")],
    "vlad": lambda: [*_root_sift(80), VLADEncoder(256, pyramid=(1, 2)), _svm("linear")],
}
_PARTS_OF_BEST: dict[str, Callable[[], list[Any]]] = {
    "outline": lambda: _placed(_root_sift(77, 4, (8, 12, 16), contrast_threshold=0), GaussianEncoder((1, 2, 4))),
    "placed_fisher": lambda: _placed(_root_sift(77), FisherEncoder(256, pyramid=(1, 2))),
    "placed_vlad": lambda: _placed(_root_sift(77), VLADEncoder(256, pyramid=(1, 2))),
    "texture": lambda: [*_root_sift(64, 3, (2, 3, 5), contrast_threshold=0), FisherEncoder(256), _svm("linear")],
    "color": lambda: [DenseColor(), DescriptorPCA(32), FisherEncoder(64, pyramid=(1, (3, 1))), _svm("linear")],
}
_FUSIONS = {"fusion": ("meda", "multi-meda", "bow"), "best": ("gaussian", *_PARTS_OF_BEST)}
METHODS = (*_RECIPES, *_FUSIONS)
DEFAULT_METHOD = "gaussian"

_EXTRACTORS: dict[str, Callable[[], list[Any]]] = {
    "dog": lambda: [KeypointSIFT()],
    "harris": lambda: [KeypointSIFT("harris")],
    "pca-sift": lambda: [PCASIFT()],
    "given": list,
}


def _member(part: str, descriptors: str) -> Any:
    """A recipe, moved from dense SIFT to other descriptors if asked."""
    steps = (_RECIPES | _PARTS_OF_BEST)[part]()
    if descriptors == "dense":
        return make_pipeline(*steps)
    drops_pca = descriptors == "pca-sift" or (descriptors == "given" and part == "bow")
    steps = [step for step in steps[1:] if not (drops_pca and isinstance(step, DescriptorPCA))]
    changes: dict[str, Any] = {"scale": "auto", "eps": 1e-3}
    if descriptors == "given":  # they have no positions, need not be histograms, and may differ in variance alone
        changes |= {"pyramid": (1,), "root": False} | ({"normalize": False} if part == "gaussian" else {})
    for step in steps:
        step.set_params(**{name: value for name, value in changes.items() if hasattr(step, name)})
    return make_pipeline(*_EXTRACTORS[descriptors](), *steps)


def make_method(name: str = DEFAULT_METHOD, *, descriptors: str = "dense", **settings: Any) -> StagedClassifier:
    """An unfitted model.

    descriptors: "dense", "dog", "harris" or "pca-sift" for images; "given" for descriptor sets or .npy files
    settings:    as for `apply_settings`. Several values of `n_bins` are chosen among by cross-validation,
                 for each concept if multi-label. `probability=True` adds calibrated probabilities.
    """
    check_choice("method", name, METHODS)
    check_choice("descriptors", descriptors, ("dense", *_EXTRACTORS))
    parts = ("gaussian", "fisher", "vlad") if name == "best" and descriptors != "dense" else _FUSIONS.get(name, [name])
    members = {part.replace("-", "_"): _member(part, descriptors) for part in parts}
    weights = "overall"
    lettered = [part for part, member in members.items() if has_setting(member, "n_bins")]
    if lettered and isinstance(settings.get("n_bins"), list | tuple):
        letters, weights = settings.pop("n_bins"), "select" if len(members) == 1 else "per_concept"
        for part, member in [(part, members.pop(part)) for part in lettered]:
            members |= {f"{part}{count}": apply_settings(clone(member), {"n_bins": count}) for count in letters}
    return apply_settings(_joined(members, weights), settings)


def _joined(members: dict[str, Any], weights: str = "overall") -> StagedClassifier:
    return ImageClassifier(*members.values()) if len(members) == 1 else LateFusion([*members.items()], weights=weights)


def method_on(encoder: EncoderUnion) -> StagedClassifier:
    """The usual classifier behind each of an encoder's chains."""
    kernels = ["linear" if isinstance(chain[-1], VectorEncoder) else "chi2" for chain in encoder.chains]
    pipelines = [make_pipeline(*chain, _svm(kernel)) for chain, kernel in zip(encoder.chains, kernels, strict=True)]
    return _joined({f"member{i}": clone(pipeline) for i, pipeline in enumerate(pipelines)})
