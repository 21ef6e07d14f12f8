"""Training longer: with more budget, or from another run."""

import shutil
import time
from dataclasses import replace
from types import SimpleNamespace

import jax
import numpy as np
import pytest
import tiny

import nerf_utils as nu
from nerf_utils.cli import main
from nerf_utils.runs.checkpoints import latest_checkpoint
from nerf_utils.runs.schedule import Anchor, Position, is_raised
from nerf_utils.training import loop


def progress(batch):
    return batch.progress + 0 * batch.depth


def test_the_rate_warms_up_again_and_a_stop_changes_no_bit(tiny_scene, tmp_path):
    def train(name, steps, callback=None):
        config = tiny.config(steps=steps, loss_weights={"progress": 0})
        return nu.train(tiny_scene, config, tmp_path / name, None, callback, progress)

    for name in ("whole", "stopped"):
        train(name, 6)
    shares = train("whole", 24).history["progress"]
    assert shares[5] > 0.8 and shares[6] <= 6 / 24 and shares[-1] > 0.9
    for step in (6, 9):
        with pytest.raises(KeyboardInterrupt):
            train("stopped", 24, tiny.stop_at(step))
    train("stopped", 24)
    tiny.assert_same_state(tmp_path / "stopped", tmp_path / "whole")


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "size"), [("quick", "resolution"), ("splats", "splats")])
@pytest.mark.usefixtures("optimized")
def test_a_run_that_is_extended_ends_near_one_that_never_stopped(preset, size, tmp_path):
    scene = nu.load_scene("toy", 4)

    def train(name, steps, **more):
        return nu.train(scene, nu.Config.preset(preset, steps=steps), tmp_path / name, **more)

    whole, short = train("whole", 300), train("parts", 75)
    with pytest.raises(KeyboardInterrupt):  # between its new record and its first new checkpoint
        train("parts", 300, callback=tiny.stop_at(0))
    assert nu.load_run(tmp_path / "parts").config == replace(short.config, steps=300)
    longer = train("parts", 300)
    assert longer.config == whole.config
    assert getattr(longer.config, size) > getattr(short.config, size)
    scores = [nu.evaluate(run, scene, "val").psnr for run in (longer, whole)]
    assert scores[0] > scores[1] - 1


@pytest.mark.parametrize(
    ("position", "budget", "raised"),
    [
        (Position(5, 9.0, 0.5, 0, Anchor(steps=10)), {"steps": 10}, False),
        (Position(5, 9.0, 0.5, 0, Anchor(steps=10)), {"steps": 8}, False),
        (Position(5, 9.0, 0.5, 0, Anchor(steps=10)), {"steps": 11}, True),
        (Position(1, 10.5, 0.01, 0, Anchor(seconds=10)), {"seconds": 60}, False),
        (Position(1, 10.5, 0.01, 0, Anchor(seconds=10)), {"seconds": 600}, True),
        (Position(90, 60.2, 1.0, 0, Anchor(seconds=10)), {"steps": 100}, True),
        (Position(20, 9.0, 1.0, 0, Anchor(10, 5.0, 1.0, 20)), {"seconds": 20}, True),
    ],
)
def test_a_larger_budget_is_told_from_the_same_one(position, budget, raised):
    assert is_raised(position, nu.Config(**budget)) == raised


