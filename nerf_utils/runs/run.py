"""A trained NeRF, opened from its folder."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import ArrayLike, Float

from ..cameras import Camera
from ..errors import NerfError
from ..methods.choice import make_method
from ..methods.custom import Model, checked_model, describe_model
from ..methods.method import Method, Variables
from ..methods.probe import PROBE, check_unchanged
from ..rendering import Rendered
from ..scenes.scene import View
from ..storage import full_path
from ..training.memory import fast_chunk
from ..training.schedule import Position
from .checkpoints import Checkpoint, latest_checkpoint, unflatten
from .history import History, as_history, columns, read_rows
from .record import Record, model_difference, read_record
from .renderer import Renderer


class Run:
    """One checkpoint of a run. It never changes: training further gives a new Run."""

    def __init__(
        self,
        path: Path,
        record: Record,
        position: Position,
        method: Method,
        variables: Variables,
        history: History,
        views: int,
    ) -> None:
        self.path, self.config, self.scene = path, record.config, record.scene
        self.step, self.seconds, self.device = position.step, position.seconds, position.device
        # An array for each of step, seconds, loss and psnr, with an entry for each step.
        self.history = history
        self._views = views  # how many it trained on: fewer than its cameras, if some were held out
        self._method = method  # for the web viewer
        self._variables = jax.device_put(variables, jax.local_devices()[0])
        chunk = min(self.config.chunk or 2**31, fast_chunk(method, jax.default_backend()))
        self._renderer = Renderer(method, self.scene, max(chunk // method.block, 1) * method.block)

    @property
    def params(self) -> dict[str, Any]:
        return jax.tree.map(lambda array: array, self._variables["params"])  # in new dictionaries

    @cached_property
    def _baked(self) -> Variables:
        # Made from parameters that can't change, and never stored, so it can't go stale.
        return self._renderer.bake(self._variables)

    def render(self, camera: Camera | View, *, baked: bool = True) -> Rendered:
        """What a camera sees, as NumPy arrays: over the scene's background, in the file's units.

        `baked=False` leaves out the model's constants. It gives the same picture, more slowly.
        """
        return self._renderer.render(self._baked if baked else self._variables, camera)

    def field(
        self, points: Float[ArrayLike, "*n 3"], directions: Float[ArrayLike, "*n 3"]
    ) -> tuple[Float[np.ndarray, "*n"], Float[np.ndarray, "*n 3"]]:
        """The density and colour at any number of points, in the file's frame and units."""
        points, directions = np.asarray(points), np.asarray(directions)
        if points.shape == (0,):
            points, directions = np.empty((0, 3)), np.ones(3)
        try:
            directions = np.broadcast_to(directions, (*points.shape[:-1], 3)).reshape(points.shape)
        except ValueError:
            shapes = f"{points.shape} and {directions.shape}"
            raise NerfError(f"points and directions need shape (..., 3), not {shapes}") from None
        if not points.size:
            return np.zeros(points.shape[:-1], np.float32), np.zeros(points.shape, np.float32)
        directions = directions / np.linalg.norm(directions, axis=-1, keepdims=True).clip(1e-30)
        return self._renderer.field(self._baked, points, directions)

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
    described = describe_model(module)
    if difference := model_difference(record.model, described):
        raise NerfError(f"{folder} can't be opened with this model: {difference}")
    checkpoint = latest_checkpoint(folder)
    if checkpoint is None:
        raise NerfError(f"{folder} has no checkpoint yet. Train it first")
    method = make_method(record.config, record.scene.bounds, module)
    variables = stored_variables(folder, record, checkpoint, method, module, described)
    names, position = columns(method.passes), checkpoint.position
    history = as_history(names, read_rows(folder, names, position.step))
    views = len(checkpoint.arrays.get("errors", record.scene.cameras))
    return Run(folder, record, position, method, variables, history, views)


def as_run(run: Run | str | os.PathLike[str]) -> Run:
    return run if isinstance(run, Run) else load_run(run)


def stored_variables(
    folder: Path,
    record: Record,
    checkpoint: Checkpoint,
    method: Method,
    module: nn.Module | None,
    described: dict[str, str] | None,
) -> Variables:
    """The checkpoint's variables, once a learner's `module` is known to be the one that fits."""
    is_same = record.model == described
    like = {"variables": jax.eval_shape(method.init, jax.random.key(0))}
    try:
        variables = unflatten(checkpoint.arrays, like)["variables"]
    except NerfError:
        if module is not None:  # other shapes, so another model
            check_unchanged(folder, module, {}, None, text_is_same=False)
        raise
    if module is not None:
        check_unchanged(folder, module, variables, checkpoint.arrays.get(PROBE), is_same)
    return variables
