"""A run that can't have done what its user wanted says so."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
import tiny

import nerf_utils as nu
from nerf_utils.cli import main
from nerf_utils.errors import NerfWarning
from nerf_utils.settings.presets import PRESETS
from nerf_utils.training.idle import check_all_is_used
from nerf_utils.training.job import Job
from nerf_utils.training.loop import divergence


def said(config, own_model=False):
    with warnings.catch_warnings(record=True, action="always") as caught:
        job = Job(tiny.scene(), config, nu.NerfMLP(2, 8) if own_model else None)
        check_all_is_used(job, job.new_run()[1])
    return [str(warning.message) for warning in caught]


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_alone_has_no_idle_setting(preset):
    assert said(nu.Config.preset(preset)) == []
    assert preset == "splats" or said(nu.Config.preset(preset), True) == []  # they take no model


@pytest.mark.parametrize(
    ("preset", "changes", "words"),
    [
        ("mlp", {"smoothness": 0}, "smoothness has no effect on the mlp field"),
        ("mlp", {"stages": 4}, "stages has no effect on the mlp field"),
        ("quick", {"skip_empty": False}, "skip_empty has no effect on the grid field"),
        ("nerf", {"output_init": "normal"}, "output_init has no effect on the nerf field"),
        ("nerf", {"grid_learning_rate": 1}, "grid_learning_rate has no effect on the nerf field"),
        ("quick", {"optimizer": "rmsprop", "beta1": 0.5}, "beta1 has no effect on rmsprop"),
        ("quick", {"no_decay": "bias"}, "no_decay has no effect without weight_decay"),
    ],
)
def test_an_idle_setting_is_named(preset, changes, words):
    [message] = said(nu.Config.preset(preset, **changes))
    assert message.startswith(words)


def test_a_setting_counts_however_it_was_given(tiny_scene, tmp_path):
    assert said(replace(nu.Config.preset("mlp"), width=3), True) == [
        "width has no effect on your own model"
    ]
    with pytest.warns(NerfWarning, match="compactness has no effect"):
        nu.train(tiny_scene, tiny.config(compactness=0.1), tmp_path)


@pytest.mark.parametrize("value", [(0, 0, 0, 255), (9, 200, 9, 0)])
def test_a_blank_scene_is_named(value, tiny_scene, tmp_path):
    views = [replace(view, image=view.image * 0 + np.uint8(value)) for view in tiny_scene.train]
    with pytest.warns(NerfWarning, match="100 of the 100 training pictures are blank"):
        nu.train(replace(tiny_scene, train=views), tiny.config(steps=1), tmp_path)


@pytest.mark.parametrize(
    ("levels", "diverged"),
    [((15, 15, 15), False), ((15, 25, 30), False), ((15, 6, 6), True), ((15, 28, 14), True)],
)
def test_divergence_is_told_from_noise(levels, diverged):
    for seed in range(50):
        psnr = np.repeat(levels, [1, 60, 60]) + np.random.default_rng(seed).normal(0, 0.8, 121)
        assert bool(divergence({"step": np.arange(1, 122), "psnr": psnr})) == diverged


def test_a_run_that_diverges_fails_as_a_command(tmp_path, capsys):
    flags = tiny.arguments(tmp_path, steps=40, learning_rate=30, rays_per_step=2048)
    assert main(["train", "room", *flags[2:]]) == 1
    assert "Error: The run has diverged" in capsys.readouterr().err
    assert nu.load_run(tmp_path).step == 40
