"""All that decides a run's result: the scene, the settings, and the user's own model and losses."""

import hashlib
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
from jaxtyping import Array, PyTree

from ..errors import NerfError, warn
from ..methods.base import Method
from ..methods.choice import METHODS, make_method
from ..methods.custom.checking import Model, checked_model, describe_model, fixed_points
from ..runs.checkpoints import saved
from ..runs.programs import Program, describe
from ..runs.record import FILE, Record, read_record, write_record
from ..runs.resuming import program_differences
from ..runs.run import load_run
from ..scenes.bounds import ENOUGH_POINTS
from ..scenes.loading import load_scene
from ..scenes.released import as_trained, other_reading
from ..scenes.scene import Scene, SceneRecord
from ..settings.config import Config, given, identity
from .losses import Losses, check_losses, loss_program, named_losses, refuse_samples
from .optimizers import matches_any, names_in

Source = Scene | str | os.PathLike[str]
POINT_DEPTH = 0.05
READ_BY = {
    "beta1": {"momentum", "nesterov", "adam", "adamw", "lamb"},
    "beta2": {"rmsprop", "rmsprop-centered", "adam", "adamw", "lamb"},
    "eps": {"rmsprop", "rmsprop-centered", "adam", "adamw", "adagrad", "lamb"},
}


class Job:
    def __init__(
        self,
        scene: Source,
        config: Config,
        model: Model | None,
        losses: Losses | None = None,
        folder: Path | None = None,
    ) -> None:
        """If there is a run in `folder`, the scene is read as that run read it."""
        if not isinstance(config, Config):
            example = 'Config.preset("quick")'
            raise NerfError(f"config must be a Config, such as {example}, not {config!r}")
        self.module = None if model is None else checked_model(model)
        self.losses = named_losses(losses)
        check_losses(self.losses)
        self.scene = scene_for(scene, config, folder)
        downscale = self.scene.downscale
        if config.downscale not in (None, downscale):
            raise NerfError(f"downscale is {config.downscale}, but the scene's is {downscale}")
        self.config, self.given = replace(config, downscale=downscale), given(config)

        programs = {f"loss {name}": loss_program(loss) for name, loss in self.losses.items()}
        traced = {name: programs[f"loss {name}"].traced for name in self.losses}
        described = describe_model(self.module)
        if self.module is not None and described is not None:
            programs["model"] = model_program(self.module)
            described["source"] = programs["model"].traced
        chosen = tuple(sorted(self.given | {"downscale", "preset_name"}))
        scene_record = SceneRecord.of(self.scene)
        self.record = Record(self.config, scene_record, described, traced, chosen, programs)

    def suited_to_scene(self) -> Config:
        """Photographs get the cures for a hand-held capture, unless the user has said otherwise."""
        space, points = self.scene.bounds, self.scene.points
        are_photos = space.has_surroundings
        usual: dict[str, Any] = dict.fromkeys(("refine_poses", "refine_exposure"), are_photos)
        # Among cameras that all face one way, stereo finds no depth that training is slow to find.
        has_points = points is not None and len(points.positions) >= ENOUGH_POINTS
        usual["point_depth"] = POINT_DEPTH * (are_photos and (has_points or space.ahead is None))
        unset = {name: value for name, value in usual.items() if getattr(self.config, name) is None}
        return replace(self.config, **unset)

    def digest(self, record: Record | None = None) -> str:
        """Of the settings, and of the scene, model and losses as a record describes them."""
        record = record or self.record
        job: tuple = identity(self.config), record.scene.fingerprint, record.model
        if record.losses:
            job += (dict(sorted(record.losses.items())),)
        return hashlib.sha256(repr(job).encode()).hexdigest()[:8]

    def folder_among(self, records: dict[Path, Record]) -> Path | None:
        """This job's, even if another release or other libraries described it otherwise."""
        for folder, record in records.items():
            has_its_settings = folder.name.endswith(f"-{self.digest(record)}")
            if not has_its_settings or program_differences(record, self.record):
                continue
            scene = other_reading(self.scene, record.scene) or self.scene
            if scene.fingerprint == record.scene.fingerprint and self.has_model_of(folder, record):
                return folder
        return None

    def has_model_of(self, folder: Path, record: Record) -> bool:
        """Before format 3, only a checkpoint could tell."""
        if self.module is None or "model" in record.programs or not saved(folder):
            return True
        try:
            load_run(folder, self.module)
        except NerfError:
            return False
        return True

    def claim_programs(self, folder: Path) -> None:
        """Have a run of this job know its model and losses as they are traced here and now.

        If it was known only by their results, it will then notice any later edit.
        """
        if (
            self.record.programs
            and (stored := read_record(folder)).programs != self.record.programs
        ):
            with suppress(OSError):  # a finished run may be kept read-only
                write_record(folder, replace(stored, programs=self.record.programs))

    def warn_of_idle_settings(self, config: Config) -> None:
        """Name each setting that was given, but that nothing reads in a run with this `config`.

        Otherwise an ablation of it would show "no effect", and be believed.
        """
        method = make_method(config, self.record.scene, self.module)
        method.weights(self.losses)  # refuses a weight for a loss that isn't there
        if method.takes_patches:
            refuse_samples(self.losses)
        field = "your own model" if self.module else f"the {config.field} field"
        idle = idle_settings(config, method, field)
        if "grid_learning_rate" in self.given:
            params = jax.eval_shape(method.init, jax.random.key(0))["params"]
            if not any(matches_any(method.tables, name) for name in names_in(params)):
                idle["grid_learning_rate"] = f"on {field}, which has no tables"
        for name in sorted(self.given & idle.keys()):
            warn(f"{name} has no effect {idle[name]}", stacklevel=3)


