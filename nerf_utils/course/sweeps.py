"""A sweep: the runs that its file asks for, each under papermill, and what came of them."""

import ast
import itertools
import json
import math
import os
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jax
import yaml

from ..bundled import bundled
from ..errors import NerfError
from ..ownership import is_ours, keep_older, remember
from ..results.evaluation import evaluate
from ..runs.record import records_in
from ..runs.run import load_run
from ..scenes.loading import load_scene
from ..scenes.scene import split_views
from ..settings.config import MACHINE, Config
from ..settings.values import check_names, convert, read_yaml_mapping
from ..training.job import Job
from .lessons import read_notebook
from .naming import job_name
from .parameters import SETTINGS, settings_in

NAMES = ["scene", "preset", "model", "losses", *SETTINGS]
DOTTED = ("loss_weights.", "model.")
USUAL: dict[str, Any] = {"scene": "toy", "preset": "quick"}
NOT_TO_SET = {
    "seconds": "runs are compared at equal steps. Give steps",
    "seed": "list them, as in `seeds: [0, 1, 2]`",
    "holdout": "a sweep always keeps views back if the scene has no validation views",
}
NOT_TO_VARY = dict.fromkeys(MACHINE, "it doesn't change what is learned") | {
    "steps": "runs are compared at equal steps",
    "downscale": "scores on different pictures can't be compared",
}
LESSON = "07_training_run.ipynb"


@dataclass(frozen=True)
class Trial:
    """One run of a sweep."""

    choice: dict[str, Any]  # of the settings that vary
    config: Config
    parameters: dict[str, Any]  # for the lesson
    folder: Path
    on_test_views: bool  # whether it is scored on those too
    job: Job

    @property
    def notebook(self) -> Path:
        return self.folder.with_name(f"{self.folder.name}.ipynb")


def read_sweep(file: Path) -> tuple[dict[str, Any], dict[str, list[Any]], list[Any]]:
    """The settings that all runs share, the values of those that vary, and the seeds."""
    shared = read_yaml_mapping(file)
    vary, seeds = shared.pop("vary", {}), shared.pop("seeds", [0, 1, 2])
    if not isinstance(vary, dict):
        raise NerfError(f"In {file}, vary must hold lines such as `learning_rate: [1e-3, 1e-2]`")
    dotted = [name for name in (*shared, *vary) if str(name).startswith(DOTTED)]
    check_names(shared, [*NAMES, "seeds", "vary", "test_scores", *dotted], f"setting in {file}")
    check_names(vary, [*NAMES, *dotted], f"setting under vary in {file}")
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


def literal(value: Any) -> Any:
    """A value from the file, where numbers are still text, as Python would read it."""
    with suppress(ValueError, SyntaxError):
        return tuple(map(literal, value)) if isinstance(value, list) else ast.literal_eval(value)
    return value


def under(prefix: str, given: dict[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): given[name] for name in given if name.startswith(prefix)}


def parameters_of(given: dict[str, Any]) -> dict[str, Any]:
    """For the lesson. `loss_weights.NAME` joins that setting, and `model.NAME` the model."""
    plain = USUAL | {name: value for name, value in given.items() if not name.startswith(DOTTED)}
    plain |= {k: None for k in ("model", "losses") if str(plain.get(k, "")).lower() == "none"}
    if weights := under("loss_weights.", given):
        plain["loss_weights"] = settings_in(plain).get("loss_weights", {}) | weights
    if attributes := under("model.", given):
        if str(plain.get("model") or ")").endswith(")"):
            needed = "a line `model: FILE.py:NAME`, with no brackets"
            raise NerfError(f"model.{min(attributes)} needs {needed}")
        plain["model"] += f"({', '.join(f'{k}={literal(v)!r}' for k, v in attributes.items())})"
    return plain | {name: convert(name, plain[name], str) for name in USUAL}


def plan(file: Path, out: Path) -> list[Trial]:
    """Every run that the file asks for, checked. A sweep cut short has whole seeds done first."""
    shared, vary, seeds = read_sweep(file)
    on_test_views = convert("test_scores", shared.pop("test_scores", False), bool)
    trials, scene_named = dict[str, Trial](), cache(load_scene)
    stored, new_folders = records_in(out), []
    for seed, *values in itertools.product(seeds, *vary.values()):
        choice = dict(zip(vary, values, strict=True))
        given = parameters_of(shared | choice)
        given |= {"seed": convert("each of seeds", seed, int), "holdout": True}
        config = Config.preset(given["preset"], **settings_in(given))
        scene = scene_named(given["scene"], config.downscale)
        if not split_views(scene, holdout=True)[1]:
            raise NerfError(f"{scene.name} has too few views to keep any back for validation")
        model = convert("model", given.get("model"), str | None)
        job = Job(scene, config, model, given.get("losses"))
        job.warn_of_idle_settings(job.config)
        if job.digest() in trials:
            raise NerfError(f"{file} asks for the same run twice: {in_words(choice)}, seed {seed}")
        # The digest is the job. An earlier form of the file may have had other words for it.
        name = job_name(f"seed={config.seed}-{in_words(choice).replace(', ', '-')}", job)
        folder = min(out.glob(f"*-{job.digest()}"), default=None)
        folder = folder or job.folder_among(stored) or out / name
        parameters = given | {"train_only": True}
        trials[job.digest()] = Trial(choice, config, parameters, folder, on_test_views, job)
        new_folders.append(out / name)

    # If an old run is known only by results that two of these share, it could be either.
    claims = Counter(trial.folder for trial in trials.values())
    return [
        trial if claims[trial.folder] == 1 else replace(trial, folder=new)
        for trial, new in zip(trials.values(), new_folders, strict=True)
    ]


def in_words(choice: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in choice.items()) or "as given"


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
            if run.step != trial.config.steps:  # it has been trained further since it was scored
                return Outcome("finished", figures)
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
    cells = []
    with suppress(OSError, ValueError, LookupError):
        cells = read_notebook(trial.notebook)["cells"]
    for output in (output for cell in cells for output in cell.get("outputs", [])):
        if output["output_type"] == "error":
            # The first release had no class for it.
            diverged = output["ename"] == "Diverged" or "NaN or infinite at" in output["evalue"]
            return Outcome("diverged" if diverged else "failed", reason=output["evalue"])
    return Outcome("failed")


def execute(trial: Trial) -> Outcome:
    """Run the lesson in a process of its own, so that no crash or leak reaches the next run."""
    out, name = trial.notebook.parent, trial.notebook.name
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
    if outcome.state == "failed" and not outcome.reason:  # such as a kernel that was killed
        last_words = log.decode(errors="replace").strip().rpartition("\n")[2]
        return outcome._replace(reason=last_words)
    return outcome
