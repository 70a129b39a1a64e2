"""Class names, and the names of a split's parts, which are not classes."""

import re
import unicodedata
from collections.abc import Collection, Iterable

import numpy as np

from fastmeda._core.types import Array

_ODD_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_SPLIT = re.compile(
    r"(?P<before>.*[\W\d_])?"
    r"(?P<part>train(?:ing|val)?|test(?:ing)?|val(?:id|idation)?|dev|eval(?:uation)?|holdout)"
    r"(?P<after>set|data|images|[\W\d_].*)?"
)


def as_seen(text: str) -> str:
    """One spelling for texts that look alike: composed accents, ordinary spaces and no invisible characters."""
    return _INVISIBLE.sub("", _ODD_SPACE.sub(" ", unicodedata.normalize("NFC", text)))


def class_names(names: list[str]) -> Array:
    """Names that differ only in how they are encoded or spaced are one class."""
    spellings = {name: as_seen(name) for name in set(names)}
    seen = set(spellings.values())
    for name, spelling in spellings.items():
        tidy = re.sub(" +", " ", spelling).strip(" ")
        if tidy in seen:
            spellings[name] = tidy
    return np.array([spellings[name] for name in names])


def split_names(names: Iterable[str], nested: Collection[str] = ()) -> list[str]:
    """The names that stand for parts of a split, training first. `nested` are those with folders of their own.

    One such name among others is a class, as `train` is among vehicles, and so are `toy train` and `test tube`.
    """
    distinct = sorted(set(names), key=lambda name: ("train" not in name.casefold(), name))
    families: dict[tuple[str, str], dict[str, str]] = {}
    for name in distinct:
        if found := _SPLIT.fullmatch(name.casefold()):
            affixes = (found["before"] or "", found["after"] or "")
            family = (re.sub(r"[\W\d_]", "", affixes[0]), re.sub(r"[\W\d_]", "", affixes[1]))
            families.setdefault(family, {})[name] = found["part"]
    for parts in families.values():
        several = len(set(parts.values())) > 1
        nothing_else = len(parts) == len(distinct)
        has_classes = any(name in nested for name in parts)
        if several + nothing_else + has_classes >= 2:
            return list(parts)
    return []
