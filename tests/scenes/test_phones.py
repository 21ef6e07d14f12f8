"""What phones do: lenses with many terms, wide-gamut colours, sideways pixels, many folders."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageCms
from scene_files import (
    TURN,
    Capture,
    damaged_bytes,
    display_p3,
    intrinsics,
    load,
    look_at,
    resave,
    views_of,
    write_images,
    write_json,
    write_ngp,
)
from scipy.spatial.transform import Rotation

from nerf_utils import Camera, NerfError, View
from nerf_utils.capture.photo_discovery import photo_files
from nerf_utils.capture.photos import copy_photos
from nerf_utils.core.lenses import Lens
from nerf_utils.errors import NerfWarning
from nerf_utils.results.paths import camera_path
from nerf_utils.scenes.geometry.upright import turned, turns_by_walk

CAPTURE = Capture.make()
RATIONAL = dict(k1=0.5, k2=-2.6, p1=7e-4, p2=-2e-4, k3=1.5, k4=0.38, k5=-2.42, k6=1.43)


@pytest.mark.parametrize("seed", range(4))
def test_a_rational_lens_agrees_with_pycolmap(seed, tmp_path):
    pycolmap = pytest.importorskip("pycolmap")
    rng, capture = np.random.default_rng(seed), Capture.make(4, 64, 48)
    terms = {key: value * rng.uniform(0.9, 1.1) for key, value in RATIONAL.items()}
    model = [{}, {"camera_model": "OPENCV"}, {"camera_model": "FULL_OPENCV"}][seed % 3]
    scene = load(write_json(capture, tmp_path / "t.json", intrinsics(capture) | terms | model))
    params = [capture.focal, capture.focal, 32, 24, *terms.values()]
    theirs = pycolmap.Camera(model="FULL_OPENCV", width=64, height=48, params=params)
    ours = np.reshape(scene.train[0].camera.rays().directions, (-1, 3)) @ capture.poses[1, :3, :3]
    centers = np.mgrid[:64, :48].T.reshape(-1, 2) + 0.5
    np.testing.assert_allclose(
        theirs.img_from_cam(np.multiply(ours, [1.0, -1, -1])), centers, atol=0.01
    )
    assert scene.notes == ()


@pytest.mark.parametrize(
    ("entries", "said"),
    [
        ({"s1": 0.1, "s2": 0, "tauX": "0.2"}, "s1, tauX"),
        ({"camera_model": "OPENCV_FISHEYE", "k5": 0.1}, "k5"),
        ({"dist_coeffs": [0, 0.1], "rolling_shutter": [0, 0, 0, 0]}, "dist_coeffs"),
    ],
)
def test_a_lens_term_that_we_lack_is_named(entries, said, tmp_path):
    (note,) = load(write_json(CAPTURE, tmp_path / "t.json", intrinsics(CAPTURE) | entries)).notes
    assert note.endswith(f": {said}.")


def p3_to_srgb(pixels):
    """By the published matrix, in linear light."""
    matrix = [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]]
    c = pixels / 255
    c = np.where(c < 0.04045, c / 12.92, ((c + 0.055) / 1.055) ** 2.4) @ np.transpose(matrix)
    c = c.clip(0, 1)
    return 255 * np.where(c < 0.0031308, 12.92 * c, 1.055 * c ** (1 / 2.4) - 0.055)


def test_display_p3_becomes_srgb_and_srgb_stays_as_it_is(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(5, 6, 8, 4), dtype=np.uint8)
    write_ngp(replace(CAPTURE, images=images), tmp_path)
    resave(tmp_path, icc_profile=display_p3())
    ours = np.array([view.image for view in views_of(load(tmp_path))])
    np.testing.assert_allclose(ours[..., :3], p3_to_srgb(images[..., :3]), atol=2)
    np.testing.assert_array_equal(ours[..., 3], images[..., 3])
    resave(tmp_path, icc_profile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    np.testing.assert_array_equal([view.image for view in views_of(load(tmp_path))], images)


def test_poses_converts_display_p3_too(tmp_path):
    (tmp_path / "out").mkdir()
    Image.new("RGB", (16, 16), (200, 80, 60)).save(tmp_path / "a.png", icc_profile=display_p3())
    copy_photos(tmp_path, tmp_path / "out", lambda *_: None)
    with Image.open(tmp_path / "out/a.jpg") as copy:
        np.testing.assert_allclose(
            copy.getpixel((8, 8)), p3_to_srgb(np.array([200, 80, 60])), atol=2
        )


def test_a_damaged_profile_or_exif_never_costs_the_scene(tmp_path):
    rng, exif, noted = np.random.default_rng(0), Image.Exif(), 0
    exif[0x112] = 6
    write_ngp(CAPTURE, tmp_path)
    for _ in range(20):
        resave(
            tmp_path,
            icc_profile=damaged_bytes(display_p3(), rng),
            exif=damaged_bytes(exif.tobytes(), rng),
        )
        scene = load(tmp_path)
        assert len(scene.train) == 4
        assert all("colour profiles can't be used" in note for note in scene.notes)
        noted += len(scene.notes)
    assert noted > 3


def test_a_turned_view_has_the_same_rays_and_pixels():
    camera = Camera(CAPTURE.poses[0], 8, 6, (9, 10), (3, 2.5), Lens(k1=0.1, p1=0.02, p2=-0.05))
    view = turned(View("", camera, CAPTURE.images[0]), 3)
    np.testing.assert_array_equal(view.image, np.rot90(CAPTURE.images[0], 3))
    expected = np.rot90(camera.rays().directions, 3)
    np.testing.assert_allclose(view.camera.rays().directions, expected, atol=1e-5)


def walk(rng, degrees, pitch, rolls, orientations, folder):
    """Round a subject, by hand, in a world whose up is TURN's z. The pictures are square."""
    capture = Capture.make(len(rolls), 8, 8)
    for i, angle in enumerate(np.radians(np.linspace(0, degrees, len(rolls)))):
        height = np.tan(np.radians(pitch + rng.normal(0, 3)))
        pose = look_at([np.cos(angle), np.sin(angle), height], rng.normal(0, 0.02, 3))
        roll = Rotation.from_euler("z", rolls[i] + rng.normal(0, 2), degrees=True).as_matrix()
        capture.poses[i, :3] = TURN @ np.column_stack([pose[:3, :3] @ roll, pose[:3, 3]])
    write_ngp(capture, folder)
    for name, image, orientation in zip(capture.names, capture.images, orientations, strict=False):
        exif = Image.Exif()
        exif[0x112] = int(orientation)
        Image.fromarray(image).save(folder / "images" / name, exif=exif)
    return load(folder)


