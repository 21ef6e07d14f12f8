"""Runs a sweep's trials, each under papermill, and reads what came of them."""

import json
import math
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import jax
import numpy as np
import yaml

from ...errors import NerfError
from ...files.bundled import bundled
from ...files.ownership import is_ours, keep_older, remember
from ...results.scores.evaluation import evaluate
from ...results.scores.metrics import to_8_bit
from ...runs.run import load_run
from .planning import Trial, in_words

LESSON = "07_training_run.ipynb"
DIVERGED = b"NaN or infinite at step"  # as training says it, in the notebook of such a run


class Outcome(NamedTuple):
    state: Literal["finished", "diverged", "failed"]
    figures: dict[str, float] = {"psnr": math.nan}  # noqa: RUF012
    reason: str = ""
    pictures: tuple[np.ndarray, np.ndarray] | None = None  # a test view's truth and its render


def run_trials(trials: Sequence[Trial]) -> Iterator[tuple[Trial, Outcome]]:
    """Each in turn, unless it has finished or diverged already."""
    for number, trial in enumerate(trials, start=1):
        what = f"{in_words(trial.choice)}, seed {trial.config.seed}"
        print(f"[{number}/{len(trials)}] {what}: ", end="", flush=True)
        outcome = outcome_of(trial)
        if outcome.state == "failed":
            outcome = execute(trial)
        else:
            print("already ", end="")
            trial.job.claim_programs(trial.folder)
        detail = outcome.reason or f"{outcome.figures['psnr']:.2f} dB"
        print(f"{outcome.state}. {detail}", flush=True)
        yield trial, outcome


def outcome_of(trial: Trial) -> Outcome:
    """From the scores that the lesson saved. A run that was never tried counts as failed."""
    try:
        scores = json.loads((trial.folder / "eval-val" / "metrics.json").read_bytes())
        step = scores["step"]
        figures = {"psnr": scores["psnr"], "ssim": scores["ssim"]}
    except (OSError, ValueError, LookupError):
        if trial.notebook.exists() and DIVERGED in trial.notebook.read_bytes():
            return Outcome("diverged", reason=f"It turned NaN or infinite: see {trial.notebook}")
        return Outcome("failed")
    if step != trial.config.steps:
        return Outcome("failed", reason=f"{trial.folder} was scored at step {step}")
    if not (trial.folder / "checkpoints").exists():  # they may have been deleted, to save space
        return Outcome("finished", figures)
    try:
        return from_checkpoint(trial, figures)
    except NerfError as error:
        return Outcome("failed", reason=str(error))


def from_checkpoint(trial: Trial, figures: dict[str, float]) -> Outcome:
    run = load_run(trial.folder, trial.job.module, trial.job.own_method)
    if run.step != trial.config.steps:  # it has been trained further since it was scored
        return Outcome("finished", figures)
    count = sum(array.size for array in jax.tree.leaves(run.params))
    figures = figures | {"seconds": run.seconds, "parameters": count}
    if not trial.on_test_views:
        return Outcome("finished", figures)

    test = evaluate(run, trial.job.scene, lpips=trial.lpips)
    figures |= {"test_psnr": test.psnr, "test_ssim": test.ssim}
    if test.lpips is not None:
        figures["test_lpips"] = test.lpips
    view = test.views[len(test.views) // 2]
    pictures = to_8_bit(view.rgb(run.scene.background)), to_8_bit(run.render(view).rgb)
    return Outcome("finished", figures, pictures=pictures)


def execute(trial: Trial) -> Outcome:
    """Run the lesson in a process of its own, so that no crash or leak reaches the next run."""
    out = trial.notebook.parent
    name = trial.notebook.name
    if trial.notebook.exists() and not is_ours(out, name):
        keep_older(out, [name])
    trial.notebook.unlink(missing_ok=True)  # or an old error might pass for this attempt's
    # papermill takes braces in a path for a template.
    files = bundled("notebooks") / LESSON, trial.notebook
    paths = [str(file.absolute()).replace("{", "{{").replace("}", "}}") for file in files]
    parameters = yaml.safe_dump(trial.parameters | {"out": str(trial.folder)})
    with subprocess.Popen(
        [sys.executable, "-m", "papermill", *paths, "--no-progress-bar", "-y", parameters],
        env=os.environ | {"JUPYTER_PREFER_ENV_PATH": "1"},  # the kernel of this environment
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        try:
            log = process.communicate()[0]
        finally:
            process.terminate()  # if we are being stopped, it stops its kernel
            process.wait()
            if trial.notebook.exists():
                remember(out, name, trial.notebook)
    outcome = outcome_of(trial)
    if outcome.state == "failed" and not outcome.reason:
        error = log.decode(errors="replace").strip().rpartition("\n")[2]  # the last line
        return outcome._replace(reason=error)
    return outcome
