import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tiny

import nerf_utils as nu
from nerf_utils.methods.hierarchical import HierarchicalMethod, interval_lengths, resample


def test_resampling_inverts_the_cumulative_weights():
    # A quarter of the weight is in [1/4, 1/2], and the rest in [3/4, 1].
    weights, quantiles = np.array([0, 1e4, 0, 3e4]), np.array([0.125, 0.2, 0.4, 0.625, 0.85])
    expected = [0.375, 0.45, 0.8, 0.875, 0.95]
    np.testing.assert_allclose(jax.jit(resample)(weights, quantiles), expected, atol=1e-5)
    np.testing.assert_allclose(jax.jit(resample)(0 * weights, quantiles), quantiles, atol=1e-6)


def test_intervals_are_cut_halfway_and_cover_the_span():
    lengths = jax.jit(interval_lengths)(np.array([[0.1, 0.3, 0.9]]))
    np.testing.assert_allclose(lengths, [[0.2, 0.4, 0.4]], rtol=1e-6)


@pytest.mark.slow
def test_the_fine_pass_finds_a_surface_better_than_as_many_even_samples(tiny_scene):
    def floor(points, _):
        return jnp.where(points[:, 2] < 0, 1e4, 0.0), jnp.ones_like(points)

    random = np.random.default_rng(0)
    directions = np.hstack([random.uniform(-0.1, 0.1, (200, 2)), -np.ones((200, 1))])
    directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
    rays, errors = nu.Rays(np.tile([0, 0, 1.5], (200, 1)), directions), []
    for config in (tiny.config("nerf", samples=16, fine_samples=16), tiny.config(samples=48)):
        method = tiny.method(config)
        assert method.queries == 48  # queries, in both passes together
        method.field = lambda *_: floor
        noise = random.uniform(size=(200, method.draws))
        depth = jax.jit(method.trace)({}, rays, noise).rendered.depth
        errors.append(np.abs(depth + 1.5 / directions[:, 2]).mean())
    assert errors[0] < errors[1] / 1.5


@pytest.mark.slow
@pytest.mark.parametrize("bias", [0, -5])
def test_both_networks_learn_even_from_an_empty_start(bias, tiny_scene, tmp_path, monkeypatch):
    init = HierarchicalMethod.init

    def biased(method, key):
        variables = init(method, key)
        for network in variables["params"].values():
            network["density"]["bias"] += bias
        return variables

    monkeypatch.setattr(HierarchicalMethod, "init", biased)
    sizes = {"width": 32, "octaves": 3, "samples": 8, "fine_samples": 8, "rays_per_step": 128}
    schedule = {"steps": 400, "checkpoint_every": None, "learning_rate": 0.01, "warmup_steps": 20}
    history = nu.train(tiny_scene, tiny.config("nerf", **sizes, **schedule), tmp_path).history
    for name in ("psnr", "psnr_coarse"):
        print(name, history[name][:5].mean(), history[name][-20:].mean())
        assert history[name][-20:].mean() > history[name][:5].mean() + 6
