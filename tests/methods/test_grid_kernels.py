"""The grid's kernels against plain JAX, which test_grid.py holds to asking about every sample."""

import json
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st

import nerf_utils as nu
from nerf_utils.methods.grid.method import GridMethod
from nerf_utils.methods.skipping.marching import Marcher
from nerf_utils.methods.skipping.method import SkippingMethod
from nerf_utils.methods.skipping.packing import BLOCK
from nerf_utils.scenes.geometry.spaces import SPACES

pytestmark = pytest.mark.slow

RAYS = 2 * BLOCK
# Fewer channels than a vector has, a vector and a half, and a density that spans two vectors.
RANKS = {"object": (2, 3), "surround": (8, 16), "forward": (19, 14)}
SEEDS = st.integers(0, 2**32 - 1)


@cache
def method_in(kind):
    density_rank, color_rank = RANKS[kind]
    sizes = {"density_rank": density_rank, "color_rank": color_rank, "resolution": 21}
    config = tiny.config("quick", samples=12, fine_samples=3, refine_poses=True, **sizes)
    return tiny.method(config, bounds=SPACES[kind](np.zeros(3), np.eye(3), 1.0, (1.0, 0.8, 0.6)))


def draws(kind, seed, occupied):
    """Random tables, from faint to solid, with that share of space occupied. Some rays miss."""
    random = np.random.default_rng(seed)
    like = jax.eval_shape(method_in(kind).init, jax.random.key(0))
    variables = jax.tree.map(lambda a: random.normal(size=a.shape).astype(a.dtype), like)
    boxes = variables["occupancy"]
    boxes["occupied"] = random.random(boxes["occupied"].shape) < occupied
    variables["zoom"] = np.float32(random.choice([0.7, 1]))
    origins = random.normal(0, 0.2, (RAYS, 3)) + np.array([0, 0, 0 if kind == "forward" else 2])
    directions = random.normal([0, 0, -1], 0.3, (RAYS, 3))
    directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
    rays = nu.Rays(np.float32(origins), np.float32(directions))
    return variables, rays, random.random((RAYS, 2), "f")


@partial(jax.jit, static_argnums=(0, 1))
def selected(way, kind, variables, rays, noise):
    method = method_in(kind)
    return way.select(method, variables, Marcher(method.lattice, variables["zoom"], rays), noise)


@partial(jax.jit, static_argnums=(0, 1))
def composited(way, kind, variables, rays, seen, chance):
    """The weights and the sums, and the gradients of a loss on both for the tables and the rays."""
    method = method_in(kind)

    def loss(grid, rays):
        marcher = Marcher(method.lattice, variables["zoom"], rays)
        given = marcher.locate(seen.along, seen.ray)[1], rays, seen, marcher.stride / chance
        own = variables | {"params": variables["params"] | {"grid": grid}}
        found = way.composite(method, own, *given, is_training=True)[:2]
        waves = jax.tree.map(lambda a: a.ravel() @ jnp.sin(jnp.arange(a.size)), found)
        return sum(jax.tree.leaves(waves)), found

    return jax.grad(loss, (0, 1), has_aux=True)(variables["params"]["grid"], rays)


def by_place(seen, importance, chance):
    rows = np.column_stack([seen.ray, seen.along, importance, chance])[np.asarray(seen.filled)]
    return {(ray, round(along, 4)): values for ray, along, *values in rows.tolist()}


@pytest.mark.parametrize("kind", RANKS)
@pytest.mark.parametrize("occupied", [0, 0.2, 1])
@settings(max_examples=3)
@given(seed=SEEDS)
def test_they_draw_the_same_samples_and_find_the_same_sums_and_gradients(kind, occupied, seed):
    variables, rays, noise = draws(kind, seed, occupied)
    ours, plain = (selected(w, kind, variables, rays, noise) for w in (GridMethod, SkippingMethod))
    assert (ours[0].complete != plain[0].complete).sum() <= 1
    found, wanted = by_place(*ours), by_place(*plain)
    assert bool(wanted) == bool(occupied)
    # A chance that is rounded the other way moves all the later draws of its block a little.
    shared = found.keys() & wanted.keys()
    assert len(shared) >= 0.9 * max(len(found), len(wanted))
    pairs = [[table[place] for place in shared] for table in (found, wanted)]
    np.testing.assert_allclose(*pairs, rtol=0.02, atol=2e-3)

    seen, _, chance = ours
    both = [
        composited(w, kind, variables, rays, seen, chance) for w in (GridMethod, SkippingMethod)
    ]
    for ours, plain in zip(*map(jax.tree.leaves, both), strict=True):
        assert np.linalg.norm(ours - plain) <= 1e-3 * np.linalg.norm(plain)


def test_rays_beyond_the_budget_are_incomplete():
    seen, *_ = selected(GridMethod, "surround", *draws("surround", 0, 1))
    complete = np.reshape(seen.complete, (2, BLOCK))
    assert complete[:, 0].all() and not complete[:, -1].any()


def through_the_kernels(kind, variables, rays, noise):
    seen, _, chance = selected(GridMethod, kind, variables, rays, noise)
    found = composited(GridMethod, kind, variables, rays, seen, chance)
    return [float(np.linalg.norm(array)) for array in jax.tree.leaves(found)]


def spoiled(random, array):
    if array.dtype != np.float32:
        return array
    bad = random.choice([np.nan, np.inf, -np.inf, 1e30, -1e30, 0, -3, 50], np.shape(array))
    return np.where(random.random(np.shape(array)) < random.choice([0, 0.01, 1]), bad, array)


def all_kinds():
    return [through_the_kernels(kind, *draws(kind, 0, 0.3)) for kind in RANKS]


def test_no_input_goes_out_of_bounds_and_the_plainest_processor_agrees(tmp_path):
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    found = tiny.run_script(__file__, NUMBA_CPU_NAME="generic", **checked)
    np.testing.assert_allclose(found, all_kinds(), rtol=0.05)


if __name__ == "__main__":
    for seed, kind in enumerate(20 * list(RANKS)):
        spoil = partial(spoiled, np.random.default_rng(seed))
        with np.errstate(all="ignore"):
            through_the_kernels(kind, *jax.tree.map(spoil, draws(kind, seed, 0.7)))
    print(json.dumps(all_kinds()))
