"""A network that is ready to run. Threads share it, and each runs one image at a time on its own core.

One image a call also keeps results apart: 8-bit activations are scaled by the range of the whole input.
"""

import dataclasses
import functools
import hashlib
import math
import os
import textwrap
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastmeda._core.types import Array, PathLike
from fastmeda.network.graph_cache import cached_graph
from fastmeda.network.libraries import library
from fastmeda.network.weights import damaged, is_onnx, locate, read_config, weights_digest

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

_GRAPH_EDITION = 2  # part of a cached graph's key; raise it when dinov2.py builds another graph
_MEAN = np.array([0.485, 0.456, 0.406], np.float32)  # of ImageNet, on which most networks' inputs are standardised
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
_MOST_LEADING_TOKENS = 8

_lock = threading.Lock()


def _new_lock() -> None:
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_new_lock)


class Tokens(NamedTuple):
    patches: Array  # (rows, columns, width)
    summary: Array  # the class token, or the mean patch if the network has none


class GraphChoice(NamedTuple):
    side: int
    layers: tuple[int, ...]  # from 1, or from -1 for the last
    quantised: bool


@dataclasses.dataclass(frozen=True)
class Network:
    digest: str  # of the weights
    session: "InferenceSession"
    outputs: list[str]
    size: tuple[int, int]  # the width and height of its input
    channels_last: bool = False
    n_leading: int | None = None  # the tokens before the patches; None finds the fewest that leave a grid

    def run(self, picture: Array) -> list[Tokens]:
        """The tokens of each chosen layer, for uint8 RGB pixels of the network's size."""
        levels = np.arange(256, dtype=np.float32) / 255
        planes = np.stack([((levels - _MEAN[c]) / _DEVIATION[c]).take(picture[..., c]) for c in range(3)])
        pixels = planes.transpose(1, 2, 0) if self.channels_last else planes
        feed = {self.session.get_inputs()[0].name: np.ascontiguousarray(pixels[None])}
        return [
            self._tokens(output[0].astype(np.float32, copy=False)) for output in self.session.run(self.outputs, feed)
        ]

    def _tokens(self, output: Array) -> Tokens:
        if output.ndim == 3:  # a feature map
            patches = output if self.channels_last else output.transpose(1, 2, 0)
            return Tokens(patches, patches.mean(axis=(0, 1)))
        width, height = self.size
        for leading in range(_MOST_LEADING_TOKENS + 1) if self.n_leading is None else [self.n_leading]:
            rows = round(math.sqrt(max(len(output) - leading, 0) * height / width))
            if rows and rows * rows * width == (len(output) - leading) * height:
                patches = output[leading:].reshape(rows, -1, output.shape[1])
                return Tokens(patches, output[0] if leading else output.mean(axis=0))
        raise ValueError(f"its {len(output)} tokens are not a grid of patches after a few others")


def open_network(network: PathLike, choice: GraphChoice) -> Network:
    """It is prepared once for each process, and again if its file changes."""
    with _lock:
        file = locate(network)
        status = file.stat()
        return _prepare(file, (status.st_size, status.st_mtime_ns, status.st_ctime_ns), choice)


@functools.lru_cache(maxsize=4)
def _prepare(file: Path, stamp: tuple[int, ...], choice: GraphChoice) -> Network:
    return _open_onnx(file, choice) if is_onnx(file) else _open_dinov2(file, choice)


@functools.cache
def _products_saturate() -> bool:
    """Without VNNI, x86 adds pairs of unsigned-by-signed byte products in 16 bits. Trying shows what runs here."""

    def build() -> bytes:
        library("onnx")
        from fastmeda.network.graph import build_byte_product

        return build_byte_product(np.full((64, 16), 127, np.int8))

    (sums,) = _session(cached_graph((_GRAPH_EDITION, "bytes"), build)).run(
        None, {"x": np.full((16, 64), 255, np.uint8)}
    )
    return bool((sums != 64 * 255 * 127).any())


