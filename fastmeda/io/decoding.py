"""Image files and Pillow images as upright grey or RGB samples, each from the library that reads its format."""

import contextlib
from io import BufferedReader
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile, PngImagePlugin, TiffImagePlugin

from fastmeda._core.limits import MOST_PIXELS
from fastmeda._core.types import Array, PathLike
from fastmeda.io.layers import flatten, upright, without_alpha

_TOO_LARGE = f"is over the limit of {MOST_PIXELS // 10**6} megapixels"

# Pillow warns from 89 megapixels, below what phones take, and refuses a PNG whose colour profile is over 1 MB.
# Limits that the user has set are left alone.
if Image.MAX_IMAGE_PIXELS == 1024**3 // 12:
    Image.MAX_IMAGE_PIXELS = MOST_PIXELS
if PngImagePlugin.MAX_TEXT_CHUNK == ImageFile.SAFEBLOCK:
    PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY


class Request(NamedTuple):
    color: bool
    max_side: int | None
    full_depth: bool  # False keeps Pillow's reading of all that Pillow can read, which saved models rely on
    page: int | None


class Decoded(NamedTuple):
    pixels: Array
    size: tuple[int, int]  # the picture's width and height; a JPEG's pixels may be fewer
    had_colour: bool = False  # which a grey request may have dropped


def shrunk_size(size: tuple[int, int], max_side: int | None) -> tuple[int, int]:
    factor = min(1, (max_side or max(size)) / max(size))
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def decode_file(path: PathLike, request: Request) -> Decoded:
    with open(path, "rb") as file:
        try:
            if file.peek(4)[:4] in TiffImagePlugin.PREFIXES:
                return _decode_tiff(file, request)
            return _decode_with_pillow(file, request)
        except Image.DecompressionBombError as error:
            raise ValueError(f"it {_TOO_LARGE}") from error


def decode_picture(picture: Image.Image, request: Request) -> Decoded:
    """The frame that a Pillow image is at."""
    path = getattr(picture, "filename", None)
    if request.full_depth and path and picture.format in ("PNG", "TIFF") and _would_lose_depth(picture):
        return decode_file(path, request._replace(page=picture.tell()))
    return Decoded(_samples(picture, request), picture.size, _has_colour(picture))


def _has_colour(picture: Image.Image) -> bool:
    return Image.getmodebase(picture.mode) != "L"


def _would_lose_depth(picture: Image.Image) -> bool:
    """Whether Pillow is about to cut 16-bit colour to 8 bits. Once it has loaded the pixels, there are no tiles."""
    tiles = getattr(picture, "tile", None)
    return bool(tiles and picture.mode in ("RGB", "RGBA", "LA") and ";16" in str(tiles[0][3]))


def _check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise ValueError(f"{width}x{height} {_TOO_LARGE}")


def _open(file: BufferedReader) -> Image.Image:
    try:
        return Image.open(file)
    except Image.UnidentifiedImageError as error:
        import pillow_heif

        file.seek(0)
        if not pillow_heif.is_supported(file):
            raise ValueError("it is empty, or not an image that Pillow can decode") from error
        return pillow_heif.HeifImageFile(file)


def _decode_with_pillow(file: BufferedReader, request: Request) -> Decoded:
    with _open(file) as picture:
        if request.page:
            last = getattr(picture, "n_frames", 1) - 1
            if request.page > last:
                raise ValueError(f"page={request.page} is past its last page, which is {last}")
            picture.seek(request.page)
        size, had_colour = picture.size, _has_colour(picture)
        _check_size(*size)
        if request.full_depth and picture.format == "PNG" and not request.page and _would_lose_depth(picture):
            return Decoded(upright(_decode_deep_png(file, request.color), _orientation(picture)), size)
        # JPEG can skip the colour planes, and most of a photo that is about to be shrunk.
        picture.draft("RGB" if request.color else "L", shrunk_size(size, request.max_side and 2 * request.max_side))
        return Decoded(_samples(picture, request), size, had_colour)


def _decode_deep_png(file: BufferedReader, color: bool) -> Array:
    import imagecodecs

    file.seek(0)
    pixels = imagecodecs.png_decode(file.read())
    return pixels if pixels.shape[2] == 3 else without_alpha(pixels, color)


def _decode_tiff(file: BufferedReader, request: Request) -> Decoded:
    if not request.full_depth and request.page == 0:
        with contextlib.suppress(OSError, ValueError):
            return _decode_with_pillow(file, request)
    from tifffile import TiffFile

    from fastmeda.io import tiff

    file.seek(0)
    with TiffFile(file) as opened:
        plane = tiff.choose_plane(opened, request.page)
        size = plane.directory.imagewidth, plane.directory.imagelength
        _check_size(*size)
        whole_directory = request._replace(page=plane.directory_index)
        if tiff.needs_pillow(plane.directory):
            return _decode_with_pillow(file, whole_directory)
        if not request.full_depth and request.page is None:
            with contextlib.suppress(OSError, ValueError):
                return _decode_with_pillow(file, whole_directory)
        return Decoded(tiff.read_plane(plane, request.color), size, plane.directory.samplesperpixel > 2)


def _orientation(picture: Image.Image) -> object:
    try:
        return picture.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # junk in the EXIF block does not spoil the picture
        return None


def _samples(picture: Image.Image, request: Request) -> Array:
    picture.load()  # first, since Pillow turns a TIFF as it loads, and then drops the tag
    if not picture.mode.startswith(("I", "F")):
        pixels = flatten(picture, request.color)
    elif not request.full_depth:
        pixels = np.asarray(picture) if picture.mode == "F" else np.asarray(picture).clip(0, 65535).astype(np.uint16)
    elif getattr(picture, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0:
        from fastmeda.io.tiff import inverted

        pixels = inverted(np.asarray(picture))  # Pillow applies min-is-white only up to 8 bits
    else:
        pixels = np.asarray(picture)
    return upright(pixels, _orientation(picture))