def test_compiling_is_paid_for_once_and_never_takes_over_half(tiny_scene, tmp_path, monkeypatch):
    """On a clock by which compiling takes an hour, and a step ten minutes.

    The first step after each start may compile kernels, so it counts as compiling too.
    """
    skipped = [0.0]

    def slowed(function, seconds):
        def slow(*arguments):
            skipped[0] += seconds
            return function(*arguments)

        return slow

    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + skipped[0])
    for module in ("loop", "clock"):
        monkeypatch.setattr(f"nerf_utils.training.{module}.time", clock)
    monkeypatch.setattr(loop, "compile_program", slowed(loop.compile_program, 3600))
    monkeypatch.setattr(loop.Renderer, "render", slowed(loop.Renderer.render, 3600))
    monkeypatch.setattr(loop.Loop, "advance", slowed(loop.Loop.advance, 600))

    def preview_and_stop(report):
        if report.step in (1, 3):
            report.render(tiny_scene.test[0].camera)
        if report.step == 2 and not seen:
            seen.append(report.seconds)
            raise KeyboardInterrupt

    config, seen = tiny.config(seconds=6000), []
    with pytest.raises(KeyboardInterrupt):
        nu.train(tiny_scene, config, tmp_path, callback=preview_and_stop)
    assert seen == [pytest.approx(3000 + 600, abs=100)]
    assert nu.train(tiny_scene, config, tmp_path, callback=preview_and_stop).step == 7


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "larger"), [("refined", {"resolution": 24}), ("splats-refined", {"splats": 300})]
)
def test_a_new_run_begins_with_what_another_has_learned(name, larger, tmp_path):
    old = shutil.copytree(tiny.TESTS / "fixtures/format2" / name, tmp_path / "old")
    scene, first = nu.load_scene(tiny.TESTS / "fixtures/format1/scene-surround"), nu.load_run(old)
    config, before = replace(first.config, steps=2, seed=1, **larger), tiny.contents(old)
    config = replace(config, learning_rate=0, grid_learning_rate=None)
    run = nu.train(scene, config, tmp_path / "new", start_from=old)
    assert run.history["step"].tolist() == [1, 2] and tiny.contents(old) == before
    assert nu.psnr(*(each.render(scene.train[0]).rgb for each in (run, first))) > 28
    for ours, theirs in zip(
        *map(jax.tree.leaves, (run.model.corrections, first.model.corrections)), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=0.03)
        assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.9


def test_the_command_takes_larger_pictures_and_resumes_without_the_old_run(tiny_folder, tmp_path):
    command = tiny.arguments(tmp_path / "new", downscale=8, learning_rate=0)
    command = [word for word in command if "--preset" not in word] + ["--from", str(tiny_folder)]
    assert main(command) == 0
    old, new = (latest_checkpoint(folder).arrays for folder in (tiny_folder, tmp_path / "new"))
    np.testing.assert_array_equal(new["params/Dense_0/kernel"], old["params/Dense_0/kernel"])
    shutil.rmtree(tiny_folder)
    assert main(command) == 0 and nu.load_run(tmp_path / "new").scene.downscale == 8


def test_a_start_with_a_layer_to_spare_is_refused(tmp_path):
    old = nu.load_run(tiny.TESTS / "fixtures/format2/grid")
    scene = nu.load_scene(tiny.TESTS / "fixtures/format1/scene")
    with pytest.raises(nu.NerfError, match="give its depth=2"):
        nu.train(scene, replace(old.config, depth=1), tmp_path, start_from=old)


def test_a_start_that_does_not_suit_is_refused(tiny_scene, tiny_folder, tmp_path):
    shifted = replace(tiny_scene, train=tiny_scene.train[1:], test=tiny_scene.train[:1])
    other = replace(tiny_scene, train=tiny_scene.test, test=())
    before = tiny.contents(tmp_path)
    for scene, config, out, message in [
        (tiny_scene, tiny.config(width=16), "new", "give its width=8"),
        (tiny_scene, tiny.config("splats"), "new", "Use its preset, mlp-small"),
        (tiny_scene, tiny.config(), "run", "needs a folder of its own"),
        (other, tiny.config(), "new", "another scene"),
        (shifted, tiny.config(), "new", "which the new run would be scored on"),
        (replace(tiny_scene, val=()), tiny.config(holdout=True), "new", "would be scored on"),
    ]:
        with pytest.raises(nu.NerfError, match=message):
            nu.train(scene, config, tmp_path / out, start_from=tiny_folder)
    assert tiny.contents(tmp_path) == before and not (tmp_path / "new").exists()
