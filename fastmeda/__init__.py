"""Image signatures and classifiers on ordinary CPUs."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from fastmeda._api import *  # noqa: F403


def _public() -> ModuleType:
    # Loaded on first use, since scikit-learn takes a second to import and `fastmeda --help` needs none of it.
    import fastmeda._api

    return fastmeda._api


def __getattr__(name: str) -> object:
    if name in ("kernels", "metrics", "reference"):  # lower layers ask for these while the rest is half loaded
        return importlib.import_module(f"fastmeda.{name}")
    if (name.startswith("_") and name != "__all__") or not hasattr(_public(), name):
        raise AttributeError(f"module 'fastmeda' has no attribute {name!r}")
    globals()[name] = getattr(_public(), name)
    return globals()[name]


def __dir__() -> list[str]:
    return ["__version__", *_public().__all__]
