"""A user's own field, with empty space skipped. docs/extending.md makes these promises."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tiny

import nerf_utils as nu
from nerf_utils.methods.custom.checking import checked_model
from nerf_utils.methods.skipping.packing import BLOCK
from nerf_utils.runs.checkpoints import latest_checkpoint
from nerf_utils.scenes.geometry.spaces import SPACES
from nerf_utils.training.optimizers import grouped_optimizer

HASH_GRID = f"{tiny.TESTS.parent / 'docs/hash_grid.py'}:HashGrid"
SMALL = f"{HASH_GRID}(levels=2, entries=512, coarsest=4, finest=10)"


def config(preset="quick", **changes):
    return nu.Config.preset(preset, **{"steps": 6, "resolution": 16, "stages": 2} | changes)


def spy(seen):
    class Spy(nn.Module):
        @nn.compact
        def __call__(self, points, directions):
            seen.append((points, directions))
            return self.param("fog", nn.initializers.ones, ()) + 0 * points[:, 0], abs(directions)

    return Spy()


@pytest.mark.parametrize(
    ("kind", "extent", "skip_empty", "ends"),
    [
        ("object", (1, 0.8, 0.6), True, (1, 0.8, 0.6)),
        ("surround", (1, 1, 1), True, (1, 1, 1)),
        ("forward", (2, 0.8, 1), True, (1, 0.4, 0.25)),
        ("object", (1, 0.8, 0.6), False, (1, 0.8, 0.6)),
        ("surround", (1, 1, 1), False, (1.5, 1.5, 1.5)),
        ("forward", (2, 0.8, 1), False, (2, 0.8, 0.5)),
    ],
)
def test_its_points_fill_the_documented_range(kind, extent, skip_empty, ends):
    seen, random = [], np.random.default_rng(0)
    space = SPACES[kind](np.zeros(3), np.eye(3), 1.0, extent)
    method = tiny.method(config(skip_empty=skip_empty, stages=1), spy(seen), bounds=space)
    directions = random.uniform(-1, 1, (BLOCK, 3))
    if kind == "forward":  # skipping must also hold for rays that look past the photos
        directions = directions * [*extent[:2], 0] * (1.5 if skip_empty else 1) - [0, 0, 1]
    directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
    origins = 0 * directions if kind == "forward" else -3 * directions
    if kind == "object" and skip_empty:  # and for those that miss the box
        origins[::4] += 5

    @jax.jit
    def asked(rays, noise):
        variables = method.init(jax.random.key(0))
        seen.clear()
        method.trace(variables, rays, noise)
        return [jnp.concatenate(part) for part in zip(*seen, strict=True)]

    points, towards = asked(nu.Rays(origins, directions), random.random((BLOCK, method.draws)))
    reached = np.abs(points).max(axis=0) / ends
    assert (reached > 0.85).all() and (reached <= 1 + 1e-5).all()
    assert not skip_empty or np.abs(points).max() <= 1
    np.testing.assert_allclose(np.linalg.norm(towards, axis=-1), 1, atol=1e-5)


@pytest.mark.parametrize(
    ("preset", "asked", "skips"),
    [("quick", None, True), ("quick", False, False), ("nerf", None, False), ("mlp", True, True)],
)
def test_it_skips_with_a_grid_preset_or_when_asked(preset, asked, skips):
    method = tiny.method(config(preset, skip_empty=asked), spy([]))
    assert method.config.skip_empty is skips
    assert ("occupancy" in jax.eval_shape(method.init, jax.random.key(0))) is skips


@pytest.mark.parametrize(("skip_empty", "rate"), [(True, 0.5), (False, 0.125)])
def test_tables_get_the_grid_learning_rate(skip_empty, rate):
    rates = {"learning_rate": 0.125, "grid_learning_rate": 0.5, "optimizer": "sgd"}
    method = tiny.method(config(skip_empty=skip_empty, **rates), spy([]))
    expected = {"grid": {"x": 0.5}, "hash_table_0": rate, "Embed_0": {"embedding": rate}}
    expected |= {"Dense_0": {"kernel": 0.125}}
    ones = jax.tree.map(lambda _: np.float32(1), expected)
    optimizer = grouped_optimizer(method.config, ones, method.tables)
    updates, _ = optimizer.update(ones, optimizer.init(ones), ones)
    assert jax.tree.map(lambda update: -float(update), updates) == expected


def test_a_reference_may_give_attributes():
    module = checked_model(SMALL)
    assert (module.levels, module.entries, module.features) == (2, 512, 4)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ("level=2", "Did you mean 'levels'"),
        ("2", r"as in my_field.py:MyField\(width=8\)"),
        ("entries=2**9", r"as in my_field.py:MyField\(width=8\)"),
        ("levels='two'", "but it raised"),
    ],
)
def test_faulty_attributes_are_explained(attributes, message):
    with pytest.raises(nu.NerfError, match=message):
        checked_model(f"{HASH_GRID}({attributes})")


@pytest.mark.slow
def test_the_hash_grid_of_the_manual_learns_skips_space_and_opens_again(tiny_scene, tmp_path):
    nu.train(tiny_scene, config(steps=300, rays_per_step=BLOCK), tmp_path, SMALL)
    arrays = latest_checkpoint(tmp_path).arrays
    assert not arrays["occupancy/occupied"].all()
    assert {"optimizer/grid/mean/table_1", "optimizer/rest/mean/Dense_0/kernel"} <= arrays.keys()
    view = tiny_scene.val[0]
    truth, seen = view.rgb(tiny_scene.background), nu.load_run(tmp_path, SMALL).render(view).rgb
    assert nu.psnr(seen, truth) > nu.psnr(np.ones_like(truth), truth) + 8
    with pytest.raises(nu.NerfError, match=r"was HashGrid\(levels=2.*now HashGrid\(levels=6"):
        nu.load_run(tmp_path, HASH_GRID)
