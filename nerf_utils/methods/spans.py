"""The stretch of each ray that can meet the scene, and how to spread samples over it."""

from dataclasses import dataclass

import jax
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


@dataclass(frozen=True)
class Span:
    """Each ray's stretch, measured so that equal parts of it deserve equal numbers of samples.

    In a box that measure is plain distance. Where there is a horizon, far things get less of it,
    as they get fewer pixels: it follows 1 / distance.
    """

    kind: str
    start: Float[Array, "*rays"]
    length: Float[Array, "*rays"]
    # The distance from the camera is offset + scale * warp(start + along). A box needs neither.
    offset: Float[Array, "*rays"] | None = None
    scale: Float[Array, "*rays"] | None = None

    @staticmethod
    def of(bounds: Bounds, rays: Rays) -> "Span":
        origin, direction = ([part[..., axis] for axis in range(3)] for part in rays)
        zero = jnp.zeros_like(origin[0])
        if bounds.kind == "object":
            start, end = zero, zero + jnp.inf
            for o, d, half in zip(origin, direction, bounds.extent, strict=True):
                d = jnp.where(jnp.abs(d) < 1e-9, 1e-9, d)
                middle, reach = -o / d, half / jnp.abs(d)
                start, end = jnp.maximum(start, middle - reach), jnp.minimum(end, middle + reach)
            return Span("object", jnp.where(end > start, start, 0), jnp.maximum(end - start, 0))
        if bounds.kind == "forward":
            scale, length = 1 / jnp.maximum(-direction[2], 1e-3), 1.0 * (direction[2] < -1e-3)
            return Span("forward", zero, length, origin[2] * scale, scale)
        away = jnp.sqrt(sum(o * o for o in origin))
        closest = zero - sum(o * d for o, d in zip(origin, direction, strict=True))
        scale = jnp.sqrt(jnp.maximum(away**2 - closest**2, 1))
        start = squash((NEAREST * away - closest) / scale)
        return Span("surround", start, 2 - start, closest, scale)

    def distance(self, along: Float[Array, "..."]) -> Float[Array, "..."]:
        """The distance from the camera of places that are `along` the span, from 0 to `length`."""
        place = self.start + along
        if self.offset is None or self.scale is None:
            return place
        if self.kind == "forward":
            return self.offset + self.scale / jnp.maximum(1 - place, 1 / FARTHEST)
        return self.offset + self.scale * unsquash(place)


jax.tree_util.register_dataclass(Span, ["start", "length", "offset", "scale"], ["kind"])


def column_of_spans(bounds: Bounds, rays: Rays) -> Span:
    """With arrays of shape (rays, 1), to go with those of shape (rays, samples)."""
    return Span.of(bounds, Rays(rays.origins[:, None], rays.directions[:, None]))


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
