"""Splats through the same trainer as every other method."""

from dataclasses import replace

import jax
import numpy as np
import pytest
import tiny
from results.balls import Ball

import nerf_utils as nu
from nerf_utils.methods.splats.seeding import between, find_seeds, pushed_back
from nerf_utils.scenes.geometry.poses import directions
from nerf_utils.training.batches import gather_pixels
from nerf_utils.training.optimizers import grouped_optimizer
from nerf_utils.training.refinement import prior_gradient
from nerf_utils.training.window_step import read_window, spread_window, view_at


@pytest.mark.slow
def test_splats_learn_around_masks_and_exposure_and_resume_exactly(tmp_path, monkeypatch):
    """Under its masks, the scene is painted magenta. Its pictures grow after step 120."""
    monkeypatch.setattr(nu.SplatMethod, "tuning", nu.SplatMethod.tuning._replace(coarse_pixels=0))
    scene, rng = nu.load_scene("toy", 8), np.random.default_rng(0)
    gains = np.exp(rng.uniform(-0.5, 0, 25))

    def spoiled(view, gain):
        mask = rng.uniform(size=view.image.shape[:2]) > 0.2
        image = np.where(mask[..., None], view.image * [gain, gain, gain, 1], [255, 0, 255, 255])
        return replace(view, image=image.round().astype(np.uint8), mask=mask)

    true = scene.train[::2][:25]
    scene = replace(scene, train=list(map(spoiled, true, gains)))
    sizes = {"steps": 400, "splats": 800, "harmonics": 0, "checkpoint_every": 100}
    config = nu.Config.preset("splats", refine_exposure=True, refine_poses=True, **sizes)
    run = nu.train(scene, config, tmp_path / "whole")
    wanted = [
        replace(view, image=view.image * [*[g] * 3, 1]) for view, g in zip(true, gains, strict=True)
    ]
    pairs = zip(scene.train, wanted, strict=True)
    assert np.mean([nu.psnr(run.render(a).rgb, b.rgb(scene.background)) for a, b in pairs]) > 25
    lit = [
        run.render(v).rgb[t.image[..., 3] == 255].mean()
        / t.rgb((0, 0, 0))[t.image[..., 3] == 255].mean()
        for v, t in zip(scene.train, true, strict=True)
    ]
    assert np.corrcoef(lit, gains)[0, 1] > 0.95
    assert 0 < np.abs(run.cameras[0].position - true[0].camera.position).max() < 0.05
    assert (run.params["opacities"] > -5).mean() > 0.7  # it began with 0.4

    with pytest.raises(KeyboardInterrupt):
        nu.train(scene, config, tmp_path / "parts", callback=tiny.stop_at(100))
    assert nu.load_run(tmp_path / "parts").step < 400
    nu.train(scene, config, tmp_path / "parts")
    tiny.assert_same_state(tmp_path / "whole", tmp_path / "parts")


def test_windows_cover_every_pixel_of_every_view_about_equally(tiny_scene):
    def cropped(view, width, height):
        camera = replace(view.camera, width=width, height=height)
        return replace(view, camera=camera, image=view.image[:height, :width])

    views = list(map(cropped, tiny_scene.train, (12, 7, 3), (9, 12, 5)))
    pixels = jax.device_put(gather_pixels(views, tiny_scene.bounds))

    def draw(step):  # 4 x 3, with a column and a row that only fill it up
        view = view_at(step, len(views))
        window = replace(spread_window(pixels, view, (4, 3), jax.random.key(step)), shape=(5, 4))
        places = jax.numpy.meshgrid(window.along(0), window.along(1))
        return view, places, *read_window(pixels, view, window, np.array([4, 3]))

    chosen, places, rgba, usable = jax.device_get(jax.jit(jax.vmap(draw))(np.arange(9000)))
    assert usable[:, :3, :4].all() and usable.sum() == 9000 * 12
    for number, view in enumerate(views):
        x, y = (place[chosen == number, :3, :4] for place in places)
        found = np.moveaxis(rgba[chosen == number, :, :3, :4], 1, -1)
        np.testing.assert_allclose(found, view.image[y, x] / 255, atol=1e-6)
        counts = np.zeros(view.image.shape[:2])
        np.add.at(counts, (y, x), 1)
        np.testing.assert_allclose(counts, 3000 * 12 / counts.size, rtol=0.3)


