"""Planning, skipping and ranking. tests/test_papermill.py runs a real sweep."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from nerf_utils.cli import main
from nerf_utils.course.sweeps.planning import plan
from nerf_utils.course.sweeps.ranking import ranking_rows
from nerf_utils.course.sweeps.running import outcome_of
from nerf_utils.runs.record import write_record

ROOT = Path(__file__).parents[2]
SHARED = "preset: mlp-small\ndownscale: 16\n"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "sweep.yaml"


@pytest.fixture
def quick_loading(monkeypatch, tiny_scene):
    monkeypatch.setattr(
        "nerf_utils.course.sweeps.planning.load_scene",
        lambda _, n: replace(tiny_scene, downscale=n),
    )


def test_the_example_is_the_one_in_the_manual(tmp_path, quick_loading):
    example = ROOT / "docs/sweep.yaml"
    trials = plan(example, tmp_path)
    assert [(t.config.seed, t.config.learning_rate) for t in trials] == [
        (seed, rate) for seed in (0, 1, 2) for rate in (1e-3, 1e-2, 3e-2)
    ]
    assert all(t.config.holdout and t.config.steps == 500 for t in trials)
    text = (ROOT / "docs/sweeps.md").read_text(encoding="utf-8")
    assert all(line in text for line in example.read_text().splitlines()[1:])


def test_more_values_keep_the_old_runs_and_other_steps_dont(file, tmp_path, quick_loading):
    def folders(text):
        file.write_text(SHARED + text)
        return {trial.folder for trial in plan(file, tmp_path)}

    first = folders("steps: 9\nvary: {width: [8, 16]}")
    assert len(first) == 6 and min(first).name.startswith("seed=0-width=16-")
    for trial in plan(file, tmp_path):
        trial.folder.mkdir()
        write_record(trial.folder, trial.job.new_run()[0])
    assert first < folders("steps: 9\nseeds: [0, 1, 2, 3]\nvary: {width: [4, 8, 16], depth: [4]}")
    assert not first & folders("steps: 10\nvary: {width: [8, 16]}")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("vary: {width: [8]}", "must give steps"),
        ("steps: 5\nseconds: 5", "equal steps"),
        ("vary: {steps: [5, 6]}", "equal steps"),
        ("steps: 5\nvary: {downscale: [8, 16]}", "different pictures"),
        ("steps: 5\nvary: {model.width: [8]}", "needs a line `model: FILE.py:NAME`"),
        ("steps: 5\nvary: {loss_weights.colour: [1]}", "Did you mean 'color'"),
        ("steps: 5\nvary: {seed: [0, 1]}", "seeds: [0, 1, 2]"),
        ("steps: 5\nvary: {chunk: [8, 16]}", "what is learned"),
        ("steps: 5\nseeds: 3", "seeds must be a list"),
        ("steps: 5\nseeds: [null]", "each of seeds"),
        ("steps: 5\nvary: [width]", "vary must hold"),
        ("steps: 5\nvary: {width: []}", "width must be a list"),
        ("steps: 5\nvary: {widht: [8]}", "Did you mean 'width'"),
        ("steps: 5\nwidth: 8\nvary: {width: [8]}", "both fixed and under vary"),
        ("steps: 5\nvary: {width: [8, 0]}", "width must be at least"),
        ("steps: 5\nvary: {learning_rate: [1e-3, 0.001]}", "same run twice"),
        ("steps: 5\nmodel: absent.py:Field", "absent.py"),
        ("steps: [", "not valid YAML"),
    ],
)
def test_a_bad_file_stops_before_any_run(file, tmp_path, capsys, quick_loading, text, words):
    pytest.importorskip("papermill")
    file.write_text(SHARED + text)
    assert main(["sweep", str(file), "--out", str(tmp_path / "out")]) == 1
    assert words in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_only_a_score_at_the_right_step_counts_as_finished(file, tmp_path, quick_loading):
    file.write_text(SHARED + "steps: 5\nseeds: [0]")
    [trial] = plan(file, tmp_path)
    scores = trial.folder / "eval-val/metrics.json"
    scores.parent.mkdir(parents=True)
    trial.notebook.write_text('{"cells": [')  # as a crash might leave it
    for step, state in ((3, "failed"), (5, "finished")):
        scores.write_text(json.dumps({"psnr": 20.0, "ssim": 0.5, "step": step}))
        assert outcome_of(trial).state == state
    scores.unlink()
    error = {"output_type": "error", "ename": "NerfError", "evalue": "Out of memory"}
    trial.notebook.write_text(json.dumps({"cells": [{"outputs": [error]}]}))
    assert outcome_of(trial).state == "failed"


def test_the_ranking_is_by_the_mean_with_lost_runs_last():
    nan = np.nan
    scores = {"gone": [nan, nan], "wild": [30, nan], "lucky": [16, 26], "steady": [22, 23]}
    assert ranking_rows(scores) == [
        ["1", "steady", "22.50", "0.71", "22.00", "23.00", "2 of 2"],
        ["2", "lucky", "21.00", "7.07", "16.00", "26.00", "2 of 2"],
        ["3", "wild", "30.00", "-", "30.00", "30.00", "1 of 2"],
        ["4", "gone", "-", "-", "-", "-", "0 of 2"],
    ]
