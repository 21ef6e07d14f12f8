import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from nerf_utils import NerfError
from nerf_utils.scenes.readers.images import area_mean, image_size, read_image, read_mask


def palette_with_transparency():
    image = Image.new("P", (2, 2), 1)
    image.putpalette([0, 0, 0, 0, 10, 20, 30, 40], "RGBA")
    return image


@pytest.mark.parametrize(
    ("image", "pixel"),
    [
        (Image.new("L", (2, 2), 128), [128, 128, 128, 255]),
        (Image.fromarray(np.full((2, 2), 32768, np.uint16)), [128, 128, 128, 255]),
        (Image.new("LA", (2, 2), (70, 90)), [70, 70, 70, 90]),
        (Image.new("1", (2, 2), 1), [255, 255, 255, 255]),
        (Image.new("RGB", (2, 2), (1, 2, 3)), [1, 2, 3, 255]),
        (palette_with_transparency(), [10, 20, 30, 40]),
    ],
)
def test_every_kind_of_png_keeps_its_colour_and_transparency(image, pixel, tmp_path):
    image.save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png", (2, 2)).tolist() == [[pixel] * 2] * 2


@pytest.mark.parametrize("size", [(5, 3), (4, 4), (1, 1), (10, 9), (7, 2)])
def test_area_mean_equals_the_slow_obvious_version(size):
    plane = np.random.default_rng(0).random((9, 10))
    width, height = size
    fine = plane.repeat(height, axis=0).repeat(width, axis=1)
    expected = fine.reshape(height, 9, width, 10).mean(axis=(1, 3))
    np.testing.assert_allclose(area_mean(plane, size), expected, atol=1e-6)


@pytest.mark.parametrize("strip", [1, 200])
def test_strips_change_no_bit(strip, tmp_path, monkeypatch):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (47, 31, 4), np.uint8)).save(
        tmp_path / "a.png"
    )
    whole = read_image(tmp_path / "a.png", (7, 11))
    monkeypatch.setattr("nerf_utils.scenes.readers.images.STRIP", strip)
    np.testing.assert_array_equal(read_image(tmp_path / "a.png", (7, 11)), whole)


def test_invisible_pixels_lend_no_colour():
    image = np.array([[[255, 0, 0, 255], [0, 255, 0, 0]]], np.uint8)
    assert read_image(image, (1, 1)).tolist() == [[[255, 0, 0, 128]]]


@pytest.mark.parametrize(
    ("mode", "name", "white"),
    [("1", "a.png", 255), ("L", "a.png", 1), ("RGB", "a.png", 255), ("RGB", "a.jpg", 255)],
)
def test_every_kind_of_mask_selects_the_same_pixels(mode, name, white, tmp_path):
    used = np.tile(np.arange(16) >= 5, (8, 1))
    Image.fromarray((used * white).astype(np.uint8)).convert(mode).save(tmp_path / name)
    np.testing.assert_array_equal(read_mask(tmp_path / name, (16, 8), white_is_used=True), used)
    # The third pixel is half masked, and so is not used.
    halved = read_mask(tmp_path / name, (8, 4), white_is_used=True)
    assert halved[0].tolist() == [False] * 3 + [True] * 5


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side, tmp_path):
    Image.new("L", (1, 1)).save(tmp_path / "a.png")
    data = bytearray((tmp_path / "a.png").read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(NerfError, match=r"a\.png.*150,000,000"):
        image_size(tmp_path / "a.png")
