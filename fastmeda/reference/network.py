"""The oracle for DINOv2, from a checkpoint's tensors and configuration."""

import math
from collections.abc import Mapping

import numpy as np
from numpy import ndarray as Array
from scipy.special import erf, softmax


def _bicubic(old: int, new: int, antialias: bool) -> Array:
    """(new, old): PyTorch's two bicubic filters, which also treat the border differently."""
    a, reach = (-0.5, max(old / new, 1)) if antialias else (-0.75, 1)
    taps = np.arange(old) if antialias else np.arange(-2, old + 2)
    d = abs(taps - ((np.arange(new)[:, None] + 0.5) * old / new - 0.5)) / reach
    weights = np.where(d < 1, ((a + 2) * d - (a + 3)) * d * d + 1, (d < 2) * a * (((d - 5) * d + 8) * d - 4))
    return weights @ np.eye(old)[taps.clip(0, old - 1)] / weights.sum(axis=1, keepdims=True)


def dinov2(picture: Array, tensors: Mapping[str, Array], config: Mapping[str, int], layer: int) -> tuple[Array, Array]:
    """The class token and the patch tokens after `layer` layers, for a square RGB picture with white at 1."""

    def linear(x: Array, name: str) -> Array:
        weight = tensors[f"{name}.weight"]
        return x @ weight.reshape(len(weight), -1).T + tensors[f"{name}.bias"]

    def norm(x: Array, name: str) -> Array:
        standard = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(
            x.var(axis=1, keepdims=True) + config["layer_norm_eps"]
        )
        return standard * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    patch, heads = config["patch_size"], config["num_attention_heads"]
    across = len(picture) // patch
    pixels = (np.asarray(picture, float) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    patches = pixels.reshape(across, patch, across, patch, 3).transpose(0, 2, 4, 1, 3).reshape(across**2, -1)
    first, *others = tensors["embeddings.position_embeddings"][0]
    trained = math.isqrt(len(others))
    resize = _bicubic(trained, across, antialias="num_register_tokens" in config)
    x = np.vstack(
        [
            tensors["embeddings.cls_token"][0] + first,
            *tensors.get("embeddings.register_tokens", []),
            linear(patches, "embeddings.patch_embeddings.projection") + np.kron(resize, resize) @ np.array(others),
        ]
    )
    for name in (f"encoder.layer.{number}" for number in range(layer)):
        q, k, v = (
            linear(norm(x, f"{name}.norm1"), f"{name}.attention.attention.{part}")
            .reshape(len(x), heads, -1)
            .swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        mixed = (softmax(q @ k.mT / math.sqrt(q.shape[2]), axis=2) @ v).swapaxes(0, 1).reshape(x.shape)
        x = x + linear(mixed, f"{name}.attention.output.dense") * tensors[f"{name}.layer_scale1.lambda1"]
        hidden = linear(norm(x, f"{name}.norm2"), f"{name}.mlp.fc1")
        gelu = hidden * (1 + erf(hidden / math.sqrt(2))) / 2
        x = x + linear(gelu, f"{name}.mlp.fc2") * tensors[f"{name}.layer_scale2.lambda1"]
    x = norm(x, "layernorm")
    return x[0], x[-(across**2) :]
