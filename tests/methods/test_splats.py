"""The rasteriser against a slow, obvious one, and what densification keeps."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import obvious_splats
import pytest
from scipy.spatial.transform import Rotation

import nerf_utils as nu
from nerf_utils.core.lenses import Lens
from nerf_utils.methods.splats import densification
from nerf_utils.methods.splats.blending import rasterize
from nerf_utils.methods.splats.harmonics import CONSTANT, harmonics
from nerf_utils.methods.splats.projection import NEAR, project
from nerf_utils.methods.splats.tiles import Tiling, near_to_far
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
    shapes = (list(array.T) for array in (centers - pose[:3, 3], quaternions, scales))
    splats, tiling = project(window, *shapes, opacity), Tiling(window.shape, *sizes)
    return rasterize(splats, [channels[:, 0]], window, tiling)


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


def test_an_accelerators_way_of_sorting_gives_the_same_picture():
    plain = jax.jit(partial(ours, window_of(CAMERA, *WHOLE), sizes=(4, 4096, 8, False)))
    np.testing.assert_allclose(plain(*cloud(0)), fast(*cloud(0))[0], atol=1e-5)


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
        x, y = np.moveaxis(window.pixels(), -1, 0)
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


def test_the_order_tells_apart_depths_that_differ_in_their_last_bit():
    rng = np.random.default_rng(0)
    depths = np.float32(np.exp(rng.uniform(-3, 7, 35_000)))
    depths = rng.permutation(np.concatenate([depths, np.nextafter(depths, np.float32(0))]))
    np.testing.assert_array_equal(depths[jax.jit(near_to_far)(depths)], np.sort(depths))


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
