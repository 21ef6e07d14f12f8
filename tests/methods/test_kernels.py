"""The CPU's kernels against plain JAX, which test_splats.py holds to an obvious version."""

import json
from dataclasses import replace
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit
from scipy.spatial.transform import Rotation

import nerf_utils as nu
from nerf_utils.core.lenses import Lens
from nerf_utils.methods.cpu import lanes, threads
from nerf_utils.methods.splats import comparing, drawing
from nerf_utils.methods.splats.kernels import binning, calls
from nerf_utils.methods.splats.projection import Footprints, Splats
from nerf_utils.methods.windows import window_of

pytestmark = pytest.mark.slow

COUNT = 150  # which is no whole number of vectors
SHAPE = 71, 45  # and no side is a whole number of bins or blocks
POSE = np.eye(4)
POSE[:3, :3] = Rotation.from_euler("xyz", [20, -35, 50], degrees=True).as_matrix()
POSE[:3, 3] = 2.5 * POSE[:3, 2]
AXES = np.float32(Rotation.from_euler("xyz", [1, 2, 3]).as_matrix())
CAMERA = nu.Camera(POSE, *SHAPE, (51.0, 53.0), (32.7, 19.4))
LENSES = [Lens(), Lens(-0.2, 0.05, p1=0.02, p2=-0.01, d1=0.1), Lens(-0.1, fisheye=True)]
KINDS = "mixed", "none", "one huge", "all huge", "needles", "opaque", "spoiled"
BAD = np.nan, np.inf, -np.inf


def cloud(seed, kind):
    """Some are beside the picture, and some are behind the camera."""
    rng = np.random.default_rng(seed)
    centers = rng.normal(0, 0.3 if kind == "opaque" else 1.5, (3, COUNT))
    splats = Splats(
        offsets=centers - POSE[:3, 3:],
        rotations=rng.normal(size=(4, COUNT)),
        scales=np.exp(rng.normal(-2, 0.8, (3, COUNT))),
        opacities=rng.uniform(0, 1.2, (1, COUNT)).clip(0, 1),
        colors=rng.normal(size=(3, COUNT)),
        harmonics=rng.normal(0, 0.3, (45, COUNT)),
    )
    if kind == "none":
        splats.opacities[:] = 0
    elif kind == "one huge":
        splats.offsets[:, 0] = -POSE[:3, 3]
        splats.scales[:, 0] = 300, 500, 1000
        splats.opacities[:, 0] = 0.5
    elif kind == "all huge":
        splats.scales[:] *= 30
        splats.opacities[:] *= 0.2
    elif kind == "needles":
        splats.scales[:] *= [[30], [1e-3], [1e-3]]
    elif kind == "spoiled":
        for rows in splats:
            rows.flat[rng.choice(rows.size, 6)] = 2 * BAD
    return jax.tree.map(np.float32, splats)


def window_for(seed, lens):
    """Neighbouring pixels, or some that are spread out, or some that are repeated."""
    rng = np.random.default_rng(seed)
    lens = lens and Lens._make(np.float32(lens))
    window = window_of(replace(CAMERA, lens=lens), (0, 0), SHAPE)
    if seed % 2:
        return window
    spacing, phase = np.float32(rng.uniform(0.3, 2.5, 2)), np.float32(rng.uniform(size=2))
    return replace(window, spacing=spacing, phase=phase, first=np.int32([0, 8]))


@cache
def with_gradients(draw):
    def both(window, splats):
        def picture(splats, pose):
            return draw(replace(window, world_from_camera=pose), splats, AXES)

        seen, pull_back = jax.vjp(picture, splats, window.world_from_camera)
        rng = np.random.default_rng(1)
        return seen, pull_back(jax.tree.map(lambda a: np.float32(rng.normal(size=a.shape)), seen))

    return jax.jit(both)


def assert_agree(found, wanted, share=5e-3):
    """In norm, since rounding decides whether an alpha of about 1/255 counts at some pixel."""
    for ours, theirs in zip(*map(jax.tree.leaves, (found, wanted)), strict=True):
        assert np.linalg.norm(ours - theirs) <= share * np.linalg.norm(theirs)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=6)
