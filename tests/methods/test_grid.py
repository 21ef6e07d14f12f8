"""The two passes and the budgets, against asking the same field about every sample of every ray."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tiny

import nerf_utils as nu
from nerf_utils.core.rendering import query_field
from nerf_utils.methods.skipping.packing import BLOCK
from nerf_utils.runs.renderer import Renderer
from nerf_utils.scenes.geometry.spaces import SPACES

SIDE = 32  # pixels, for two blocks of rays


def camera_at(x, y, z):
    pose = np.eye(4)
    pose[:3, 3] = x, y, z
    return nu.Camera(pose, SIDE, SIDE, (SIDE, SIDE), (SIDE / 2, SIDE / 2))


CAMERAS = {
    "object": camera_at(0.1, 0.2, 2),
    "surround": camera_at(0.1, 0.2, 2),
    "forward": camera_at(0.1, 0.05, 0),
}


def blobs(kind, **changes):
    """A field of smooth random blobs, some solid and some faint, with all of space occupied."""
    bounds = SPACES[kind](np.zeros(3), np.eye(3), 1.0, (1.0, 0.8, 0.6))
    method = tiny.method(
        tiny.config("quick", **{"stages": 1, "samples": 48} | changes),
        bounds=bounds,
        background=(0, 0, 0),
    )
    variables, random = jax.jit(method.init)(jax.random.key(0)), np.random.default_rng(0)

    def waves(table):
        places = np.indices(table.shape[:-1])[..., None]
        rates, phases = random.uniform(0, [[[0.6]], [[6]]], (2, len(places), table.shape[-1]))
        angles = sum(
            rate * place + phase for rate, place, phase in zip(rates, places, phases, strict=True)
        )
        return jnp.asarray(1.7 * np.sin(angles))

    variables["params"]["grid"] = jax.tree.map(waves, variables["params"]["grid"])
    return method, variables


def rays_of(kind):
    return nu.Rays(*(part.reshape(-1, 3) for part in CAMERAS[kind].rays()))


def every_sample(method, variables, rays):
    lattice, model = method.lattice, method.bound(variables)
    span = jax.tree.map(lambda a: a[:, None], method.space.span(rays))
    along = lattice.stride * (jnp.arange(lattice.most_samples) + 0.5)
    distances = method.space.distance(span, span.start + along)
    density, _ = query_field(method.field(variables), rays, distances)
    weights = nu.sample_weights(density * (along < span.length), lattice.stride)
    points = rays.origins[:, None] + distances[..., None] * rays.directions[:, None]
    features = model.grid(lattice.cells(method.space.contract(list(points.reshape(-1, 3).T)), 1.0))
    opacity = weights.sum(axis=1, keepdims=True)
    shares = weights / (opacity + 1e-3)
    mixed = [jnp.einsum("rs,rsc->rc", shares, f.reshape(*shares.shape, -1)) for f in features]
    return opacity * model.shade(mixed, rays.directions), opacity[:, 0], (shares * distances).sum(1)


def render(method, variables, kind):
    return Renderer(method, BLOCK).render(variables, CAMERAS[kind])


@pytest.mark.parametrize("kind", CAMERAS)
def test_a_picture_is_that_of_every_sample_even_when_most_rays_overflow(kind):
    method, variables = blobs(kind, samples=4, resolution=48 if kind == "forward" else 16)
    rays = rays_of(kind)
    rgb, opacity, depth = jax.jit(lambda: every_sample(method, variables, rays))()
    assert opacity.mean() > 0.2 and rgb.std() > 0.02
    wanted = (method.space.span(rays).length / method.lattice.stride).mean()
    assert wanted > 1.25 * method.candidates
    found = render(method, method.bake(variables), kind)
    np.testing.assert_allclose(found.rgb.reshape(-1, 3), rgb, atol=0.02)
    np.testing.assert_allclose(found.opacity.ravel(), opacity, atol=0.02)
    solid = np.asarray(opacity) > 0.9
    assert np.median(np.abs(found.depth.ravel() / depth - 1)[solid]) < 0.01


@pytest.mark.slow
def test_drawing_lots_gives_the_picture_and_its_gradient_on_average():
    (method, variables), rays = blobs("object"), rays_of("object")
    target = np.random.default_rng(0).random((SIDE * SIDE, 3))

    def drawn(params, lottery):
        noise = jnp.stack([jnp.full_like(lottery, 0.5), lottery], axis=-1)
        trace = method.trace(variables | {"params": params}, rays, noise)
        return (trace.rendered.rgb * target).sum(), (trace.rendered.rgb, trace.complete)

    def exact(params):
        rgb = every_sample(method, variables | {"params": params}, rays)[0]
        return (rgb * target).sum(), rgb

    draw = jax.jit(jax.grad(drawn, has_aux=True))
    draws = [
        draw(variables["params"], np.full(SIDE * SIDE, at / 16, "float32")) for at in range(16)
    ]
    gradient, (rgb, complete) = jax.tree.map(lambda *parts: np.mean(parts, axis=0), *draws)
    true_gradient, true_rgb = jax.jit(jax.grad(exact, has_aux=True))(variables["params"])
    assert (complete == 1).all()
    assert np.abs(rgb - true_rgb).mean() < 0.003
    for ours, theirs in zip(*map(jax.tree.leaves, (gradient, true_gradient)), strict=True):
        assert np.linalg.norm(ours - theirs) < 0.1 * np.linalg.norm(theirs)


def test_growing_keeps_the_field():
    method, variables = blobs("object", stages=2)
    points = np.random.default_rng(0).uniform(-0.6, 0.6, (200, 3)).astype("float32")
    grown = jax.jit(method.grow)(variables, 1)
    assert (variables["zoom"], grown["zoom"]) == (0.5, 1)
    ask = jax.jit(lambda variables: method.field(variables)(points, points))
    for before, after in zip(ask(variables), ask(grown), strict=True):
        np.testing.assert_allclose(after, before, rtol=1e-3, atol=1e-5)


def test_the_stages_come_in_order_and_end_in_time():
    method, _ = blobs("object", stages=5)
    stages = [method.stage(progress) for progress in np.linspace(0, 1, 200)]
    assert stages == sorted(stages)
    assert set(stages) == set(range(5))
    assert stages[100] == 4


@pytest.mark.slow
def test_a_short_run_learns_skips_space_and_bakes_to_the_same_picture(tiny_scene, tmp_path):
    run = nu.train(tiny_scene, tiny.config("quick", steps=400, checkpoint_every=None), tmp_path)
    view = tiny_scene.val[0]
    baked, plain = (run.render(view.camera, baked=baked).rgb for baked in (True, False))
    np.testing.assert_allclose(baked, plain, atol=3e-3)  # a faintest sample may come or go
    truth = view.rgb(tiny_scene.background)
    assert nu.psnr(baked, truth) > nu.psnr(np.ones_like(truth), truth) + 8
    assert not run.model.variables["occupancy"]["occupied"].all()