def degrees_from_up(direction):
    return np.degrees(np.arccos(np.clip(direction @ TURN[:, 2], -1, 1)))


@pytest.mark.parametrize("seed", range(24))
def test_the_walk_tells_which_way_is_up(seed, tmp_path):
    rng = np.random.default_rng(seed)
    rolls = [[0], [90], [-90], [0, -90]][seed % 4]
    stale = [6] * 24 * (seed % 8 == 0)
    degrees = rng.uniform(100 if len(rolls) == 1 else 180, 345)
    scene = walk(rng, degrees, rng.uniform(8, 45), rng.choice(rolls, 24), stale, tmp_path)
    assert degrees_from_up(scene.bounds.axes[:, 2]) < 10
    for camera in camera_path([view.camera for view in scene.train], scene.bounds, 4):
        assert degrees_from_up(camera.world_from_camera[:3, 1]) < 60


def test_upright_cameras_are_never_turned():
    rng = np.random.default_rng(0)
    for _ in range(100):
        width, height, pitch = np.radians(rng.uniform([2, 2, -20], [rng.choice([60, 360]), 40, 45]))
        around, above = rng.uniform(-0.5, 0.5, (2, 20)) * [[width], [height]] + [[0], [pitch]]
        eyes = np.column_stack([np.cos(around), np.sin(around), np.tan(above)])
        poses = np.array([look_at(eye, up=rng.normal([0, 0, 1], 0.03)) for eye in eyes])
        assert not turns_by_walk(poses).any()


@pytest.mark.parametrize("degrees", [10, 66, 345])
def test_exif_tells_which_way_is_up_where_the_walk_cannot(degrees, tmp_path):
    rng = np.random.default_rng(degrees)
    orientations = rng.choice([3, 6, 8], 16)
    rolls = [{3: 180, 6: -90, 8: 90}[orientation] for orientation in orientations]
    bounds = walk(rng, degrees, 0, rolls, orientations, tmp_path).bounds
    assert degrees_from_up(bounds.directions()["Up"]) < 10


def photos(folder, *sets):
    """Each set is a folder's name, and which of ten different photos it holds."""
    images = Capture.make(10, 32, 24).images
    for name, chosen in sets:
        names = [f"{i}.png" for i in range(len(chosen))]
        write_images(replace(CAPTURE, names=names, images=images[chosen]), folder / name)


def test_photos_in_folders_are_all_used_though_their_names_repeat(tmp_path):
    photos(tmp_path / "in", ("images/a", [0, 1, 2]), ("images/b/c", [3, 4, 5]))
    (tmp_path / "in/images/a/2.png").write_bytes(b"cut off")
    (tmp_path / "out").mkdir()
    copies, (problem,) = copy_photos(tmp_path / "in", tmp_path / "out", lambda *_: None)
    assert [copy.label for copy in copies] == [
        "a/0.png",
        "a/1.png",
        *(f"b/c/{i}.png" for i in range(3)),
    ]
    assert len(list((tmp_path / "out").iterdir())) == 5
    assert "2.png" in problem


def test_an_apps_export_gives_its_photos_or_names_the_folders_to_choose_from(tmp_path):
    photos(tmp_path, ("keyframes/images", [0, 1, 2]), ("keyframes/depth", [3, 4, 5]))
    Image.new("RGB", (8, 8)).save(tmp_path / "thumbnail.jpg")
    with pytest.warns(NerfWarning, match="Not taken for photos.* and 1 more"):
        assert photo_files(tmp_path) == sorted((tmp_path / "keyframes/images").iterdir())
    photos(tmp_path, ("keyframes/corrected_images", [0, 1, 2]))
    with (
        warnings.catch_warnings(action="ignore"),
        pytest.raises(NerfError, match="corrected_images"),
    ):
        photo_files(tmp_path)


def test_copies_inside_a_folder_of_photos_are_left_out(tmp_path):
    photos(tmp_path, (".", [0, 1, 2]), ("small", [0, 1, 2]))
    with pytest.warns(NerfWarning, match="small is left out"):
        assert [file.parent for file in photo_files(tmp_path)] == [tmp_path] * 3
