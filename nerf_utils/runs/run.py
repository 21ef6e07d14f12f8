"""A trained NeRF, opened from its folder."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import ArrayLike, Float

from ..cameras import Camera
from ..errors import NerfError
from ..methods.choice import make_method
from ..methods.custom import Model, checked_model, describe_model
from ..methods.method import Method, Variables
from ..rendering import Rendered
from ..training.memory import fast_chunk
from ..training.schedule import Position
from .checkpoints import latest_checkpoint, unflatten
from .history import as_history, read_rows
from .record import Record, model_difference, read_record
from .renderer import Renderer


class Run:
    """One checkpoint of a run. It never changes: training further gives a new Run."""

    def __init__(
        self, path: Path, record: Record, position: Position, method: Method, variables: Variables
    ) -> None:
        self.path, self.config, self.scene = path, record.config, record.scene
        self.step, self.seconds, self.device = position.step, position.seconds, position.device
        # An array for each of step, seconds, loss and psnr, with an entry for each step.
        self.history = as_history(read_rows(path, method.passes, position.step))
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

    def render(self, camera: Camera, *, baked: bool = True) -> Rendered:
        """What a camera sees, as NumPy arrays: over the scene's background, in the file's units.

        `baked=False` leaves out the model's constants. It gives the same picture, more slowly.
        """
        return self._renderer.render(self._baked if baked else self._variables, camera)

    def field(
        self, points: Float[ArrayLike, "*n 3"], directions: Float[ArrayLike, "*n 3"]
    ) -> tuple[Float[np.ndarray, "*n"], Float[np.ndarray, "*n 3"]]:
        """The density and colour at any number of points, in the file's frame and units."""
        return self._renderer.field(self._baked, np.asarray(points), np.asarray(directions))

    def __repr__(self) -> str:
        return f"<Run of {self.config.preset_name} on {self.scene.name}, at step {self.step}>"


def load_run(path: str | os.PathLike[str], model: Model | None = None) -> Run:
    """Open a run at its newest checkpoint. One that trained your own `model` needs it again."""
    folder = Path(path).expanduser()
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
    checkpoint = latest_checkpoint(folder)
    if checkpoint is None:
        raise NerfError(f"{folder} has no checkpoint yet. Train it first")
    method = make_method(record.config, record.scene.bounds, module)
    like = {"variables": jax.eval_shape(method.init, jax.random.key(0))}
    variables = unflatten(checkpoint.arrays, like)["variables"]
    return Run(folder, record, checkpoint.position, method, variables)
