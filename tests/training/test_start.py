"""Starting, resuming and refusing."""

import json
from dataclasses import replace

import jax
import numpy as np
import pytest
import tiny

import nerf_utils as nu
from nerf_utils.runs.checkpoints import latest_checkpoint
from nerf_utils.runs.locking import claimed
from nerf_utils.scenes.scene import split_views
from nerf_utils.settings.presets import PRESETS
from nerf_utils.training import start


def test_a_run_holds_its_steps_its_history_and_its_device(tiny_run):
    assert (tiny_run.step, tiny_run.device) == (6, "1 CPU device")
    assert tiny.saved_steps(tiny_run.path) == [3, 6]
    assert tiny_run.history["step"].tolist() == [1, 2, 3, 4, 5, 6]
    np.testing.assert_allclose(
        tiny_run.history["psnr"], -10 * np.log10(tiny_run.history["loss"]), 1e-5
    )
    assert tiny_run.history["seconds"][-1] == pytest.approx(tiny_run.seconds, abs=1e-3)


def test_a_stopped_run_resumes_to_the_same_bits(tiny_scene, tiny_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(KeyboardInterrupt) as stop:
        nu.train(tiny_scene, tiny.config(), "runs/a b é", callback=tiny.stop_at(1))
    assert "Stopped at step 1" in stop.value.__notes__[0]
    seen = []
    nu.train(tiny_scene, tiny.config(), "runs/a b é", callback=seen.append)
    assert (seen[0].step, seen[-1].step, seen[-1].fraction) == (1, 6, 1)
    tiny.assert_same_state("runs/a b é", tiny_run.path)


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_resumes_to_the_same_bits(preset, tiny_scene, tmp_path):
    """The grid is stopped once before it grows and once after."""
    config = tiny.config(preset, steps=40, checkpoint_every=5)
    nu.train(tiny_scene, config, tmp_path / "whole")
    stages = []
    for step in (1, 35):
        with pytest.raises(KeyboardInterrupt):
            nu.train(tiny_scene, config, tmp_path / "parts", callback=tiny.stop_at(step))
        stages.append(latest_checkpoint(tmp_path / "parts").position.stage)
    assert stages == [0, {"grid": 1, "splats": 24}.get(config.field, 0)]
    nu.train(tiny_scene, config, tmp_path / "parts")
    tiny.assert_same_state(tmp_path / "parts", tmp_path / "whole")


@pytest.mark.parametrize("budget", [{"steps": 6}, {"steps": 2}, {"seconds": 1e-6}])
def test_a_finished_run_trains_no_further(budget, tiny_scene, tiny_folder):
    before = tiny.contents(tiny_folder)
    assert nu.train(tiny_scene, tiny.config(**budget), tiny_folder).step == 6
    assert tiny.contents(tiny_folder) == before


def test_budgets_are_totals_and_the_machine_settings_may_change(tiny_scene, tiny_folder):
    config = tiny.config(steps=9, memory="1GB", device="cpu", checkpoint_every=1)
    run = nu.train(tiny_scene, config, tiny_folder)
    assert run.history["step"].tolist() == list(range(1, 10))
    assert tiny.saved_steps(tiny_folder) == [8, 9]
    longer = nu.train(tiny_scene, tiny.config(seconds=run.seconds + 0.01), tiny_folder)
    assert longer.step > 9
    assert longer.seconds >= run.seconds + 0.01
    assert run.step == len(run.history["step"]) == 9


def test_sizes_that_were_chosen_are_reused(tiny_scene, tiny_folder):
    run = nu.train("toy", tiny.config(rays_per_step=None, downscale=tiny.DOWNSCALE), tiny_folder)
    assert run.config.rays_per_step == 32


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (tiny.config(width=16, steps=9), "width was 8, and is now 16"),
        (tiny.config(seed=1), "seed was 0, and is now 1"),
        (tiny.config(groups=[nu.Group("bias")]), "groups was"),
        (tiny.config("quick"), "preset was 'mlp-small', and is now 'quick'. Change"),
        (tiny.config(downscale=8), "downscale is 8, but the scene's is 16"),
    ],
)
def test_another_setting_is_named_and_nothing_changes(config, message, tiny_scene, tiny_folder):
    before = tiny.contents(tiny_folder)
    with pytest.raises(nu.NerfError, match=message):
        nu.train(tiny_scene, config, tiny_folder)
    assert tiny.contents(tiny_folder) == before