@given(seed=st.integers(0, 10_000), lens=st.sampled_from(LENSES))
def test_pictures_and_gradients_are_those_of_plain_jax(kind, seed, lens):
    inputs = window_for(seed, lens), cloud(seed, kind)
    wanted = with_gradients(drawing.draw)(*inputs)
    assert all(np.any(part) == (kind != "none") for part in jax.tree.leaves(wanted[1]))
    assert_agree(with_gradients(calls.draw)(*inputs), wanted)


def test_a_pinhole_camera_agrees_too():
    inputs = window_for(1, None), cloud(0, "mixed")
    assert_agree(*(with_gradients(module.draw)(*inputs) for module in (calls, drawing)))


def test_lists_that_are_too_long_to_keep_give_the_same_gradient(monkeypatch):
    inputs, walked = (window_for(1, Lens()), cloud(0, "all huge")), calls.walked
    wanted = with_gradients(calls.draw)(*inputs)
    monkeypatch.setattr(calls, "walked", lambda *given, **_: walked(*given[:4], slots=5))
    assert_agree(with_gradients.__wrapped__(calls.draw)(*inputs), wanted, share=0)


def test_any_number_of_cores_gives_the_same_bits(monkeypatch):
    results = []
    for cores in (1, 2, 7):
        for module in (threads, binning, calls):
            monkeypatch.setattr(module, "CORES", cores)
        found = with_gradients(calls.draw)(window_for(1, Lens()), cloud(0, "opaque"))
        results.append(jax.device_get(found))
    assert_agree(results[:2], results[1:], share=0)


def test_a_list_tells_apart_depths_that_differ_in_their_last_bit_and_keeps_ties_in_order():
    rng = np.random.default_rng(0)
    depths = np.float32(np.exp(rng.uniform(-3, 7, 3000)))
    table = np.ones((9000, 16), np.float32)
    table[:, binning.DEPTH] = rng.permutation([*depths, *depths, *np.nextafter(depths, 0 * depths)])
    pixels = np.arange(32, dtype=np.float32)
    lists = binning.list_bins(table, pixels, pixels, np.empty(2, np.int64), np.empty((2, 0)))
    wanted = np.argsort(table[:, binning.DEPTH], kind="stable")
    np.testing.assert_array_equal(lists[0] & binning.NUMBER, wanted)


def photos(seed):
    """With masked pixels and burnt-out ones."""
    rng = np.random.default_rng(seed)
    rgb, target = rng.uniform(0, 1.2, (2, 3, 24, 48))
    opacity, counts = rng.uniform(size=(24, 48)), rng.uniform(size=(24, 48)) > 0.2
    counts[:8, :16] = False
    given = rgb, opacity, rng.uniform(0.5, 1.5, 3), rng.uniform(size=3), target.clip(0, 1), counts
    return jax.tree.map(np.float32, given)


@cache
def losses_and_gradients(module):
    def both(*given):
        def losses(rgb, opacity, gain):
            roughness = module.roughness(rgb[0], 0.1 * given[4][1], given[5])
            return jnp.vstack([module.compare(rgb, opacity, gain, *given[3:]).T, roughness])

        sums, pull_back = jax.vjp(losses, *given[:3])
        return list(sums), pull_back(jnp.arange(1.0, 16).reshape(5, 3))

    return jax.jit(both)


@given(seed=st.integers(0, 10_000))
def test_losses_and_their_gradients_are_those_of_plain_jax(seed):
    found, wanted = (losses_and_gradients(f)(*photos(seed)) for f in (calls, comparing))
    assert_agree(found, wanted, share=1e-4)


def test_exp2_is_as_close_as_it_says():
    @njit
    def of_rows(rows):
        for row in range(len(rows)):
            lanes.store(rows, row, 0, lanes.exp2(lanes.load(rows, row, 0)))
        return rows

    powers = np.linspace(-29, 0, 16_000, dtype=np.float32).reshape(-1, 16)
    np.testing.assert_allclose(of_rows(powers.copy()), np.exp2(np.float64(powers)), rtol=1e-5)


