import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import nerf_utils as nu
from nerf_utils.results.paths import camera_path
from nerf_utils.scenes.geometry.spaces import SPACES

ORIGIN, Y, Z = np.zeros(3), *np.eye(3)[1:]


def looking(position, target=ORIGIN, up=Z):
    back = (position - target) / np.linalg.norm(position - target)
    right = np.cross(up, back) / np.linalg.norm(np.cross(up, back))
    pose = np.eye(4)
    pose[:3] = np.stack([right, np.cross(back, right), back, position], axis=-1)
    return nu.Camera(pose, 80, 60, (70.0, 70.0), (41.0, 29.0))


def ring(degrees, radius=3.0, height=1.0):
    angle = np.radians(degrees)
    return np.stack(np.broadcast_arrays(radius * np.cos(angle), radius * np.sin(angle), height), -1)


def path_for(cameras, kind, frames=100):
    """Positions and viewing directions, once the path is seen to be a smooth loop of rotations."""
    path = camera_path(cameras, SPACES[kind](ORIGIN, np.eye(3), 1.0), frames)
    poses = np.stack([camera.world_from_camera for camera in path])
    np.testing.assert_allclose(np.linalg.det(poses[:, :3, :3]), 1)
    steps = np.roll(poses, 1, axis=0) - poses
    jolts = np.roll(steps, 1, axis=0) - steps
    assert np.abs(jolts).max() <= 0.5 * np.abs(steps).max() + 1e-9
    return poses[:, :3, 3], -poses[:, :3, 2]


def distance_to_nearest(points, others):
    return np.linalg.norm(points[:, None] - others, axis=-1).min(axis=1)


@pytest.mark.parametrize("kind", ["object", "surround"])
@pytest.mark.parametrize("tilt", [0, 25, 90, 160])
def test_an_orbit_lies_in_the_plane_of_the_ring(kind, tilt):
    turn = Rotation.from_euler("x", tilt, degrees=True)
    photos = turn.apply(ring(np.arange(0, 360, 20)))
    positions, ahead = path_for([looking(p, up=turn.apply(Z)) for p in photos], kind)
    np.testing.assert_allclose(positions @ turn.apply(Z), 1, atol=1e-6)
    np.testing.assert_allclose(positions + np.sqrt(10) * ahead, 0, atol=1e-6)
    assert distance_to_nearest(photos, positions).max() < 0.1


def test_a_ring_that_is_stored_upside_down_is_filmed_upright():
    cameras = [looking(p, up=-Z) for p in ring(np.arange(0, 360, 20))]
    path = camera_path(cameras, SPACES["object"](ORIGIN, np.eye(3), 1.0), 4)
    assert all(camera.world_from_camera[2, 1] > 0.9 for camera in path)


def test_a_hemisphere_gets_a_level_circle(small_toy):
    path = camera_path([view.camera for view in small_toy.train], small_toy.bounds, 12)
    positions = np.array([camera.position for camera in path])
    np.testing.assert_allclose(np.linalg.norm(positions, axis=-1), 4, rtol=0.02)
    assert np.ptp(positions[:, 2]) < 0.01 and 1 < positions[0, 2] < 3


def test_a_lap_follows_an_uneven_walk():
    degrees = np.random.default_rng(0).permutation(np.arange(0, 360, 6))
    photos = ring(
        degrees, 3 + np.cos(2 * np.radians(degrees)) / 2, np.sin(np.radians(degrees)) ** 3
    )
    positions, _ = path_for([looking(p) for p in photos], "surround")
    assert distance_to_nearest(positions, photos).max() < 0.35
    assert distance_to_nearest(photos, positions).max() < 0.35


@pytest.mark.parametrize("kind", ["object", "surround"])
@pytest.mark.parametrize(("start", "arc"), [(-40, 80), (130, 100), (10, 250)])
def test_an_arc_is_never_left(kind, start, arc):
    random = np.random.default_rng(1)
    photos = ring(start + np.linspace(0, arc, 60), height=random.uniform(-1, 1, 60))
    positions, _ = path_for([looking(p) for p in photos], kind)
    along = (np.degrees(np.arctan2(positions[:, 1], positions[:, 0])) - start) % 360
    assert along.max() < arc and np.ptp(along) > 0.75 * arc
    assert np.abs(positions[:, 2]).max() < 1


def test_close_ups_do_not_pull_the_camera_in():
    degrees = np.linspace(0, 120, 20)
    photos = np.vstack([ring(degrees, 4.0, 0.0), ring(degrees, 2.0, 0.0)])
    positions, _ = path_for([looking(p) for p in photos], "surround")
    np.testing.assert_allclose(np.linalg.norm(positions, axis=-1), 4, rtol=0.02)


def test_a_spiral_stays_among_the_cameras():
    photos = np.array([[x, y, 0] for x in np.linspace(-0.3, 0.3, 5) for y in (-0.1, 0, 0.1)])
    positions, ahead = path_for([looking(p, p - Z, Y) for p in photos], "forward")
    assert np.all(np.abs(positions) <= [0.3, 0.1, 1e-9])
    assert np.all(np.ptp(positions, axis=0)[:2] > [0.3, 0.1])
    assert ahead[:, 2].max() < -0.99


@pytest.mark.parametrize("order", [np.arange(20), np.random.default_rng(0).permutation(20)])
def test_a_corridor_is_walked_along_in_whatever_order_it_is_listed(order):
    photos = np.array([[0.2 * index, 0, 0] for index in order])
    positions, ahead = path_for([looking(p, p + np.array([1, 0, 0])) for p in photos], "surround")
    np.testing.assert_allclose(ahead, np.tile([1, 0, 0], (100, 1)), atol=1e-9)
    assert np.abs(np.diff(positions[:, 0])).sum() == pytest.approx(2 * 3.8, rel=0.1)


@pytest.mark.parametrize("kind", ["object", "surround", "forward"])
@pytest.mark.parametrize("degrees", [[0], [0, 0], [0, 30], [0, 180], [0, 120, 240]])
def test_very_few_cameras_still_give_a_path(kind, degrees):
    positions, _ = path_for([looking(p) for p in ring(np.array(degrees))], kind)
    assert positions.shape == (100, 3) and np.abs(positions).max() < 3.5


@pytest.mark.parametrize(
    ("kind", "size", "expected"),
    [
        ("object", (None, None), (80, 60, 70)),
        ("object", (160, None), (160, 120, 140)),
        ("object", (None, 30), (40, 30, 35)),
        ("object", (160, 60), (160, 60, 70)),
        ("surround", (160, 60), (160, 60, 140)),
    ],
)
def test_pixels_are_square_at_any_size(kind, size, expected):
    cameras = [looking(p) for p in ring(np.arange(0, 360, 40))]
    (camera,) = camera_path(cameras, SPACES[kind](ORIGIN, np.eye(3), 1.0), 1, *size)
    assert (camera.width, camera.height, *camera.focal) == pytest.approx((*expected, expected[2]))
