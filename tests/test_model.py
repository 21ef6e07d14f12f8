import jax
import jax.numpy as jnp
import numpy as np

import nerf_utils as nu
from nerf_utils.core.model import activate_density

POINTS = np.random.default_rng(0).uniform(-1, 1, (5, 3)).astype(np.float32)


def random_variables(model):
    random, like = (
        np.random.default_rng(1),
        jax.eval_shape(model.init, jax.random.key(0), POINTS, 0),
    )
    return jax.tree.map(lambda a: random.normal(0, 0.3, a.shape).astype(a.dtype), like)


def test_the_encoding_by_hand():
    half = 0.5**0.5
    encoded = nu.positional_encoding(jnp.array([0.25]), 3)
    np.testing.assert_allclose(encoded, [0.25, half, 1, 0, half, 0, -1], atol=1e-6)
    np.testing.assert_array_equal(nu.positional_encoding(POINTS, 0), POINTS)


def test_the_default_is_eight_layers_with_the_input_joined_after_the_fourth():
    params = random_variables(nu.NerfMLP())["params"]
    shapes = [params[f"Dense_{i}"]["kernel"].shape for i in range(len(params))]
    assert shapes == [(39, 256), *[(256, 256)] * 3, (295, 256), *[(256, 256)] * 3, (256, 4)]


def test_the_network_matches_numpy():
    model = nu.NerfMLP(depth=4, width=6, octaves=1)
    variables = random_variables(model)

    def dense(index, x):
        layer = variables["params"][f"Dense_{index}"]
        return x @ layer["kernel"] + layer["bias"]

    encoded = np.hstack([POINTS, np.sin(np.pi * POINTS), np.cos(np.pi * POINTS)])
    joined = np.hstack([dense(1, dense(0, encoded).clip(0)), encoded])
    raw = dense(4, dense(3, dense(2, joined).clip(0)).clip(0))
    density, rgb = jax.jit(model.apply)(variables, POINTS, POINTS)
    np.testing.assert_allclose(density, 10 * np.log1p(np.exp(raw[:, 3] - 3)), rtol=1e-4)
    np.testing.assert_allclose(rgb, 1 / (1 + np.exp(-raw[:, :3])), rtol=1e-4)

    rough = jax.jit(model.clone(dtype=jnp.bfloat16).apply)(variables, POINTS, POINTS)[1]
    assert rough.dtype == jnp.float32
    assert 0 < np.abs(rough - rgb).max() < 0.02


def test_the_normal_start_has_deviation_one_and_biases_of_one():
    model = nu.NerfMLP(depth=1, octaves=0, output_init="normal")
    last = jax.jit(model.init)(jax.random.key(0), POINTS, POINTS)["params"]["Dense_1"]
    assert abs(np.std(last["kernel"]) - 1) < 0.1
    np.testing.assert_array_equal(last["bias"], np.ones(4))


def test_an_empty_field_still_has_a_gradient():
    assert jax.jit(jax.grad(activate_density))(-20.0) > 0
