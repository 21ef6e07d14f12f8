"""`run.field` under JAX's transformations, on stored runs."""

import jax
import numpy as np
import pytest
from fixtures import make_format1

import nerf_utils as nu

UP = np.array([0, 0.6, 0.8])


@pytest.fixture(scope="module", params=["grid", "grid-surround", "grid-forward", "mlp", "own"])
def run(request):
    return nu.load_run(
        make_format1.HERE / request.param, make_format1.JOBS[request.param.split("-")[0]][2]
    )


def somewhere(run, reach):
    """In the file's frame. A forward scene lies beyond z = -1 of its unit frame."""
    space = run.scene.bounds
    points = np.random.default_rng(0).uniform(-reach, reach, (4, 10, 3)) * space.extent
    return space.from_unit(points - [0, 0, 2.5 * (space.kind == "forward")])


def test_under_jit_it_is_what_it_is_in_numpy(run):
    points = somewhere(run, 1.3)  # some are outside the box
    expected = run.field(points, UP)
    assert all(isinstance(part, np.ndarray) for part in expected) and np.ptp(expected[0]) > 0
    for found in jax.jit(lambda given: (run.field(given, UP), run.field(points, UP)))(points):
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-5)


def test_its_gradient_for_a_position_is_that_of_finite_differences(run):
    def both(points):
        density, rgb = run.field(points, UP)
        return density * run.scene.bounds.radius + rgb.sum(axis=-1)

    points, step = somewhere(run, 0.9).reshape(-1, 3), 1e-3 * run.scene.bounds.radius
    found = jax.jit(jax.vmap(jax.grad(both)))(points)
    ahead, behind = (both(points[:, None] + sign * step * np.eye(3)) for sign in (1, -1))
    expected = (ahead - behind) / (2 * step)
    errors = np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
    assert np.quantile(errors, 0.8) < 0.02  # a few steps cross a cell's wall, or a ReLU's corner


def test_grad_needs_no_jit(tiny_run):
    point = tiny_run.scene.bounds.center + 0.1
    slope = jax.grad(lambda point: tiny_run.field(point, UP)[0])
    assert np.abs(slope(point)).max() > 0
    np.testing.assert_allclose(slope(point), jax.jit(slope)(point), rtol=1e-4)
