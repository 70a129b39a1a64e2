"""The named methods: each is a list of members, and each member a list of steps."""

from collections.abc import Callable
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from fastmeda._core.checks import check_choice
from fastmeda.descriptors.base import Extractor
from fastmeda.descriptors.dense_sift import DenseSIFT
from fastmeda.descriptors.keypoints import KeypointSIFT
from fastmeda.descriptors.pca_sift import PCASIFT
from fastmeda.descriptors.position import AppendPosition
from fastmeda.descriptors.projection import DescriptorPCA
from fastmeda.encoders.bow import BoWEncoder
from fastmeda.encoders.fisher import FisherEncoder
from fastmeda.encoders.gaussian import GaussianEncoder
from fastmeda.encoders.meda import MEDAEncoder
from fastmeda.encoders.vlad import VLADEncoder
from fastmeda.models.fusion import LateFusion
from fastmeda.models.multi_meda import MultiMEDAClassifier
from fastmeda.models.staged import ImageClassifier, StagedClassifier
from fastmeda.svm.auto import AutoSVC
from fastmeda.svm.kernel_svc import KernelSVC
from fastmeda.svm.pegasos import PegasosSVC


def _svm(kernel: str) -> AutoSVC:
    return AutoSVC(KernelSVC(kernel), PegasosSVC())


def _root_sift(width: int) -> list[Any]:
    return [DenseSIFT(), DescriptorPCA(width, root=True)]


_RECIPES: dict[str, Callable[[], list[Any]]] = {
    "meda": lambda: [*_root_sift(36), MEDAEncoder(pyramid=(1, 2)), _svm("chi2")],
    "multi-meda": lambda: [*_root_sift(36), MultiMEDAClassifier(pyramid=(1, 2))],
    "bow": lambda: [DenseSIFT(), BoWEncoder(500, pyramid=(1, 2)), _svm("chi2")],
    "gaussian": lambda: [*_root_sift(77), AppendPosition(), GaussianEncoder((1, 2, 4)), _svm("linear")],
    "fisher": lambda: [*_root_sift(80), FisherEncoder(256, pyramid=(1, 2)), _svm("linear")],
    "vlad": lambda: [*_root_sift(80), VLADEncoder(256, pyramid=(1, 2)), _svm("linear")],
}
_FUSIONS = {"fusion": ("meda", "multi-meda", "bow")}
METHODS = (*_RECIPES, *_FUSIONS)
DEFAULT_METHOD = "gaussian"

_EXTRACTORS: dict[str, Callable[[], Any]] = {
    "dog": KeypointSIFT,
    "harris": lambda: KeypointSIFT("harris"),
    "pca-sift": PCASIFT,
}


def _on_descriptors(steps: list[Any], descriptors: str) -> list[Any]:
    if descriptors == "dense":
        return steps
    if descriptors != "given":
        return [
            _EXTRACTORS[descriptors](),
            *(s for s in steps[1:] if descriptors != "pca-sift" or not isinstance(s, DescriptorPCA)),
        ]
    # Users' own descriptors have no positions, and need not be histograms.
    kept = [step for step in steps if not isinstance(step, Extractor | AppendPosition)]
    for step in kept:
        step.set_params(**{name: value for name, value in (("pyramid", (1,)), ("root", False)) if hasattr(step, name)})
    return [step for step in kept if not (isinstance(step, DescriptorPCA) and isinstance(kept[-2], GaussianEncoder))]


def make_method(name: str = DEFAULT_METHOD, *, descriptors: str = "dense", **settings: Any) -> StagedClassifier:
    """An unfitted model.

    descriptors: "dense", "dog", "harris" or "pca-sift" for images; "given" for descriptor sets or .npy files
    settings:    as for `apply_settings`. Several values of `n_bins` are chosen among by cross-validation,
                 for each concept if multi-label. `probability=True` adds calibrated probabilities.
    """
    check_choice("method", name, METHODS)
    check_choice("descriptors", descriptors, ("dense", *_EXTRACTORS, "given"))
    members = {
        part.replace("-", "_"): make_pipeline(*_on_descriptors(_RECIPES[part](), descriptors))
        for part in _FUSIONS.get(name, [name])
    }
    weights = "overall"
    if isinstance(settings.get("n_bins"), list | tuple) and any(
        has_setting(each, "n_bins") for each in members.values()
    ):
        letters, weights = settings.pop("n_bins"), "select" if len(members) == 1 else "per_concept"
        members = {
            f"{part}{count or ''}": apply_settings(clone(member), {"n_bins": count} if count else {})
            for part, member in members.items()
            for count in (letters if has_setting(member, "n_bins") else [None])
        }
    if len(members) == 1:
        return apply_settings(ImageClassifier(*members.values()), settings)
    return apply_settings(LateFusion(list(members.items()), weights=weights), settings)


def _keys(model: Any, name: str, fixed_only: bool = False) -> list[str]:
    params = model.get_params()
    keys = [key for key in params if f"__{key}".endswith(f"__{name}")]
    return [key for key in keys if not fixed_only or params[key] is not None]


def has_setting(model: Any, name: str) -> bool:
    return bool(_keys(model, name, fixed_only=name == "n_bins"))


def setting_names(model: Any) -> set[str]:
    plumbing = {"memory", "steps", "verbose", "transform_input", "estimators", "n_jobs"}
    names = {key.rpartition("__")[2] for key, value in model.get_params().items() if not hasattr(value, "fit")}
    return (names | {"probability"}) - plumbing


def apply_settings(model: Any, settings: dict[str, Any]) -> Any:
    """Set each parameter on every step that has it. A name such as `descriptorpca__n_components` picks one step."""
    if settings.get("probability") and isinstance(model, ImageClassifier):
        model = LateFusion([model.pipeline])
    for name, value in settings.items():
        keys = _keys(model, name)
        if not keys and name != "probability":
            raise ValueError(f"this method has no parameter {name!r}; it has {', '.join(sorted(setting_names(model)))}")
        owners = sorted({key.split("__")[-2] for key in keys if "__" in key})
        if name == "n_components" and len(owners) > 1:  # of PCA or of a mixture: never both at once
            raise ValueError(f"{name} is ambiguous here; use {' or '.join(f'{owner}__{name}' for owner in owners)}")
        model.set_params(**dict.fromkeys(keys, value))
    return model
