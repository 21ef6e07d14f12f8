"""Training finds what was done to the photos, and only photographs get that unasked."""

from dataclasses import replace

import numpy as np
import pytest
import tiny
from scipy.spatial.transform import Rotation

import nerf_utils as nu
from nerf_utils.results.scores.worst_views import worst_views
from nerf_utils.scenes.geometry.spaces import Forward
from nerf_utils.training.job import Job

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def room():
    return nu.load_scene("room", 8)


def test_photographs_get_the_corrections_and_rendered_objects_do_not(room, tiny_scene):
    def corrections(scene, **settings):
        config = Job(scene, nu.Config.preset("quick", **settings)).new_run()[0].config
        return [bool(getattr(config, name)) for name in tiny.CORRECTIONS]

    assert corrections(room) == [True, True, True]
    assert corrections(room, refine_poses=False, point_depth=0) == [False, True, False]
    ahead = replace(room, bounds=Forward(**vars(room.bounds)), points=None)
    assert corrections(ahead) == [True, True, False]
    assert corrections(tiny.with_points(ahead)) == [True, True, True]
    assert corrections(tiny_scene) == [False, False, False]
    assert corrections(tiny_scene, refine_exposure=True) == [False, True, False]


@pytest.mark.usefixtures("optimized")
def test_spoiled_photos_are_put_right_and_one_beyond_repair_is_named(tmp_path):
    scene, rng = nu.load_scene("toy", 4), np.random.default_rng(0)
    true = scene.train[::3]
    gains = np.exp(rng.uniform(-0.4, 0, (len(true), 3)))
    turns = Rotation.from_rotvec(np.radians(1) * rng.normal(size=(len(true), 3)) * [1, 1, 0])

    def spoiled(view, gain, turn):
        pose = view.camera.world_from_camera.copy()
        pose[:3, :3] = pose[:3, :3] @ turn.as_matrix()
        image = (view.image * [*gain, 1]).round().astype(np.uint8)
        return replace(view, camera=replace(view.camera, world_from_camera=pose), image=image)

    views = list(map(spoiled, true, gains, turns))
    views[5].image[15:35, 15:35, :3] = rng.integers(256, size=(20, 20, 3))
    scene = replace(scene, train=views)
    corrections = {"refine_poses": True, "refine_exposure": True}
    config = nu.Config.preset("quick", steps=900, rays_per_step=1024, resolution=48, **corrections)
    run = nu.train(scene, config, tmp_path)

    def miss(cameras):
        """In pixels, at the middle of the scene."""
        middle, pairs = scene.bounds.center, zip(cameras, true, strict=True)
        return np.mean([np.abs(c.project(middle) - v.camera.project(middle)) for c, v in pairs])

    def tint(view):
        return np.log(run.render(view).rgb[view.image[..., 3] == 255].mean(axis=0))

    assert miss(run.cameras) < 0.5 * miss([view.camera for view in views])
    shown = [np.log(v.image[v.image[..., 3] == 255][:, :3].mean(axis=0) / 255) for v in views]
    assert np.median(np.abs(np.subtract(list(map(tint, views)), shown))) < 0.3 * np.log(gains).std()
    assert worst_views(run, scene).startswith(f"Photos that fit worst: {views[5].name} (")
    for ours, theirs in zip(nu.load_run(tmp_path).cameras, run.cameras, strict=True):
        np.testing.assert_array_equal(ours.world_from_camera, theirs.world_from_camera)


@pytest.mark.parametrize("preset", ["quick", "mlp-small"])
def test_a_refined_run_resumes_to_the_bit(preset, room, tmp_path):
    config = tiny.config(preset)
    run = nu.train(room, config, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        nu.train(room, config, tmp_path / "parts", callback=tiny.stop_at(3))
    nu.train(room, config, tmp_path / "parts")
    tiny.assert_same_state(tmp_path / "whole", tmp_path / "parts")
    assert run.history["point_depth"][0] > 0 == run.history["point_depth"][-1]
    moved = run.cameras[0].world_from_camera - room.train[0].camera.world_from_camera
    assert 1e-6 < np.abs(moved).max() < 0.1
    mean = np.mean([view.image[..., :3] / 255 for view in room.train], axis=(0, 1, 2))
    np.testing.assert_allclose(run.scene.background, mean, atol=0.05)  # it reads a few pixels
    assert worst_views(run, room) is None
