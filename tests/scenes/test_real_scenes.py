"""Published scenes, as they are. NERF_SCENES names the folder that holds them."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from scene_files import TURN, load, pose_errors, views_of

from nerf_utils.scenes.geometry.bounds import find_bounds

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("NERF_SCENES" not in os.environ, reason="needs the real scenes"),
]
SCENES = Path(os.environ.get("NERF_SCENES", ""))


@pytest.mark.parametrize(
    ("name", "downscale", "expected"),
    [
        ("lego", 8, ("Blender", 100, 25, (100, 100), "object")),
        ("tiny_lego.npz", None, ("tiny npz", 100, 6, (100, 100), "object")),
        ("fern", None, ("LLFF", 17, 3, (378, 504), "forward")),
        ("fox", 4, ("instant-ngp", 43, 7, (480, 270), "surround")),
        ("fox_colmap", 2, ("COLMAP", 43, 7, (480, 270), "surround")),
    ],
)
def test_what_is_read(name, downscale, expected):
    scene = load(SCENES / name, downscale)
    shape = scene.train[0].image.shape[:2]
    assert (scene.format, len(scene.train), len(scene.test), shape, scene.bounds.kind) == expected
    assert [note[:12] for note in scene.notes] == ["17 of the 67"] * (name == "fox")


def test_two_formats_of_the_fox_agree_on_its_cameras_and_bounds():
    scenes = load(SCENES / "fox", 16), load(SCENES / "fox_colmap", 8)
    degrees, shifts = pose_errors(*map(views_of, scenes))
    assert degrees.max() < 1.5
    assert shifts.max() < 0.03
    first, second = ([s.bounds.to_unit(v.camera).position for v in s.train] for s in scenes)
    np.testing.assert_allclose(*np.linalg.norm([first, second], axis=-1), rtol=0.05)


def test_the_pictures_of_fern_give_about_the_depth_that_its_file_does():
    fern = load(SCENES / "fern")
    assert find_bounds(fern.train).radius == pytest.approx(fern.bounds.radius, rel=0.2)


def move_fox(folder, scale, shift):
    top = json.loads((folder / "transforms.json").read_text())
    for frame in top["frames"]:
        pose = TURN @ np.array(frame["transform_matrix"])[:3]
        pose[:, 3] = scale * pose[:, 3] + shift
        frame["transform_matrix"] = pose.tolist()
    (folder / "transforms.json").write_text(json.dumps(top))


def move_fern(folder, scale, shift):
    rows = np.load(folder / "poses_bounds.npy")
    matrices = rows[:, :15].reshape(-1, 3, 5)
    matrices[..., :4] = TURN @ matrices[..., :4]
    matrices[..., 3] = scale * matrices[..., 3] + shift
    np.save(
        folder / "poses_bounds.npy", np.hstack([matrices.reshape(-1, 15), scale * rows[:, 15:]])
    )


def move_fox_colmap(folder, scale, shift):
    pycolmap = pytest.importorskip("pycolmap")
    place = next(folder.rglob("cameras.bin")).parent
    model = pycolmap.Reconstruction(place)
    model.transform(pycolmap.Sim3d(scale, pycolmap.Rotation3d(TURN), np.full(3, float(shift))))
    model.write(place)


@pytest.mark.parametrize(
    ("name", "move"), [("fox", move_fox), ("fern", move_fern), ("fox_colmap", move_fox_colmap)]
)
def test_training_sees_the_same_cameras_wherever_the_files_put_them(name, move, tmp_path):
    def as_trained(scene):
        cameras = [scene.bounds.to_unit(view.camera) for view in scene.train]
        return np.append([camera.world_from_camera for camera in cameras], scene.bounds.extent)

    expected = as_trained(load(SCENES / name, 16))
    for scale, shift in [(0.01, 1000), (100, 0)]:
        folder = shutil.copytree(
            SCENES / name, tmp_path / str(scale), copy_function=shutil.copyfile
        )
        move(folder, scale, shift)
        np.testing.assert_allclose(as_trained(load(folder, 16)), expected, atol=1e-3)
