from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scene_files import Capture, assert_is, load, write_colmap_binary, write_colmap_text

from nerf_utils import NerfError
from nerf_utils.scenes.readers.colmap import MODELS

CAPTURE = Capture.make()
both_encodings = pytest.mark.parametrize("write", [write_colmap_text, write_colmap_binary])
LENSES = {
    "SIMPLE_PINHOLE": [500, 310, 250],
    "PINHOLE": [500, 520, 310, 250],
    "SIMPLE_RADIAL": [500, 310, 250, -0.12],
    "RADIAL": [500, 310, 250, -0.2, 0.07],
    "OPENCV": [500, 520, 310, 250, 0.15, -0.08, 0.004, -0.007],
    "FULL_OPENCV": [500, 520, 310, 250, 0.15, -0.08, 0.004, -0.007, 0.03, 0.2, -0.1, 0.05],
    "OPENCV_FISHEYE": [300, 310, 310, 250, 0.05, -0.02, 0.008, -0.001],
    "SIMPLE_RADIAL_FISHEYE": [300, 310, 250, 0.04],
    "RADIAL_FISHEYE": [300, 310, 250, 0.04, -0.01],
    "SIMPLE_FISHEYE": [300, 310, 250],
    "FISHEYE": [300, 310, 310, 250],
}


def test_model_numbers_are_colmaps_and_every_supported_one_is_tested():
    pycolmap = pytest.importorskip("pycolmap")
    assert [int(pycolmap.CameraModelId(name)) for name in MODELS] == list(range(len(MODELS)))
    assert {name for name in MODELS if MODELS[name]} == set(LENSES)


@pytest.mark.parametrize("model", LENSES)
def test_lenses_agree_with_pycolmap_to_a_hundredth_of_a_pixel(model, tmp_path):
    pycolmap = pytest.importorskip("pycolmap")
    capture = Capture.make(2)
    capture.images = np.zeros((2, 480, 640, 3), np.uint8)
    folder = write_colmap_binary(capture, tmp_path, (model, LENSES[model])).parent
    theirs = pycolmap.Reconstruction(folder).find_image_with_name("v01.png")
    ours = load(tmp_path).train[0].camera

    y, x = np.meshgrid(np.linspace(0, 479, 12).astype(int), np.linspace(0, 639, 16).astype(int))
    origins, directions = (np.asarray(a, np.float64)[y, x].reshape(-1, 3) for a in ours.rays())
    points = origins + 3 * directions
    centers = np.stack([x, y], axis=-1).reshape(-1, 2) + 0.5
    np.testing.assert_allclose(
        [theirs.project_point(p) for p in points], centers, atol=0.01, rtol=0
    )
    np.testing.assert_allclose(ours.project(points), centers, atol=0.01, rtol=0)


@both_encodings
@pytest.mark.parametrize(
    "lens", [("FOV", [9, 9, 4, 3, 0.5]), ("THIN_PRISM_FISHEYE", [9, 9, 4, 3, *[0] * 8])]
)
def test_other_lenses_are_refused_by_name(write, lens, tmp_path):
    with pytest.raises(NerfError, match=f"{lens[0]}.* is not supported"):
        load(write(CAPTURE, tmp_path, lens))


@both_encodings
def test_names_with_spaces_and_other_alphabets(write, tmp_path):
    capture = replace(CAPTURE, names=[f"{i} my photo é 写真.png" for i in range(5)])
    scene = load(write(capture, tmp_path))
    assert_is(scene, capture)
    assert scene.test[0].name == "0 my photo é 写真.png"


def test_windows_text_without_keypoint_lines(tmp_path):
    for file in write_colmap_text(CAPTURE, tmp_path).parent.iterdir():
        lines = [line for line in file.read_text().splitlines() if line and not line.endswith("-1")]
        file.write_text("\n".join(lines), encoding="utf-8-sig", newline="\r\n")
    assert_is(load(tmp_path), CAPTURE)


@pytest.mark.parametrize("stem", ["{:04}", "my photo {}"])
def test_names_that_end_in_a_number_and_ids_written_as_floats(stem, tmp_path):
    capture = replace(CAPTURE, names=[f"{stem.format(i)}.png" for i in range(5)])
    file = write_colmap_text(capture, tmp_path)
    text = file.read_text().replace(".png", "").replace(" 3 ", " 3.0 ")
    file.write_text(text.replace("2.5 -1", "2.5 -1.000e+00"))
    assert_is(load(tmp_path), capture)


def test_the_largest_model_is_used_and_named(tmp_path):
    write_colmap_text(Capture.make(2), tmp_path, model="sparse/0")
    write_colmap_text(CAPTURE, tmp_path, model="sparse/1")
    scene = load(tmp_path)
    assert_is(scene, CAPTURE)
    assert "sparse/1 has the most images" in scene.notes[0]


@pytest.mark.parametrize("model", ["sparse", "colmap/sparse/0", "."])
def test_other_places_for_a_model(model, tmp_path):
    write_colmap_text(CAPTURE, tmp_path, model=model)
    assert_is(load(tmp_path), CAPTURE)
    assert_is(load(tmp_path / model), CAPTURE)


@pytest.mark.parametrize("name", ["cameras.bin", "images.bin"])
def test_a_truncated_file_is_named(name, tmp_path):
    file = write_colmap_binary(CAPTURE, tmp_path).with_name(name)
    file.write_bytes(file.read_bytes()[:-3])
    with pytest.raises(NerfError, match=name):
        load(tmp_path)


def test_an_unknown_model_number_is_named(tmp_path):
    file = write_colmap_binary(CAPTURE, tmp_path).with_name("cameras.bin")
    data = bytearray(file.read_bytes())
    data[12] = 99
    file.write_bytes(data)
    with pytest.raises(NerfError, match=r"cameras\.bin: the lens model number 99"):
        load(tmp_path)


def test_masks_are_black_where_pixels_are_ignored(tmp_path):
    write_colmap_text(CAPTURE, tmp_path)
    used = np.arange(48).reshape(6, 8) % 3 > 0
    (tmp_path / "masks").mkdir()
    Image.fromarray(used).save(tmp_path / "masks/v01.png.png")
    scene = load(tmp_path)
    np.testing.assert_array_equal(scene.train[0].mask, used)
    assert scene.train[1].mask is None
