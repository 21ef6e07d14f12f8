"""Run folders have to open for ever. These were written by tests/fixtures/make_runs.py."""

import json
import shutil

import numpy as np
import pytest
from fixtures import make_runs
from format1 import (
    FIXTURES,
    RUNS,
    SOME_RUNS,
    assert_it_resumes_as_if_it_had_never_stopped,
    scene_of,
)

import nerf_utils as nu
from nerf_utils import course
from nerf_utils.cli import main
from nerf_utils.settings import presets

PINNED = json.loads((FIXTURES / "pinned.json").read_bytes())
every_run = pytest.mark.parametrize(("field", "kind"), RUNS)


@every_run
def test_it_opens_and_renders_the_same_picture(field, kind):
    name = make_runs.run_name(field, kind)
    run = nu.load_run(FIXTURES / name, make_runs.JOBS[field][2])
    assert run.scene.bounds.kind == kind
    assert list(run.history)[:4] == ["step", "seconds", "loss", "psnr"]
    assert all(np.isfinite(column).sum() == make_runs.SAVED for column in run.history.values())
    picture = run.render(scene_of(kind).test[0].camera)
    with np.load(FIXTURES / f"{name}.npz") as stored:
        assert np.ptp(stored["rgb"]) > 0.2
        np.testing.assert_allclose(picture.rgb, stored["rgb"], atol=1 / 255)
        np.testing.assert_allclose(picture.opacity, stored["opacity"], atol=1 / 255)
        solid = stored["opacity"] > 0.5
        np.testing.assert_allclose(picture.depth[solid], stored["depth"][solid], rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("field", "kind"), SOME_RUNS)
def test_it_resumes_as_if_it_had_never_stopped(field, kind, tmp_path):
    assert_it_resumes_as_if_it_had_never_stopped(field, kind, tmp_path)


@every_run
def test_it_keeps_its_name(field, kind):
    folder = course.run_folder(scene_of(kind), make_runs.config_of(field), make_runs.JOBS[field][2])
    assert folder.name == PINNED["folders"][make_runs.run_name(field, kind)]


@pytest.mark.parametrize("preset", make_runs.PRESETS)
def test_a_preset_keeps_its_name_when_its_values_are_revised(preset, monkeypatch):
    monkeypatch.setitem(presets.PRESETS, preset, presets.PRESETS[preset] | {"beta1": 0.8})
    folder = course.run_folder(scene_of("object"), nu.Config.preset(preset))
    assert folder.name == PINNED["folders"][f"{preset} as it comes"]


def test_it_resumes_with_its_own_values_when_the_preset_has_others(tmp_path, monkeypatch):
    monkeypatch.setitem(presets.PRESETS, "mlp", presets.PRESETS["mlp"] | {"beta1": 0.5})
    folder = shutil.copytree(FIXTURES / "mlp", tmp_path / "run")
    with pytest.warns(UserWarning, match=r"goes on as it began: beta1=0\.9, where the preset"):
        run = nu.train(scene_of("object"), make_runs.config_of("mlp"), folder)
    assert run.config.beta1 == 0.9
    with np.load(FIXTURES / "mlp.npz") as stored:
        np.testing.assert_allclose(run.history["loss"][200:205], stored["loss"][:5], rtol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("preset", make_runs.PRESETS)
def test_the_first_losses_of_a_preset_are_as_released(preset, tmp_path, monkeypatch):
    monkeypatch.setitem(presets.PRESETS, preset, presets.FIRST[preset])
    losses = make_runs.first_losses(preset, scene_of("object"), tmp_path)
    np.testing.assert_allclose(losses, PINNED["losses"][preset], rtol=2e-3)


def test_a_sweep_is_found_whole_and_nothing_is_run_again(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(FIXTURES, tmp_path / "copy"))
    assert main(["sweep", "sweep.yaml", "--out", "sweep"]) == 0
    said = capsys.readouterr().out
    assert (said.count("already finished"), said.count("already diverged")) == (1, 1)
    ranking = (tmp_path / "copy/sweep/ranking.csv").read_text()
    assert ranking == (FIXTURES / "sweep/ranking.csv").read_text()
