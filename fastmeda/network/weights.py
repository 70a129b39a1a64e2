"""Where a network's weights are: a .onnx file, a folder, or the Hugging Face hub's cache."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from fastmeda._core.progress import log
from fastmeda._core.types import PathLike
from fastmeda.network.libraries import are_installed, library

WEIGHTS = "model.safetensors"
CONFIG = "config.json"
_MODEL_TYPES = ("dinov2", "dinov2_with_registers")


def is_onnx(network: PathLike) -> bool:
    return str(network).lower().endswith(".onnx")


def is_hub_name(network: PathLike) -> bool:
    """Such as facebook/dinov2-small. What may be a mistyped path is never sent to the hub."""
    if not isinstance(network, str) or is_onnx(network) or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", network):
        return False
    return not os.path.exists(network.partition("/")[0])


def is_at_hand(network: PathLike) -> bool:
    """Whether it can be used without a download."""
    return are_installed() and (
        _in_hub_cache(str(network)) is not None if is_hub_name(network) else os.path.exists(network)
    )


def files_of(network: PathLike) -> list[Path]:
    """Where its files are or would be, without a download."""
    if is_onnx(network):
        return [Path(f"{network}{ending}") for ending in ("", ".data", "_data")]  # exporters put large weights apart
    weights = _in_hub_cache(str(network)) if is_hub_name(network) else Path(network, WEIGHTS)
    return [] if weights is None else [weights, weights.with_name(CONFIG)]


def locate(network: PathLike) -> Path:
    """The .onnx file, or the weights beside their configuration. Only a hub name that is not cached is downloaded."""
    if is_hub_name(network):
        return _in_hub_cache(str(network)) or _download(str(network))
    path = Path(network)
    if not path.exists():
        raise FileNotFoundError(f"the network {path} does not exist; if it has moved, say where with --network")
    if not (is_onnx(path) or ((path / WEIGHTS).is_file() and (path / CONFIG).is_file())):
        raise ValueError(f"the network {path} must be a .onnx file, or a folder with {WEIGHTS} and {CONFIG}")
    return path if is_onnx(path) else path / WEIGHTS


def _in_hub_cache(name: str) -> Path | None:
    look_up = library("huggingface_hub").try_to_load_from_cache
    weights, config = look_up(name, WEIGHTS), look_up(name, CONFIG)
    return Path(weights) if isinstance(weights, str) and isinstance(config, str) else None


def _download(name: str) -> Path:
    def fetch(file: str) -> Path:
        hub = library("huggingface_hub")
        try:
            hub.get_hf_file_metadata(hub.hf_hub_url(name, file))  # fails at once, where a download would keep retrying
            return Path(hub.hf_hub_download(name, file))
        except Exception as error:  # the hub's client reports failures under many names
            raise OSError(
                f"cannot download {name} from huggingface.co ({type(error).__name__}); check the name and the "
                f"connection, or put its {WEIGHTS} and {CONFIG} in a folder and give that as the network"
            ) from error

    log.info("Downloading %s from huggingface.co; this happens once", name)
    read_config(fetch(CONFIG).parent)  # refuses another kind of network before its weights are fetched
    return fetch(WEIGHTS)


class Config(NamedTuple):
    n_layers: int
    n_heads: int
    patch: int  # its side in pixels
    epsilon: float  # of the layer norms
    n_registers: int


def read_config(folder: Path) -> Config:
    try:
        fields = json.loads((folder / CONFIG).read_bytes())
        is_supported = fields.get("model_type") in _MODEL_TYPES and not fields.get("use_swiglu_ffn")
        if is_supported:
            return Config(
                n_layers=int(fields["num_hidden_layers"]),
                n_heads=int(fields["num_attention_heads"]),
                patch=int(fields["patch_size"]),
                epsilon=float(fields["layer_norm_eps"]),
                n_registers=int(fields.get("num_register_tokens", 0)),
            )
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged(folder / CONFIG) from error
    raise ValueError(f"{folder} is not DINOv2 small, base or large; export any other network as a .onnx file")


def damaged(file: Path) -> ValueError:
    """The hub's cache links to the file that holds the bytes, and that one must go."""
    return ValueError(f"the network's file {file.resolve()} is damaged; delete it, and download or copy it again")


def weights_digest(file: Path) -> str:
    """The SHA-256 of the weights. The hub's cache names a file by it, which shows damage."""
    with open(file, "rb") as opened:
        digest = hashlib.file_digest(opened, "sha256").hexdigest()
    published = file.resolve().name
    if re.fullmatch("[0-9a-f]{64}", published) and published != digest:
        raise damaged(file)
    return digest
