"""The plain rasteriser against a slow, obvious one, and what densification keeps."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import obvious_splats
import pytest
import tiny
from scipy.spatial.transform import Rotation

import nerf_utils as nu
from nerf_utils.core.lenses import Lens
from nerf_utils.methods.splats import comparing, densification
from nerf_utils.methods.splats.blending import rasterize
from nerf_utils.methods.splats.harmonics import CONSTANT, harmonics
from nerf_utils.methods.splats.projection import NEAR, Splats, project
from nerf_utils.methods.splats.tiles import Tiling
from nerf_utils.methods.splats.tuning import Tuning
from nerf_utils.methods.windows import window_of

COUNT = 150
POSE = np.eye(4)
POSE[:3, :3] = Rotation.from_euler("xyz", [20, -35, 50], degrees=True).as_matrix()
POSE[:3, 3] = 2.5 * POSE[:3, 2]
CAMERA = nu.Camera(POSE, 27, 18, (21.0, 23.0), (12.7, 9.4))  # no side is a whole number of tiles
WHOLE = (0, 0), (27, 18)
SLOPES = np.random.default_rng(1).normal(size=(18, 27, 2))


def cloud(seed, spread=1.5, size=-2.0):
    """Needles and discs, faint and solid, some beside the picture and some behind the camera."""
    rng = np.random.default_rng(seed)
    shapes = rng.normal(0, spread, (COUNT, 3)), rng.normal(size=(COUNT, 4))
    scales = np.exp(rng.normal(size, 0.8, (COUNT, 3)))
    opacity = rng.uniform(0, 1.2, COUNT).clip(0, 1)
    return [np.float32(a) for a in (*shapes, scales, opacity, rng.uniform(size=(COUNT, 2)), POSE)]


def ours(window, centers, quaternions, scales, opacity, channels, pose, sizes=(4, 512, 8)):
    window = replace(window, world_from_camera=pose)
    splats = Splats((centers - pose[:3, 3]).T, quaternions.T, scales.T, opacity[None], None, None)
    tiling = Tiling(window.shape, *sizes)
    picture = rasterize(project(window, splats), [channels[:, 0]] * 4, window, tiling)
    return jnp.stack([picture.distance, 1 - picture.light], axis=-1)


def obvious(*splats, camera=CAMERA):
    """The second channel is the opacity."""
    channels = jnp.asarray(splats[4]).at[:, 1].set(1)
    return obvious_splats.draw(*splats[:4], channels, splats[5], camera, NEAR)


def with_gradients(draw):
    def both(*splats):
        picture, pull_back = jax.vjp(draw, *splats)
        return picture, *pull_back(jnp.asarray(SLOPES))

    return jax.jit(both)


fast = with_gradients(partial(ours, window_of(CAMERA, *WHOLE)))
slow = with_gradients(obvious)


@pytest.mark.parametrize(
    ("seed", "spread", "size"), [(0, 1.5, -2), (1, 1.5, -4), (2, 3, -1.5), (3, 0.4, -1)]
)
def test_picture_and_gradients_are_those_of_every_splat_at_every_pixel(seed, spread, size):
    """The last cloud is opaque, and needs many rounds of 512 pairs. The second needs only one."""
    splats = cloud(seed, spread, size)
    for found, wanted in zip(fast(*splats), slow(*splats), strict=True):
        assert np.abs(wanted).max() > 0.1
        np.testing.assert_allclose(found, wanted, atol=1e-3 * np.abs(wanted).max())


@pytest.mark.parametrize("where", ["behind", "on the camera", "clear"])
def test_a_scene_with_nothing_to_see_gives_zeros_and_no_nan(where):
    splats = cloud(0, spread=0.3)
    if where == "clear":
        splats[3] *= 0
    else:
        splats[0] = np.float32(POSE[:3, 3] + (where == "behind") * (splats[0] + POSE[:3, 3]))
    assert not any(np.any(part) for part in fast(*splats))


def test_a_spread_patch_holds_the_pictures_own_pixels_whatever_the_sizes_of_the_loops():
    splats, window = cloud(0), window_of(CAMERA, (0, 2), (11, 5))
    draw, picture = jax.jit(partial(ours, sizes=(3, 4096, 5))), np.asarray(fast(*splats)[0])
    for phase, spacing in [((0.3, 0.9), (2.45, 2.5)), ((0.0, 0.5), (0.7, 1.0))]:
        window = replace(window, phase=np.float32(phase), spacing=np.float32(spacing))
        x, y = np.meshgrid(window.along(0), window.along(1))
        np.testing.assert_allclose(draw(window, *splats), picture[y, x], atol=2e-4)


@pytest.mark.slow
def test_splats_follow_a_lens():
    splats = cloud(4, spread=0.3)
    draw = jax.jit(ours)
    for lens in (Lens(-0.25, 0.05, p1=0.02), Lens(-0.1, fisheye=True)):
        camera = replace(CAMERA, lens=lens)
        wanted = jax.jit(partial(obvious, camera=camera))(*splats)
        np.testing.assert_allclose(draw(window_of(camera, *WHOLE), *splats), wanted, atol=5e-3)
        assert np.abs(wanted - fast(*splats)[0]).max() > 0.03


def test_the_harmonics_are_scipys():
    directions = Rotation.random(50, 0).apply([0, 0, 1])
    found = np.column_stack([np.full(50, CONSTANT), *harmonics(directions.T)])
    np.testing.assert_allclose(found, obvious_splats.real_harmonics(directions, 3), atol=1e-12)


def test_densification_splits_the_most_pulled_into_the_places_of_the_dead():
    centers, quaternions, scales, *_ = cloud(0)
    is_dead, reach = np.arange(COUNT) % 3 == 0, np.linspace(1, 9, COUNT, dtype=np.float32)
    params = {"centers": centers.T / reach, "rotations": quaternions.T, "scales": np.log(scales.T)}
    params |= {"opacities": np.where(is_dead, -9.0, 1.0), "colors": np.arange(COUNT)[None] + 0.0}
    before = {
        "params": params,
        "position_scale": reach,
        "accumulated_gradient": np.arange(COUNT) + 1.0,
    }
    after = jax.device_get(
        densification.relocate(before, before["accumulated_gradient"], 110, Tuning())
    )

    origin, found = after["params"]["colors"][0].astype(int), after["params"]
    children = np.flatnonzero(origin != np.arange(COUNT))
    parents = origin[children]
    assert is_dead[children].all() and sorted(parents) == list(np.flatnonzero(~is_dead)[-10:])
    assert (found["opacities"] > -5).sum() == 110
    others = np.setdiff1d(np.arange(COUNT), [children, parents])
    for name, values in params.items():
        np.testing.assert_array_equal(found[name][..., others], np.float32(values)[..., others])

    places = (found["centers"] * after["position_scale"]).T
    np.testing.assert_allclose(places[children] + places[parents], 2 * centers[parents], atol=1e-5)
    turns = Rotation.from_quat(np.roll(quaternions[parents], -1, axis=1))
    in_own_axes = turns.inv().apply(places[parents] - centers[parents]) / scales[parents]
    longest = np.eye(3)[scales[parents].argmax(axis=1)]
    np.testing.assert_allclose(in_own_axes, Tuning().split_shift * longest, atol=1e-4)


def test_priority_is_fair_to_a_splat_that_few_views_see_and_favours_a_large_one():
    variables = {
        "params": {"scales": np.log([[0.01, 0.01, 0.04, 0.04]] * 3)},
        "position_scale": np.array([1, 1, 1, 4]),  # the last is as small as the first, from afar
        "accumulated_gradient": np.array([100.0, 10, 10, 10]),
        "times_seen": np.array([99, 9, 9, 9]),
    }
    priority = densification.priority_of(variables, Tuning(by_size=0.5))
    np.testing.assert_allclose(priority, [0.1, 0.1, 0.2, 0.1], rtol=1e-5)


def test_rearranging_keeps_each_splat_with_its_optimizers_state_and_beside_its_neighbours():
    method, rng = tiny.method(tiny.config("splats", splats=4000)), np.random.default_rng(0)
    variables = jax.tree.map(
        lambda array: np.float32(rng.uniform(-1, 1, array.shape)),
        jax.eval_shape(method.init, jax.random.key(0)),
    )
    variables["params"]["opacities"][::4] = -9
    optimizer = {"count": np.int32(7), "mean": jax.tree.map(np.negative, variables["params"])}
    after, moved = jax.device_get(jax.jit(method.rearranged)(variables, optimizer))

    def splats(variables):
        return {*map(tuple, np.vstack(jax.tree.leaves(variables)).T)}

    def gap(variables):
        centers = variables["params"]["centers"] * variables["position_scale"]
        return np.linalg.norm(np.diff(centers[:, :3000]), axis=0).mean()

    assert splats(after) == splats(variables) and moved["count"] == 7
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, -b), after["params"], moved["mean"])
    assert (after["params"]["opacities"][3000:] == -9).all() and gap(after) < gap(variables) / 4


def test_the_losses_of_a_square_are_those_of_the_definitions():
    rng = np.random.default_rng(0)
    rgb, target = rng.uniform(0, 0.5, (2, 3, 8, 8))
    opacity, gain, behind = rng.uniform(size=(8, 8)), np.array([1, 1.5, 0.5]), np.array([0, 0.2, 1])
    [found] = comparing.compare(rgb, opacity, gain, behind, target, np.ones((8, 8))) / 64

    shown = gain[:, None, None] * rgb + (1 - opacity) * behind[:, None, None]
    scores = []
    for x, y in zip(shown.reshape(3, -1), target.reshape(3, -1), strict=True):
        (xx, xy), (_, yy) = np.cov(x, y, bias=True)
        brightness = (2 * x.mean() * y.mean() + 1e-4) / (x.mean() ** 2 + y.mean() ** 2 + 1e-4)
        scores.append(brightness * (2 * xy + 9e-4) / (xx + yy + 9e-4))
    error = shown - target
    wanted = [np.mean(error**2), np.abs(error).mean(), 1 - np.mean(scores), 1]
    np.testing.assert_allclose(found, wanted, rtol=1e-4)


def test_roughness_is_a_share_of_the_depth_and_counts_only_where_the_photo_is_plain():
    stripes, ones = np.indices((8, 8))[1] % 2, np.ones((8, 8))
    depth = 100 + 20 * stripes
    [plain], [busy] = (comparing.roughness(depth, photo, ones) for photo in (ones, stripes))
    assert plain == pytest.approx(64 * 10 / 110, rel=1e-3) and busy < plain / 100
