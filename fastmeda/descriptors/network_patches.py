"""A pretrained network's patch tokens as local descriptors."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from fastmeda._core import settings
from fastmeda._core.checks import check_choice, check_count
from fastmeda._core.progress import without_remarks
from fastmeda._core.types import Array, PathLike
from fastmeda.descriptors.base import DescriptorStep, Extractor
from fastmeda.descriptors.sequence import Items
from fastmeda.descriptors.sets import Descriptors, Item, as_descriptors
from fastmeda.formats.state import State, saved_as
from fastmeda.io.images import check_reading, load_pixels
from fastmeda.network.runtime import GraphChoice, Network, open_network
from fastmeda.network.weights import files_of, is_hub_name

DEFAULT_NETWORK = "facebook/dinov2-small"


@saved_as("network-patches")
class NetworkPatches(Extractor):
    """One float32 descriptor for each patch that a network sees. It needs the extra `fastmeda[network]`.

    network:   a DINOv2 checkpoint's name on the Hugging Face hub or its folder, or a .onnx file
    side:      each image is resized to a square of this many pixels; a multiple of 14 for DINOv2
    layers:    whose tokens to take, from 1, or from -1 for the last. Several are joined side by side, the deepest
               last, and `SelectLayer` takes them apart.
    precision: "int8" or "float32". A .onnx file runs as it is.
    stretch, page: as in DenseSIFT

    The sets' `summary` is the class token. `fit` records the weights' SHA-256 as `digest_`, and other weights are then
    refused.
    """

    is_costly = True

    def __init__(
        self,
        network: PathLike = DEFAULT_NETWORK,
        side: int = 224,
        *,
        layers: int | Sequence[int] = (-1,),
        precision: str = "int8",
        stretch: bool = True,
        page: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.network = network
        self.side = side
        self.layers = layers
        self.precision = precision
        self.stretch = stretch
        self.page = page
        self.n_jobs = n_jobs

    def saved_state(self) -> State:
        return {"digest_": str, "location_": str}

    def _learns(self) -> bool:
        return False  # it can be used unfitted, with whatever weights are there

    def layer_numbers(self) -> tuple[int, ...]:
        listed = self.layers if isinstance(self.layers, list | tuple) and self.layers else (self.layers,)
        return tuple(check_count("each of layers", layer, -1000, 1000) for layer in listed)

    def check_params(self) -> None:
        check_reading(self.stretch, self.page)
        self._choice()

    def _choice(self) -> GraphChoice:
        if not isinstance(self.network, str | os.PathLike):
            raise ValueError(f"network must be a name on the hub, a folder or a .onnx file, not {self.network!r}")
        check_choice("precision", self.precision, ("int8", "float32"))
        return GraphChoice(check_count("side", self.side, most=2048), self.layer_numbers(), self.precision == "int8")

    def fit(self, X: Items = (), y: object = None) -> Self:
        self.check_params()
        self._forget_fit()
        self.digest_ = self._network().digest
        self.location_ = str(self.network) if is_hub_name(self.network) else os.path.abspath(self.network)
        return self

    def _location(self) -> PathLike:
        return (settings.current().network or self.location_) if self._has_fit() else self.network

    def own_files(self) -> list[Path]:
        return files_of(self._location())

    def check_own_files(self) -> None:
        self._network()

    def _network(self) -> Network:
        location = self._location()
        network = open_network(location, self._choice())
        if network.digest != getattr(self, "digest_", network.digest):
            raise ValueError(
                f"{location} holds other weights than this model or store was made with "
                f"(SHA-256 {self.digest_[:12]}…); give the right ones with --network, or make it again"
            )
        return network

    def apply(self, item: Item) -> Descriptors:
        network = self._network()
        layers = network.run(self._picture(item, network.size))
        rows, columns, _ = layers[0].patches.shape
        if any(layer.patches.shape != layers[0].patches.shape for layer in layers):
            raise ValueError("layers must all have one grid and one width; use an extractor for each")
        pitch = np.divide(network.size, (columns, rows))
        xy = (np.indices((rows, columns))[::-1].reshape(2, -1).T + 0.5) * pitch - 0.5
        return Descriptors(
            np.hstack([layer.patches.reshape(rows * columns, -1) for layer in layers]),
            xy.astype(np.float32),
            np.full(len(xy), pitch.mean(), np.float32),
            network.size,
            summary=np.concatenate([layer.summary for layer in layers]),
        )

    def _picture(self, image: Item, size: tuple[int, int]) -> Array:
        """uint8 RGB of this width and height."""
        with without_remarks():  # every image is resized, so shrinking is no news
            pixels, white = load_pixels(image, True, 3 * max(size), stretch=self.stretch, page=self.page)
        if pixels.dtype != np.uint8:
            pixels = np.rint(pixels * (255 / white)).clip(0, 255).astype(np.uint8)
        return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC))


@saved_as("select-layer")
class SelectLayer(DescriptorStep):
    """One layer, counted from 0, out of the `n_layers` that `NetworkPatches` gave side by side."""

    def __init__(self, index: int, n_layers: int) -> None:
        self.index = index
        self.n_layers = n_layers

    def offered_settings(self) -> set[str]:
        return set()  # a recipe derives both from `layers`

    def check_params(self) -> None:
        check_count("index", self.index, 0, check_count("n_layers", self.n_layers) - 1)

    def apply(self, item: Item) -> Descriptors:
        found = as_descriptors(item)
        values = np.split(found.values, self.n_layers, axis=1)[self.index]
        summary = None if found.summary is None else np.split(found.summary, self.n_layers)[self.index]
        return dataclasses.replace(found, values=values, columns=None, summary=summary)
