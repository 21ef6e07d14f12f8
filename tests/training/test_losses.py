"""The user's own losses. test_step.py has them on eight devices, and crashing.py through kills."""

import shutil
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tiny
from jax.sharding import Mesh

import nerf_utils as nu
from nerf_utils import course
from nerf_utils.cli import main
from nerf_utils.course.display.watching import loss_curves
from nerf_utils.runs.calibration import Calibration
from nerf_utils.training.batches import background_of, gather_pixels, tile_shape
from nerf_utils.training.window_step import trainer_class

SOURCE = """
import jax

def solid(batch):
    return batch.opacity

def near(batch):
    return (batch.weights * (batch.distances < 0.5)).sum(axis=-1) * (batch.progress < 0.75)

MORE = {"clock": lambda batch: batch.progress + 0 * batch.depth, "near": near}
"""
WEIGHTS = {"solid": 5.0, "clock": 0.0}


def saved(folder, source=SOURCE):
    (folder / "mine.py").write_text(source)
    return [f"{folder / 'mine.py'}:{name}" for name in ("solid", "MORE")]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """`tiny_run` with three losses more, from the command line."""
    folder = tmp_path_factory.mktemp("losses")
    command = tiny.arguments(folder / "run", loss_weights="solid=5")
    command += ["--loss-weights", "clock=0"]
    assert main([*command, *(f"--losses={each}" for each in saved(folder))]) == 0
    return nu.load_run(folder / "run")  # which needs no losses


def test_each_has_a_column_and_a_line_and_counts_by_its_weight(run):
    history, names = run.history, ["color", "solid", "clock", "near"]
    assert list(history) == ["step", "seconds", "loss", "psnr", *names]
    assert list(loss_curves(history)) == names
    np.testing.assert_allclose(history["clock"], np.arange(6) / 6, atol=1e-6)
    total = history["color"] + 5 * history["solid"] + history["near"]
    np.testing.assert_allclose(history["loss"], total, rtol=1e-5)


def test_a_loss_steers_training_unless_its_weight_is_zero(run, tiny_scene, tiny_run, tmp_path):
    config = tiny.config(loss_weights={"solid": 0})
    watched = nu.train(tiny_scene, config, tmp_path, losses={"solid": lambda batch: batch.opacity})
    tiny.assert_same_state(tmp_path, tiny_run.path, tolerance=1e-5)
    assert run.history["solid"][0] == pytest.approx(watched.history["solid"][0], rel=1e-5)
    assert run.history["solid"][-1] < 0.95 * watched.history["solid"][-1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("return batch.opacity", "return batch.opacity**2", "the loss 'solid' has been edited"),
        ("< 0.5", "< 0.8", "the loss 'near' has been edited"),
        ("< 0.75", "< 0.76", "the loss 'near' has been edited"),
        ("batch.progress + 0", "1 - batch.progress + 0", "the loss 'clock' has been edited"),
        ("batch.opacity", "batch.opacity * (batch.depth < 1e3)", "'solid' has been edited"),
        ("batch.opacity", "jax.lax.stop_gradient(batch.opacity)", "'solid' has been edited"),
        (', "near": near', "", r"losses were \['solid', 'clock', 'near'\], and are now"),
    ],
)
def test_an_edit_is_refused_on_resuming(old, new, message, run, tiny_scene, tmp_path):
    out, config = shutil.copytree(run.path, tmp_path / "run"), tiny.config(loss_weights=WEIGHTS)
    before, name = tiny.contents(out), course.run_folder(tiny_scene, config, losses=saved(tmp_path))
    edited = saved(tmp_path, SOURCE.replace(old, new))
    with pytest.raises(nu.NerfError, match=message):
        nu.train(tiny_scene, replace(config, steps=9), out, losses=edited)
    assert tiny.contents(out) == before
    assert course.run_folder(tiny_scene, config, losses=edited) != name


def test_the_same_loss_in_other_words_resumes_but_not_another_weight(run, tiny_scene, tmp_path):
    out = shutil.copytree(run.path, tmp_path / "run")
    losses = saved(
        tmp_path,
        SOURCE.replace("return batch.opacity", "seen = batch.opacity  # mine\n    return seen"),
    )
    assert nu.train(tiny_scene, tiny.config(loss_weights=WEIGHTS), out, losses=losses).step == 6
    for weights in ({"loss_weights": {"solid": 4}}, {}):
        with pytest.raises(nu.NerfError, match="loss_weights was"):
            nu.train(tiny_scene, tiny.config(**weights), out, losses=losses)


