"""A scene, whatever format it came from."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from jaxtyping import Bool, Float, UInt8

from ..cameras import Camera

Color = tuple[float, float, float]


@dataclass(frozen=True, eq=False)
class View:
    """One picture, and the camera that took it."""

    name: str
    camera: Camera
    image: UInt8[np.ndarray, "height width 4"] = field(repr=False)  # straight alpha
    # The pixels to use. None means all of them.
    mask: Bool[np.ndarray, "height width"] | None = field(default=None, repr=False)
    # The true distance along each ray, where the scene has it: 0 where the ray meets nothing.
    depth: Float[np.ndarray, "height width"] | None = field(default=None, repr=False)

    def rgb(self, background: Color) -> Float[np.ndarray, "height width 3"]:
        """The picture in front of a background colour, from 0 to 1."""
        color, alpha = np.split(self.image / np.float32(255), [3], axis=-1)
        return color * alpha + np.asarray(background, np.float32) * (1 - alpha)


@dataclass(frozen=True, eq=False)
class Bounds:
    """Where the content of a scene is, and the unit frame in which it is trained.

    A point of the file is at `(point - center) @ axes / radius` in the unit frame. There:

    - "object": everything is in the box from -extent to extent, z is up, and max(extent) is 1.
    - "surround": the subject is in the cube from -1 to 1, z is up, and the rest lies around it.
    - "forward": the cameras are near the origin and look along -z, with y up. Everything is beyond
      z = -1, with |x / z| and |y / z| under extent[0] and extent[1].
    """

    kind: Literal["object", "surround", "forward"]
    center: Float[np.ndarray, "3"]
    axes: Float[np.ndarray, "3 3"]  # a rotation, whose columns are the unit frame's axes
    radius: float
    extent: tuple[float, float, float] = (1.0, 1.0, 1.0)

    def to_unit(self, camera: Camera) -> Camera:
        """The camera in the unit frame. In float64, so that a faraway scene loses no detail."""
        pose = np.eye(4)
        pose[:3, :3] = self.axes.T @ camera.world_from_camera[:3, :3]
        pose[:3, 3] = (camera.position - self.center) @ self.axes / self.radius
        return replace(camera, world_from_camera=pose)

    def from_unit(self, points: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 3"]:
        """Points of the unit frame, in the file's frame and units."""
        return self.center + self.radius * np.asarray(points, np.float64) @ self.axes.T


@dataclass(frozen=True, eq=False)
class Scene:
    """Views to train on, views to choose settings by (there may be none), and views to score."""

    name: str
    source: str  # what `load_scene` needs to load it again: a known name, or an absolute path
    format: str
    downscale: int
    train: Sequence[View] = field(repr=False)
    val: Sequence[View] = field(repr=False)
    test: Sequence[View] = field(repr=False)
    background: Color  # what a ray sees that meets nothing
    bounds: Bounds = field(repr=False)
    notes: tuple[str, ...] = ()  # what was odd about the files, and what was done about it

    @cached_property
    def has_alpha(self) -> bool:
        """Whether the training images say where the scene is empty."""
        return any(view.image[..., 3].min() < 255 for view in self.train)

    @cached_property
    def fingerprint(self) -> str:
        """Tells whether two scenes have the same training views, wherever their files are."""
        digest = hashlib.sha256()
        for view in self.train:
            camera = view.camera
            numbers = [*camera.world_from_camera.flat, *camera.focal, *camera.center]
            # Rounded, because the last bits of a converted pose differ between machines.
            rounded = np.round(np.array([*numbers, *(camera.lens or ())], np.float64), 5) + 0.0
            for array in (rounded, view.image, view.mask):
                if array is not None:
                    digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()
