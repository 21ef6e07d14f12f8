import subprocess
import sys
import tracemalloc
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from PIL import ExifTags, Image
from scene_files import (
    Capture,
    assert_is,
    edit_json,
    load,
    look_at,
    ring,
    views_of,
    write_blender,
    write_ngp,
)
from scipy.ndimage import binary_erosion, map_coordinates

from nerf_utils import NerfError
from nerf_utils.scenes.loading import choose_downscale
from nerf_utils.scenes.readers import limits

CAPTURE = Capture.make()


@pytest.fixture(scope="module")
def toy():
    return load("toy")


def test_the_bundled_scenes(toy):
    assert (toy.source, len(toy.train), len(toy.val), len(toy.test)) == ("toy", 100, 4, 16)
    assert (toy.background, toy.has_alpha, toy.notes) == ((1, 1, 1), True, ())
    room = load("room", 4)
    assert (len(room.train), len(room.test), room.has_alpha, room.notes) == (42, 6, False, ())


def depth_disagreement(views, shift=0.0):
    """Lift each view's pixels to their true depth, and compare with the next view's true depth."""
    errors = []
    for view, other in pairwise(views):
        origins, directions = replace(view.camera, center=np.add(view.camera.center, shift)).rays()
        points = np.asarray(origins + view.depth[..., None] * directions)[view.depth > 0]
        x, y = (other.camera.project(points) - 0.5).T
        distances = np.linalg.norm(points - other.camera.position, axis=-1)
        errors.append(np.abs(map_coordinates(other.depth, [y, x], order=1) - distances))
    return np.median(np.concatenate(errors))


def test_rays_meet_the_true_depth_of_an_independent_renderer(toy):
    pixel = 4 / toy.test[0].camera.focal[0]  # its width at the object
    assert depth_disagreement(toy.test[:4]) < 0.12 * pixel
    assert depth_disagreement(toy.test[:4], shift=0.5) > 0.3 * pixel
    for view in toy.test:
        assert view.depth[binary_erosion(view.image[..., 3] == 255)].min() > 0


@pytest.mark.slow
def test_loading_starts_no_jax_backend():
    code = "import nerf_utils, jax; nerf_utils.load_scene('toy', 8)"
    code += "; jax.config.update('jax_num_cpu_devices', 3); assert jax.device_count('cpu') == 3"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_alpha_is_straight_and_goes_over_any_background(tmp_path):
    images = np.tile(np.array([255, 0, 0, 128], np.uint8), (5, 6, 8, 1))
    scene = load(write_blender(replace(CAPTURE, images=images), tmp_path))
    view = scene.train[0]
    np.testing.assert_allclose(view.rgb(scene.background)[0, 0], [1, 0.5, 0.5], atol=0.003)
    np.testing.assert_allclose(view.rgb((0, 0, 0))[0, 0], [0.5, 0, 0], atol=0.003)


def test_a_halved_pixel_is_the_mean_of_its_four_parents_in_colour_and_ray(tmp_path):
    view = load(write_ngp(CAPTURE, tmp_path), 2).test[0]

    def halve(array):
        return array.reshape(3, 2, 4, 2, 3).mean(axis=(1, 3))

    def on_image_plane(directions):
        return directions / (directions @ CAPTURE.poses[0, :3, 2:3])

    np.testing.assert_allclose(view.image[..., :3], halve(CAPTURE.images[0]), atol=0.501)
    ours = on_image_plane(np.asarray(view.camera.rays().directions))
    np.testing.assert_allclose(ours, halve(on_image_plane(CAPTURE.directions(0))), atol=1e-5)


def test_memory_grows_by_four_bytes_a_pixel(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "THREADS", 1)
    peaks = []
    for count in (3, 10, 40):  # the first is for the imports
        images = np.zeros((count, 300, 300, 4), np.uint8)
        images[:, 140:160, 140:160] = 255
        poses = [look_at(4 * pose[:3, 2]) for pose in ring(count)]
        capture = replace(Capture.make(count), poses=poses, images=images, focal=300)
        path = write_blender(capture, tmp_path / str(count))
        tracemalloc.start()
        load(path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[2] - peaks[1]) / (30 * 300 * 300) == pytest.approx(4, rel=0.1)


