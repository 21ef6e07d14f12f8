"""A trained NeRF, opened from its folder."""

import copy
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import ArrayLike, Float

from ..cameras import Camera
from ..errors import NerfError
from ..methods.base import Variables
from ..methods.choice import make_method
from ..methods.custom.checking import (
    Model,
    answers_alike,
    changed_model,
    checked_model,
    describe_model,
)
from ..rendering import Rendered
from ..scenes.scene import View, held_out
from ..storage import full_path
from .calibration import Calibration
from .checkpoints import Checkpoint, latest_checkpoint, unflatten
from .history import as_history
from .record import Record, read_record
from .renderer import Renderer, camera_of
from .resuming import model_difference


class Run:
    """One checkpoint of a run. It never changes: training further gives a new Run."""

    def __init__(
        self, path: Path, record: Record, checkpoint: Checkpoint, module: nn.Module | None
    ) -> None:
        record = record.at(checkpoint.position.step)
        at, method = checkpoint.position, make_method(record.config, record.scene, module)
        self.path, self.config, self.scene = path, record.config, record.scene
        self.step, self.seconds, self.device = at.step, at.seconds, at.device
        like = {"variables": jax.eval_shape(method.init, jax.random.key(0))}
        try:
            variables = unflatten(checkpoint.arrays, like)["variables"]
        except NerfError:
            if module is not None:  # other shapes, so another model
                raise changed_model(path, module) from None
            raise
        if module is not None and not answers_alike(module, variables, checkpoint.arrays):
            raise changed_model(path, module)

        names = method.columns(record.losses)
        self.history = as_history(names, checkpoint.rows(path, names))  # an array for each name
        # How many views it trained on: fewer than its cameras, if some were held out.
        self._views = len(checkpoint.arrays.get("errors", record.scene.cameras))
        cameras = record.scene.cameras
        kept_back = held_out(len(cameras)) if self._views < len(cameras) else ()
        self._trained = [index for index in range(len(cameras)) if index not in kept_back]
        trained = [cameras[index] for index in self._trained]
        self._calibration = Calibration(self.config, self.scene.bounds, trained)
        like = {"corrections": jax.eval_shape(self._calibration.start)}
        self._corrections = unflatten(checkpoint.arrays, like)["corrections"]
        self._method, self._variables = method, jax.device_put(variables, jax.local_devices()[0])
        self._renderer = Renderer(method)

    @property
    def params(self) -> dict[str, Any]:
        return jax.tree.map(lambda array: array, self._variables["params"])  # in new dictionaries

    @cached_property
    def cameras(self) -> tuple[Camera, ...]:
        """The training cameras as refined, in the order of `scene.train`."""
        refined = self._calibration.refined_cameras(self._corrections)
        found = dict(zip(self._trained, refined, strict=True))
        return tuple(found.get(index, camera) for index, camera in enumerate(self.scene.cameras))

    def _as_taken(self, view: Camera | View) -> tuple[Camera, Float[ArrayLike, "3"] | None]:
        """The camera to render from, and the gain of its colours."""
        camera = camera_of(view)
        poses = [trained.world_from_camera for trained in self._calibration.cameras]
        # The last bits of a converted pose differ between machines.
        alike = np.isclose(poses, camera.world_from_camera, rtol=1e-12, atol=1e-12)
        same = np.flatnonzero(alike.all(axis=(1, 2)))
        is_trained = isinstance(view, View) and len(same) == 1
        if is_trained:
            refined = self.cameras[self._trained[same[0]]]
            camera = replace(camera, world_from_camera=refined.world_from_camera)
        if "exposure" not in self._corrections:
            return camera, None
        gains = self._calibration.log_gains(self._corrections)
        if is_trained:
            return camera, np.exp(gains[same[0]])
        return camera, self._calibration.gain_near(gains, camera)

    @cached_property
    def _baked(self) -> Variables:
        # Made from parameters that can't change, and never stored, so it can't go stale.
        bake, memory = self._renderer.bake, self._renderer.memory
        baked = jax.tree.leaves(jax.eval_shape(bake, self._variables))
        fits = sum(array.size * array.dtype.itemsize for array in baked) <= memory / 2
        return bake(self._variables) if fits else self._variables

    def _cropped(self, box: Sequence[float] | None) -> "Run":
        """The same run, in whose pictures all is empty outside a box of the file's frame."""
        if box is None:
            return self
        run = copy.copy(self)
        run._baked, run.scene = (
            self._baked,
            replace(self.scene, bounds=self.scene.bounds.cropped(box)),
        )
        run._method = make_method(self.config, run.scene, self._method.module)
        run._renderer = Renderer(run._method)
        return run

    def render(self, camera: Camera | View, *, baked: bool = True) -> Rendered:
        """What a camera sees, as NumPy arrays: over the scene's background, in the file's units.

        A training view is drawn with its refined pose and its own exposure. Any other view, and
        any camera, is drawn as it stands, with the exposure of the training photos near it.
        `baked=False` leaves out the model's constants. It gives the same picture, more slowly.
        """
        variables = self._baked if baked else self._variables
        return self._renderer.render(variables, *self._as_taken(camera))

    def field(
        self, points: Float[ArrayLike, "*n 3"], directions: Float[ArrayLike, "*n 3"]
    ) -> tuple[Float[ArrayLike, "*n"], Float[ArrayLike, "*n 3"]]:
        """The density and colour at any number of points, in the file's frame and units.

        It works under `jax.jit` and `jax.grad`. Outside them, it gives NumPy arrays.
        """
        return self._renderer.field(self._variables, points, directions)

    def __repr__(self) -> str:
        return f"<Run of {self.config.preset_name} on {self.scene.name}, at step {self.step}>"


def load_run(path: str | os.PathLike[str], model: Model | None = None) -> Run:
    """Open a run at its newest checkpoint. One that trained your own `model` needs it again."""
    folder = full_path("The run", path)
    record = read_record(folder)
    if record.model and model is None:
        name = record.model["name"]
        raise NerfError(
            f"{folder} trained your own model, and a run folder holds no code. "
            f'Give it again: model="FILE.py:{name}", or --model FILE.py:{name}'
        )
    module = None if model is None else checked_model(model)
    if difference := model_difference(record.model, describe_model(module)):
        raise NerfError(f"{folder} can't be opened with this model: {difference}")
    if (checkpoint := latest_checkpoint(folder)) is None:
        raise NerfError(f"{folder} has no checkpoint yet. Train it first")
    return Run(folder, record, checkpoint, module)


def as_run(run: Run | str | os.PathLike[str]) -> Run:
    return run if isinstance(run, Run) else load_run(run)
