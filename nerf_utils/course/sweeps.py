"""A sweep: lesson 7, run by papermill for each choice of settings and each seed."""

import itertools
import json
import math
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import yaml

from ..bundled import bundled
from ..errors import NerfError
from ..methods.custom import checked_model
from ..runs.run import load_run
from ..scenes.loading import load_scene
from ..training.config import Config
from ..training.effects import warn_of_idle_settings
from ..training.start import parameter_names, split_views
from ..training.values import check_names, convert, read_yaml_mapping
from .lessons import read_notebook
from .naming import MACHINE, job_name
from .parameters import SETTINGS, settings_in

LESSON = "07_training_run.ipynb"
NAMES = ["scene", "preset", "model", *SETTINGS]
NOT_TO_SET = {
    "seconds": "runs are compared at equal steps. Give steps",
    "seed": "list them, as in `seeds: [0, 1, 2]`",
    "holdout": "a sweep always keeps views back if the scene has no validation views",
}
NOT_TO_VARY = dict.fromkeys(MACHINE, "it doesn't change what is learned") | {
    "steps": "runs are compared at equal steps",
    "scene": "scores on different pictures can't be compared",
    "downscale": "scores on different pictures can't be compared",
}


@dataclass(frozen=True)
class Trial:
    """One run of a sweep."""

    label: str  # the settings that vary, in words
    config: Config
    parameters: dict[str, Any]  # for the lesson
    folder: Path

    @property
    def notebook(self) -> Path:
        return self.folder.with_name(f"{self.folder.name}.ipynb")


class Outcome(NamedTuple):
    state: Literal["finished", "diverged", "failed"]
    psnr: float = math.nan
    reason: str = ""


def read_sweep(file: Path) -> tuple[dict[str, Any], dict[str, list[Any]], list[Any]]:
    """The settings that all runs share, the values of those that vary, and the seeds."""
    shared = read_yaml_mapping(file)
    check_names(shared, [*NAMES, "seeds", "vary"], f"setting in {file}")
    vary, seeds = shared.pop("vary", {}), shared.pop("seeds", [0, 1, 2])
    if not isinstance(vary, dict):
        raise NerfError(f"In {file}, vary must hold lines such as `learning_rate: [1e-3, 1e-2]`")
    check_names(vary, NAMES, f"setting under vary in {file}")
    for name, values in [*vary.items(), ("seeds", seeds)]:
        if not isinstance(values, list) or not values:
            raise NerfError(f"In {file}, {name} must be a list of values, in square brackets")
        if name in NOT_TO_VARY:
            raise NerfError(f"In {file}, {name} can't vary: {NOT_TO_VARY[name]}")
        if name in shared:
            raise NerfError(f"In {file}, {name} is both fixed and under vary")
    for name in NOT_TO_SET.keys() & {*shared, *vary}:
        raise NerfError(f"In {file}, {name} can't be set: {NOT_TO_SET[name]}")
    if convert("steps", shared.get("steps"), int | None) is None:
        raise NerfError(f"{file} must give steps, since runs are compared at equal steps")
    return shared, vary, seeds


def plan(file: Path, out: Path) -> list[Trial]:
    """Every run that the file asks for, checked. A sweep cut short has whole seeds done first."""
    shared, vary, seeds = read_sweep(file)
    source = convert("scene", shared.pop("scene", "toy"), str)
    scene = load_scene(source, convert("downscale", shared.get("downscale"), int | None))
    trials: dict[str, Trial] = {}
    for seed, *values in itertools.product(seeds, *vary.values()):
        choice = dict(zip(vary, values, strict=True))
        given = shared | choice | {"seed": convert("each of seeds", seed, int), "holdout": True}
        given["preset"] = convert("preset", given.get("preset", "quick"), str)
        config = Config.preset(str(given["preset"]), **settings_in(given))
        label = ", ".join(f"{key}={value}" for key, value in choice.items()) or "as given"
        model = convert("model", given.get("model"), str | None)
        module = None if model is None else checked_model(model)
        warn_of_idle_settings(config, module is not None, parameter_names(config, module))
        name = job_name(f"seed={config.seed}-{label.replace(', ', '-')}", scene, config, module)
        digest = name.rpartition("-")[2]
        if digest in trials:
            raise NerfError(f"{file} asks for the same run twice: {label}, seed {seed}")
        # The digest is the job. An earlier form of the file may have had other words for it.
        folder = min(out.glob(f"*-{digest}"), default=out / name)
        parameters = given | {"scene": source, "out": str(folder), "train_only": True}
        trials[digest] = Trial(label, config, parameters, folder)
    if not split_views(scene, config)[1]:
        raise NerfError(f"{scene.name} has too few views to keep any back for validation")
    return list(trials.values())


def outcome_of(trial: Trial) -> Outcome:
    """What the files say: the score that the lesson saved, or else the error in its notebook."""
    try:
        scores = json.loads((trial.folder / "eval-val" / "metrics.json").read_bytes())
        if scores["step"] == trial.config.steps:
            if trial.parameters.get("model") and (trial.folder / "checkpoints").exists():
                load_run(trial.folder, trial.parameters["model"])  # is it still that model?
            return Outcome("finished", scores["psnr"])
        return Outcome("failed", reason=f"{trial.folder} was scored at step {scores['step']}")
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
            diverged = output["ename"] == "NerfError" and "NaN or infinite at" in output["evalue"]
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
