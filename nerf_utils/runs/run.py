"""A trained NeRF, opened from its folder."""

import copy
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import ArrayLike, Float

from ..core.cameras import Camera
from ..core.rendering import Rendered
from ..errors import NerfError
from ..files.storage import full_path
from ..methods.base import Method
from ..methods.choice import make_method
from ..methods.custom.checking import (
    Model,
    OwnMethod,
    checked_method,
    checked_model,
    describe_method,
    describe_model,
)
from ..scenes.scene import View
from ..settings.values import convert
from .calibration import zero_corrections
from .checkpoints import Checkpoint, latest_checkpoint, unflatten
from .history import as_history
from .migrate import read_history, trained_views
from .probe import PROBE, answers_alike
from .record import Record, read_record
from .resuming import code_difference, edited_code
from .trained import TrainedModel


class Run:
    """One checkpoint of a run. It never changes: training further gives a new Run."""

    def __init__(self, path: Path, record: Record, checkpoint: Checkpoint, method: Method) -> None:
        self.path = path
        self.config = record.config
        self.scene = record.scene
        self.step = checkpoint.position.step
        self.seconds = checkpoint.position.seconds
        self.device = checkpoint.position.device
        self.model = restored_model(path, record, checkpoint, method)
        history = checkpoint.history or read_history(path, method.columns(record.losses), self.step)
        self.history = as_history(*history)

    @property
    def params(self) -> dict[str, Any]:
        return jax.tree.map(lambda array: array, self.model.variables["params"])  # in new dicts

    @property
    def cameras(self) -> tuple[Camera, ...]:
        """The training cameras as refined, in the order of `scene.train`."""
        return self.model.cameras

    def render(self, camera: Camera | View, *, baked: bool = True) -> Rendered:
        """What a camera sees, as NumPy arrays: over the scene's background, in the file's units.

        A training view is drawn with its refined pose and its own exposure. Any other view, and
        any camera, is drawn as it stands, with the exposure of the training photos near it.
        `baked=False` leaves out the model's constants. It gives the same picture, more slowly.
        """
        return self.model.render(camera, baked)

    def field(
        self, points: Float[ArrayLike, "*n 3"], directions: Float[ArrayLike, "*n 3"]
    ) -> tuple[Float[ArrayLike, "*n"], Float[ArrayLike, "*n 3"]]:
        """The density and colour at any number of points, in the file's frame and units.

        It works under `jax.jit` and `jax.grad`. Outside them, it gives NumPy arrays.
        """
        model = self.model
        inputs = model.method.inputs_at(time=model.time)
        return model.renderer.field(model.variables, inputs, points, directions)

    def cropped(self, box: Sequence[float] | None) -> "Run":
        """The same run, in whose pictures all is empty outside a box of the file's frame."""
        if box is None:
            return self
        return with_scene(self, bounds=self.scene.bounds.cropped(box))

    def at_time(self, time: float) -> "Run":
        """The same run, stopped at one moment: for its pictures, its field and its exports."""
        if "time" not in self.model.method.inputs:
            raise NerfError(f"The model of {self.path} takes no time, so it never moves")
        run = copy.copy(self)
        run.model = replace(self.model, time=convert("time", time, float))
        return run

    def __repr__(self) -> str:
        return f"<Run of {self.config.preset_name} on {self.scene.name}, at step {self.step}>"


def restored_model(
    path: Path, record: Record, checkpoint: Checkpoint, method: Method
) -> TrainedModel:
    """The user's own code is refused, unless it fits the checkpoint and answers as it did."""
    arrays = checkpoint.arrays
    views = record.trained or trained_views(len(record.scene.cameras), arrays)
    like = {
        "variables": jax.eval_shape(method.init, jax.random.key(0)),
        "corrections": zero_corrections(record.config, len(views)),
        "view_errors": np.zeros((len(views), 2), np.float32),
    }
    own = record.model or record.method or {}
    what = edited_code("model" if record.model else "method", own.get("name", ""))
    changed = NerfError(
        f"{path} holds a different run: {what}. Change that back, or train in another folder"
    )
    try:
        stored = unflatten(arrays, like)
    except NerfError as error:
        raise changed if own else error from None

    variables = jax.device_put(stored["variables"], jax.local_devices()[0])
    model = TrainedModel(method, variables, views, stored["corrections"], stored["view_errors"])
    if PROBE in arrays and not answers_alike(model.renderer, variables, arrays[PROBE]):
        raise changed
    return model


def load_run(
    path: str | os.PathLike[str], model: Model | None = None, method: OwnMethod | None = None
) -> Run:
    """Open a run at its newest checkpoint.

    One that trained your own `model` needs it again. So does one of your own `method`, unless that
    changed only how splats are trained.
    """
    folder = full_path("The run", path)
    record = read_record(folder)
    if record.model and model is None:
        raise missing_code(folder, "model", record.model["name"])
    if record.method and record.method["is_needed"] and method is None:
        raise missing_code(folder, "method", record.method["name"])

    module = None if model is None else checked_model(model)
    own = None if method is None else checked_method(method)
    if difference := code_difference("model", record.model, describe_model(module)):
        raise NerfError(f"{folder} can't be opened with this model: {difference}")
    if own and (difference := code_difference("method", record.method, describe_method(own))):
        raise NerfError(f"{folder} can't be opened with this method: {difference}")

    if (checkpoint := latest_checkpoint(folder)) is None:
        raise NerfError(f"{folder} has no checkpoint yet. Train it first")
    record = record.at(checkpoint.position.step)
    return Run(
        folder, record, checkpoint, make_method(record.config, record.scene, module, own=own)
    )


def missing_code(folder: Path, kind: str, name: str) -> NerfError:
    return NerfError(
        f"{folder} trained your own {kind}, and a run folder holds no code. "
        f'Give it again: {kind}="FILE.py:{name}", or --{kind} FILE.py:{name}'
    )


def as_run(run: Run | str | os.PathLike[str]) -> Run:
    return run if isinstance(run, Run) else load_run(run)


def with_scene(run: Run, **changes: Any) -> Run:
    """The same model, drawn in other `bounds` or before another `background`."""
    changed = copy.copy(run)
    changed.scene = replace(run.scene, **changes)
    method = run.model.method
    changed.model = replace(
        run.model, method=type(method)(run.config, changed.scene, method.module)
    )
    return changed
