"""Cameras, and the rays through their pixels.

A pose is camera-to-world, and a camera's own axes are x right, y up and z back. Positions in an
image are (x, y) in pixels from its top left corner, so the first pixel's centre is (0.5, 0.5).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from ..errors import whole
from .lenses import Lens, direction_from_sensor, sensor_from_direction


class Rays(NamedTuple):
    """The point at distance t along a ray is origin + t * direction."""

    origins: Float[Array, "*rays 3"]
    directions: Float[Array, "*rays 3"]  # of unit length


def rotate(matrix: Float[Array, "*n 3 3"], vectors: Float[Array, "*n 3"]) -> Float[Array, "*n 3"]:
    """matrix @ vector, written out because accelerators round a matrix product's inputs."""
    return jnp.sum(matrix * vectors[..., None, :], axis=-1)


@jax.jit
def rays_through(
    positions: Float[Array, "*rays 2"],
    world_from_camera: Float[Array, "*rays 4 4"],
    focal: Float[Array, "*rays 2"],
    center: Float[Array, "*rays 2"],
    lens: Lens | None,
) -> Rays:
    """The rays through image positions, from one camera or from a camera each."""
    in_camera = direction_from_sensor(lens, (positions - center) / focal)
    directions = rotate(world_from_camera[..., :3, :3], in_camera)
    directions /= jnp.linalg.norm(directions, axis=-1, keepdims=True)
    return Rays(jnp.broadcast_to(world_from_camera[..., :3, 3], directions.shape), directions)


@dataclass(frozen=True, eq=False)
class Camera:
    """Where a picture was taken from, with what, and when."""

    world_from_camera: Float[np.ndarray, "4 4"]
    width: int
    height: int
    focal: tuple[float, float]  # along x and y, in pixels
    center: tuple[float, float]  # the principal point
    lens: Lens | None = None  # None is a pinhole
    time: float | None = None  # None in a still scene

    def __post_init__(self) -> None:
        for name in ("width", "height"):
            object.__setattr__(self, name, whole(name, getattr(self, name)))

    @property
    def position(self) -> Float[np.ndarray, "3"]:
        return self.world_from_camera[:3, 3]

    def rays(self) -> Rays:
        """One ray through the centre of each pixel: arrays of shape (height, width, 3)."""
        positions = np.stack(np.meshgrid(np.arange(self.width), np.arange(self.height)), -1) + 0.5
        arrays = positions, self.world_from_camera, self.focal, self.center
        rays = rays_through(*(np.asarray(array, np.float32) for array in arrays), self.lens)
        if np.abs(self.position).max() > 2**11:  # as in a survey: too far out for JAX's 32 bits
            rays = Rays(*np.broadcast_arrays(self.position, np.asarray(rays.directions, float)))  # type: ignore[arg-type]
        return rays

    def project(self, points: Float[ArrayLike, "*n 3"]) -> Float[np.ndarray, "*n 2"]:
        """Where points of the world appear in the image. NaN for those behind the camera."""
        in_camera = (np.asarray(points) - self.position) @ self.world_from_camera[:3, :3]
        on_sensor = sensor_from_direction(self.lens, jnp.asarray(in_camera))
        return np.asarray(on_sensor) * self.focal + self.center

    def resized(self, width: int, height: int) -> "Camera":
        """The same view, drawn with another number of pixels."""
        x = whole("width", width) / self.width
        y = whole("height", height) / self.height
        focal = self.focal[0] * x, self.focal[1] * y
        center = self.center[0] * x, self.center[1] * y
        return replace(self, width=width, height=height, focal=focal, center=center)
