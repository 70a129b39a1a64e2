"""Which sample values of an image are black and white. docs/images.md states the rule."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastmeda._core.types import Array

_GLANCED_PIXELS = 2**11
_SAMPLED_PIXELS = 2**14
_CLEAR_ROUGHNESS = 2.5  # in 8-bit levels; such gradients need no help, and low contrast may be what marks a class
_TAIL = 0.001  # the share of samples at each end that may be clipped
_FAINT_SPAN = {1: 0.25, 255: 64, 65535: 2048}  # for each nominal white; wider noise is a texture
_USUAL_DEPTH_ABOVE: dict[float, float] = {0.5: 1, 127.5: 255, 510: 1020, 2040: 4080, 8160: 16320, 32640: 65535}


class Levels(NamedTuple):
    black: float
    span: float  # white is black + span


def nominal_white(dtype: np.dtype, peak: float) -> int:
    """White going by the type, or by the largest magnitude where the type does not say."""
    if dtype.kind == "u" and dtype.itemsize <= 2:
        return 256**dtype.itemsize - 1
    # Filters overshoot, so twice a usual range still counts as that range.
    return 1 if peak <= 2 else 255 if peak <= 510 else 65535


def stretched(pixels: Array, in_colour: Callable[[], Array] | None = None) -> tuple[Array, float]:
    """uint8 or float32 pixels from 0 to white, and white. Outliers are clipped, and NaN becomes black.

    `in_colour` gives the colour picture that grey pixels came from. They take its levels, since a dark blue sea is
    well exposed although its grey is dim.
    """
    if _is_ordinary(pixels):
        return pixels, 255
    with np.errstate(over="ignore", invalid="ignore"):  # no-data values may be the largest that floats hold
        guide = pixels if in_colour is None else _colour_or_grey(in_colour(), pixels)
        black, span = Levels(0, 255) if _is_ordinary(guide) else _find_levels(guide)
        if pixels.dtype == np.uint8:
            table = np.rint((np.arange(256) - black) * (255 / span)).clip(0, 255).astype(np.uint8)
            return pixels if (black, span) == (0, 255) else table[pixels], 255
        shifted = np.subtract(pixels, black, dtype=np.result_type(pixels.dtype, np.float32))
        shifted /= span
        return np.fmin(np.fmax(shifted, 0, out=shifted), 1, out=shifted).astype(np.float32, order="C", copy=False), 1


def _colour_or_grey(colour: Array, grey: Array) -> Array:
    """Grey pictures are often stored as RGB."""
    stride = _stride(colour, _GLANCED_PIXELS)
    sample = colour[::stride, ::stride]
    return colour if sample.ndim == 3 and (sample.max(axis=2) > sample.min(axis=2)).any() else grey


def _stride(pixels: Array, count: int) -> int:
    """Odd, so that it does not keep to one colour of a sensor's mosaic."""
    return max(1, math.isqrt(pixels.shape[0] * pixels.shape[1] // count)) | 1


def _is_ordinary(pixels: Array) -> bool:
    """A quick test that most 8-bit photos pass. It leaves out 0 and 255, which may mark missing data."""
    if pixels.dtype != np.uint8:
        return False
    stride = _stride(pixels, _GLANCED_PIXELS)
    sample = np.sort(pixels[::stride, ::stride], axis=None, kind="stable")
    first, last = sample.searchsorted(np.array([1, 255], np.uint8)).tolist()
    if last - first < len(sample) // 8 + 1:
        return False
    margin = (last - first) // 50
    low, high = int(sample[first + margin]), int(sample[last - 1 - margin])
    if pixels.ndim == 3:
        return high >= 64
    return (high >= 128 and high - low >= 64) or _roughness(pixels) >= _CLEAR_ROUGHNESS


def _roughness(pixels: Array) -> float:
    """The mean difference between neighbouring pixels, along whichever axis it is larger."""
    stride = _stride(pixels, _GLANCED_PIXELS)
    here = pixels[:-1:stride, :-1:stride].astype(np.int16)
    neighbours = pixels[:-1:stride, 1::stride], pixels[1::stride, :-1:stride]
    return max(float(abs(here - other).sum()) for other in neighbours) / max(here.size, 1)


def _find_levels(pixels: Array) -> Levels:
    values = _sample_without_specks(pixels)
    if not len(values):
        return Levels(0, nominal_white(pixels.dtype, 0))
    values = _without_fill(_without_fill(values))
    nominal = nominal_white(pixels.dtype, max(-values[0], values[-1]))
    # What looks blank without its tails may hold a small object.
    for tail in (int(_TAIL * len(values)), 0):
        low, high = float(values[tail]), float(values[-1 - tail])
        if high > low and not (high - low < _FAINT_SPAN[nominal] and _is_noise(pixels, low, high)):
            return _levels_of_band(pixels, low, high)
    return Levels(0, nominal)


def _sample_without_specks(pixels: Array) -> Array:
    """Sorted finite samples, each held within the range of its eight neighbours, which removes hot and dead pixels."""
    height, width = pixels.shape[:2]
    sample = pixels
    if min(height, width) >= 8:
        stride = _stride(pixels, _SAMPLED_PIXELS)
        around = [pixels[y : height - 2 + y : stride, x : width - 2 + x : stride] for y, x in np.ndindex(3, 3)]
        centre, neighbours = around.pop(4), np.array(around)
        sample = np.clip(centre, np.fmin.reduce(neighbours), np.fmax.reduce(neighbours))
    values = np.sort(sample[np.isfinite(sample)].astype(np.float64))
    return values if len(values) or sample is pixels else np.sort(pixels[np.isfinite(pixels)].astype(np.float64))


def _without_fill(values: Array) -> Array:
    """Drop the lowest and the highest value where it lies far from all the rest, as a no-data value does."""
    rest = values[values.searchsorted(values[0], "right") : values.searchsorted(values[-1])]
    if np.count_nonzero(np.diff(rest)) < 8:  # the few flat tones of a drawing are all meant
        return values
    span = rest[-1] - rest[0]
    # Black or white may be a real background, so they must lie further out than -9999 or 65535.
    gap_below = span / 8 if values[0] < 0 <= rest[0] else span if values[0] < 0 else 4 * span
    gap_above = span if values[-1] >= 32767 else 4 * span
    if rest[0] - values[0] > gap_below:
        values = values[values.searchsorted(rest[0]) :]
    if values[-1] - rest[-1] > gap_above:
        values = values[: values.searchsorted(rest[-1], "right")]
    return values


def _is_noise(pixels: Array, low: float, high: float) -> bool:
    """Whether nearby pixels are unrelated."""
    # Compression smears noise of a few levels over several pixels.
    may_be_smeared = pixels.dtype == np.uint8 and high - low <= 12
    return min(pixels.shape[:2]) >= 8 and (
        _likeness(pixels, low, high, 1) < 0.2 or (may_be_smeared and _likeness(pixels, low, high, 3) < 0.15)
    )


def _likeness(pixels: Array, low: float, high: float, distance: int) -> float:
    """The stronger correlation of pixels this far apart, across or down, among those near the band."""
    stride, near, far = _stride(pixels, _SAMPLED_PIXELS), slice(None, -distance), slice(distance, None)
    parts = [pixels[rows, columns][::stride, ::stride] for rows, columns in ((near, near), (near, far), (far, near))]
    samples = (np.array(parts, np.float64).reshape(3, -1, *(pixels.shape[2:] or (1,))) - low) / (high - low)
    samples = samples[:, (abs(samples - 0.5) < 1).all(axis=(0, 2))]
    if not samples.size:
        return 1
    here, across, down = samples - samples.mean(axis=1, keepdims=True)
    power = max((here * here).sum(), 1e-12)
    return float(max(abs((here * across).sum()), abs((here * down).sum())) / power)


def _levels_of_band(pixels: Array, low: float, high: float) -> Levels:
    is_float, is_colour = pixels.dtype.kind == "f", pixels.ndim == 3
    if low >= -high / 16 and high > 0:  # a little below zero is overshoot, and not a signed range
        white = _white_above(high, is_float)
        if is_colour:
            # Absolute colour tells classes apart, so a usual depth is believed down to a quarter of its white.
            white = _USUAL_DEPTH_ABOVE.get(white, white)
            if high - low >= high / 4 or white in (1, 255):
                return Levels(0, white)
        elif high - low >= white / 4:
            return Levels(0, white)
    return Levels(low, _white_above(high - low, is_float))


def _white_above(top: float, is_float: bool) -> float:
    """1 or 255 times a power of two, so that copies of one picture at different depths give the same pixels."""
    if is_float:
        for usual in (1, 255):
            if usual < top <= 1.1 * usual:  # overshoot
                return usual
    if top <= 1 or (is_float and top <= 2):
        return 2.0 ** math.ceil(math.log2(top))
    bits = math.frexp(top)[1]
    return 65535 if bits == 16 else math.ldexp(255, bits - 8)
