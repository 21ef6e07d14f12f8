import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import nerf_utils as nu

average = jax.jit(
    nu.average_gradients, static_argnames=("loss_fn", "chunk", "has_weights", "has_aux")
)


@settings(max_examples=4)
@given(rows=st.integers(1, 40), chunk=st.none() | st.integers(1, 45), weighted=st.booleans())
@example(rows=13, chunk=5, weighted=True)
@example(rows=13, chunk=12, weighted=False)
def test_least_squares_matches_its_closed_form_for_any_sizes(rows, chunk, weighted):
    random = np.random.default_rng(rows)
    x, y, slope = random.uniform(1, 2, (rows, 3)), random.normal(size=rows), random.normal(size=3)
    weights = random.uniform(size=rows) if weighted else np.ones(rows)

    def loss_fn(params, batch):
        x, y, weights = batch
        miss = jnp.log(x) @ params["slope"] - y  # NaN for a row of zeros, were one added
        return (miss**2, weights, {"miss": miss}) if weighted else (miss**2, {"miss": miss})

    (loss, aux), gradient = average(
        loss_fn, {"slope": slope}, (x, y, weights), chunk, has_weights=weighted, has_aux=True
    )
    miss, share = np.log(x) @ slope - y, weights / weights.sum()
    np.testing.assert_allclose(aux["miss"], miss, atol=1e-5)
    np.testing.assert_allclose(loss, share @ miss**2, rtol=1e-5)
    np.testing.assert_allclose(gradient["slope"], 2 * (share * miss) @ np.log(x), atol=1e-5)


def test_a_short_last_chunk_counts_for_no_more_than_its_rows():
    loss, gradient = average(lambda p, x: p * x, 2.0, np.array([0, 0, 0, 0, 10.0]), 4)
    assert (loss, gradient) == (4, 2)  # a mean of means would give 10 and 5


def test_weights_are_constants_and_a_fully_masked_batch_gives_zero():
    def loss_fn(p, x):
        return p * x, p**x * (x > 0)

    _, gradient = average(loss_fn, 2.0, np.array([1, 0, 2.0]), 2, has_weights=True)
    assert gradient == pytest.approx(10 / 6, rel=1e-6)
    assert average(loss_fn, 2.0, -np.ones(3), 2, has_weights=True) == (0, 0)


@pytest.mark.parametrize(
    ("loss_fn", "batch", "chunk", "message"),
    [
        (lambda p, x: (p * x, x), (np.ones(3), np.ones(4)), 2, "one leading length"),
        (lambda p, x: (p * x, x), np.ones(0), 2, "one leading length"),
        (lambda p, x: (p * x, x), np.ones(3), 0, "chunk must be at least 1"),
        (lambda p, x: ((p * x).mean(), x), np.ones(3), 2, "one loss per row"),
        (lambda p, x: (p * x, x[:, None]), np.ones(3), 2, "one weight per row"),
    ],
)
def test_bad_arguments_are_named(loss_fn, batch, chunk, message):
    with pytest.raises(ValueError, match=message):
        average(loss_fn, 1.0, batch, chunk, has_weights=True)


def gradient_of_a_nerf(model, method, chunk):
    def losses(params, batch):
        rays, target = batch
        size = chunk if method == "map_chunks" else None
        seen = nu.render_rays(model.bind(params), rays, 2.0, 6.0, samples=64, chunk=size)
        return ((seen.rgb - target) ** 2).mean(axis=-1)

    if method == "average_gradients":
        return jax.jit(lambda params, batch: nu.average_gradients(losses, params, batch, chunk)[1])
    return jax.jit(jax.grad(lambda params, batch: losses(params, batch).mean()))


@pytest.mark.slow
def test_both_methods_give_the_plain_gradient_of_a_nerf():
    model, rows = nu.NerfMLP(2, 8, 1), np.random.default_rng(0).normal(size=(3, 23, 3))
    params = jax.jit(model.init)(jax.random.key(0), rows[0], rows[0])
    plain, *others = (
        gradient_of_a_nerf(model, method, 7)(params, (nu.Rays(*rows[:2]), rows[2]))
        for method in ("plain", "map_chunks", "average_gradients")
    )
    for other in others:
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-6), other, plain)


@pytest.mark.slow
@pytest.mark.parametrize("rays", [10_000, 640_000])
@pytest.mark.parametrize("method", ["map_chunks", "average_gradients"])
def test_the_full_model_needs_under_100_mib_for_any_number_of_rays(method, rays):
    model, rows = nu.NerfMLP(depth=8, width=256), jax.ShapeDtypeStruct((rays, 3), jnp.float32)
    params = jax.eval_shape(model.init, jax.random.key(0), rows, rows)
    lowered = gradient_of_a_nerf(model, method, 64).lower(params, (nu.Rays(rows, rows), rows))
    needed = lowered.compile().memory_analysis().temp_size_in_bytes
    print(f"{needed / 2**20:.1f} MiB")
    assert 8 * 64 * 64 * 256 * 4 < needed < 100 * 2**20  # at least one chunk's activations


@pytest.mark.parametrize("chunk", [64, None])
@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_16_bit_inputs_are_summed_in_32_and_keep_their_type(dtype, chunk):
    x = jnp.asarray(np.random.default_rng(0).uniform(1, 2, 65_536), dtype)
    loss, gradient = average(lambda p, x: (p * x) ** 2, jnp.ones((), dtype), x, chunk)
    assert loss.dtype == gradient.dtype == dtype
    square = np.mean(np.float64(x) ** 2)
    np.testing.assert_allclose([float(loss), float(gradient)], [square, 2 * square], rtol=0.02)


def test_map_chunks_sums_the_gradients_of_16_bit_parameters_in_32():
    def loss(p):
        return nu.map_chunks(lambda x: p * x, jnp.ones(4096, jnp.bfloat16), 2).astype(float).sum()

    gradient = jax.jit(jax.grad(loss))(jnp.ones((), jnp.bfloat16))
    assert (gradient, gradient.dtype) == (4096, jnp.bfloat16)
