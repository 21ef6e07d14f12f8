import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import nerf_utils as nu
from nerf_utils.core.lenses import Lens, distort, undistort

LENSES = [None, Lens(k1=-0.12, k2=0.03, p1=0.004, p2=-0.003), Lens(k1=0.02, fisheye=True)]


def pinhole(side, focal, pose=None, lens=None):
    pose = np.eye(4) if pose is None else pose
    return nu.Camera(pose, side, side, (focal, focal), (side / 2, side / 2), lens)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def test_the_rays_of_a_two_by_two_image_by_hand():
    rays = pinhole(2, 1.0).rays()
    expected = [[[-0.5, 0.5, -1], [0.5, 0.5, -1]], [[-0.5, -0.5, -1], [0.5, -0.5, -1]]]
    np.testing.assert_allclose(rays.directions, np.array(expected) / 1.5**0.5, atol=1e-6)
    np.testing.assert_array_equal(rays.origins, np.zeros((2, 2, 3)))


def test_a_turned_camera_by_hand():
    # It stands on the x axis and looks at the origin, with z up. So its right is +y.
    pose = np.array([[0, 0, 1, 4], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1.0]])
    rays = pinhole(3, 2.0, pose).rays()
    np.testing.assert_allclose(rays.origins[2, 0], [4, 0, 0])
    np.testing.assert_allclose(rays.directions[1, 1], [-1, 0, 0], atol=1e-6)
    np.testing.assert_allclose(rays.directions[0, 2], unit([-2, 1, 1]), atol=1e-6)


def test_each_axis_has_its_own_focal_length_and_centre():
    rays = nu.Camera(np.eye(4), 4, 2, (2.0, 4.0), (1.0, 1.5)).rays()
    assert rays.directions.shape == (2, 4, 3)
    np.testing.assert_allclose(rays.directions[0, 3], unit([1.25, 0.25, -1]), atol=1e-6)


def test_after_halving_a_ray_is_the_mean_of_its_four_parents():
    camera = nu.Camera(np.eye(4), 6, 4, (5.0, 7.0), (2.5, 1.7))
    large, small = (np.asarray(c.rays().directions) for c in (camera, camera.resized(3, 2)))
    parents = (large / -large[..., 2:]).reshape(2, 2, 3, 2, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(small, unit(parents), atol=1e-6)


@pytest.mark.parametrize("lens", LENSES)
@settings(max_examples=5)
@given(seed=st.integers(0, 1000), distance=st.floats(0.5, 50))
def test_points_on_a_ray_project_to_its_pixel(lens, seed, distance):
    random, pose = np.random.default_rng(seed), np.eye(4)
    pose[:3, :3] = Rotation.from_rotvec(random.normal(size=3)).as_matrix()
    pose[:3, 3] = random.normal(size=3)
    camera = pinhole(6, 5.0, pose, lens)
    origins, directions = map(np.asarray, camera.rays())
    pixels = np.stack(np.meshgrid(np.arange(6), np.arange(6)), axis=-1) + 0.5
    np.testing.assert_allclose(camera.project(origins + distance * directions), pixels, atol=1e-3)


def test_a_point_behind_the_camera_has_no_pixel():
    assert np.isnan(pinhole(6, 5.0).project(np.array([0, 0, 1.0]))).all()


def test_distortion_by_hand():
    # r^2 = 0.25, so the radial factor is 1.025, and p1 adds (2xy, r^2 + 2y^2) / 100.
    lens, ideal, seen = Lens(k1=0.1, p1=0.01), [0.3, 0.4], [0.3099, 0.4157]
    np.testing.assert_allclose(distort(lens, jnp.array(ideal)), seen, atol=1e-6)
    np.testing.assert_allclose(undistort(lens, jnp.array(seen)), ideal, atol=1e-6)


def test_a_fisheye_turns_radius_into_angle_even_past_a_right_angle():
    rays = pinhole(3, 0.5, lens=Lens(fisheye=True)).rays()
    np.testing.assert_allclose(rays.directions[1, 2], [np.sin(2), 0, -np.cos(2)], atol=1e-6)


def test_true_depth_from_one_view_of_the_toy_lands_on_the_surface_seen_from_the_next():
    """The depth maps come from a path tracer that shares no code with these rays."""
    views = nu.load_scene("toy").test
    first = views[0]
    second = min(views[1:], key=lambda v: np.linalg.norm(v.camera.position - first.camera.position))
    origins, directions = map(np.asarray, first.camera.rays())
    points = (origins + first.depth[..., None] * directions)[first.depth > 0]
    column, row = second.camera.project(points).astype(int).T
    assert (second.image[row, column, 3] > 0).mean() > 0.995
    gap = np.linalg.norm(points - second.camera.position, axis=-1) - second.depth[row, column]
    pixel = second.depth.max() / second.camera.focal[0]
    assert (np.abs(gap) < pixel).mean() > 0.5  # the rest is hidden, or seen at a grazing angle
