"""What each step saves, and the way between steps and their records."""

import inspect
import os
from collections.abc import Callable, Collection, Mapping
from types import UnionType
from typing import TypeAlias, TypeVar

import numpy as np
from sklearn import model_selection
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from fastmeda.formats.document import Record, digest, map_items, map_records

Shape: TypeAlias = tuple[int | None, ...]  # None stands for any length
State: TypeAlias = dict[str, Shape | type | UnionType]

C = TypeVar("C", bound=type)
CLASSES: dict[str, type] = {}
_TAGS: dict[type, str] = {}


class Estimator(BaseEstimator):
    """An estimator that declares what it learns, so that files of it can be checked."""

    def saved_state(self) -> State:
        """The fitted attributes, each with its shape if it is an array, and otherwise its type.

        It is called on fitted steps only, when they are saved and loaded, so shapes may refer to other attributes.
        """
        return {}

    def offered_settings(self) -> set[str]:
        """The parameters that a named method's settings reach by their short names."""
        return set(self.get_params(deep=False))

    def _has_fit(self) -> bool:
        return bool(_fitted_names(self))

    def _forget_fit(self) -> None:
        for name in _fitted_names(self):
            del self.__dict__[name]


def saved_as(tag: str) -> Callable[[C], C]:
    """A class decorator that lets `save` and `load` handle a step, under a tag that must never change."""

    def register(cls: C) -> C:
        if tag in CLASSES and CLASSES[tag].__qualname__ != cls.__qualname__:
            raise ValueError(f"the tag {tag!r} belongs to {CLASSES[tag].__name__}")
        CLASSES[tag] = cls
        _TAGS[cls] = tag
        return cls

    return register


saved_as("pipeline")(Pipeline)
saved_as("frozen")(FrozenEstimator)
saved_as("random-state")(np.random.RandomState)
for _splitter in (
    model_selection.KFold,
    model_selection.StratifiedKFold,
    model_selection.GroupKFold,
    model_selection.StratifiedGroupKFold,
    model_selection.ShuffleSplit,
    model_selection.StratifiedShuffleSplit,
    model_selection.GroupShuffleSplit,
    model_selection.LeaveOneOut,
    model_selection.LeaveOneGroupOut,
):
    saved_as(f"splitter-{_splitter.__name__}")(_splitter)


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _fitted_names(step: object) -> list[str]:
    return sorted(filter(_is_fitted_name, getattr(step, "__dict__", ())))


def _fits(value: object, expected: Shape | type | UnionType) -> bool:
    if not isinstance(expected, tuple):
        return isinstance(value.item() if isinstance(value, np.generic) else value, expected)
    if not isinstance(value, np.ndarray) or value.ndim != len(expected):
        return False
    return all(wanted in (None, found) for wanted, found in zip(expected, value.shape, strict=True))


def _checked_state(step: object) -> dict[str, object]:
    """The step's fitted attributes, which must be just what it declares."""
    found, owner = {name: vars(step)[name] for name in _fitted_names(step)}, type(step).__name__
    if not found:
        return found
    declared = step.saved_state() if isinstance(step, Estimator) else {}
    for name in sorted(found.keys() | declared.keys()):
        if name not in declared:
            raise ValueError(f"{owner}.{name} is not declared by its saved_state()")
        if name not in found:
            raise ValueError(f"{owner}.{name} is missing")
        if not _fits(found[name], declared[name]):
            kind = getattr(found[name], "shape", type(found[name]).__name__)
            raise ValueError(f"{owner}.{name} is {kind}, and should be {declared[name]}")
    return found


def _params(value: object) -> dict[str, object]:
    if isinstance(value, np.random.RandomState):
        return {"state": value.get_state()}
    if isinstance(value, BaseEstimator):
        return dict(value.get_params(deep=False))
    return {name: getattr(value, name) for name in inspect.signature(type(value)).parameters}  # a splitter


def to_records(value: object) -> object:
    """`value` with each registered step replaced by its record."""
    if type(value) in _TAGS:
        value = Record(_TAGS[type(value)], _params(value), _checked_state(value))
    return map_items(to_records, value)


def _build(record: Record) -> object:
    if record.tag not in CLASSES or not all(map(_is_fitted_name, record.fitted)):
        raise ValueError(f"it holds an unknown step, {record.tag!r}; import the module that defines it first")
    if CLASSES[record.tag] is np.random.RandomState:
        random = np.random.RandomState()
        random.set_state(record.params["state"])  # type: ignore[arg-type]
        return random
    step = CLASSES[record.tag](**record.params)
    vars(step).update(record.fitted)
    _checked_state(step)
    return step


def from_records(value: object) -> object:
    return map_records(_build, value)


def fingerprint(value: object, ignore: Collection[str] = ("n_jobs",)) -> str:
    """A hash of steps' classes, parameters and fits, but for the names in `ignore`.

    Spellings of one value agree: a list and a tuple, or 512 and 512.0. It changes when a step gains a parameter,
    so it compares objects in memory. Files are compared by the identities that they store.
    """

    def plain(item: object) -> object:
        if isinstance(item, np.generic):
            item = item.item()
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        if isinstance(item, float) and item.is_integer():
            return int(item)
        if isinstance(item, tuple | range):
            item = list(item)
        elif isinstance(item, BaseEstimator) or type(item) in _TAGS:
            fitted = {name: getattr(item, name) for name in _fitted_names(item)}
            name = _TAGS.get(type(item), type(item).__qualname__)
            item = Record(name, _without(_params(item), ignore), _without(fitted, ignore))
        elif not isinstance(item, None | int | float | str | list | dict | np.ndarray):
            return repr(item)  # a parameter of a user's step, such as a function
        return map_items(plain, item)

    return digest(plain(value))


def _without(values: Mapping[str, object], names: Collection[str]) -> dict[str, object]:
    return {name: values[name] for name in sorted(values) if name not in names}
