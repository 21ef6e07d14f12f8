from dataclasses import replace

import numpy as np
import pytest
from scene_files import (
    MOVES,
    WRITERS,
    Capture,
    load,
    look_at,
    moved_pose,
    moved_views,
    ring,
    unit_rays,
    write_llff,
    write_ngp,
)
from scipy.ndimage import gaussian_filter, map_coordinates

from nerf_utils import Camera, View
from nerf_utils.scenes.geometry.bounds import find_bounds
from nerf_utils.scenes.geometry.hull import plain_background

WALL = 7.0


@pytest.fixture(scope="module")
def toy():
    return load("toy")


@pytest.fixture(scope="module")
def surface(toy):
    rays = [(view.depth, *view.camera.rays()) for view in toy.test]
    return np.concatenate([np.asarray(o + t[..., None] * d)[t > 0] for t, o, d in rays])


@pytest.fixture(scope="module")
def captures(toy):
    return {"object": toy.train[::3], "surround": load("room", 5).train, "forward": wall_views()}


def wall_views():
    """Parallel cameras at z = 0 that see a blotchy wall at z = -WALL."""
    rng, views = np.random.default_rng(0), []
    paint = np.clip(128 + 900 * gaussian_filter(rng.normal(size=(200, 200)), 3), 1, 255)
    for i, (x, y) in enumerate(rng.uniform(-1, 1, (8, 2))):
        camera = Camera(look_at((x, y, 0), (x, y, -1), (0, 1, 0)), 48, 36, (50, 50), (24, 18))
        origins, directions = map(np.asarray, camera.rays())
        hits = origins - WALL * directions / directions[..., 2:]
        grey = map_coordinates(paint, 100 + 15 * hits[..., :2].transpose(2, 0, 1), order=1)
        image = np.dstack([grey, grey, grey, np.full_like(grey, 255)]).astype(np.uint8)
        views.append(View(str(i), camera, image))
    return views


def reach(bounds, points):
    """How far the points go towards each of the six faces: 1 touches it."""
    inside = (points - bounds.center) @ bounds.axes / bounds.radius / bounds.extent
    return np.concatenate([inside.max(axis=0), -inside.min(axis=0)])


def flattened(view, background):
    rgb = np.rint(255 * view.rgb(background)).astype(np.uint8)
    return replace(view, image=np.dstack([rgb, np.full_like(rgb[..., 0], 255)]))


def test_the_box_holds_the_true_surface_tightly_and_upright(toy, surface):
    assert (toy.bounds.kind, max(toy.bounds.extent)) == ("object", 1)
    found = reach(toy.bounds, surface)
    assert 0.9 < found[:5].min() < found.max() < 1  # no camera looks at the sixth face, the bottom
    assert toy.bounds.axes[2, 2] > 0.9999
    assert np.abs(toy.bounds.axes[0]).max() > 0.99  # the locomotive heads along x


@pytest.mark.parametrize("background", [(1, 1, 1), (0, 0, 0), (0.2, 0.6, 0.4)])
def test_a_plain_background_does_as_well_as_alpha(background, toy, surface):
    views = [flattened(view, background) for view in toy.train[::3]]
    assert plain_background(views) == pytest.approx(background)
    found = reach(find_bounds(views, plain_background(views)), surface)
    assert 0.9 < found[:5].min() < found.max() < 1


def test_one_bad_silhouette_does_not_cut_the_object(toy, surface):
    views = list(toy.train[::3])
    views[5] = replace(views[5], image=views[5].image * (np.arange(200) < 110)[:, None])
    assert reach(find_bounds(views), surface).max() < 1


def test_a_small_wire_far_from_the_middle_is_kept():
    wire, views = np.linspace([0.5, 0.3, 0.1], [0.6, 0.3, 0.5], 200), []
    for pose in ring(12):
        camera = Camera(pose, 200, 200, (200, 200), (100, 100))
        image = np.zeros((200, 200, 4), np.uint8)
        x, y = camera.project(wire).astype(int).T
        image[y, x] = 3
        views.append(View("", camera, image))
    bounds = find_bounds(views)
    assert reach(bounds, wire).max() < 1
    assert bounds.radius < 0.3


def test_a_walk_around_frames_the_subject_square_to_the_walls(captures, surface):
    bounds = find_bounds(captures["surround"])
    assert bounds.kind == "surround"
    assert 0.5 < reach(bounds, surface).max() < 1
    assert np.abs(bounds.axes).max(axis=0).min() > np.cos(np.radians(3))
    assert bounds.axes[2, 2] > 0.99


def test_parallel_cameras_find_their_depth_from_the_pictures(captures):
    bounds = find_bounds(captures["forward"])
    assert bounds.kind == "forward"
    assert 0.6 * WALL < bounds.radius < WALL
    for view in captures["forward"]:
        origins, directions = map(np.asarray, bounds.to_unit(view.camera).rays())
        for depth in (1, 1000):
            points = origins - (depth + origins[..., 2:]) * directions / directions[..., 2:]
            assert np.all(np.abs(points[..., :2] / depth) <= bounds.extent[:2])


@pytest.mark.parametrize("kind", ["object", "surround", "forward"])
@pytest.mark.parametrize(
    "moves", [["all"], pytest.param(list(MOVES)[:-1], marks=pytest.mark.slow)], ids=["all", "each"]
)
def test_bounds_follow_the_scene_when_it_is_scaled_turned_and_moved(kind, moves, captures):
    views = captures[kind]
    before = find_bounds(views)
    for moved in (moved_views(views, move) for move in moves):
        after = find_bounds(moved)
        assert before.kind == after.kind == kind
        np.testing.assert_allclose(after.extent, before.extent, atol=1e-4)
        np.testing.assert_allclose(unit_rays(moved, after), unit_rays(views, before), atol=1e-4)


@pytest.mark.parametrize("write", WRITERS)
def test_training_gets_the_same_rays_from_any_format_in_any_frame(write, tmp_path):
    capture = Capture.make()
    plain = load(write_ngp(capture, tmp_path / "plain"))
    for move in MOVES:
        poses = np.stack([moved_pose(pose, move) for pose in capture.poses])
        scene = load(write(replace(capture, poses=poses), tmp_path / move))
        np.testing.assert_allclose(
            unit_rays(scene.train, scene.bounds), unit_rays(plain.train, plain.bounds), atol=1e-5
        )


def test_a_ring_in_llff_format_is_not_forward_facing(tmp_path):
    bounds = load(write_llff(Capture.make(12), tmp_path)).bounds
    assert bounds.kind == "surround"
    assert bounds.axes[2, 2] > 0.99


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (lambda poses: poses * [1, -1, -1, 1], "flip y and z"),
        (lambda poses: np.linalg.inv([look_at(4 * pose[:3, 2]) for pose in poses]), "one spot"),
        (lambda poses: np.stack([*poses[:-1], look_at([900, 0, 0])]), "misplaced: images/v11"),
    ],
)
def test_suspect_cameras_get_a_warning_and_finite_bounds(change, warning, tmp_path):
    capture = Capture.make(12)
    scene = load(write_ngp(replace(capture, poses=change(capture.poses)), tmp_path))
    (note,) = scene.notes
    assert warning in note
    assert np.isfinite(scene.bounds.to_unit(scene.train[0].camera).world_from_camera).all()
