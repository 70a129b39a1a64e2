"""Setting a model's parameters by their short names."""

from typing import Any

from fastmeda.models.fusion import LateFusion
from fastmeda.models.staged import ImageClassifier

_PLUMBING = {"memory", "steps", "verbose", "transform_input", "estimators"}
# In a method these would do nothing, or take the square root twice, so only a full name reaches them.
_BY_FULL_NAME_ONLY = (
    *(f"__exact__{name}" for name in ("n_bins", "form", "interaction", "order")),
    *(f"__{extractor}__root" for extractor in ("densesift", "keypointsift")),
)
_DIFFERENT_IN_EACH_STEP = ("n_components", "scale")


def _keys(params: dict[str, Any], name: str) -> list[str]:
    keys = [key for key in params if f"__{key}".endswith(f"__{name}")]
    return [key for key in keys if "__" in name or not f"__{key}".endswith(_BY_FULL_NAME_ONLY)]


def has_setting(model: Any, name: str) -> bool:
    return bool(_keys(model.get_params(), name))


def _short_names(params: dict[str, Any]) -> list[str]:
    names = {key.rpartition("__")[2] for key, value in params.items() if not hasattr(value, "fit")} - _PLUMBING
    return sorted({name for name in names if _keys(params, name)} | {"probability"})


def apply_settings(model: Any, settings: dict[str, Any]) -> Any:
    """Set each parameter on every step that has it. A name such as `descriptorpca__n_components` picks one step."""
    if settings.get("probability") and isinstance(model, ImageClassifier):
        model = LateFusion([model.pipeline])
    for name, value in settings.items():
        params = model.get_params()
        keys = _keys(params, name)
        if not keys and name != "probability":
            raise ValueError(f"this method has no parameter {name!r}; it has {', '.join(_short_names(params))}")
        owners = sorted({key.split("__")[-2] for key in keys if "__" in key})
        if name in _DIFFERENT_IN_EACH_STEP and len(owners) > 1:
            raise ValueError(f"{name} is ambiguous here; use {' or '.join(f'{owner}__{name}' for owner in owners)}")
        if any(isinstance(params[key], bool) for key in keys) and value not in (True, False):
            raise ValueError(f"{name} must be true or false, not {value!r}")
        model.set_params(**dict.fromkeys(keys, value))
    return model