def scene_for(source: Source, config: Config, folder: Path | None) -> Scene:
    if folder is not None and os.path.exists(folder / FILE):
        return as_trained(source, read_record(folder).scene, config.downscale)
    return source if isinstance(source, Scene) else load_scene(source, config.downscale)


def model_program(module: nn.Module) -> Program:
    """How it starts, and what it then answers at the fixed points."""

    def start(inputs: tuple[Array, Array]) -> dict[str, Any]:
        variables = dict(module.init(jax.random.key(0), *inputs))
        variables.pop("constants", None)  # as in training
        return variables

    def answers(variables: dict[str, Any], inputs: tuple[Array, Array]) -> list[Array]:
        return list(module.apply(variables, *inputs, mutable="constants")[0])

    def results(inputs: tuple[Array, Array]) -> tuple[PyTree, list[Array]]:
        variables = start(inputs)
        return variables["params"], answers(variables, inputs)

    def gradient(inputs: tuple[Array, Array]) -> PyTree:
        variables = start(inputs)
        outputs, backward = jax.vjp(
            lambda params: answers(variables | {"params": params}, inputs), variables["params"]
        )
        return backward(outputs)

    return describe(results, gradient, fixed_points())


def idle_settings(config: Config, method: Method, field: str) -> dict[str, str]:
    """The settings that nothing reads in such a run, each with the reason."""
    optional = {"skip_empty", *(name for kind in METHODS.values() for name in kind.reads)}
    idle = dict.fromkeys([*(optional - set(method.reads)), *method.ignores], f"on {field}")
    optimizers = {config.optimizer, *(group.optimizer for group in config.groups)}
    idle |= {k: f"on {config.optimizer}" for k in READ_BY if not optimizers & READ_BY[k]}
    decays = config.weight_decay or any(group.weight_decay for group in config.groups)
    if not decays and "adamw" not in optimizers:
        idle["no_decay"] = "without weight_decay"
    if config.final_rate == 1:
        idle["decay"] = "while final_rate is 1"
    return idle
