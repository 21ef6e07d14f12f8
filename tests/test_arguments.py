"""What has one clear meaning is accepted, and anything else is named."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import nerf_utils as nu

RAYS = nu.Rays(np.zeros((5, 3)), np.ones((5, 3)))


def fog(points, directions):
    return jnp.abs(points[:, 0]), jnp.abs(directions)


def render(**options):
    return nu.render_rays(fog, RAYS, 0, 1, **{"samples": 4} | options).opacity


@pytest.mark.parametrize("two", [2.0, np.int64(2), np.float32(2), np.array(2), jnp.array(2)])
def test_a_count_may_be_any_kind_of_whole_number(two, tiny_run, tiny_scene):
    np.testing.assert_allclose(render(chunk=two, samples=two), render(samples=2), rtol=1e-6)
    assert nu.average_gradients(lambda p, x: p * x, 1.0, np.arange(5.0), two)[1] == 2
    assert nu.positional_encoding([1.0], two).shape == (5,)
    assert nu.Config(steps=two, chunk=two, seed=two) == nu.Config(steps=2, chunk=2, seed=2)
    assert len(nu.evaluate(tiny_run, tiny_scene, at_most=two).views) == 2
    assert tiny_run.render(tiny_scene.test[0].camera.resized(two, two)).depth.shape == (2, 2)


def test_a_seed_stands_for_its_key():
    for key in (3, np.int64(3), jax.random.PRNGKey(3)):
        np.testing.assert_array_equal(render(key=key), render(key=jax.random.key(3)))


def test_a_folder_stands_for_its_run_and_a_view_for_its_camera(tiny_run, tiny_scene, tmp_path):
    view = tiny_scene.test[0]
    assert nu.evaluate(str(tiny_run.path), at_most=1).views[0].name == view.name
    assert nu.export(tiny_run.path, "video", tmp_path / "a.gif", frames=np.int64(1)).exists()
    np.testing.assert_array_equal(tiny_run.render(view).rgb, tiny_run.render(view.camera).rgb)


def test_a_box_may_be_an_array():
    from nerf_utils.results.options import Mesh

    assert Mesh(box=np.arange(6)) == Mesh(box=np.arange(6).reshape(2, 3)) == Mesh(box=range(6))


@pytest.mark.parametrize("points", [[], np.empty((0, 3)), np.empty((2, 0, 3))])
def test_no_points_have_no_density(points, tiny_run):
    density, rgb = tiny_run.field(points, points)
    assert density.size == 0 and rgb.shape == (*density.shape, 3)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda run: run.scene.cameras[0].resized(4.5, 4), "width must be a whole number"),
        (lambda run: run.scene.cameras[0].resized(4, 0), "height must be a whole number, 1 or"),
        (lambda run: run.render(run.scene.cameras), "one camera or view, not a tuple"),
        (lambda run: run.field(np.ones((4, 2)), np.ones((4, 2))), r"shape \(\.\.\., 3\)"),
        (lambda run: run.field(np.ones((4, 3)), np.ones((5, 3))), r"shape \(\.\.\., 3\)"),
        (lambda run: render(samples=0), "samples must be"),
        (lambda run: render(key=0.5), "key must be"),
        (lambda run: nu.load_scene(None), "must be a path"),
        (lambda run: nu.load_scene("toy", 1.5), "downscale must be a whole number"),
        (lambda run: nu.load_run(3), "must be a path"),
        (lambda run: nu.evaluate(None), "must be a path"),
        (lambda run: nu.train("toy", run.config, None), "out must be a path"),
        (lambda run: jax.jit(nu.psnr)(jnp.ones((4, 4)), jnp.ones((4, 4))), "outside jit"),
    ],
)
def test_a_mistake_is_named(call, words, tiny_run):
    with pytest.raises(nu.NerfError, match=words):
        call(tiny_run)