class PlainProjection(nu.SplatMethod):
    def project(self, *given):
        return super().project(*given)


def test_a_projection_of_ones_own_and_a_gpus_default_draw_as_the_kernels_do(monkeypatch):
    ours = tiny.method(tiny.config("splats"))
    variables = jax.jit(ours.with_seeds)(ours.init(jax.random.key(0)), ours.seeds(tiny.scene()))
    variables["params"]["scales"] += np.float32([[0.5], [0], [-0.5]])
    window = window_of(ours.space.to_unit(ours.scene.cameras[0]), (0, 0), (12, 12))

    def gradient(method):
        def loss(params):
            rgb, depth, _ = method.trace(variables | {"params": params}, window, None).rendered
            return (rgb**2).sum() + (rgb[:, 0] * depth).sum()

        return jax.jit(jax.value_and_grad(loss))(variables["params"])

    wanted = gradient(ours)
    assert all(np.any(part) for part in jax.tree.leaves(wanted))
    assert_agree(gradient(PlainProjection(ours.config, ours.scene)), wanted)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")  # as with --device cpu beside one
    assert_agree(gradient(ours), wanted, share=1e-5)


class ShiftedProjection(nu.SplatMethod):
    def project(self, *given):
        centers, covariances, depth = super().project(*given)
        return centers + np.array([5, 0]), covariances, depth


def test_a_surface_is_where_a_projection_of_ones_own_draws_it():
    ours = tiny.method(tiny.config("splats"))
    variables = jax.jit(ours.with_seeds)(ours.init(jax.random.key(0)), ours.seeds(tiny.scene()))
    variables["params"]["opacities"] += 4
    camera = ours.space.to_unit(ours.scene.cameras[0]).resized(32, 32)
    plain, shifted = (
        np.isfinite(method.surface_depth(variables, camera))
        for method in (ours, ShiftedProjection(ours.config, ours.scene))
    )
    assert 0.1 < plain.mean() < 0.9
    np.testing.assert_array_equal(shifted[:, 5:], plain[:, :-5])


def all_kinds():
    """The size of each result of each kernel, on each kind of input."""
    results = [losses_and_gradients(calls)(*photos(0))]
    for seed, kind in enumerate(2 * KINDS):
        inputs = window_for(seed, LENSES[seed % 3]), cloud(seed, kind)
        results.append(with_gradients(calls.draw)(*inputs))
    return [float(np.linalg.norm(part)) for part in jax.tree.leaves(results)]


def blend_nonsense():
    """Tables of any numbers at all, as a user's own projection might give."""
    rng = np.random.default_rng(0)
    values = np.float32([*BAD, 0, -1, 1e-40, 3e38, -3e38, 2**31, *rng.uniform(0, 60, 60)])
    for count, shape in [(0, (1, 1)), (1, (33, 1)), (500, SHAPE)]:

        def total(rows, window, shape=shape):
            splats = Footprints(rows[:2], rows[2:5], rows[5], rows[6:8], rows[8])
            return calls.rasterize(splats, list(rows[9:]), replace(window, shape=shape)).rgb.sum()

        gradient = jax.jit(jax.grad(total))
        for seed in range(20):
            gradient(rng.choice(values, (13, count)), window_for(seed, None)).block_until_ready()


def catches_a_stray_load():
    stray = njit(lambda rows: lanes.total(lanes.load(rows, 0, 1)))
    with pytest.raises(IndexError):
        stray(np.zeros((2, 16), np.float32))
    return True


def test_no_input_goes_out_of_bounds_and_the_plainest_processor_agrees(tmp_path):
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    found = tiny.run_script(__file__, NUMBA_CPU_NAME="generic", **checked)
    assert found["is_checked"]
    np.testing.assert_allclose(found["sizes"], all_kinds(), rtol=5e-3)


if __name__ == "__main__":
    blend_nonsense()
    print(json.dumps({"sizes": all_kinds(), "is_checked": catches_a_stray_load()}))
