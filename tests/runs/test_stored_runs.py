"""Run folders have to open for ever. These were written by the scripts in tests/fixtures."""

import json
import shutil
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
import tiny
from fixtures import make_format1, make_format2

import nerf_utils as nu
from nerf_utils import course
from nerf_utils.cli import main
from nerf_utils.course.sweeps.planning import plan
from nerf_utils.errors import NerfWarning
from nerf_utils.settings import presets

FIXTURES = tiny.TESTS / "fixtures"
PINNED = json.loads((FIXTURES / "format1/pinned.json").read_bytes())
SAVED = make_format1.SAVED


class Stored(NamedTuple):
    scene: str  # from the folder of its format
    config: nu.Config
    model: str | None
    losses: str | None
    named: str  # what a lesson called its folder


def stored_runs():
    runs = {}
    for field, (_, _, model) in make_format1.JOBS.items():
        for kind, (scene, *_) in make_format1.SCENES.items():
            name, config = make_format1.run_name(field, kind), make_format1.config_of(field)
            runs[f"format1/{name}"] = Stored(scene, config, model, None, PINNED["folders"][name])
    named = json.loads((FIXTURES / "format2/folders.json").read_bytes())
    for name, (scene, _, _, model, losses) in make_format2.JOBS.items():
        config = make_format2.config_of(name)
        runs[f"format2/{name}"] = Stored(scene, config, model, losses, named[name])
    return runs


RUNS = stored_runs()


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """Enter a copy of a format's folder, from which its runs name their scenes."""

    def enter(name):
        monkeypatch.chdir(shutil.copytree(FIXTURES, tmp_path / "copy") / name)
        return tmp_path / "copy" / name

    return enter


def assert_renders_as_stored(run, scores, stored):
    picture = run.render(scores.views[0].camera)
    assert np.ptp(stored["rgb"]) > 0.2
    np.testing.assert_allclose(picture.rgb, stored["rgb"], atol=1 / 255)
    np.testing.assert_allclose(picture.opacity, stored["opacity"], atol=1 / 255)
    solid = stored["opacity"] > 0.5
    np.testing.assert_allclose(picture.depth[solid], stored["depth"][solid], rtol=1e-3)
    if "poses" in stored:  # format 2 has corrections
        poses = [camera.world_from_camera for camera in run.cameras]
        np.testing.assert_allclose(poses, stored["poses"], atol=1e-5)
        trained = nu.evaluate(run, split="train").views[1]
        pose = np.nextafter(trained.camera.world_from_camera, 9)  # as another machine may read it
        trained = replace(trained, camera=replace(trained.camera, world_from_camera=pose))
        np.testing.assert_allclose(run.render(trained).rgb, stored["trained_rgb"], atol=1 / 255)


@pytest.mark.slow
@pytest.mark.parametrize("path", RUNS)
def test_it_opens_renders_scores_and_resumes(path, copy):
    (scene, config, model, losses, _), (parent, name) = RUNS[path], path.split("/")
    folder, stored = copy(parent) / name, dict(np.load(FIXTURES / f"{path}.npz"))
    before = tiny.contents(folder)
    run = nu.load_run(folder, model)
    assert list(run.history)[:4] == ["step", "seconds", "loss", "psnr"]
    assert all(np.isfinite(column).sum() == SAVED for column in run.history.values())

    scores = nu.evaluate(run)
    assert_renders_as_stored(run, scores, stored)
    truth = scores.views[0].rgb(run.scene.background)
    assert scores.psnr_per_view[0] == pytest.approx(nu.psnr(stored["rgb"], truth), abs=0.05)
    assert tiny.contents(folder) == before

    nu.train(scene, replace(config, checkpoint_every=None), folder, model, losses=losses)
    history = nu.load_run(folder, model).history
    assert history["step"].tolist() == list(range(1, make_format1.STEPS + 1))
    assert np.isnan(history["color"]).sum() == (SAVED if parent == "format1" else 0)
    np.testing.assert_allclose(history["loss"][:SAVED], run.history["loss"], rtol=1e-6)
    # The first steps show the optimizer, the schedule and the rays. Later, rounding builds up.
    # In a grid it can change which samples are drawn, and so counts sooner.
    loss, tolerance = history["loss"][SAVED:], 0.05 if run.config.resolution else 2e-3
    if run.config.field == "splats":  # they go on with other backgrounds, and with more losses
        assert nu.evaluate(nu.load_run(folder)).psnr > scores.psnr
    else:
        np.testing.assert_allclose(loss[:5], stored["loss"][:5], rtol=tolerance)
        np.testing.assert_allclose(loss.mean(), stored["loss"].mean(), rtol=0.1)
    assert not list(folder.glob("history-*"))


