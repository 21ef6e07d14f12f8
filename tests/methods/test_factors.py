"""The factorised grid, against SciPy's interpolation of the volume that it stands for."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.ndimage import binary_dilation, map_coordinates

from nerf_utils.methods.grid.factors import Factors, interpolate, magnify, product, total_variation
from nerf_utils.methods.skipping import occupancy

SHAPE, RANK = (5, 7, 4), 3


def somewhere(count, shape=SHAPE):
    return list(np.random.default_rng(0).random((3, count), "float32") * (np.c_[[*shape]] - 1.001))


@pytest.fixture(scope="module")
def grid():
    factors, random = Factors(SHAPE, RANK), np.random.default_rng(1)
    shapes = jax.eval_shape(factors.init, jax.random.key(0), somewhere(1))
    return factors, jax.tree.map(lambda a: jnp.asarray(random.normal(size=a.shape)), shapes)


def test_features_and_the_baked_volume_are_those_of_the_full_grid(grid):
    factors, variables = grid
    tables, cells = variables["params"], somewhere(50)
    full = [
        np.einsum(f"{name}r,{plane}r->rxyz", tables[f"line_{name}"], tables[f"plane_{name}"])
        for name, plane in {"x": "yz", "y": "zx", "z": "xy"}.items()
    ]
    expected = [[map_coordinates(channel, cells, order=1) for channel in part] for part in full]
    found = jax.jit(factors.apply)(variables, cells)
    np.testing.assert_allclose(np.swapaxes(found, 1, 2), expected, atol=1e-5)
    volume = factors.apply(variables, 2, method="volume")
    np.testing.assert_allclose(volume, np.array(full)[:, :2].sum(axis=(0, 1)), atol=1e-5)


@pytest.mark.parametrize("count", [7, 1024])
def test_the_hand_written_gradient_is_the_one_that_jax_derives(grid, count):
    tables, cells = grid[1]["params"], somewhere(count)

    def gradient(product):
        def loss(line, plane, cells):
            return jnp.sin(product(line, plane, list(cells))).sum()

        return jax.jit(jax.grad(loss, (0, 1, 2)))(
            tables["line_x"], tables["plane_x"], np.array(cells)
        )

    for ours, theirs in zip(gradient(product), gradient(product.fun), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3, rtol=1e-4)


def test_total_variation_and_its_gradient_are_those_of_the_squared_differences(grid):
    def plain(plane):
        padded = jnp.pad(plane, ((1, 1), (1, 1), (0, 0)))
        return sum((jnp.diff(padded, axis=axis) ** 2).sum() for axis in (0, 1)) / plane.size

    plane = grid[1]["params"]["plane_y"]
    ours, theirs = (jax.value_and_grad(function)(plane) for function in (total_variation, plain))
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, atol=1e-5), ours, theirs)


def test_a_table_magnified_twice_holds_the_same_picture_at_twice_the_position():
    table = jnp.asarray(np.random.default_rng(2).normal(size=(9, 9, 2)))
    cells = jnp.asarray(somewhere(40, (5, 5, 5))[:2])
    found = interpolate(magnify(table, 2.0, table.shape[:-1]), list(2 * cells))
    np.testing.assert_allclose(found, interpolate(table, list(cells)), atol=1e-5)


def test_space_is_occupied_only_around_recent_visits():
    space, observe = occupancy.everywhere((12, 12, 12)), jax.jit(occupancy.observe)
    old, new = (np.ravel_multi_index(box, (6, 6, 6)) for box in ((4, 4, 4), (0, 2, 1)))
    for step in range(160):
        space = observe(space, np.array([old if step < 100 else new, -1]), step)
        assert step >= occupancy.LEAST_PATIENCE or space["occupied"].all()
        assert step != 127 or space["occupied"].ravel()[old]
    expected = binary_dilation(np.arange(216).reshape(6, 6, 6) == new, np.ones((3, 3, 3)))
    np.testing.assert_array_equal(space["occupied"], expected)
