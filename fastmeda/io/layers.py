"""Orientation and transparency, for pixels from any decoder."""

import numpy as np
from PIL import Image

from fastmeda._core.types import Array


def upright(pixels: Array, orientation: object) -> Array:
    """Apply an EXIF or TIFF orientation. Any other value leaves the pixels as they are."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels[:, ::-1] if orientation in (2, 3, 6, 7) else pixels


def flatten(picture: Image.Image, color: bool) -> Array:
    """8-bit grey or RGB, with transparency shown on paper."""
    if picture.mode == "LAB":
        picture = picture.convert("RGB")
    elif picture.has_transparency_data:
        picture = picture.convert("RGBA")
        grey, alpha = np.asarray(picture.convert("LA")).transpose(2, 0, 1)
        white_ink = grey.min(where=alpha > 0, initial=255) > 230  # which a white page would hide
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "black" if white_ink else "white"), picture)
    mode = "RGB" if color else "L"
    return np.asarray(picture if picture.mode == mode else picture.convert(mode))


def without_alpha(pixels: Array, color: bool) -> Array:
    """Grey or RGB of any depth, from the same with alpha as a last channel."""
    if pixels.dtype == np.uint8:
        return flatten(Image.fromarray(pixels), color)
    ink, alpha = pixels[..., :-1], pixels[..., -1:]
    if alpha.min() != alpha.max():
        # The depth in use is not known yet, so the paper is as bright as the brightest ink.
        shown = ink[alpha[..., 0] > 0]
        darkest, brightest = float(np.nanmin(shown)), float(np.nanmax(shown))
        paper = 0 if darkest > 0.9 * brightest else brightest
        cover = alpha / np.float32(alpha.max())
        ink = np.where(cover > 0, ink * cover + paper * (1 - cover), paper) if brightest else 1 - cover
    return ink[..., 0] if ink.shape[2] == 1 else ink