@pytest.mark.parametrize("path", [path for path in RUNS if "bad-mask" not in path])
def test_a_lesson_finds_it_by_its_job(path, tmp_path):
    scene, config, model, losses, named = RUNS[path]
    folder = shutil.copytree(FIXTURES / path, tmp_path / named)
    scene = nu.load_scene((FIXTURES / path).parent / scene)
    assert course.run_folder(scene, config, model, tmp_path, losses) == folder


@pytest.mark.parametrize("path", ["format1/grid", "format1/mlp", "format2/grid"])
def test_no_other_job_takes_it_for_its_own(path, tmp_path):
    scene, config, _, _, named = RUNS[path]
    folder = shutil.copytree(FIXTURES / path, tmp_path / named)
    scene = nu.load_scene((FIXTURES / path).parent / scene)
    for change in ({"rays_per_step": None}, {"width": 256}, {"seed": 9}, {"steps": 7}):
        assert course.run_folder(scene, replace(config, **change), parent=tmp_path) != folder


def test_a_job_is_found_after_its_preset_is_revised(tiny_scene, tiny_folder, monkeypatch):
    folder = tiny_folder.rename(
        course.run_folder(tiny_scene, tiny.config(), None, tiny_folder.parent)
    )
    revised = presets.PRESETS["mlp-small"] | {"beta1": 0.8, "width": 8}
    monkeypatch.setitem(presets.PRESETS, "mlp-small", revised)
    assert course.run_folder(tiny_scene, tiny.config(), parent=folder.parent) == folder


def test_it_resumes_with_its_own_values_when_the_preset_has_others(copy, monkeypatch):
    monkeypatch.setitem(presets.PRESETS, "mlp", presets.PRESETS["mlp"] | {"beta1": 0.5})
    copy("format1")
    with pytest.warns(UserWarning, match=r"goes on as it began: beta1=0\.9, where the preset"):
        run = nu.train("scene", make_format1.config_of("mlp"), "mlp")
    assert run.config.beta1 == 0.9
    with np.load("mlp.npz") as stored:
        np.testing.assert_allclose(run.history["loss"][200:205], stored["loss"][:5], rtol=2e-3)


@pytest.mark.parametrize(
    ("path", "finished", "diverged"),
    [("format1/sweep", 1, 1), ("format2/sweep", 2, 0), ("format2/sweep-own", 2, 0)],
)
def test_a_sweep_is_found_whole_and_nothing_is_run_again(path, finished, diverged, copy, capsys):
    parent, name = path.split("/")
    folder = copy(parent) / name
    assert main(["sweep", f"{name}.yaml", "--out", name]) == 0
    said = capsys.readouterr().out
    assert (said.count("already finished"), said.count("already diverged")) == (finished, diverged)
    assert (folder / "ranking.csv").read_text() == (FIXTURES / path / "ranking.csv").read_text()

    for table in (FIXTURES / path).glob("*.csv"):  # which may have been edited, for all we know
        assert table.read_bytes() in [kept.read_bytes() for kept in folder.rglob(table.name)]


def test_an_old_sweep_comes_to_notice_an_edit_that_its_release_could_not(copy):
    folder = copy("format2")
    source, text = ((folder / name).read_text() for name in ("own.py", "sweep-own.yaml"))
    (folder / "new.py").write_text(source.replace("batch.progress *", "(1 - batch.progress) *"))
    both = text.replace("losses: own.py:spread\n", "") + "  losses: [own.py:spread, new.py:spread]"
    (folder / "both.yaml").write_text(both)
    assert len({trial.folder for trial in plan(folder / "both.yaml", folder / "sweep-own")}) == 4

    assert main(["sweep", "sweep-own.yaml", "--out", "sweep-own"]) == 0
    for old, new in [("batch.progress *", "(1 - batch.progress) *"), ("normal(0.1)", "normal(1)")]:
        (folder / "own.py").write_text(source.replace(old, new))
        trials = plan(folder / "sweep-own.yaml", folder / "sweep-own")
        assert [trial.folder.exists() for trial in trials] == [False, False]


@pytest.mark.slow
def test_a_finished_run_trains_on_and_its_results_are_kept(copy):
    folder = copy("format2") / "finished"
    scores = (folder / "eval/metrics.json").read_bytes()
    run = nu.train(make_format2.OBJECT, nu.Config.preset("splats", steps=80), folder)
    with pytest.warns(NerfWarning, match="older results are kept"):
        assert nu.evaluate(run, save=True).psnr > json.loads(scores)["psnr"]
    assert (folder / "eval/older/metrics.json").read_bytes() == scores
    with pytest.raises(nu.NerfError, match=r"splats\.ply is in the way"):
        nu.export(run, "splats")
