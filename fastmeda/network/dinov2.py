"""DINOv2 as an ONNX graph, built from its published weights.

The graph takes `pixels` (1, 3, side, side). For each chosen layer it gives the normalised tokens (1, tokens, width):
the class token, any registers, and then the patches row by row.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper
from PIL import Image

from fastmeda._core.types import Array
from fastmeda.network.weights import Config

_FUSED = "com.microsoft"  # the domain of ONNX Runtime's own operators


class _Linear(NamedTuple):
    weight: Array  # (outputs, inputs)
    bias: Array

    def scaled(self, factors: Array) -> "_Linear":
        return _Linear(self.weight * factors[:, None], self.bias * factors)


class _Builder:
    """Adds operators in order. Values are passed by name, and each method returns the name of its result."""

    def __init__(self, tensors: Mapping[str, Array], config: Config) -> None:
        self._tensors = tensors
        self._config = config
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def _add(self, operator: str, *inputs: str | Array, **attributes: object) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        result = f"{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [result], **attributes))  # type: ignore[arg-type]
        return result

    def _constant(self, value: Array) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.ascontiguousarray(value), name))
        return name

    def _linear_of(self, name: str) -> _Linear:
        weight = self._tensors[f"{name}.weight"]
        return _Linear(weight.reshape(len(weight), -1), self._tensors[f"{name}.bias"])

    def _apply(self, x: str, linear: _Linear, quantised: bool) -> str:
        if not quantised:
            return self._add("Add", self._add("MatMul", x, linear.weight.T), linear.bias)
        units = np.maximum(abs(linear.weight).max(axis=1) / 127, 1e-20)  # one for each output
        whole = np.rint(linear.weight / units[:, None]).astype(np.int8)
        return self._add("DynamicQuantizeMatMul", x, whole.T, units, "", linear.bias, domain=_FUSED)

    def normalise(self, x: str, name: str) -> str:
        weight, bias = self._tensors[f"{name}.weight"], self._tensors[f"{name}.bias"]
        return self._add("LayerNormalization", x, weight, bias, epsilon=self._config.epsilon)

    def embed(self, pixels: str, across: int) -> str:
        patch = self._config.patch
        positions = self._tensors["embeddings.position_embeddings"][0]
        grid = self._add("Reshape", pixels, np.array([3, across, patch, across, patch]))
        rows = self._add("Reshape", self._add("Transpose", grid, perm=[1, 3, 0, 2, 4]), np.array([1, across**2, -1]))
        weight, bias = self._linear_of("embeddings.patch_embeddings.projection")
        placed = _Linear(weight, bias + _resized(positions[1:], across, self._config.has_registers))
        leading = self._tensors["embeddings.cls_token"] + positions[0]
        if self._config.has_registers:
            leading = np.concatenate([leading, self._tensors["embeddings.register_tokens"]], axis=1)
        return self._add("Concat", leading, self._apply(rows, placed, quantised=False), axis=1)

    def attend(self, x: str, layer: str, quantised: bool) -> str:
        normalised = self.normalise(x, f"{layer}.norm1")
        query, key, value = (
            self._apply(normalised, self._linear_of(f"{layer}.attention.attention.{part}"), quantised)
            for part in ("query", "key", "value")
        )
        mixed = self._add("MultiHeadAttention", query, key, value, num_heads=self._config.n_heads, domain=_FUSED)
        output = self._linear_of(f"{layer}.attention.output.dense").scaled(
            self._tensors[f"{layer}.layer_scale1.lambda1"]
        )
        return self._add("Add", x, self._apply(mixed, output, quantised))

    def feed_forward(self, x: str, layer: str, quantised: bool) -> str:
        hidden = self._apply(self.normalise(x, f"{layer}.norm2"), self._linear_of(f"{layer}.mlp.fc1"), quantised)
        output = self._linear_of(f"{layer}.mlp.fc2").scaled(self._tensors[f"{layer}.layer_scale2.lambda1"])
        return self._add("Add", x, self._apply(self._add("Gelu", hidden, domain=_FUSED), output, quantised))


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
    after = {}
    for number in range(1, max(layers) + 1):
        layer = f"encoder.layer.{number - 1}"
        tokens = builder.attend(tokens, layer, quantised)
        # On plain backgrounds, the first layer's hidden values span more than 8 bits can hold.
        tokens = builder.feed_forward(tokens, layer, quantised and number > 1)
        after[number] = tokens
    outputs = [builder.normalise(after[number], "layernorm") for number in layers]
    graph = helper.make_graph(
        builder.nodes,
        "dinov2",
        [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, [1, 3, side, side])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        builder.constants,
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
