"""Image files and arrays as pixels."""

import os
from typing import TypeAlias

import numpy as np
from PIL import Image

from fastmeda._core.checks import as_real, check_count, finite_range, not_finite
from fastmeda._core.progress import Remark, remark_on
from fastmeda._core.types import Array, PathLike
from fastmeda.io.decoding import Decoded, Request, decode_file, decode_picture, shrunk_size
from fastmeda.io.layers import without_alpha
from fastmeda.io.levels import nominal_white, stretched

Picture: TypeAlias = PathLike | Image.Image | Array

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".avif"}
    | {".pgm", ".ppm", ".pbm", ".pnm", ".jp2", ".heic", ".heif"}
)
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class UnreadableFileError(ValueError):
    """An input file is missing, damaged or over a limit. The message names it."""


def unreadable(path: PathLike, error: Exception) -> UnreadableFileError:
    return UnreadableFileError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}")


def read_image(
    path: Picture, *, color: bool = False, max_side: int | None = None, stretch: bool = True, page: int | None = None
) -> Array:
    """The picture that a viewer shows, as float32 in [0, 1]: (height, width), or (height, width, 3) RGB.

    It takes a Pillow image or an array too. `stretch` and `page` are as in DenseSIFT.
    """
    pixels, white = load_pixels(path, color, max_side, stretch=stretch, page=page)
    scaled = to_float(pixels, white)
    return scaled if pixels.dtype == np.uint8 else scaled.clip(0, 1, out=scaled)


def to_float(pixels: Array, white: float) -> Array:
    return np.divide(pixels, white, dtype=np.float32)


def check_reading(stretch: bool, page: int | None) -> None:
    if stretch not in (True, False):
        raise ValueError(f"stretch must be true or false, not {stretch!r}")
    if page is not None:
        check_count("page", page, least=0)


def load_pixels(
    image: object, color: bool, max_side: int | None, *, stretch: bool = True, page: int | None = 0
) -> tuple[Array, float]:
    """A path, Pillow image or array as uint8 or float32 pixels of at most `max_side`, and the value of white.

    Extractors pass their own `stretch` and `page`. `page=None` finds a file's one picture, and refuses a choice.
    """
    if max_side is not None:
        check_count("max_side", max_side)
    check_reading(stretch, page)
    request = Request(color, max_side, stretch, page)
    try:
        pixels, white, size = _read(image, request)
    except Exception as error:  # decoders report damage under many names
        if isinstance(error, MemoryError) or not isinstance(image, str | os.PathLike):
            raise
        raise unreadable(image, error) from error
    if max_side is not None and max(size) > max_side:
        shrunk = Remark(f"shrunk to {max_side} pixels on the longer side", "max_side sets that size")
        remark_on(image, shrunk, size)
        pixels = _shrink(pixels, max_side)
    return np.repeat(pixels[..., None], 3, axis=2) if color and pixels.ndim == 2 else pixels, white


def _decode(image: object, request: Request) -> Decoded:
    if isinstance(image, str | os.PathLike):
        return decode_file(image, request)
    if isinstance(image, Image.Image):
        return decode_picture(image, request)
    samples = _checked(image)
    if samples.dtype.kind == "f" and not (np.isfinite(samples[0]).any() or np.isfinite(samples).any()):
        raise not_finite("image")
    return Decoded(samples, (samples.shape[1], samples.shape[0]))


def _read(image: object, request: Request) -> tuple[Array, float, tuple[int, int]]:
    """Pixels before shrinking, their white, and the picture's size."""
    samples, size, had_colour = _decode(image, request)
    samples = _checked(samples)
    if not request.full_depth:
        pixels, white = _at_nominal_white(samples)
        return pixels if request.color else _grey(pixels), white, size
    if samples.dtype == bool:
        samples = samples * np.uint8(255)
    if request.color or (samples.ndim == 2 and not had_colour):
        return *stretched(np.ascontiguousarray(samples)), size

    def in_colour() -> Array:
        return samples if samples.ndim == 3 else _decode(image, request._replace(color=True)).pixels

    with np.errstate(over="ignore", invalid="ignore"):  # from no-data values
        return *stretched(np.ascontiguousarray(_grey(samples)), in_colour), size


def _checked(image: object) -> Array:
    """Real samples of shape (height, width) or (height, width, 3)."""
    pixels = np.asarray(image)
    if pixels.dtype.kind in "buif" and pixels.size and pixels.ndim in (2, 3):
        if pixels.shape[2:] in ((), (3,)):
            return pixels
        if pixels.shape[2] == 1:
            return pixels[..., 0]
        if pixels.shape[2] in (2, 4) and (pixels.dtype == np.uint8 or _looks_like_alpha(pixels[..., -1])):
            return without_alpha(pixels, color=True)
    raise ValueError(
        "image must be a path, or an array of shape (height, width) or (height, width, 3), "
        f"not {pixels.dtype} of shape {pixels.shape}"
    )


def _looks_like_alpha(channel: Array) -> bool:
    """Mostly clear or opaque, as a measured band such as infrared is not."""
    return bool(channel.max() > 0 and np.mean((channel == 0) | (channel == channel.max())) > 0.5)


def _at_nominal_white(samples: Array) -> tuple[Array, float]:
    if samples.dtype == np.uint8:
        return np.ascontiguousarray(samples), 255
    rows = np.ascontiguousarray(as_real(samples.reshape(len(samples), -1), np.dtype(np.float32)))
    low, high = finite_range("image", rows)
    return rows.reshape(samples.shape), nominal_white(samples.dtype, max(-low, high))


def _grey(pixels: Array) -> Array:
    if pixels.ndim == 2:
        return pixels
    grey = pixels @ _LUMA
    if pixels.dtype == np.uint8:
        return np.rint(grey).astype(np.uint8)
    return np.rint(grey).astype(np.uint16) if pixels.dtype == np.uint16 else grey


def _shrink(pixels: Array, max_side: int) -> Array:
    height, width = pixels.shape[:2]
    if max(height, width) <= max_side:
        return pixels
    import cv2

    return cv2.resize(pixels, shrunk_size((width, height), max_side), interpolation=cv2.INTER_AREA)
