"""Small networks with random weights."""

import json

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import save_file

WIDTH, LAYERS, PATCH = 32, 8, 14


def write_dinov2(folder, seed=0, registers=0):
    random = np.random.default_rng(seed)
    shapes = {"embeddings.cls_token": (1, 1, WIDTH), "embeddings.position_embeddings": (1, 1 + 7 * 7, WIDTH)}
    if registers:
        shapes["embeddings.register_tokens"] = (1, registers, WIDTH)
    tensors = {name: 0.2 * random.normal(size=shape) for name, shape in shapes.items()}
    linears, norms = {"embeddings.patch_embeddings.projection": (WIDTH, 3, PATCH, PATCH)}, ["layernorm"]
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        parts = ("attention.query", "attention.key", "attention.value", "output.dense")
        linears |= {f"{layer}.attention.{part}": (WIDTH, WIDTH) for part in parts}
        linears |= {f"{layer}.mlp.fc1": (4 * WIDTH, WIDTH), f"{layer}.mlp.fc2": (WIDTH, 4 * WIDTH)}
        norms += [f"{layer}.norm1", f"{layer}.norm2"]
        tensors |= {f"{layer}.layer_scale{number}.lambda1": random.uniform(0.05, 0.3, WIDTH) for number in (1, 2)}
    for name, shape in linears.items():
        tensors[f"{name}.weight"] = random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        tensors[f"{name}.bias"] = 0.1 * random.normal(size=shape[0])
    for name in norms:
        tensors |= {f"{name}.weight": random.uniform(0.5, 2, WIDTH), f"{name}.bias": 0.1 * random.normal(size=WIDTH)}
    config = {"model_type": "dinov2", "num_hidden_layers": LAYERS, "num_attention_heads": 2, "patch_size": PATCH}
    if registers:
        config |= {"model_type": "dinov2_with_registers", "num_register_tokens": registers}
    folder.mkdir(exist_ok=True)
    save_file({name: tensor.astype(np.float32) for name, tensor in tensors.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config | {"layer_norm_eps": 1e-6}))
    return folder


FILTERS = np.random.default_rng(0).normal(size=(12, 3, 8, 8)).astype(np.float32)


def write_onnx(path, kind, shape=("n", 3, "height", "width")):
    """8x8 filters, whose responses come out as a "map", as "tokens" after their mean, or only "pooled"."""
    channels_last = shape[-1] == 3
    nodes = [
        helper.make_node("Transpose", ["x"], ["planes"], perm=[0, 3, 1, 2] if channels_last else [0, 1, 2, 3]),
        helper.make_node("Conv", ["planes", "filters"], ["responses"], strides=[8, 8]),
        helper.make_node("Transpose", ["responses"], ["map"], perm=[0, 2, 3, 1] if channels_last else [0, 1, 2, 3]),
        helper.make_node("GlobalAveragePool", ["responses"], ["pooled"]),
        helper.make_node("Reshape", ["responses", "rows"], ["flat"]),
        helper.make_node("Reshape", ["pooled", "rows"], ["first"]),
        helper.make_node("Concat", ["first", "flat"], ["joined"], axis=2),
        helper.make_node("Transpose", ["joined"], ["tokens"], perm=[0, 2, 1]),
    ]
    constants = [numpy_helper.from_array(FILTERS, "filters"), numpy_helper.from_array(np.array([1, 12, -1]), "rows")]
    given = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
    graph = helper.make_graph(nodes, "filters", [given], [helper.make_empty_tensor_value_info(kind)], constants)
    path.write_bytes(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
    )
    return path
