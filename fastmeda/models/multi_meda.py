"""MEDA signatures and the Multi-MEDA SVM as one estimator, so that they always agree on the number of letters."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from fastmeda._core.types import Candidates, Seed
from fastmeda.descriptors.sequence import DescriptorSequence
from fastmeda.descriptors.sets import Item
from fastmeda.encoders.meda import MEDAEncoder
from fastmeda.encoders.pyramid import Levels
from fastmeda.formats.state import saved_as
from fastmeda.kernels.multi_meda import are_meda_signatures
from fastmeda.models.heads import ClassifierHead
from fastmeda.models.model import Design, Model
from fastmeda.svm.auto import AutoSVC
from fastmeda.svm.kernel_svc import KernelSVC
from fastmeda.svm.pegasos import PegasosSVC
from fastmeda.tasks.base import ClassWeight


@saved_as("multi-meda-classifier")
class MultiMEDAClassifier(Model):
    """Classifies descriptor sets. The parameters are those of MEDAEncoder, KernelSVC, AutoSVC and PegasosSVC.

    A plain matrix is read as sets of one descriptor each.
    """

    def __init__(
        self,
        n_bins: int = 10,
        *,
        edges: str | ArrayLike = "percentile",
        pyramid: Levels = (1,),
        form: str = "product",
        gamma: float | None = None,
        interaction: float | None = None,
        order: int | None = None,
        C: Candidates = 10.0,
        class_weight: ClassWeight = None,
        solver: str = "auto",
        n_landmarks: int = 2048,
        alpha: str | Candidates = "auto",
        n_epochs: int = 10,
        n_jobs: int | None = None,
        random_state: Seed = 0,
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

    def design(self) -> Design:
        own = self.get_params()

        def configured(step: BaseEstimator) -> BaseEstimator:
            return step.set_params(**{name: own[name] for name in step.get_params(deep=False) if name in own})

        svm = configured(AutoSVC(configured(KernelSVC("multi_meda")), configured(PegasosSVC())))
        return Design([[configured(MEDAEncoder())]], ClassifierHead(svm, 1))

    def _items(self, X: object, has_encoder: bool, reset: bool) -> Sequence[Item]:
        if isinstance(X, DescriptorSequence) or not _is_table(X):
            return super()._items(X, has_encoder, reset)
        if not reset and not hasattr(self, "n_features_in_"):
            raise ValueError("X must be a sequence of descriptor sets; wrap a single one in a list")
        table = validate_data(self, X, reset=reset)
        if are_meda_signatures(table):
            raise ValueError(
                "X holds MEDA signatures, not descriptors; use KernelSVC('multi_meda', n_bins=...) on them"
            )
        return table[:, None, :]


def _is_table(X: object) -> bool:
    if isinstance(X, list | tuple):
        return bool(len(X)) and np.ndim(X[0]) == 1
    if issparse(X) or not hasattr(X, "__array__"):
        return issparse(X)
    array = np.asarray(X)
    return array.ndim == 2 or (array.ndim == 1 and array.dtype.kind in "fiu")
