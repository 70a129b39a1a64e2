"""Choosing a TIFF's page, and reading it at its full depth with tifffile."""

import math
from typing import NamedTuple

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile, TiffPage

from fastmeda._core.limits import MOST_PIXELS
from fastmeda._core.types import Array
from fastmeda.io.layers import upright, without_alpha

_GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.CFA)
_LABS = (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB)
_MOST_SAMPLES = 4 * MOST_PIXELS  # of a page, whose channels are decoded together


class Plane(NamedTuple):
    """What `page` counts: a directory of the file, or one of its channels or slices."""

    directory: TiffPage
    directory_index: int
    depth: int = 0
    channel: int | None = None  # None takes them all, as one picture


def choose_plane(file: TiffFile, page: int | None) -> Plane:
    planes: list[Plane] = []
    for index, each in enumerate(file.pages):
        planes += _planes(each.aspage(), index)
        if page is not None and page < len(planes):
            return planes[page]
    if not planes:
        raise ValueError("it holds no picture")
    if page is not None:
        raise ValueError(f"page={page} is past its last page, which is {len(planes) - 1}")
    pictures = _without_previews(planes)
    first = pictures[0]
    if len(pictures) == 3 == first.directory.samplesperpixel and first.channel == 0:  # as GDAL writes RGB
        return first._replace(channel=None)
    if len(pictures) > 1:
        listed = ", ".join(f"{number} is {_describe(plane)}" for number, plane in enumerate(planes[:4]))
        raise ValueError(
            f"it has {len(planes)} pages or channels ({listed}{', …' if len(planes) > 4 else ''}); "
            "choose one with page=N, or --set page=N on the command line"
        )
    return first


def _planes(directory: TiffPage, index: int) -> list[Plane]:
    if directory.imagedepth * directory.samplesperpixel > 2**16:
        raise ValueError("it has over 65,536 channels or slices in one page")
    count = directory.samplesperpixel - _has_alpha(directory)
    channels = range(count) if directory.photometric in _GREYS and count > 1 else [None]
    return [Plane(directory, index, depth, channel) for depth in range(directory.imagedepth) for channel in channels]


def _has_alpha(directory: TiffPage) -> bool:
    return tuple(directory.extrasamples) in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))


def _describe(plane: Plane) -> str:
    size = f"{plane.directory.imagewidth}x{plane.directory.imagelength}"
    return size if plane.channel is None else f"channel {plane.channel} of {size}"


def _without_previews(planes: list[Plane]) -> list[Plane]:
    """Thumbnails, masks and a pyramid's levels. Not all writers mark them, so half-size copies go too."""
    planes = [plane for plane in planes if not (plane.directory.is_reduced or plane.directory.is_mask)] or planes
    width, height = max(((plane.directory.imagewidth, plane.directory.imagelength) for plane in planes), key=math.prod)

    def is_small_copy(directory: TiffPage) -> bool:
        same_shape = abs(directory.imagewidth * height - directory.imagelength * width) <= width + height
        return same_shape and 2 * directory.imagewidth <= width + 1 < 2 * width

    return [plane for plane in planes if not is_small_copy(plane.directory)]


def needs_pillow(directory: TiffPage) -> bool:
    """Pillow's libtiff reads the fax and video codings that tifffile does not."""
    if directory.photometric == PHOTOMETRIC.YCBCR:
        return directory.compression != COMPRESSION.JPEG
    return directory.compression not in TIFF.DECOMPRESSORS


def read_plane(plane: Plane, color: bool) -> Array:
    """Upright grey or RGB samples, in which more is brighter."""
    directory = plane.directory
    if math.prod(directory.shaped) > _MOST_SAMPLES:
        raise ValueError(f"a page's channels are over the limit of {_MOST_SAMPLES:,} samples")
    ends = map(sum, zip(directory.dataoffsets, directory.databytecounts, strict=False))
    if max(ends, default=0) > directory.parent.filehandle.size:
        raise ValueError("it is truncated")
    # The axes are (separate channels, depth, height, width, interleaved channels).
    samples = directory.asarray(squeeze=False, maxworkers=1)[:, plane.depth]
    samples = samples[0] if len(samples) == 1 else np.moveaxis(samples[..., 0], 0, 2)
    if samples.dtype.kind not in "buif":
        raise ValueError(f"its samples are {samples.dtype}, and not real numbers")
    if directory.photometric == PHOTOMETRIC.PALETTE:
        pixels = _from_palette(samples[..., 0], directory.colormap)
    else:
        if isinstance(directory.bitspersample, int) and directory.bitspersample < 8:
            samples = samples.astype(np.uint8) * np.uint8(255 // (2**directory.bitspersample - 1))
        pixels = _shown(samples if plane.channel is None else samples[..., [plane.channel]], directory)
        if _has_alpha(directory) and plane.channel is None and pixels.dtype == samples.dtype:
            pixels = without_alpha(np.dstack([pixels, samples[..., -1]]), color)
    return upright(pixels, directory.tags.valueof("Orientation"))


def _shown(samples: Array, directory: TiffPage) -> Array:
    if directory.photometric in _LABS and samples.shape[2] >= 3:
        return _from_lab(samples[..., :3], directory.photometric == PHOTOMETRIC.CIELAB)
    if directory.photometric == PHOTOMETRIC.SEPARATED and samples.shape[2] >= 4:
        full = _full_scale(samples)
        return ((full - samples[..., :3]) * (1 - samples[..., 3:4] / np.float32(full))).astype(samples.dtype)
    pixels = samples[..., :3] if samples.shape[2] >= 3 else samples[..., 0]
    return inverted(pixels) if directory.photometric == PHOTOMETRIC.MINISWHITE else pixels


def _full_scale(samples: Array) -> int:
    return np.iinfo(samples.dtype).max if samples.dtype.kind in "ui" else 1


def inverted(pixels: Array) -> Array:
    return 1 - pixels if pixels.dtype.kind == "f" else ~pixels


def _from_palette(indices: Array, colormap: Array | None) -> Array:
    if colormap is None:
        raise ValueError("its palette is missing")
    # Palettes should have 16 bits, and some writers fill only the lower 8.
    colours = colormap >> 8 if colormap.max() > 255 else colormap
    return colours.T.astype(np.uint8).take(indices, axis=0)


def _from_lab(samples: Array, is_signed: bool) -> Array:
    import cv2

    lab = samples.astype(np.float32)
    if samples.dtype.kind != "f":
        levels = 256**samples.itemsize
        lab[..., 0] = lab[..., 0] % levels * (100 / (levels - 1))
        lab[..., 1:] = ((lab[..., 1:] + is_signed * levels / 2) % levels - levels / 2) * (256 / levels)
    return cv2.cvtColor(lab, cv2.COLOR_Lab2RGB)