@pytest.mark.parametrize(
    ("losses", "message"),
    [
        ({"mine": lambda b: b.opacity.mean()}, r"'mine' must give one number for each ray.*\(\)"),
        ({"mine": lambda b: b.opacity[:, None]}, r"'mine' must.*gave \(7, 1\)"),
        ({"mine": lambda b: b.weights.sum(axis=0)}, r"'mine' must.*gave \(32,\)"),
        ({"mine": lambda b: None}, "'mine' must.*gave NoneType"),
        ({"mine": lambda b: b.colour}, "'mine'.*no attribute 'colour'"),
        ({"mine": lambda b: np.log(b.opacity)}, "'mine', under jit, raised Tracer"),
        ({"mine": lambda b: (b.depth - b.depth.mean()) ** 2}, "'mine' mixes rays"),
        ({"mine": lambda b: abs(b.depth - jnp.roll(b.depth, 1))}, "'mine' mixes rays"),
        ({"mine": lambda b: b.opacity / b.opacity.max()}, "'mine' mixes rays"),
        ({"mine": lambda b: b.depth.mean() * b.depth * (b.progress > 0.3)}, "'mine' mixes rays"),
        ({"PSNR": tiny.spread}, "'PSNR' is taken"),
        ({"mine": tiny.spread, "Mine": tiny.spread}, "'mine' is taken"),
        ([tiny.spread, {"spread": lambda b: b.depth}], "'spread' is taken"),
        ({"a, b": tiny.spread}, "in one word"),
        ({1: tiny.spread}, "in one word"),
        (lambda b: b.depth, "in one word"),
        ({"mine": 0.1}, "from names to functions"),
        ("mine", "must look like my_losses.py:entropy"),
    ],
)
def test_a_faulty_loss_is_named_before_anything_is_written(losses, message, tiny_scene, tmp_path):
    with pytest.raises(nu.NerfError, match=message):
        nu.train(tiny_scene, tiny.config(), tmp_path / "run", losses=losses)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("color=1,sprad=1", "Did you mean 'spread'"),
        ("spread=-1", "at least 0"),
        ("distortion=1", "Known"),
    ],
)
def test_so_is_a_faulty_weight(weights, message, tiny_scene, tmp_path):
    with pytest.raises(nu.NerfError, match=message):
        nu.train(tiny_scene, tiny.config(loss_weights=weights), tmp_path / "a", losses=tiny.spread)
    assert not list(tmp_path.iterdir())


def test_the_loss_that_turns_nan_is_named_and_the_checkpoint_kept(tiny_scene, tmp_path):
    losses = {"spread": tiny.spread, "late": lambda b: b.opacity * jnp.sqrt(0.6 - b.progress)}
    with pytest.raises(nu.NerfError, match=r"'late' is NaN or infinite at step 5.*holds step 3"):
        nu.train(tiny_scene, tiny.config(), tmp_path, losses=losses)
    assert nu.load_run(tmp_path).step == 3


def enlarged(scene, factor):
    def moved(view):
        pose = view.camera.world_from_camera.copy()
        pose[:3, 3] *= factor
        return replace(view, camera=replace(view.camera, world_from_camera=pose))

    box = scene.bounds
    box = replace(box, center=factor * box.center, radius=factor * box.radius)
    return replace(scene, train=[moved(view) for view in scene.train], bounds=box)


@pytest.mark.parametrize(("preset", "samples"), [("mlp", 4), ("nerf", 8), ("quick", 32)])
def test_the_batch_is_what_was_rendered_in_the_files_units(preset, samples, tiny_scene):
    scene, seen = enlarged(tiny_scene, 100), []
    method = tiny.method(tiny.config(preset, rays_per_step=512), bounds=scene.bounds)
    losses = {"spy": lambda batch: seen.append(batch) or batch.opacity}
    mesh = Mesh(np.array(jax.devices()[:1]), ("rays",))
    photos = Calibration(scene.bounds, method.scene.cameras)
    trainer = trainer_class(method)(
        method, background_of(scene), mesh, losses, method.weights(losses), photos
    )

    @jax.jit
    def first_batch(pixels):
        state = trainer.start(tile_shape(scene.train, method.config.focus))
        *_, found = trainer.ray_losses(state, pixels, 0, jnp.float32(0.25), jnp.arange(512))
        return seen[0], found.losses["color"]

    batch, color = jax.device_get(first_batch(gather_pixels(scene.train, scene.bounds)))
    assert batch.weights.shape == batch.distances.shape == (512, samples)
    assert batch.progress == 0.25 and batch.opacity.mean() > 0.1 and batch.weights.min() >= 0
    np.testing.assert_allclose(((batch.rgb - batch.target) ** 2).mean(axis=-1), color, atol=1e-6)
    np.testing.assert_allclose(batch.weights.sum(axis=-1), batch.opacity, atol=1e-5)
    ends = (batch.weights * batch.distances).sum(axis=-1)
    np.testing.assert_allclose(ends, batch.depth * batch.opacity, rtol=1e-4, atol=1e-3)
    assert (np.diff(batch.distances) >= 0).all()
    away = [np.linalg.norm(view.camera.position - scene.bounds.center) for view in scene.train]
    reach, used = scene.bounds.radius * 3**0.5, batch.distances[batch.weights > 0]
    assert 10 < min(away) - reach < used.min() < used.max() < max(away) + reach
