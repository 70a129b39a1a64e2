"""DINOv2 as an ONNX graph, built from its published weights.

The graph takes `pixels` (1, 3, side, side). For each chosen layer it gives the normalised tokens (1, tokens, width):
the class token, any registers, and then the patches row by row.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper
from PIL import Image

from fastmeda._core.types import Array
from fastmeda.network.graph import FUSED, Graph
from fastmeda.network.weights import Config


class _Linear(NamedTuple):
    weight: Array  # (outputs, inputs)
    bias: Array

    def scaled(self, factors: Array) -> "_Linear":
        return _Linear(self.weight * factors[:, None], self.bias * factors)


class _Builder(Graph):
    """Each method adds a part of the network, and returns the name of its result."""

    def __init__(self, tensors: Mapping[str, Array], config: Config) -> None:
        super().__init__()
        self._tensors = tensors
        self._config = config

    def _linear_of(self, name: str) -> _Linear:
        weight = self._tensors[f"{name}.weight"]
        return _Linear(weight.reshape(len(weight), -1), self._tensors[f"{name}.bias"])

    def _product(self, x: str, weight: Array, bias: Array | str) -> str:
        """In 8 bits, with one scale for all of x and one for each output's weights."""
        units = np.maximum(abs(weight).max(axis=1) / 127, 1e-20)
        whole = np.rint(weight / units[:, None]).astype(np.int8)
        return self.add("DynamicQuantizeMatMul", x, whole.T, units, "", bias, domain=FUSED)

    def _apply(self, x: str, linear: _Linear, quantised: bool) -> str:
        if quantised:
            return self._product(x, *linear)
        return self.add("Add", self.add("MatMul", x, linear.weight.T), linear.bias)

    def _apply_by_token(self, x: str, linear: _Linear) -> str:
        """In 8 bits, with a scale for each token. A few tokens' hidden values are a hundred times the others'."""
        peaks = self.add("Max", self.add("ReduceMax", x, axes=[2]), np.ones(1, np.float32))
        product = self._product(self.add("Mul", x, self.add("Reciprocal", peaks)), linear.weight, "")
        return self.add("Add", self.add("Mul", product, peaks), linear.bias)

    def normalise(self, x: str, name: str, divisors: Array | float = 1.0) -> str:
        weight, bias = self._tensors[f"{name}.weight"] / divisors, self._tensors[f"{name}.bias"] / divisors
        return self.add("LayerNormalization", x, weight, bias, epsilon=self._config.epsilon)

    def _after_norm(self, x: str, norm: str, names: Sequence[str], quantised: bool) -> list[str]:
        """A layer norm, and linear maps of its result.

        The norm's gains make a few channels far larger than the rest, which would waste the 8 bits. Half of that
        difference is moved into the maps' weights (SmoothQuant, by Xiao and others).
        """
        linears = [self._linear_of(name) for name in names]
        weights = np.concatenate([linear.weight for linear in linears])
        reach = 3 * abs(self._tensors[f"{norm}.weight"]) + abs(self._tensors[f"{norm}.bias"])
        use = np.linalg.norm(weights / np.maximum(abs(weights).max(axis=1, keepdims=True), 1e-20), axis=0)
        divisors = np.sqrt((reach + 1e-3) / (use + 1e-3))
        normalised = self.normalise(x, norm, divisors)
        return [self._apply(normalised, _Linear(each.weight * divisors, each.bias), quantised) for each in linears]

    def embed(self, pixels: str, across: int) -> str:
        patch = self._config.patch
        positions = self._tensors["embeddings.position_embeddings"][0]
        grid = self.add("Reshape", pixels, np.array([3, across, patch, across, patch]))
        rows = self.add("Reshape", self.add("Transpose", grid, perm=[1, 3, 0, 2, 4]), np.array([1, across**2, -1]))
        weight, bias = self._linear_of("embeddings.patch_embeddings.projection")
        placed = _Linear(weight, bias + _resized(positions[1:], across, antialias=self._config.n_registers > 0))
        leading = self._tensors["embeddings.cls_token"] + positions[0]
        if self._config.n_registers:
            leading = np.concatenate([leading, self._tensors["embeddings.register_tokens"]], axis=1)
        return self.add("Concat", leading, self._apply(rows, placed, quantised=False), axis=1)

    def attend(self, x: str, layer: str, quantised: bool) -> str:
        parts = [f"{layer}.attention.attention.{part}" for part in ("query", "key", "value")]
        query, key, value = self._after_norm(x, f"{layer}.norm1", parts, quantised)
        mixed = self.add("MultiHeadAttention", query, key, value, num_heads=self._config.n_heads, domain=FUSED)
        output = self._linear_of(f"{layer}.attention.output.dense").scaled(
            self._tensors[f"{layer}.layer_scale1.lambda1"]
        )
        return self.add("Add", x, self._apply(mixed, output, quantised))

    def feed_forward(self, x: str, layer: str, quantised: bool) -> str:
        (expanded,) = self._after_norm(x, f"{layer}.norm2", [f"{layer}.mlp.fc1"], quantised)
        hidden = self.add("Gelu", expanded, domain=FUSED)
        output = self._linear_of(f"{layer}.mlp.fc2").scaled(self._tensors[f"{layer}.layer_scale2.lambda1"])
        change = self._apply_by_token(hidden, output) if quantised else self._apply(hidden, output, quantised=False)
        return self.add("Add", x, change)


def _resized(positions: Array, across: int, antialias: bool) -> Array:
    """Position embeddings for another grid, as the publisher's code makes them.

    OpenCV's bicubic filter is PyTorch's plain one, and Pillow's is its antialiased one.
    """
    import cv2

    trained = math.isqrt(len(positions))
    planes = np.ascontiguousarray(positions.T).reshape(-1, trained, trained)
    if antialias:
        resized = [
            np.asarray(Image.fromarray(each).resize((across, across), Image.Resampling.BICUBIC)) for each in planes
        ]
    else:
        resized = [cv2.resize(each, (across, across), interpolation=cv2.INTER_CUBIC) for each in planes]
    return np.reshape(resized, (len(planes), -1)).T


def build_graph(
    tensors: Mapping[str, Array], config: Config, side: int, layers: Sequence[int], quantised: bool
) -> bytes:
    """`layers` count from 1. Those after the last one are left out."""
    builder = _Builder({name: tensor.astype(np.float32) for name, tensor in tensors.items()}, config)
    tokens = builder.embed("pixels", side // config.patch)
    # On plain backgrounds, later layers magnify the first ones' rounding, and more so in the wider networks.
    float_layers = 1 if config.n_heads <= 6 else 2
    after = {}
    for number in range(1, max(layers) + 1):
        layer = f"encoder.layer.{number - 1}"
        is_quantised = quantised and number > float_layers
        tokens = builder.attend(tokens, layer, is_quantised)
        tokens = builder.feed_forward(tokens, layer, is_quantised)
        after[number] = tokens
    outputs = [builder.normalise(after[number], "layernorm") for number in layers]
    return builder.finish(helper.make_tensor_value_info("pixels", TensorProto.FLOAT, [1, 3, side, side]), outputs)
