import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import nerf_utils as nu


@settings(max_examples=4)
@given(rows=st.integers(1, 40), chunk=st.integers(1, 45))
@example(rows=13, chunk=5)
@example(rows=12, chunk=4)
def test_values_and_gradients_match_the_closed_form_for_any_sizes(rows, chunk):
    x, y = np.random.default_rng(rows).uniform(0.5, 2, (2, rows, 3)).astype(np.float32)

    def total(scale, inputs):
        # A row of zeros, were one added as padding, would make this gradient NaN.
        def fn(part):
            return {"log": jnp.log(scale * part["x"]), "dot": (part["x"] * part["y"]).sum(axis=1)}

        out = nu.map_chunks(fn, inputs, chunk)
        return out["log"].sum() + out["dot"].sum(), out

    (by_scale, by_input), out = jax.jit(jax.grad(total, (0, 1), True))(2.0, {"x": x, "y": y})
    np.testing.assert_allclose(out["log"], np.log(2 * x), atol=1e-6)
    np.testing.assert_allclose(out["dot"], (x * y).sum(axis=1), rtol=1e-6)
    np.testing.assert_allclose(by_scale, x.size / 2, rtol=1e-5)
    np.testing.assert_allclose(by_input["x"], 1 / x + y, rtol=1e-5)
    np.testing.assert_allclose(by_input["y"], x, rtol=1e-5)


def test_no_rows_give_no_rows():
    assert nu.map_chunks(lambda x: 2 * x, np.zeros((0, 3)), 4).shape == (0, 3)


@pytest.mark.parametrize(
    ("inputs", "chunk", "message"),
    [
        ((np.ones(3), np.ones(4)), 2, "one leading length"),
        (1.0, 2, "one leading length"),
        ({}, 2, "one leading length"),
        (np.ones(3), 0, "chunk must be at least 1"),
    ],
)
def test_bad_arguments_are_named(inputs, chunk, message):
    with pytest.raises(ValueError, match=message):
        nu.map_chunks(lambda x: x, inputs, chunk)