def test_another_scene_is_refused_but_a_moved_one_is_not(tiny_scene, tiny_folder):
    before = tiny.contents(tiny_folder)
    with pytest.raises(nu.NerfError, match="the scene was toy, and other has other training views"):
        nu.train(
            replace(tiny_scene, source="other", train=tiny_scene.train[1:]),
            tiny.config(steps=7),
            tiny_folder,
        )
    assert tiny.contents(tiny_folder) == before
    moved = replace(tiny_scene, source="moved", bounds=replace(tiny_scene.bounds, radius=9.0))
    run = nu.train(moved, tiny.config(steps=7), tiny_folder)
    assert (run.scene.source, run.scene.bounds.radius) == ("moved", tiny_scene.bounds.radius)


def test_a_newer_format_is_refused(tiny_scene, tiny_folder):
    (tiny_folder / "run.json").write_text(json.dumps({"format": 99}))
    before = tiny.contents(tiny_folder)
    with pytest.raises(nu.NerfError, match=r"has format 99.*Upgrade"):
        nu.train(tiny_scene, tiny.config(), tiny_folder)
    assert tiny.contents(tiny_folder) == before


@pytest.mark.parametrize("out", [".", "thesis.tex", "thesis.tex/run"])
def test_a_place_that_holds_something_else_is_left_alone(out, tiny_scene, tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(nu.NerfError, match=r"thesis\.tex"):
        nu.train(tiny_scene, tiny.config(), tmp_path / out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["years of work"]


def test_a_second_trainer_is_kept_out(tiny_scene, tiny_folder):
    before = tiny.contents(tiny_folder)
    with claimed(tiny_folder), pytest.raises(nu.NerfError, match="Another trainer is using"):
        nu.train(tiny_scene, tiny.config(steps=9), tiny_folder)
    assert tiny.contents(tiny_folder) == before


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("quick", "config must be a Config"),
        (nu.Config(), "Give steps or seconds"),
        (tiny.config(device="gpu"), "device is gpu, but JAX finds only cpu"),
        (tiny.config(groups=[nu.Group("Dense_9")]), "'Dense_9' matches none"),
    ],
)
def test_a_refused_run_leaves_no_folder(config, message, tiny_scene, tmp_path):
    with pytest.raises(nu.NerfError, match=message):
        nu.train(tiny_scene, config, tmp_path / "runs/new")
    assert not list(tmp_path.iterdir())


def test_running_out_of_memory_names_a_setting(tiny_scene, tmp_path, monkeypatch):
    def exhausted(*_):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 9 GB")

    monkeypatch.setattr(start.Loop, "advance", exhausted)
    with pytest.raises(nu.NerfError, match=r"Out of memory after step 0\. Set chunk below 32"):
        nu.train(tiny_scene, tiny.config(), tmp_path / "run")
    monkeypatch.setattr(start, "Loop", exhausted)
    with pytest.raises(nu.NerfError, match=r"Out of memory before training\. Raise downscale"):
        nu.train(tiny_scene, tiny.config(), tmp_path / "run")


def test_held_out_views_come_from_the_training_views(tiny_scene):
    scene = replace(tiny_scene, train=tiny_scene.train[:16], val=())
    train, val = split_views(scene, holdout=True)
    assert list(val) == [scene.train[4], scene.train[12]]
    assert set(train) == set(scene.train) - set(val)
    assert split_views(scene, holdout=False) == (scene.train, ())


def test_only_a_whole_lap_is_penalised_for_ending_near_its_cameras(tiny_scene):
    def weight(scene, views):
        cameras = [view.camera for view in views]
        method = tiny.method(tiny.config("quick"), bounds=scene.bounds, cameras=cameras)
        return method.loss_weights["occlusion"]

    room = nu.load_scene("room", 8)
    one_side = [view for view in room.train if room.bounds.to_unit(view.camera).position[0] > 0]
    assert weight(room, room.train) > 0
    assert weight(room, one_side) == weight(tiny_scene, tiny_scene.train) == 0
