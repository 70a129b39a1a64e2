"""The settings of a named method: the arguments of its recipe."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from sklearn.base import BaseEstimator

from fastmeda.descriptors.base import Step
from fastmeda.formats.state import Estimator

E = TypeVar("E", bound=BaseEstimator)

_SHARED = ("n_jobs", "random_state")  # they mean the same in every step


class Settings:
    """What the user asked for, by name. A recipe passes each step through `apply`, which makes its parameters settings.

    A short name reaches every step that offers it. `classname__parameter` reaches any parameter of that class.
    """

    def __init__(self, given: Mapping[str, object]) -> None:
        self._given = given
        self._taken: set[str] = set()
        self.values: dict[str, list[object]] = {}  # of each short name, in the steps that offer it

    def choices(self, name: str) -> list:
        """The values of a setting that was given as several to choose from."""
        value = self._given.get(name)
        return list(value) if isinstance(value, list | tuple) else []

    def apply(self, step: E, nested: bool = True) -> E:
        """Set the step's parameters and, if `nested`, those of the estimators inside it."""
        offered = step.offered_settings() if isinstance(step, Estimator) else set()
        for name, default in step.get_params(deep=False).items():
            inner = [each for each in (default if isinstance(default, list) else [default]) if hasattr(each, "fit")]
            if inner:
                for each in inner if nested else ():
                    self.apply(each)
                continue
            if name in offered:
                self._set(step, name, name)
            self._set(step, name, _full_name(step, name))
            if name in offered:
                self.values.setdefault(name, []).append(getattr(step, name))
        return step

    def _set(self, step: BaseEstimator, parameter: str, name: str) -> None:
        if name not in self._given:
            return
        self._taken.add(name)
        value, default = self._given[name], getattr(step, parameter)
        if isinstance(default, bool) and value not in (True, False):
            raise ValueError(f"{name} must be true or false, not {value!r}")
        if parameter != "n_bins" or default not in self.choices(name):  # each choice has a member of its own
            step.set_params(**{parameter: value})

    def apply_to_chain(self, steps: Sequence[BaseEstimator]) -> list[BaseEstimator]:
        """Steps that follow each other do different jobs, so a short name that two of them offer is refused."""
        for name in set(self._given).difference(_SHARED):
            takers = [step for step in steps if isinstance(step, Step) and name in step.offered_settings()]
            if len(takers) > 1:
                raise ValueError(f"{name} is ambiguous here; use {' or '.join(_full_name(s, name) for s in takers)}")
        return [self.apply(step) for step in steps]

    def unused(self) -> list[str]:
        return [name for name in self._given if name not in self._taken]


def _full_name(step: BaseEstimator, parameter: str) -> str:
    return f"{type(step).__name__.lower()}__{parameter}"
