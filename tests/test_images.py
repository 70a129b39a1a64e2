import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

import fastmeda as fm
from tests.samples import awkward_layouts, stripes

GREY = np.add.outer(np.arange(40) * 2, np.arange(60) * 2).astype(np.uint8)


@pytest.mark.parametrize(
    ("picture", "name", "kind"),
    [
        (Image.fromarray(GREY).convert("RGB"), "a.png", "PNG"),
        (Image.fromarray(GREY.astype(np.uint16) * 257), "a.png", "PNG"),
        (Image.fromarray(GREY.astype(np.uint16) * 257), "a.tif", "TIFF"),
        (Image.fromarray(GREY).convert("CMYK"), "a.jpg", "JPEG"),
        (Image.fromarray(GREY).convert("P"), "a.png", "PNG"),
        (Image.fromarray(GREY), "a.JPG", "GIF"),
        (Image.fromarray(GREY), "café 写真.JPEG", "JPEG"),
    ],
)
def test_reads_what_a_viewer_shows(tmp_path, picture, name, kind):
    picture.save(tmp_path / name, kind)
    assert_allclose(fm.read_image(tmp_path / name), GREY / 255, atol=0.02)
    assert_allclose(fm.read_image(tmp_path / name, color=True), np.dstack([GREY] * 3) / 255, atol=0.02)


def test_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    Image.fromarray(GREY).save(tmp_path / "a.jpg", exif=exif)
    assert_allclose(fm.read_image(tmp_path / "a.jpg"), np.rot90(GREY, -1) / 255, atol=0.02)
    extract = fm.DenseSIFT().extract
    with Image.open(tmp_path / "a.jpg") as picture:
        for given in (picture, picture.convert("RGB"), ImageOps.exif_transpose(picture)):
            assert_allclose(extract(given).values, extract(tmp_path / "a.jpg").values)
        assert picture.size == GREY.shape[::-1]


@pytest.mark.parametrize("ink", [0, 255])
@pytest.mark.parametrize("channels", [2, 4])
def test_drawing_on_a_transparent_background(tmp_path, ink, channels):
    pixels = np.full((20, 20, channels), ink, np.uint8)
    pixels[..., -1] = 255 * np.eye(20)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    assert_array_equal(fm.read_image(tmp_path / "a.png"), np.where(np.eye(20), ink, 255 - ink) / 255)


def test_a_48_megapixel_photo_is_shrunk(tmp_path):
    Image.fromarray(GREY).resize((8000, 6000)).save(tmp_path / "a.jpg")
    assert fm.DenseSIFT().extract(tmp_path / "a.jpg").image_size == (480, 360)


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.7])
def test_a_truncated_file_is_named(tmp_path, suffix, kept):
    path = tmp_path / f"cut.{suffix}"
    Image.fromarray(stripes(np.random.default_rng(0), [0])).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(fm.UnreadableFileError, match=path.name):
        fm.read_image(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [17_000, 1_000_000])
def test_an_absurd_image_is_refused(tmp_path, side):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    file = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + file[24:29]
    (tmp_path / "a.png").write_bytes(file[:12] + header + struct.pack(">I", zlib.crc32(header)) + file[33:])
    with pytest.raises(fm.UnreadableFileError, match="limit of 250 megapixels"):
        fm.read_image(tmp_path / "a.png")


def test_an_absurd_array_header_is_refused(tmp_path):
    with open(tmp_path / "a.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**12, 128)})
    with pytest.raises(fm.UnreadableFileError, match="a.npy.*limit of 4,294,967,296"):
        fm.MEDAEncoder().fit([tmp_path / "a.npy"])


def test_arrays_of_any_dtype_and_layout_agree():
    image = stripes(np.random.default_rng(0), [2]) // 8  # faint, so that the contrast threshold matters
    expected = fm.DenseSIFT().extract(image).values.astype(int)
    wide = image.astype(np.uint16) * 257
    for same in [*awkward_layouts(image / 255), *awkward_layouts(wide), image.astype("f"), np.dstack([image] * 3)]:
        assert_allclose(fm.DenseSIFT().extract(same).values, expected, atol=1)
    with pytest.raises(ValueError, match="image contains NaN"):
        fm.DenseSIFT().extract(image * np.nan)
