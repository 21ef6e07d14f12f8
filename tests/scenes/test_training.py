"""What must make no difference to training: the file's frame, and the pixels under a mask."""

from dataclasses import replace

import numpy as np
import pytest
import tiny
from scene_files import MOVES, load, moved_views

import nerf_utils as nu
from nerf_utils.scenes.geometry.bounds import find_bounds

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:The run has collapsed")]


@pytest.fixture(scope="module")
def room():
    return load("room", 16)


def train_on(views, scene, out):
    scene = replace(scene, train=views, bounds=find_bounds(views))
    return nu.train(scene, tiny.config(steps=3), out)


def test_a_moved_scene_has_the_same_losses_and_pictures(room, tmp_path):
    moved = moved_views(room.train, "all")
    runs = train_on(room.train, room, tmp_path / "a"), train_on(moved, room, tmp_path / "b")
    np.testing.assert_allclose(*(run.history["loss"] for run in runs), rtol=1e-3)
    here, there = runs[0].render(room.train[0].camera), runs[1].render(moved[0].camera)
    np.testing.assert_allclose(there.rgb, here.rgb, atol=1e-2)
    assert there.depth.mean() == pytest.approx(MOVES["all"][0] * here.depth.mean(), rel=1e-2)


def test_masked_pixels_leave_the_loss_unchanged(room, tmp_path):
    used = np.broadcast_to(np.arange(30) >= 12, (22, 30))
    clean = [replace(view, mask=used) for view in room.train]
    green = np.uint8([0, 255, 0, 255])
    painted = [replace(view, image=np.where(used[..., None], view.image, green)) for view in clean]
    runs = train_on(clean, room, tmp_path / "a"), train_on(painted, room, tmp_path / "b")
    assert runs[0].history["loss"].min() > 0
    np.testing.assert_array_equal(*(run.history["loss"] for run in runs))
