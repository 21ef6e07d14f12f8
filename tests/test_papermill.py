"""Lessons 7 and 8 as commands, and a sweep, in real kernels. nbval runs their default settings."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tiny

import nerf_utils as nu
from nerf_utils.cli import main
from nerf_utils.course.lessons import read_notebook

pytestmark = pytest.mark.slow
NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
TRAIN, EVALUATE = "07_training_run.ipynb", "08_evaluation.ipynb"
MODEL = """
import flax.linen as nn

class Field(nn.Module):
    @nn.compact
    def __call__(self, points, directions):
        raw = nn.Dense(4)(nn.relu(nn.Dense(8)(points)))
        return nn.softplus(raw[:, 3]), nn.sigmoid(raw[:, :3])
"""


def papermill(lesson, folder, *arguments, **parameters):
    """Its exit status, and its log."""
    command = [sys.executable, "-m", "papermill", NOTEBOOKS / lesson, lesson, "--log-output"]
    command += [word for name, value in parameters.items() for word in ("-p", name, str(value))]
    done = subprocess.run(
        [*command, "--no-progress-bar", *arguments],
        cwd=folder,
        env=os.environ | {"JUPYTER_PREFER_ENV_PATH": "1", "PYTHONIOENCODING": "utf-8"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=2 * tiny.PATIENCE,
    )
    return done.returncode, done.stdout


def outputs(notebook):
    return [out for cell in read_notebook(notebook)["cells"] for out in cell.get("outputs", [])]


def test_lesson_7_trains_once_and_lesson_8_scores_that(tmp_path):
    (tmp_path / "mine.py").write_text(MODEL)
    awkward = {"steps": "2e1", "holdout": "false", "train_only": "true", "model": "mine.py:Field"}
    given = tiny.settings(downscale=tiny.DOWNSCALE, **awkward) | {"preset": "mlp-small"}

    status, log = papermill(TRAIN, tmp_path, "-y", "learning_rate: 5e-4", **given)
    assert status == 0, log
    assert "Training on 1 CPU device" in log and "100% [####" in log
    assert sum("image/png" in out.get("data", {}) for out in outputs(tmp_path / TRAIN)) == 1
    [run] = (tmp_path / "runs").glob("toy-mlp-small-Field-steps=20-*")
    config = json.loads((run / "run.json").read_bytes())["config"]
    assert (config["steps"], config["holdout"], config["learning_rate"]) == (20, False, 5e-4)

    before = tiny.contents(tmp_path / "runs")
    status, log = papermill(TRAIN, tmp_path, learning_rate="0.0005", **given)
    assert status == 0, log
    assert "Training on" not in log and tiny.contents(tmp_path / "runs") == before

    mine = [run / "viewer.html", run / "mesh.glb"]
    for file in mine:
        file.write_text("the user's")
    status, log = papermill(EVALUATE, tmp_path, run=run, model=given["model"], frames=2, width=32)
    assert status == 0, log
    assert {file.read_text() for file in mine} == {"the user's"} and (
        run / "viewer-2.html"
    ).exists()
    scores = json.loads((run / "eval/metrics.json").read_bytes())
    assert scores["step"] == 20 and f"PSNR {scores['psnr']:.2f} dB" in log
    assert list(run.glob("video*"))


def test_lesson_8_scores_splats_too(tiny_scene, tmp_path):
    run = nu.train(tiny_scene, tiny.config("splats"), tmp_path / "run").path
    status, log = papermill(
        EVALUATE, tmp_path, run=run, frames=2, width=32, lpips_folder="none-here"
    )
    assert status == 0, log
    assert (run / "eval" / "metrics.json").exists() and (run / "viewer.html").exists()
    assert "The lesson goes on without it" in log
    assert (run / "mesh.glb").exists() != ("has no surface to make a mesh of" in log)


@pytest.mark.parametrize(
    ("lesson", "parameters", "words"),
    [
        (TRAIN, {"stepz": 5}, "Unknown parameter: 'stepz'. Did you mean 'steps'?"),
        (TRAIN, {"scene": "007"}, "scene must be text, not the number 7"),
        (EVALUATE, {"rnu": "runs/demo"}, "Unknown parameter: 'rnu'"),
    ],
)
def test_a_slip_fails_before_any_training(tmp_path, lesson, parameters, words):
    status, log = papermill(lesson, tmp_path, **parameters)
    assert status != 0
    assert any(words in out.get("evalue", "") for out in outputs(tmp_path / lesson)), log
    assert os.listdir(tmp_path) == [lesson]


def test_a_sweep_passes_a_diverged_run_and_skips_what_is_done(tmp_path, capsys):
    # The room has no validation views, so some must be kept back from training.
    shared = tiny.settings(scene="room", downscale=tiny.DOWNSCALE) | {"preset": "mlp-small"}
    file, out = tmp_path / "sweep.yaml", tmp_path / "my {sweep} é"
    file.write_text(json.dumps(shared | {"seeds": [3], "vary": {"learning_rate": [1e30, 0.01]}}))
    command = ["sweep", str(file), "--out", str(out)]

    assert main(command) == 0
    first, second = capsys.readouterr().out.splitlines()[:2]
    assert "seed 3: diverged" in first and "seed 3: finished" in second
    [scores] = [json.loads(path.read_bytes()) for path in out.glob("*/eval-val/metrics.json")]
    assert scores["protocol"]["split"] == "val" and not list(out.glob("*/eval"))
    _, best, worst = csv.reader((out / "ranking.csv").read_text().splitlines())
    assert best[1:3] == ["learning_rate=0.01", f"{scores['psnr']:.2f}"]
    assert worst[-1] == "0 of 1"

    before = tiny.contents(out)
    assert main(command) == 0
    first, second = capsys.readouterr().out.splitlines()[:2]
    assert "already diverged" in first and "already finished" in second
    assert tiny.contents(out) == before
