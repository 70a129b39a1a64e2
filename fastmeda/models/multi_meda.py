"""MEDA signatures and the Multi-MEDA SVM as one estimator, so that they always agree on the number of letters."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import validate_data

from fastmeda._core.model_file import saved_as
from fastmeda.descriptors.sequence import DescriptorSequence
from fastmeda.encoders.meda import MEDAEncoder
from fastmeda.io.store import FeatureStore
from fastmeda.kernels.multi_meda import are_meda_signatures
from fastmeda.models.staged import StagedClassifier
from fastmeda.svm.auto import AutoSVC
from fastmeda.svm.kernel_svc import KernelSVC
from fastmeda.svm.pegasos import PegasosSVC


@saved_as("multi-meda-classifier")
class MultiMEDAClassifier(StagedClassifier):
    """Classifies descriptor sets. The parameters are those of MEDAEncoder, KernelSVC, AutoSVC and PegasosSVC.

    A plain matrix is read as sets of one descriptor each.
    """

    def __init__(
        self,
        n_bins: int = 10,
        *,
        edges: Any = "percentile",
        pyramid: Any = (1,),
        form: str = "product",
        gamma: float | None = None,
        interaction: float | None = None,
        order: int | None = None,
        C: Any = 10.0,
        class_weight: Any = None,
        solver: str = "auto",
        n_landmarks: int = 2048,
        alpha: Any = "auto",
        n_epochs: int = 10,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_bins = n_bins
        self.edges = edges
        self.pyramid = pyramid
        self.form = form
        self.gamma = gamma
        self.interaction = interaction
        self.order = order
        self.C = C
        self.class_weight = class_weight
        self.solver = solver
        self.n_landmarks = n_landmarks
        self.alpha = alpha
        self.n_epochs = n_epochs
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _members(self) -> list[Any]:
        own = self.get_params()

        def configured(step: Any) -> Any:
            return step.set_params(**{name: own[name] for name in step.get_params(deep=False) if name in own})

        svm = configured(AutoSVC(configured(KernelSVC("multi_meda")), configured(PegasosSVC())))
        return [make_pipeline(configured(MEDAEncoder()), svm)]

    def _checked(self, X: Any, has_encoder: bool, reset: bool) -> Any:
        if isinstance(X, FeatureStore | DescriptorSequence) or not _is_table(X):
            return super()._checked(X, has_encoder, reset)
        if not reset and not hasattr(self, "n_features_in_"):
            raise ValueError("X must be a sequence of descriptor sets; wrap a single one in a list")
        table = validate_data(self, X, reset=reset)
        if are_meda_signatures(table):
            raise ValueError(
                "X holds MEDA signatures, not descriptors; use KernelSVC('multi_meda', n_bins=...) on them"
            )
        return table[:, None, :]


def _is_table(X: Any) -> bool:
    if isinstance(X, list | tuple):
        return bool(len(X)) and np.ndim(X[0]) == 1
    if issparse(X) or not hasattr(X, "__array__"):
        return issparse(X)
    array = np.asarray(X)
    return array.ndim == 2 or (array.ndim == 1 and array.dtype.kind in "fiu")