def _session(graph: bytes, unsigned_weights: bool = False) -> "InferenceSession":
    runtime = library("onnxruntime")
    runtime.disable_telemetry_events()  # all that can be done if another package started it first
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # its errors come back as ours
    options.add_session_config_entry("session.x64quantprecision", str(int(unsigned_weights)))
    return runtime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _numbered(layers: Sequence[int], count: int, what: str) -> list[int]:
    """Counted from 1, and from the earliest to the deepest."""
    if not all(1 <= abs(layer) <= count for layer in layers):
        raise ValueError(f"layers must be from 1 to {count} or from -1 to -{count}, the {what}; not {layers}")
    return sorted(layer if layer > 0 else count + 1 + layer for layer in layers)


def _open_dinov2(file: Path, choice: GraphChoice) -> Network:
    config, digest = read_config(file.parent), weights_digest(file)
    layers = _numbered(choice.layers, config.n_layers, "network's layers")
    if choice.side % config.patch:
        raise ValueError(f"side must be a multiple of the network's patch size, {config.patch}, not {choice.side}")

    def build() -> bytes:
        library("onnx")
        load_file = library("safetensors.numpy").load_file
        from fastmeda.network.dinov2 import build_graph

        try:
            return build_graph(load_file(file), config, choice.side, layers, choice.quantised)
        except MemoryError:
            raise
        except Exception as error:  # a cut file or a missing tensor
            raise damaged(file) from error

    graph = cached_graph((_GRAPH_EDITION, digest, config, choice.side, layers, choice.quantised), build)
    session = _session(graph, unsigned_weights=_products_saturate())  # the same sums, at half the speed
    outputs = [output.name for output in session.get_outputs()]
    return Network(digest, session, outputs, (choice.side, choice.side), n_leading=1 + config.n_registers)


def _open_onnx(file: Path, choice: GraphChoice) -> Network:
    onnx = library("onnx")
    library("onnxruntime")
    try:
        graph = onnx.load(file).SerializeToString()  # with any weights that it keeps in other files
        network = _adapt(hashlib.sha256(graph).hexdigest(), _session(graph, _products_saturate()), choice)
        network.run(np.zeros((*network.size[::-1], 3), np.uint8))
    except MemoryError:
        raise
    except Exception as error:  # protobuf and ONNX Runtime report faults under many names
        cause = textwrap.shorten(str(error), 200)
        raise ValueError(
            f"cannot use {file}: {cause}; it must take one float32 RGB image (1, 3, height, width), "
            "and give tokens (1, count, width) or a feature map (1, width, rows, columns)"
        ) from error
    return network


def _adapt(digest: str, session: "InferenceSession", choice: GraphChoice) -> Network:
    """A user's graph. Its outputs that keep positions are its layers, and a fixed input size overrides `side`."""
    shapes = [each.shape for each in session.get_inputs()]
    if len(shapes) != 1 or len(shapes[0]) != 4:
        raise ValueError(f"its inputs have the shapes {shapes}")
    channels_last = shapes[0][3] == 3 and shapes[0][1] != 3
    sides = shapes[0][1:3] if channels_last else shapes[0][2:]
    height, width = (side if isinstance(side, int) else choice.side for side in sides)
    blank = np.zeros((1, height, width, 3) if channels_last else (1, 3, height, width), np.float32)
    results = zip(session.get_outputs(), session.run(None, {session.get_inputs()[0].name: blank}), strict=True)
    names = [output.name for output, result in results if _keeps_positions(result, channels_last)]
    if not names:
        raise ValueError("all of its outputs are pooled over the image")
    chosen = [names[number - 1] for number in _numbered(choice.layers, len(names), "outputs with positions")]
    return Network(digest, session, chosen, (width, height), channels_last)


def _keeps_positions(result: object, channels_last: bool) -> bool:
    if not isinstance(result, np.ndarray) or result.ndim not in (3, 4):
        return False
    return math.prod(result.shape[2:] if result.ndim == 4 and not channels_last else result.shape[1:-1]) > 1
