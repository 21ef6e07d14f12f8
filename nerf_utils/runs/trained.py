"""All that training has learned, ready to be drawn. Scores and exports work with this."""

from dataclasses import dataclass, replace
from functools import cached_property

import jax
import numpy as np
from jaxtyping import Float

from ..core.cameras import Camera
from ..core.rendering import Rendered
from ..methods.base import Method, Variables
from ..methods.tracing import NO_VIEW
from ..scenes.scene import View
from .calibration import Calibration, Corrections
from .renderer import Renderer, camera_of


@dataclass(frozen=True, eq=False)
class TrainedModel:
    method: Method
    variables: Variables
    views: tuple[int, ...]  # which of the scene's training views it was trained on
    corrections: Corrections  # a row for each of those
    view_errors: Float[np.ndarray, "views 2"]  # likewise: see `batches.update_view_errors`
    time: float | None = None  # if it is set, every picture shows this moment

    @cached_property
    def renderer(self) -> Renderer:
        return Renderer(self.method)

    @cached_property
    def calibration(self) -> Calibration:
        cameras = [self.method.scene.cameras[index] for index in self.views]
        return Calibration(self.method.space, cameras)

    @cached_property
    def cameras(self) -> tuple[Camera, ...]:
        """All the training cameras, refined where they were."""
        refined = self.calibration.refined_cameras(self.corrections)
        found = dict(zip(self.views, refined, strict=True))
        return tuple(found.get(at, camera) for at, camera in enumerate(self.method.scene.cameras))

    @cached_property
    def baked(self) -> Variables:
        # Made from parameters that can't change, and never stored, so it can't go stale.
        arrays = jax.tree.leaves(jax.eval_shape(self.renderer.bake, self.variables))
        size = sum(array.size * array.dtype.itemsize for array in arrays)
        return (
            self.renderer.bake(self.variables)
            if size <= self.renderer.memory / 2
            else self.variables
        )

    def photo_of(self, view: Camera | View) -> int | None:
        """Which of `self.views` this is. A bare camera is none of them."""
        if not isinstance(view, View):
            return None
        cameras = self.calibration.cameras
        poses = [camera.world_from_camera for camera in cameras]
        # The last bits of a converted pose differ between machines.
        alike = np.isclose(poses, view.camera.world_from_camera, rtol=1e-12, atol=1e-12)
        same = np.flatnonzero(alike.all(axis=(1, 2))).tolist()
        same = [at for at in same if cameras[at].time in (None, view.time)]
        if len(same) > 1 and (names := self.method.scene.names):  # as from a tripod
            same = [at for at in same if names[self.views[at]] == view.name]
        return same[0] if len(same) == 1 else None

    def render(self, view: Camera | View, baked: bool) -> Rendered:
        camera = camera_of(view)
        index = NO_VIEW
        if (photo := self.photo_of(view)) is not None:
            index = self.views[photo]
            camera = replace(camera, world_from_camera=self.cameras[index].world_from_camera)
        if self.time is not None:
            camera = replace(camera, time=self.time)

        gain = None
        if "exposure" in self.corrections:
            gains = self.calibration.log_gains(self.corrections)
            gain = (
                self.calibration.gain_near(gains, camera) if photo is None else np.exp(gains[photo])
            )
        return self.renderer.render(self.baked if baked else self.variables, camera, gain, index)
