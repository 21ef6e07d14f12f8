import jax
import jax.numpy as jnp
import numpy as np
import pytest

import nerf_utils as nu

render = jax.jit(nu.render_rays, static_argnames=("field", "samples", "chunk"))
DOWN = nu.Rays(np.zeros((1, 3), np.float32), np.array([[0, 0, -1]], np.float32))
RED, BLUE = np.array([1.0, 0, 0]), np.array([0, 0, 1.0])


def fog(density, color=RED):
    return lambda p, _: (jnp.full(len(p), density), jnp.broadcast_to(color, p.shape))


def ball(points, directions):
    inside = jnp.linalg.norm(points - jnp.array([0, 0, -4.0]), axis=-1) < 1
    return jnp.where(inside, 1e4, 0.0), jnp.abs(directions)


def waves(points, _):
    return 1 + jnp.sin(5 * points.sum(axis=-1)), jax.nn.sigmoid(3 * points)


def test_weights_match_a_slow_obvious_loop():
    density, lengths = np.random.default_rng(0).uniform(0, 2, (2, 9))
    light, expected = 1.0, []
    for sigma, length in zip(density, lengths, strict=True):
        expected.append(light * (1 - np.exp(-sigma * length)))
        light -= expected[-1]
    np.testing.assert_allclose(jax.jit(nu.sample_weights)(density, lengths), expected, rtol=1e-5)


def test_a_surface_does_not_hide_itself():
    weights = jax.jit(nu.sample_weights)(np.array([0, 1e10, 5.0]), np.ones(3))
    np.testing.assert_array_equal(weights, [0, 1, 0])


def test_uniform_fog_follows_beer_lambert():
    seen = render(fog(0.7), DOWN, 2.0, 6.0, samples=256, background=BLUE)
    clear = np.exp(-0.7 * 4)
    np.testing.assert_allclose(seen.opacity, 1 - clear, rtol=1e-5)
    np.testing.assert_allclose(seen.rgb[0], [1 - clear, 0, clear], atol=1e-5)
    # The mean of an exponential distribution that is cut off at `far`.
    np.testing.assert_allclose(seen.depth, 2 + 1 / 0.7 - 4 * clear / (1 - clear), rtol=1e-4)


def test_the_nearer_of_two_slabs_dims_the_farther():
    def slabs(points, _):
        is_near = points[:, 2] > -1
        return jnp.where(is_near, 0.5, 2.0), jnp.where(is_near[:, None], RED, BLUE)

    expected = [1 - np.exp(-0.5), 0, np.exp(-0.5) * (1 - np.exp(-2))]
    np.testing.assert_allclose(render(slabs, DOWN, 0.0, 2.0, samples=8).rgb[0], expected, atol=1e-6)


def test_a_solid_ball_has_the_outline_and_depth_of_its_equation():
    rays = nu.Camera(np.eye(4), 9, 7, (14.0, 14.0), (4.5, 3.5)).rays()
    seen, along = render(ball, rays, 2.0, 6.0, samples=800), -4 * np.array(rays.directions)[..., 2]
    square = along**2 - 15
    assert 0 < (square > 0).mean() < 1
    np.testing.assert_allclose(seen.opacity, square > 0, atol=1e-5)
    np.testing.assert_allclose(
        seen.depth, (along - np.abs(square) ** 0.5) * (square > 0), atol=6e-3
    )
    np.testing.assert_allclose(seen.rgb, np.abs(rays.directions) * seen.opacity[..., None], 1e-5)


def test_a_nearly_empty_field_shows_the_background():
    """It would not if the last interval were 1e10 long, as in the paper's code."""
    np.testing.assert_allclose(render(fog(1e-6), DOWN, 2, 6, background=BLUE).rgb[0], BLUE, 0, 1e-5)


def test_an_empty_and_a_solid_field_have_finite_outputs_and_gradients():
    def total(density):
        return sum(part.sum() for part in nu.render_rays(fog(density), DOWN, 2.0, 6.0))

    value, gradient = jax.jit(jax.vmap(jax.value_and_grad(total)))(np.array([0, 1e-30, 1e-7, 1e10]))
    assert value[0] == 0
    assert np.isfinite([value, gradient]).all()


def test_each_ray_may_have_its_own_ends():
    rays = nu.Rays(np.zeros(3), np.tile(DOWN.directions, (3, 1)))
    seen = render(fog(1.0), rays, np.array([0, 1, 5.0]), np.array([1, 3, 4.0]))
    np.testing.assert_allclose(seen.opacity, 1 - np.exp([-1, -2, 0]), atol=1e-6)


