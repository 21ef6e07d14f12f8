"""The scene's points as a prior on depth."""

from dataclasses import replace

import numpy as np
import pytest
import tiny

from nerf_utils.scenes.geometry.visibility import points_seen
from nerf_utils.scenes.scene import Points
from nerf_utils.training import depth_prior
from nerf_utils.training.batches import DRAWS, draw_pixels, gather_pixels


def test_an_aimed_ray_ends_on_the_ball_that_the_points_are_on(tiny_scene):
    scene = tiny.with_points(tiny_scene)
    pixels = gather_pixels(
        scene.train, scene.bounds, depth_prior.find_depth_prior(scene, scene.train)
    )
    noise, aimed = np.random.default_rng(0).random((400, DRAWS), np.float32), np.arange(400) < 300
    drawn = draw_pixels(pixels, np.ones((len(scene.train), 1, 1)), 0.0, noise, aimed)
    ends = drawn.rays.origins + drawn.point[:, None] * drawn.rays.directions
    pixel = drawn.point.max() / scene.train[0].camera.focal[0]
    np.testing.assert_allclose(np.linalg.norm(ends[aimed], axis=-1), 0.3, atol=0.75 * pixel)
    assert pixel < 0.3 and not drawn.point[~aimed].any()
    assert not drawn.is_seen.any()  # nothing says which side of the ball a view saw


def test_a_view_gets_the_points_that_it_saw_even_after_others_are_dropped(tiny_scene):
    views, positions = tiny_scene.train, tiny.with_points(tiny_scene).points.positions
    seen = np.column_stack([np.arange(500), np.arange(500) % 5])
    points = Points(positions, positions, seen, [view.camera for view in views])
    found = points_seen(replace(tiny_scene, points=points), [views[3], views[9]])
    for (own, is_seen), expected in zip(found, (True, False), strict=True):
        np.testing.assert_array_equal(own, positions[3::5])  # the second view borrows them
        assert is_seen == expected


@pytest.mark.parametrize(
    ("ends_at", "wanted", "is_seen", "loss"),
    [
        (2.0, 2.0, True, 0.0),
        (2 * np.exp(0.125), 2.0, True, 0.5),
        (2 * np.exp(-0.125), 2.0, True, 0.5),
        (9.0, 2.0, False, 1.0),
        (1.0, 2.0, True, 1.0),
        (1.0, 2.0, False, 0.0),  # the point may be hidden
        (1.0, 0.0, True, 0.0),  # there is no point
    ],
)
def test_depth_loss_of_a_ray_that_ends_in_one_place(ends_at, wanted, is_seen, loss):
    given = [[0.0, 1.0]], [[0.0, ends_at]], [wanted], [is_seen]
    np.testing.assert_allclose(depth_prior.depth_loss(*map(np.array, given)), [loss], atol=1e-6)


def test_a_ray_that_ends_nowhere_misses_its_point():
    given = [[0.25]], [[2.0]], [2.0], [True]
    np.testing.assert_allclose(depth_prior.depth_loss(*map(np.array, given)), [0.75])


def test_only_weight_short_of_the_clear_distance_costs():
    weights, distances = np.array([[0.2, 0.3, 0.5]] * 2), np.array([[1.0, 3.0, 5.0]] * 2)
    found = depth_prior.free_space_loss(weights, distances, np.array([4.0, 0.0]))
    np.testing.assert_allclose(found, [0.2 * 0.75 + 0.3 * 0.25, 0], atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_no_cell_is_clear_as_far_as_a_point_in_it(seed):
    rng = np.random.default_rng(seed)
    places = rng.random((400, 2))
    distances = np.where(places[:, 0] < 0.3, 1.0, 5.0) + rng.random(400)  # a post before a wall
    clear = depth_prior.clear_distances(places, distances)
    column, row = (places * depth_prior.CELLS).astype(int).T
    assert (clear[row, column] < distances).all()
    assert (clear[:, -3:] > 3.9).all()
    assert not depth_prior.clear_distances(places[:3], distances[:3]).any()
