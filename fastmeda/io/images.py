"""Image files and arrays as pixels."""

import os
from typing import TypeAlias

import numpy as np
from PIL import Image, ImageOps

from fastmeda._core.checks import as_real, check_count, finite_range
from fastmeda._core.limits import MOST_PIXELS
from fastmeda._core.types import Array, PathLike

Picture: TypeAlias = PathLike | Image.Image | Array

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".avif"}
    | {".pgm", ".ppm", ".pbm", ".pnm", ".jp2", ".heic", ".heif"}  # a HEIC that Pillow cannot read is then named
)

# Pillow warns from 89 megapixels, below what phones take. A limit that the user has set is left alone.
if Image.MAX_IMAGE_PIXELS == 1024**3 // 12:
    Image.MAX_IMAGE_PIXELS = MOST_PIXELS


class UnreadableFileError(ValueError):
    """An input file is missing, damaged or over a limit. The message names it."""


def unreadable(path: PathLike, error: Exception) -> UnreadableFileError:
    return UnreadableFileError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}")


def read_image(path: Picture, *, color: bool = False, max_side: int | None = None) -> Array:
    """The picture that a viewer shows, as float32 in [0, 1]: (height, width), or (height, width, 3) RGB.

    It takes a Pillow image or an array too.
    """
    return to_float(*load_pixels(path, color, max_side))


def to_float(pixels: Array, white: float) -> Array:
    return np.divide(pixels, white, dtype=np.float32)


def load_pixels(image: object, color: bool, max_side: int | None) -> tuple[Array, float]:
    """A path, Pillow image or array as uint8 or float32 pixels of at most `max_side`, and the value of white."""
    if max_side is not None:
        check_count("max_side", max_side)
    if isinstance(image, str | os.PathLike):
        image = _decode(image, color, max_side)
    elif isinstance(image, Image.Image):
        image = _flatten(ImageOps.exif_transpose(image), color)
    pixels, white = _check_pixels(image)
    if pixels.ndim == 3 and not color:
        grey = pixels @ np.array([0.299, 0.587, 0.114], np.float32)
        pixels = np.rint(grey).astype(np.uint8) if pixels.dtype == np.uint8 else grey
    pixels = _shrink(pixels, max_side)
    return np.repeat(pixels[..., None], 3, axis=2) if color and pixels.ndim == 2 else pixels, white


def _decode(path: PathLike, color: bool, max_side: int | None) -> Array:
    too_large = f"is over the limit of {MOST_PIXELS // 10**6} megapixels"
    try:
        with Image.open(path) as picture:
            if picture.width * picture.height > MOST_PIXELS:
                raise ValueError(f"{picture.width}x{picture.height} {too_large}")
            # JPEG can skip the colour planes, and most of a photo that is about to be shrunk.
            picture.draft("RGB" if color else "L", _shrunk_size(picture.size, max_side and 2 * max_side))
            ImageOps.exif_transpose(picture, in_place=True)
            return _flatten(picture, color)
    except Image.DecompressionBombError as error:
        raise unreadable(path, ValueError(f"it {too_large}")) from error
    except Image.UnidentifiedImageError as error:
        raise unreadable(path, ValueError("it is empty, or not an image that Pillow can decode")) from error
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders report damage under many names
        raise unreadable(path, error) from error


def _flatten(picture: Image.Image, color: bool) -> Array:
    if picture.mode.startswith("I"):
        return np.asarray(picture).clip(0, 65535).astype(np.uint16)
    if picture.mode == "F":
        finite_range("the image", np.asarray(picture))
        return np.asarray(picture)
    if picture.has_transparency_data:
        picture = picture.convert("RGBA")
        grey, alpha = np.asarray(picture.convert("LA")).transpose(2, 0, 1)
        white_ink = grey.min(where=alpha > 0, initial=255) > 230  # which a white page would hide
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "black" if white_ink else "white"), picture)
    mode = "RGB" if color else "L"
    return np.asarray(picture if picture.mode == mode else picture.convert(mode))


def _check_pixels(image: object) -> tuple[Array, float]:
    pixels = np.asarray(image)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if pixels.ndim == 3 and pixels.shape[2] in (2, 4) and pixels.dtype == np.uint8:
        pixels = _flatten(Image.fromarray(pixels), color=True)
    if pixels.dtype.kind not in "buif" or pixels.size == 0 or not (pixels.ndim == 2 or pixels.shape[2:] == (3,)):
        raise ValueError(
            "image must be a path, or an array of shape (height, width) or (height, width, 3), "
            f"not {pixels.dtype} of shape {pixels.shape}"
        )
    if pixels.dtype == np.uint8:
        return np.ascontiguousarray(pixels), 255
    rows = np.ascontiguousarray(as_real(pixels.reshape(len(pixels), -1), np.dtype(np.float32)))
    low, high = finite_range("image", rows)
    peak = max(-low, high)
    if pixels.dtype.kind == "u" and pixels.itemsize == 2:
        peak = 65535
    # Filters overshoot, so twice a usual range still counts as that range.
    return rows.reshape(pixels.shape), 1 if peak <= 2 else 255 if peak <= 510 else 65535


def _shrunk_size(size: tuple[int, int], max_side: int | None) -> tuple[int, int]:
    factor = min(1, (max_side or max(size)) / max(size))
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def _shrink(pixels: Array, max_side: int | None) -> Array:
    height, width = pixels.shape[:2]
    if max_side is None or max(height, width) <= max_side:
        return pixels
    import cv2

    return cv2.resize(pixels, _shrunk_size((width, height), max_side), interpolation=cv2.INTER_AREA)
