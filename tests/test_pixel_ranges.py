"""Samples of any depth and range give the pixels of their clean 8-bit copy."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import fastmeda as fm
from tests.samples import patterns

COLOUR = patterns(0, 1, side=96)[0]
GREY = COLOUR[..., 0] - COLOUR[..., 0].min()
EXTRACTORS = [fm.DenseSIFT(), fm.DenseColor(), fm.KeypointSIFT(), fm.KeypointSIFT("harris")]

DEPTHS = {
    "10 bits": lambda a: a.astype("u2") * 4,
    "12 bits": lambda a: a.astype(">u2") * 16,
    "16 bits": lambda a: a.astype("u2") * 257,
    "int32": lambda a: a.astype("i4"),
    "uint32": lambda a: a.astype("u4") << 24,
    "float64": lambda a: a / 255,
    "float to 1023": lambda a: a.astype("f4") * 4,
    "tiny floats": lambda a: a / 255 / 2**40,
}
BANDS = {
    "signed": lambda a: a.astype("i2") * 4 - 1024,
    "offset": lambda a: a.astype("u2") + 30_000,
    "huge offset": lambda a: a + 1e12,
    "z-scored": lambda a: (a - a.mean()) / a.std(),
    "dim": lambda a: a // 8,
    "hazy": lambda a: a // 8 + 150,
}


def assert_shows(read, original):
    assert read.dtype == np.float32 and 0 <= read.min() <= read.max() <= 1
    assert np.corrcoef(read.ravel(), original.ravel())[0, 1] > 0.99
    assert 0.5 < 255 * read.std() / original.std() < 2


@pytest.mark.parametrize("form", DEPTHS)
@pytest.mark.parametrize("original", [GREY, COLOUR, COLOUR // 2], ids=["grey", "colour", "dark colour"])
def test_depth_does_not_change_the_pixels(tmp_path, form, original):
    if original.max() < 128 and form in ("uint32", "tiny floats"):
        original = original * 2  # only a usual depth says how dark a picture was
    color = original.ndim == 3
    tifffile.imwrite(tmp_path / "a.tif", DEPTHS[form](original), photometric="rgb" if color else None)
    for image in (tmp_path / "a.tif", DEPTHS[form](original)):
        assert_allclose(fm.read_image(image, color=color), original / 255, atol=1e-6)


@pytest.mark.parametrize("extractor", EXTRACTORS, ids=repr)
def test_depth_does_not_change_the_descriptors(extractor):
    expected = extractor.extract(GREY).values.astype(float)
    for deep in (GREY.astype("u2") * 16, Image.fromarray(GREY.astype("i4") * 4)):
        assert_allclose(extractor.extract(deep).values, expected, atol=1 if expected.max() > 1 else 1e-3)


@pytest.mark.parametrize("form", BANDS)
def test_a_band_is_stretched(form):
    assert_shows(fm.read_image(BANDS[form](GREY)), GREY)
    if form != "hazy":
        assert_shows(fm.read_image(BANDS[form](COLOUR), color=True), COLOUR)


def test_low_contrast_colour_keeps_its_colour(tmp_path):
    sea = COLOUR // 16 + np.array([30, 50, 70], np.uint8)
    Image.fromarray(sea).save(tmp_path / "a.jpg")
    for image in (sea, Image.fromarray(sea), tmp_path / "a.jpg"):
        assert_array_equal(fm.read_image(image), fm.read_image(image, stretch=False))
    assert_allclose(fm.read_image(sea.astype("u2") * 16), fm.read_image(sea), atol=0.003)
    assert_allclose(fm.read_image(sea, color=True), sea / 255, atol=1e-6)
    assert_allclose(fm.read_image(sea.astype("u2") * 16, color=True), sea / 255, atol=1e-6)


@pytest.mark.parametrize("value", [-9999, 65535, np.nan, np.inf, np.finfo("f4").min])
@pytest.mark.parametrize("where", [np.s_[0, 0], np.s_[5::11, 3::7], np.s_[:, :60]], ids=["one", "specks", "region"])
def test_no_data_does_not_set_the_range(tmp_path, value, where):
    samples, expected = GREY.astype("f4") * 16, GREY / 255
    samples[where], expected[where] = value, value > 0
    tifffile.imwrite(tmp_path / "a.tif", samples)
    assert_allclose(fm.read_image(tmp_path / "a.tif"), expected, atol=1e-6)
    assert_allclose(fm.read_image(samples, max_side=48), expected.reshape(48, 2, 48, 2).mean(axis=(1, 3)), atol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "level", "noise"), [("u1", 8, 1), ("u1", 128, 1), ("u2", 100, 10), ("u2", 30_000, 50), ("f4", 0.5, 0.002)]
)
def test_a_blank_frame_with_noise_stays_blank(dtype, level, noise):
    frame = np.random.default_rng(0).normal(level, noise, (96, 96)).astype(dtype)
    assert not fm.DenseSIFT().extract(frame).values.any()
    assert not len(fm.KeypointSIFT().extract(frame))


def test_a_blank_jpeg_stays_blank(tmp_path):
    Image.fromarray(np.random.default_rng(0).normal(20, 2, (96, 96)).astype("u1")).save(tmp_path / "a.jpg")
    assert_array_equal(fm.read_image(tmp_path / "a.jpg"), fm.read_image(tmp_path / "a.jpg", stretch=False))


def test_a_small_object_in_a_dark_frame_is_kept():
    frame = np.random.default_rng(0).normal(100, 5, (200, 200))
    frame[50:55, 50:55] += np.arange(25).reshape(5, 5) * 100 + 1000
    assert fm.read_image(frame.astype("u2")).max() > 0.5


def test_without_stretch_the_type_gives_the_range():
    assert_allclose(fm.read_image(GREY.astype("u2") * 16, stretch=False), GREY / 65535 * 16, atol=1e-6)
    assert_allclose(fm.read_image(GREY // 8, stretch=False), GREY // 8 / 255, atol=1e-6)
    assert_allclose(fm.read_image(GREY / 100 - 0.6, stretch=False), (GREY / 100 - 0.6).clip(0, 1), atol=1e-6)
    assert not len(fm.DenseSIFT(sizes=(3, 12), stretch=False).extract(GREY[:20, :20]))


@pytest.mark.parametrize("level", [20, 110])
def test_a_low_contrast_8_bit_texture_with_clear_gradients_is_left_alone(level):
    y, x = np.indices((64, 64))
    pixels = (level + 6 * np.sin(x / 5 + y / 9) + np.random.default_rng(0).normal(0, 3, x.shape)).astype(np.uint8)
    assert np.array_equal(fm.read_image(pixels), fm.read_image(pixels, stretch=False))
