"""Runs one trial of a sweep under papermill, and reads from its files what came of it."""

import json
import math
import os
import subprocess
import sys
from typing import Literal, NamedTuple

import jax
import yaml

from ..bundled import bundled
from ..errors import NerfError
from ..results.evaluation import evaluate
from ..runs.run import load_run
from .lessons import read_notebook
from .sweeps import Trial

LESSON = "07_training_run.ipynb"


class Outcome(NamedTuple):
    state: Literal["finished", "diverged", "failed"]
    figures: dict[str, float] = {"psnr": math.nan}  # noqa: RUF012
    reason: str = ""


def outcome_of(trial: Trial) -> Outcome:
    """The scores that the lesson saved, or else the error in its notebook."""
    try:
        scores = json.loads((trial.folder / "eval-val" / "metrics.json").read_bytes())
        if scores["step"] != trial.config.steps:
            return Outcome("failed", reason=f"{trial.folder} was scored at step {scores['step']}")
        figures = {"psnr": scores["psnr"], "ssim": scores["ssim"]}
        if (trial.folder / "checkpoints").exists():
            run = load_run(trial.folder, trial.parameters.get("model"))  # is it still that model?
            count = sum(array.size for array in jax.tree.leaves(run.params))
            figures |= {"seconds": run.seconds, "parameters": count}
            if trial.on_test_views:
                test = evaluate(run, trial.parameters["scene"])
                figures |= {"test_psnr": test.psnr, "test_ssim": test.ssim}
        return Outcome("finished", figures)
    except NerfError as error:
        return Outcome("failed", reason=str(error))
    except (OSError, ValueError, LookupError):
        pass
    try:
        cells = read_notebook(trial.notebook)["cells"]
    except (OSError, ValueError, LookupError):
        cells = []
    for output in (output for cell in cells for output in cell.get("outputs", [])):
        if output["output_type"] == "error":
            # The first release had no class for it.
            diverged = output["ename"] == "Diverged" or "NaN or infinite at" in output["evalue"]
            return Outcome("diverged" if diverged else "failed", reason=output["evalue"])
    return Outcome("failed")


def execute(trial: Trial) -> Outcome:
    """Run the lesson in a process of its own, so that no crash or leak reaches the next run."""
    trial.notebook.unlink(missing_ok=True)  # or an old error might pass for this attempt's
    # papermill takes braces in a path for a template.
    paths = [
        str(path.absolute()).replace("{", "{{").replace("}", "}}")
        for path in (bundled("notebooks") / LESSON, trial.notebook)
    ]
    parameters = yaml.safe_dump(trial.parameters)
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
    outcome = outcome_of(trial)
    if outcome.state == "failed" and not outcome.reason:  # such as a kernel that was killed
        last_words = log.decode(errors="replace").strip().rpartition("\n")[2]
        return outcome._replace(reason=last_words)
    return outcome
