"""The stretch of each ray that can meet the scene, and how to spread samples over it."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..cameras import Rays
from ..scenes.scene import Bounds

NEAREST = 0.25  # around a subject, nothing is closer to a camera than this share of the way to it
FARTHEST = 1e3  # stands for infinity, in the unit frame


def squash(x: Float[Array, "*n"], rim: float = 1.0) -> Float[Array, "*n"]:
    """Keep [-1, 1] as it is, and fit the rest of the line into a rim on each side of it."""
    size = jnp.maximum(jnp.abs(x), 1)
    return x / size * (1 + rim * (1 - 1 / size))


def unsquash(s: Float[Array, "*n"]) -> Float[Array, "*n"]:
    """The inverse of `squash`, for a rim of 1."""
    return jnp.where(jnp.abs(s) < 1, s, jnp.sign(s) / jnp.maximum(2 - jnp.abs(s), 1 / FARTHEST))


class Span:
    """Each ray's stretch, measured so that equal parts of it deserve equal numbers of samples.

    In a box that measure is plain distance. Where there is a horizon, far things get less of it,
    as they get fewer pixels: it follows 1 / distance.
    """

    length: Float[Array, "rays 1"]

    def __init__(self, bounds: Bounds, rays: Rays) -> None:
        self.kind = bounds.kind
        origin = [rays.origins[:, axis, None] for axis in range(3)]
        direction = [rays.directions[:, axis, None] for axis in range(3)]
        if self.kind == "object":
            self.start, end = jnp.zeros_like(origin[0]), jnp.full_like(origin[0], jnp.inf)
            for o, d, half in zip(origin, direction, bounds.extent, strict=True):
                d = jnp.where(jnp.abs(d) < 1e-9, 1e-9, d)
                middle, reach = -o / d, half / jnp.abs(d)
                self.start = jnp.maximum(self.start, middle - reach)
                end = jnp.minimum(end, middle + reach)
            self.length = jnp.maximum(end - self.start, 0)
            self.start = jnp.where(self.length > 0, self.start, 0)
        elif self.kind == "forward":
            self.height, self.descent = origin[2], jnp.maximum(-direction[2], 1e-3)
            self.length = jnp.where(direction[2] < -1e-3, 1.0, 0.0)
        else:
            away = jnp.sqrt(sum(o * o for o in origin))
            self.closest = -sum(o * d for o, d in zip(origin, direction, strict=True))
            self.scale = jnp.sqrt(jnp.maximum(away**2 - self.closest**2, 1))
            self.start = squash((NEAREST * away - self.closest) / self.scale)
            self.length = 2 - self.start

    def distance(self, along: Float[Array, "rays n"]) -> Float[Array, "rays n"]:
        """The distance from the camera of places that are `along` the span, from 0 to `length`."""
        if self.kind == "object":
            return self.start + along
        if self.kind == "forward":
            return (self.height + 1 / jnp.maximum(1 - along, 1 / FARTHEST)) / self.descent
        return self.closest + self.scale * unsquash(self.start + along)


def longest_span(bounds: Bounds) -> float:
    diagonal = 2 * float(np.linalg.norm(bounds.extent))
    return {"object": diagonal, "forward": 1.0, "surround": 4.0}[bounds.kind]


RIM = 0.5  # the room around a subject gets this much of the cube, for each 1 that the subject gets


def to_box(bounds: Bounds, x: Array, y: Array, z: Array) -> tuple[Array, Array, Array]:
    """Bring all that rays can reach into a box, with the proportions of `half_box`."""
    if bounds.kind == "object":
        return x, y, z
    if bounds.kind == "forward":  # the paper's normalised device coordinates
        nearness = 1 / jnp.maximum(-z, 1e-3)
        return x * nearness, y * nearness, nearness - 0.5
    size = jnp.maximum(jnp.maximum(jnp.abs(x), jnp.abs(y)), jnp.maximum(jnp.abs(z), 1))
    shrink = squash(size, RIM) / size  # the contraction of Mip-NeRF 360, with a cube for its ball
    return x * shrink, y * shrink, z * shrink


def half_box(bounds: Bounds) -> tuple[float, float, float]:
    x, y, z = bounds.extent
    return {"object": (x, y, z), "forward": (x, y, 0.5), "surround": (1 + RIM,) * 3}[bounds.kind]
