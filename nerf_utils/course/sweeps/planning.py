"""A sweep: the runs that its file asks for, all checked before any is trained."""

import ast
import itertools
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from ...errors import NerfError
from ...results.scores.perceptual import scorer
from ...runs.record import records_in
from ...scenes.loading import load_scene
from ...scenes.scene import split_views
from ...settings.config import MACHINE, Config
from ...settings.values import check_names, convert, read_yaml_mapping
from ...training.idle import check_all_is_used
from ...training.job import Job
from ..naming import job_digest, new_folder, stored_folder
from ..parameters import SETTINGS, settings_in

OWN_CODE = ("model", "losses", "regularizers", "method")
NAMES = ["scene", "preset", *OWN_CODE, *SETTINGS]
DOTTED = ("loss_weights.", "model.")
DEFAULTS: dict[str, Any] = {"scene": "toy", "preset": "quick"}
NOT_TO_SET = {
    "seconds": "runs are compared at equal steps. Give steps",
    "seed": "list them, as in `seeds: [0, 1, 2]`",
    "holdout": "a sweep always keeps views back if the scene has no validation views",
}
NOT_TO_VARY = dict.fromkeys(MACHINE, "it doesn't change what is learned") | {
    "steps": "runs are compared at equal steps",
    "downscale": "scores on different pictures can't be compared",
}


@dataclass(frozen=True)
class Trial:
    """One run of a sweep."""

    choice: dict[str, Any]  # of the settings that vary
    config: Config
    parameters: dict[str, Any]  # for the lesson
    folder: Path
    on_test_views: bool  # whether it is scored on those too
    job: Job
    lpips: Any = False  # as `evaluate` takes it, for the test views

    @property
    def notebook(self) -> Path:
        return self.folder.with_name(f"{self.folder.name}.ipynb")

    @property
    def label(self) -> str:
        """Its settings. Scenes aren't compared with each other, so the scene is not one of them."""
        return in_words({name: value for name, value in self.choice.items() if name != "scene"})


def read_sweep(file: Path) -> tuple[dict[str, Any], dict[str, list[Any]], list[Any]]:
    """The settings that all runs share, the values of those that vary, and the seeds."""
    shared = read_yaml_mapping(file)
    vary = shared.pop("vary", {})
    seeds = shared.pop("seeds", [0, 1, 2])
    if not isinstance(vary, dict):
        raise NerfError(f"In {file}, vary must hold lines such as `learning_rate: [1e-3, 1e-2]`")
    dotted = [name for name in (*shared, *vary) if str(name).startswith(DOTTED)]
    check_names(
        shared, [*NAMES, "seeds", "vary", "test_scores", "lpips", *dotted], f"setting in {file}"
    )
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
    """Lesson 7's parameters. `loss_weights.NAME` joins that setting, and `model.NAME` the model."""
    plain = DEFAULTS | {name: value for name, value in given.items() if not name.startswith(DOTTED)}
    plain |= {k: None for k in OWN_CODE if str(plain.get(k, "")).lower() == "none"}
    if weights := under("loss_weights.", given):
        plain["loss_weights"] = settings_in(plain).get("loss_weights", {}) | weights
    if attributes := under("model.", given):
        if not plain.get("model") or str(plain["model"]).endswith(")"):
            needed = "a line `model: FILE.py:NAME`, with no brackets"
            raise NerfError(f"model.{min(attributes)} needs {needed}")
        plain["model"] += f"({', '.join(f'{k}={literal(v)!r}' for k, v in attributes.items())})"
    return plain | {name: convert(name, plain[name], str) for name in DEFAULTS}


def plan(file: Path, out: Path) -> list[Trial]:
    """Every run that the file asks for, checked. A sweep cut short has whole seeds done first."""
    shared, vary, seeds = read_sweep(file)
    on_test_views = convert("test_scores", shared.pop("test_scores", False), bool)
    lpips = shared.pop("lpips", False)
    lpips = lpips if scorer(lpips) else False  # a network that can't be had is refused now
    on_test_views |= bool(lpips)
    trials = dict[str, Trial]()
    scene_named = cache(load_scene)
    stored = records_in(out)
    new_folders = []
    for seed, *values in itertools.product(seeds, *vary.values()):
        choice = dict(zip(vary, values, strict=True))
        given = parameters_of(shared | choice)
        given |= {"seed": convert("each of seeds", seed, int), "holdout": True}
        config = Config.preset(given["preset"], **settings_in(given))
        scene = scene_named(given["scene"], config.downscale)
        if not split_views(scene, holdout=True)[1]:
            raise NerfError(f"{scene.name} has too few views to keep any back for validation")
        model = convert("model", given.get("model"), str | None)
        job = Job(scene, config, model, *(given.get(name) for name in OWN_CODE[1:]))
        digest = job_digest(job)
        if digest in trials:
            raise NerfError(f"{file} asks for the same run twice: {in_words(choice)}, seed {seed}")
        folder = stored_folder(job, stored)
        check_all_is_used(job, job.new_run()[1], is_new=folder is None)
        words = f"seed={config.seed}-{in_words(choice).replace(', ', '-')}"
        new_folders.append(new_folder(job, out, words, stored))
        parameters = given | {"train_only": True}
        folder = folder or new_folders[-1]
        trials[digest] = Trial(choice, config, parameters, folder, on_test_views, job, lpips)

    # A stored run of an earlier format may match two trials. Neither then takes it.
    claims = Counter(trial.folder for trial in trials.values())
    return [
        trial if claims[trial.folder] == 1 else replace(trial, folder=new)
        for trial, new in zip(trials.values(), new_folders, strict=True)
    ]


def in_words(choice: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in choice.items()) or "as given"
