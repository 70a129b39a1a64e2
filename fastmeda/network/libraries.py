"""The libraries of the `network` extra, which are imported only when a network is used."""

import importlib
import importlib.util
import os
from types import ModuleType

_NAMES = ("onnxruntime", "onnx", "safetensors", "huggingface_hub")
INSTALL = "pip install 'fastmeda[network]' (in a clone: pip install '.[network]')"


def are_installed() -> bool:
    return all(importlib.util.find_spec(name) for name in _NAMES)


def library(name: str) -> ModuleType:
    # ONNX Runtime sends telemetry unless this is set before it starts.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(f"a pretrained network needs {name.partition('.')[0]}; {INSTALL}") from error