@pytest.mark.parametrize("match", ["scales", "[sro]*"])
def test_each_group_has_its_own_rate_and_the_user_can_change_one(match):
    groups = [{"match": match, "beta1": 0.5}, {"match": "colors", "learning_rate": 0}]
    method = tiny.method(tiny.config("splats", learning_rate=0.1, groups=groups))
    params = jax.tree.map(np.ones_like, method.init(jax.random.key(0))["params"])
    optimizer = grouped_optimizer(method.config, params, method.tables, method.rates)
    for name, update in optimizer.update(params, optimizer.init(params), params)[0].items():
        np.testing.assert_allclose(update, -0.1 * method.rates[name] * (name != "colors"), 1e-4)


def test_what_splats_cannot_use_is_refused_before_a_folder_is_made(tiny_scene, tmp_path):
    with pytest.raises(nu.NerfError, match="'spread' has no weights or distances"):
        nu.train(tiny_scene, tiny.config("splats"), tmp_path / "a", losses=tiny.spread)
    with pytest.raises(nu.NerfError, match="no field for your model"):
        nu.train(tiny_scene, tiny.config("splats"), tmp_path / "a", Ball())
    assert not list(tmp_path.iterdir())


def test_seeds_between_the_points_of_a_plane_lie_on_it(tiny_scene):
    view, rng = tiny_scene.train[0], np.random.default_rng(0)
    camera = view.camera.resized(800, 800)
    axes, corners = camera.world_from_camera[:3, :3], [[1, 1], [1, 799], [799, 1], [799, 799]]
    along, normal = directions(camera, np.array(corners)) @ axes.T, axes @ [0.3, 0.8, -1]
    known = camera.position + along * 2 / (along @ normal)[:, None]
    found = between(camera, known, rng.uniform(0, 800, (200, 2)), 1.0)
    assert np.quantile(np.abs((found - camera.position) @ normal - 2), 0.95) < 0.01


def test_a_sheet_that_hangs_in_the_air_is_pushed_back_to_what_the_others_see(tiny_scene):
    """Eight cameras look down at a floor, 4 below them. One has its sheet only 2.5 below."""
    rng, sheets = np.random.default_rng(0), []
    for index, depth in enumerate([2.5, *[4] * 7]):
        pose = np.eye(4)
        pose[:3, 3] = 0.03 * index, 0, 4
        camera = nu.Camera(pose, 60, 60, (150, 150), (30, 30))
        points = between(camera, np.empty((0, 3)), rng.uniform(0, 60, (3000, 2)), depth)
        sheets.append((replace(tiny_scene.train[0], camera=camera), points))
    heights = pushed_back(sheets)[..., 2]
    assert abs(np.median(heights[0])) < 0.4 and np.abs(heights[1:]).max() < 1e-6


@pytest.mark.parametrize("name", ["toy", "room"])
def test_the_scenes_points_are_seeds_and_are_not_needed(name):
    scene = replace(nu.load_scene(name, 16), points=None)
    points, colors = find_seeds(scene, scene.train[:6], 900, 0)
    assert points.shape == colors.shape == (900, 3) and np.isfinite(points).all()
    scene = tiny.with_points(scene)
    points, colors = find_seeds(scene, scene.train[:6], 900, 0)
    assert {*map(tuple, scene.points.positions)} <= {*map(tuple, points)} and not colors[:500].any()


def test_photos_that_take_turns_are_held_less_once_they_disagree():
    moves = np.random.default_rng(0).normal(size=(100, 6)).astype(np.float32)
    neighbours = (np.arange(100)[:, None] + np.arange(4)) % 100
    for size, share in [(1e-2, 0.1), (1e-5, 1.0)]:
        usual, in_turn = (prior_gradient(size * moves, neighbours, boost) for boost in (1, 10))
        np.testing.assert_allclose(in_turn, share * usual, rtol=0.01)