@pytest.mark.parametrize("size", [(50, 37), (51, 38)])
def test_images_shrunk_after_calibration_scale_each_axis(size, tmp_path):
    capture = Capture.make(width=101, height=75)
    write_ngp(capture, tmp_path)
    Image.new("RGB", size).save(tmp_path / "images/v00.png")
    camera = load(tmp_path).test[0].camera
    assert camera.focal == pytest.approx(capture.focal * np.divide(size, (101, 75)))
    assert camera.center == pytest.approx(np.divide(size, 2))


def test_an_image_of_another_shape_is_refused(tmp_path):
    write_ngp(Capture.make(width=101, height=75), tmp_path)
    Image.new("RGB", (50, 50)).save(tmp_path / "images/v00.png")
    with pytest.raises(NerfError, match=r"v00\.png is 50 x 50, but its camera is 101 x 75"):
        load(tmp_path)


@pytest.mark.parametrize("orientation", [3, 6])
def test_exif_orientation_is_not_applied(orientation, tmp_path):
    capture = Capture.make(width=6, height=4)
    path, exif = write_ngp(capture, tmp_path), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(capture.images[0]).save(tmp_path / "images/v00.png", exif=exif)
    assert_is(load(path), capture)
    edit_json(path, lambda top: top.update(w=4, h=6))
    with pytest.raises(NerfError, match="EXIF"):
        load(path)


def test_portrait_and_landscape_views_keep_their_own_cameras(tmp_path):
    portrait = {"w": 6, "h": 8, "cx": 3, "cy": 4, "fl_x": 10, "k1": 0.1}
    edit_json(write_ngp(CAPTURE, tmp_path), lambda top: top["frames"][1].update(portrait))
    Image.new("RGB", (6, 8)).save(tmp_path / "images/v01.png")
    first, second = (view.camera for view in load(tmp_path, 2).train[:2])
    assert (first.width, first.height, first.focal, first.lens.k1) == (3, 4, (5, 5), 0.1)
    assert (second.width, second.height, second.center, second.lens.k1) == (4, 3, (2, 1.5), 0)


def test_nerfstudio_and_instant_ngp_masks_mean_opposite_things(tmp_path):
    path, white = write_ngp(CAPTURE, tmp_path), np.arange(48).reshape(6, 8) % 3 > 0
    edit_json(path, lambda top: top["frames"][0].update(mask_path=".\\mask.png"))
    with pytest.raises(NerfError, match=r"mask\.png, is missing"):
        load(path)
    for name in ("mask.png", "images/dynamic_mask_v01.png"):
        Image.fromarray(white).save(tmp_path / name)
    views = views_of(load(path))
    np.testing.assert_array_equal([views[0].mask, ~views[1].mask], [white, white])


def test_a_truncated_image_is_named(tmp_path):
    write_ngp(CAPTURE, tmp_path)
    file = tmp_path / "images/v03.png"
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(NerfError, match=r"v03\.png"):
        load(tmp_path)


def test_a_large_capture_is_downscaled_unless_told_otherwise(tmp_path):
    write_ngp(Capture.make(3, width=2100, height=6), tmp_path)
    scene = load(tmp_path)
    assert (scene.downscale, scene.train[0].image.shape) == (3, (2, 700, 4))
    assert "downscaled by 3" in scene.notes[0]
    assert load(tmp_path, 1).train[0].image.shape == (6, 2100, 4)


@pytest.mark.parametrize("limit", ["VIEWS", "PIXELS_PER_SCENE", "JSON_BYTES"])
def test_limits_are_stated_when_passed(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, limit, 4)
    with pytest.raises(NerfError, match="the limit is 4"):
        load(write_ngp(CAPTURE, tmp_path))


@pytest.mark.parametrize("downscale", [0, -1, 1.5, "2", 7])
def test_an_impossible_downscale_is_named(downscale, tmp_path):
    with pytest.raises(NerfError, match="downscale"):
        load(write_ngp(CAPTURE, tmp_path), downscale)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(NerfError, match=r"'toi'.*toy, room.*tiny-lego"):
        load("toi")


def test_a_scene_on_disk_wins_over_a_name_but_another_folder_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "room").mkdir()
    assert load("room", 20).source == "room"
    write_ngp(CAPTURE, tmp_path / "room")
    assert_is(load("room"), CAPTURE)


def test_a_long_thin_picture_is_not_downscaled_to_nothing():
    assert choose_downscale([(6000, 4)], 1, None)[0] == 4
