"""Layouts of TIFF, PNG and HEIC files."""

import struct

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from numpy.testing import assert_allclose
from PIL import Image, ImageOps

import fastmeda as fm
from fastmeda.io.folders import readable
from tests.samples import patterns

COLOUR = patterns(0, 1, side=80)[0][:64]
GREY = COLOUR[..., 0].copy()
DEEP = COLOUR.astype("u2") * 16
OPAQUE = np.full(GREY.shape, 65535, "u2")
RAMP = np.tile(np.arange(256, dtype="u2") * 257, (3, 1))

LAYOUTS = {
    "min-is-white 8": (~GREY, {"photometric": "miniswhite"}, GREY),
    "min-is-white 16": (~(GREY.astype("u2") * 257), {"photometric": "miniswhite"}, GREY),
    "min-is-white float": (1 - GREY / 255, {"photometric": "miniswhite"}, GREY),
    "bilevel": (GREY < 100, {"photometric": "miniswhite"}, 255 * (GREY >= 100)),
    "planar": (DEEP.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}, COLOUR),
    "tiled LZW": (DEEP, {"tile": (32, 32), "compression": "lzw", "bigtiff": True, "byteorder": ">"}, COLOUR),
    "three bands": (DEEP, {"photometric": "minisblack", "planarconfig": "contig"}, COLOUR),
    "alpha": (np.dstack([DEEP, OPAQUE]), {"photometric": "rgb"}, COLOUR),
    "palette": (~GREY, {"photometric": "palette", "colormap": RAMP[:, ::-1]}, GREY),
    "CMYK": (np.dstack([~COLOUR, 0 * GREY]), {"photometric": "separated"}, COLOUR),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def assert_reads(image, expected, atol=1e-6, **options):
    assert_allclose(fm.read_image(image, color=expected.ndim == 3, **options), expected / 255, atol=atol)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_tiff_layouts(path, layout):
    samples, options, expected = LAYOUTS[layout]
    tifffile.imwrite(path, samples, **options)
    assert_reads(path, expected)
    if layout.startswith(("min-is-white 8", "min-is-white 16", "alpha")):
        with Image.open(path) as picture:
            assert_reads(picture, expected)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("1", "group4"), ("1", "group3"), ("RGB", "jpeg"), ("YCbCr", "jpeg"), ("YCbCr", "tiff_lzw"), ("LA", "raw")],
)
def test_tiff_codings_agree_with_pillow(path, mode, compression):
    Image.fromarray(COLOUR).convert(mode).save(path, compression=compression)
    with Image.open(path) as picture:
        assert_reads(path, np.asarray(picture.convert("RGB")), atol=0.02)


def test_lab(path):
    Image.fromarray(COLOUR).convert("LAB").save(path)
    with Image.open(path) as picture:
        for image in (path, picture):
            assert_reads(image, COLOUR, atol=0.04)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation(tmp_path, path, orientation):
    picture = Image.fromarray(GREY)
    picture.getexif()[274] = orientation
    expected = np.asarray(ImageOps.exif_transpose(picture))
    picture.save(tmp_path / "a.png", exif=picture.getexif())
    tifffile.imwrite(path, GREY, extratags=[(274, "H", 1, orientation)])
    for stretch in (True, False):
        with Image.open(path) as opened:
            for image in (path, tmp_path / "a.png", picture, opened):
                assert_reads(image, expected, stretch=stretch)


@pytest.mark.parametrize("marked", [0, 1])
def test_a_leading_thumbnail(path, marked):
    with tifffile.TiffWriter(path) as file:
        file.write(GREY[::3, ::3], subfiletype=marked)
        file.write(GREY)
    assert_reads(path, GREY)
    assert_reads(path, GREY[::3, ::3], page=0, stretch=False)


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"planarconfig": "separate"}, {"volumetric": True}])
def test_pages_are_named_and_chosen(path, options):
    tifffile.imwrite(path, np.stack([0 * GREY, GREY]), photometric="minisblack", **options)
    with pytest.raises(fm.UnreadableFileError, match="a.tif.*2 pages.*--set page=N"):
        fm.DenseSIFT().extract(path)
    assert readable([str(path)]) == [True]
    assert_reads(path, GREY, page=1)
    for extractor in (fm.DenseSIFT, fm.DenseColor, fm.KeypointSIFT):
        assert_allclose(extractor(page=1).extract(path).values, extractor().extract(GREY).values)
    with pytest.raises(fm.UnreadableFileError, match="past its last page"):
        fm.read_image(path, page=2)


@pytest.mark.parametrize("compression", [None, "lzw", "jpeg"])
@pytest.mark.parametrize("kept", [0.002, 0.7])
def test_a_truncated_tiff_is_named(path, compression, kept):
    tifffile.imwrite(path, COLOUR, compression=compression)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(fm.UnreadableFileError, match="a.tif"):
        fm.read_image(path)


def test_an_absurd_tiff_is_refused_before_it_is_decoded(path):
    tifffile.imwrite(path, GREY)
    with tifffile.TiffFile(path, mode="r+b") as file:
        for name in ("ImageWidth", "ImageLength"):
            file.pages[0].tags[name].overwrite(60_000)
    with pytest.raises(fm.UnreadableFileError, match="limit of 250 megapixels"):
        fm.read_image(path)


@pytest.mark.parametrize(
    ("samples", "expected"),
    [(DEEP, COLOUR), (np.dstack([DEEP, OPAQUE]), COLOUR), (np.dstack([DEEP[..., 0], OPAQUE]), GREY)],
)
def test_12_bits_in_a_16_bit_png(tmp_path, samples, expected):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(samples))
    with Image.open(tmp_path / "a.png") as picture:
        for image in (tmp_path / "a.png", picture, samples):
            assert_reads(image, expected)


def test_a_large_colour_profile(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.png", icc_profile=bytes(3_000_000))
    assert_reads(tmp_path / "a.png", GREY)


def test_heic(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    photo = pillow_heif.from_pillow(Image.fromarray(np.rot90(COLOUR)))
    photo.save(tmp_path / "a.heic", quality=-1, chroma=444, exif=exif.tobytes())
    assert_reads(tmp_path / "a.heic", COLOUR, atol=0.03)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@pytest.mark.parametrize("text", [b"72\0", b"7\0", b"\0"])
def test_junk_and_mistyped_exif(tmp_path, suffix, text):
    path = tmp_path / f"a.{suffix}"
    tags = struct.pack("<H" + "HHI4s" * 3, 3, 274, 3, 1, b"\6", 282, 2, len(text), text, 296, 3, 1, b"\2")
    for stored, exif in [(np.rot90(GREY), b"II*\0\x08\0\0\0" + tags + bytes(4)), (GREY, b"junk" * len(text))]:
        Image.fromarray(stored).save(path, quality=100, exif=b"Exif\0\0" + exif)
        assert_reads(path, GREY, atol=0.03)
