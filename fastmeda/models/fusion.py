"""Late fusion."""

from collections.abc import Sequence
from typing import Self

from sklearn.base import BaseEstimator

from fastmeda._core.types import Seed
from fastmeda.formats.state import saved_as
from fastmeda.models.conversion import design_of
from fastmeda.models.heads import FusedHead
from fastmeda.models.model import Design, Model
from fastmeda.models.rescaling_heads import CalibratedHead
from fastmeda.models.weighting import FusionWeights
from fastmeda.tasks.base import Folding


@saved_as("late-fusion")
class LateFusion(Model):
    """A weighted sum of classifiers' scores, each divided by its out-of-fold standard deviation.

    estimators:  classifiers or pipelines, or (name, classifier) pairs. Equal leading steps run once.
    weights:     learnt on `cv`-fold out-of-fold scores: "overall", "per_concept", or "select" (the one best member,
                 for each concept if multi-label). Or "equal", or a number for each member.
    probability: calibrate on the same scores, for `predict_proba`; scores are then log-odds.
                 With one member, this calibrates any classifier.

    `weights_` and `scales_` are (members, problems); `member_quality_` is each one's out-of-fold mean class
    accuracy or mean AP.
    """

    def __init__(
        self,
        estimators: Sequence[BaseEstimator | tuple[str, BaseEstimator]],
        *,
        weights: FusionWeights = "overall",
        probability: bool = False,
        cv: Folding = 5,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.estimators = estimators
        self.weights = weights
        self.probability = probability
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _named(self) -> dict[str, BaseEstimator]:
        listed = self.estimators if isinstance(self.estimators, list | tuple) else ()
        return dict(each if isinstance(each, tuple) else (f"member{i}", each) for i, each in enumerate(listed))

    def design(self) -> Design:
        if not self._named() or len(self._named()) != len(self.estimators):
            raise ValueError("estimators must be a non-empty list of classifiers, or of pairs with distinct names")
        members = [design_of(estimator) for estimator in self._named().values()]
        chains = [chain for member in members for chain in member.chains]
        head = FusedHead([member.head for member in members], self.weights, self.cv, self.random_state)
        return Design(chains, CalibratedHead(head, self.cv, self.random_state) if self.probability else head)

    def get_params(self, deep: bool = True) -> dict[str, object]:
        params = super().get_params(deep=False)
        for name, member in self._named().items() if deep else ():
            params |= {f"{name}__{key}": value for key, value in getattr(member, "get_params", dict)().items()}
        return params

    def set_params(self, **params: object) -> Self:
        super().set_params(**{key: value for key, value in params.items() if "__" not in key})
        for (name, key), value in ((key.split("__", 1), value) for key, value in params.items() if "__" in key):
            if name not in self._named():
                raise ValueError(f"LateFusion has no member {name!r}; it has {', '.join(self._named())}")
            self._named()[name].set_params(**{key: value})
        return self