def test_a_key_spreads_samples_evenly_over_their_interval():
    rays = nu.Rays(np.zeros(3), np.tile(DOWN.directions, (2000, 1)))
    first = render(fog(1e10), rays, 2.0, 6.0, samples=4, key=jax.random.key(0)).depth
    np.testing.assert_allclose(np.sort(first), np.linspace(2, 3, 2000), atol=0.04)


@pytest.mark.parametrize("chunk", [1, 10])
def test_chunks_do_not_change_the_picture(chunk):
    rays, key = nu.Camera(np.eye(4), 9, 7, (14.0, 14.0), (4.5, 3.5)).rays(), jax.random.key(1)
    whole, parts = (render(waves, rays, 0.0, 2.0, 8, key, size) for size in (None, chunk))
    for ours, theirs in zip(parts, whole, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def blob(points, directions):
    """Along a line through its middle, the density integrates to 1."""
    square = jnp.sum((points - jnp.array([0.0, 0.0, -3.0])) ** 2, axis=-1)
    return jnp.exp(-square / 0.5) / np.sqrt(0.5 * np.pi), jnp.abs(directions)


@pytest.mark.parametrize("length", [1e-3, 1.0, 2.0])
@pytest.mark.parametrize("far", [6.0, np.inf])
def test_neither_the_directions_length_nor_an_endless_ray_changes_the_picture(length, far):
    def render(length, far):
        rays = nu.Rays(jnp.zeros(3), length * jnp.array([[0.0, 0.0, -1.0]]))
        return nu.render_rays(blob, rays, 0.5, far, 256)

    for seen in (render(length, far), jax.jit(render)(length, far)):
        np.testing.assert_allclose(seen.opacity, 1 - np.exp(-1), rtol=1e-3)
        np.testing.assert_allclose(seen.rgb, [[0, 0, 1 - np.exp(-1)]], atol=1e-3)
        np.testing.assert_allclose(seen.depth, render(1.0, 6.0).depth, rtol=1e-3)
    assert np.isfinite(jax.grad(lambda length: render(length, far).depth.sum())(length))


def test_a_ray_that_goes_nowhere_is_empty():
    rays = nu.Rays(np.zeros((2, 3)), np.array([[0, 0, 0], [0, 0, -1]]))
    seen = nu.render_rays(blob, rays, np.array([1, np.inf]), np.array([6, -np.inf]), key=0)
    assert not np.any(np.hstack(jax.tree.leaves(jax.tree.map(np.ravel, seen))))
    assert nu.sample_weights(jnp.array([0.0, 0.0]), jnp.array([1.0, np.inf])).tolist() == [0, 0]


def test_jitter_places_each_sample_and_with_samples_returns_them():
    jitter = np.random.default_rng(0).random((2, 3, 5), "float32")
    rays = nu.Rays(np.zeros((2, 3, 3)), DOWN.directions)
    options = {"chunk": 4, "background": BLUE, "jitter": jitter, "with_samples": True}
    seen, weights, distances = jax.jit(lambda: nu.render_rays(waves, rays, 1, 3, 5, **options))()
    expected = 1 + 0.4 * (np.arange(5) + jitter)
    np.testing.assert_allclose(distances, expected, rtol=1e-6)
    density, rgb = waves(expected[..., None] * DOWN.directions, None)
    np.testing.assert_allclose(weights, nu.sample_weights(density, 0.4), atol=1e-5)
    blend = (weights[..., None] * rgb).sum(axis=-2) + (1 - weights.sum(-1, keepdims=True)) * BLUE
    np.testing.assert_allclose(seen.rgb, blend, atol=1e-5)


def test_a_warp_moves_the_samples_and_leaves_their_lengths():
    def wall(points, directions):
        return jnp.where(points[:, 2] < -4, 2.0, 0.0), jnp.abs(directions)

    options = {"warp": lambda rays, places: 1 / (1 - places), "with_samples": True}
    seen, _, distances = jax.jit(lambda: nu.render_rays(wall, DOWN, 0, 1, 8, **options))()
    np.testing.assert_allclose(distances[0], 16 / np.arange(15, 0, -2), rtol=1e-6)
    # The wall fills the last quarter of the measure.
    np.testing.assert_allclose(seen.opacity, 1 - np.exp(-2 / 4), rtol=1e-5)
