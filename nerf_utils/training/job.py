"""All that decides a run's result: the scene, the settings, and the user's own model and losses."""

import hashlib
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax

from ..errors import NerfError, warn
from ..methods.base import Method
from ..methods.choice import METHODS, make_method
from ..methods.custom.checking import Model, checked_model, describe_model
from ..runs.record import FILE, Record, read_record
from ..scenes.bounds import ENOUGH_POINTS
from ..scenes.loading import load_scene
from ..scenes.released import as_trained, released_reading
from ..scenes.scene import Scene, SceneRecord
from ..settings.config import Config, given, identity
from .losses import Losses, describe_losses, named_losses, refuse_samples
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
        self, scene: Source, config: Config, model: Model | None, losses: Losses | None = None
    ) -> None:
        if not isinstance(config, Config):
            example = 'Config.preset("quick")'
            raise NerfError(f"config must be a Config, such as {example}, not {config!r}")
        self.module = None if model is None else checked_model(model)
        self.losses = named_losses(losses)
        described = describe_model(self.module), describe_losses(self.losses)
        self.scene = scene if isinstance(scene, Scene) else load_scene(scene, config.downscale)
        downscale = self.scene.downscale
        if config.downscale not in (None, downscale):
            raise NerfError(f"downscale is {config.downscale}, but the scene's is {downscale}")
        self.config, self.given = replace(config, downscale=downscale), given(config)
        chosen = tuple(sorted(self.given | {"downscale", "preset_name"}))
        self.record = Record(self.config, SceneRecord.of(self.scene), *described, chosen)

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

    def go_on_from(self, folder: Path) -> None:
        """Read the scene as the run in this folder did, if there is one."""
        if os.path.exists(folder / FILE):
            self.scene = as_trained(self.scene, read_record(folder).scene)
            self.record = replace(self.record, scene=SceneRecord.of(self.scene))

    def released_folder(self, parent: Path) -> Path | None:
        """This job's folder there, if the first release read the scene otherwise."""
        for path in parent.glob(f"*/{FILE}"):
            with suppress(NerfError):
                if read_record(path.parent).scene.as_released:
                    then = released_reading(self.scene)
                    found = parent.glob(f"*-{self.digest(then.fingerprint)}") if then else ()
                    return min(found, default=None)
        return None

    def digest(self, fingerprint: str | None = None) -> str:
        """The same for the same job, in every release."""
        job: tuple = identity(self.config), fingerprint or self.scene.fingerprint, self.record.model
        if self.losses:
            job += ({name: f"{mean:.3g}" for name, mean in sorted(self.record.losses.items())},)
        return hashlib.sha256(repr(job).encode()).hexdigest()[:8]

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
