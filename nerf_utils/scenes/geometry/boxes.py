"""Where rays cross a box, and the box that an export is cropped to."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from ...core.cameras import Rays, rotate

Coordinates = Sequence[Float[Array, "*n"]]  # x, y and z apart, which vectorises better than (n, 3)
Distances = Float[Array, "*rays"]


def through_box(rays: Rays, half_sides: Sequence[float]) -> tuple[Distances, Distances]:
    """Where each ray enters and leaves a box around the origin. One that misses leaves first."""
    start = jnp.zeros_like(rays.origins[..., 0])
    end = start + jnp.inf
    for axis, half in enumerate(half_sides):  # the last entry into a slab, and the first exit
        o, d = rays.origins[..., axis], rays.directions[..., axis]
        d = jnp.where(jnp.abs(d) < 1e-9, 1e-9, d)
        middle = -o / d
        half_width = half / jnp.abs(d)
        start = jnp.maximum(start, middle - half_width)
        end = jnp.minimum(end, middle + half_width)
    return start, end


class Crop(NamedTuple):
    """A box whose sides follow the file's axes, as seen from the unit frame."""

    axes: Float[np.ndarray, "3 3"]  # turns the unit frame to those axes
    low: Float[np.ndarray, "3"]  # the corners, after that turn
    high: Float[np.ndarray, "3"]

    def stretch(self, rays: Rays) -> tuple[Distances, Distances]:
        origins, directions = (rotate(jnp.asarray(self.axes), part) for part in rays)
        middle = (self.high + self.low) / 2
        half = (self.high - self.low) / 2
        return through_box(Rays(origins - middle, directions), half.tolist())

    def holds(self, point: Coordinates) -> Bool[Array, "*n"]:
        turned = rotate(jnp.asarray(self.axes), jnp.stack(point, axis=-1))
        return ((turned >= self.low) & (turned <= self.high)).all(axis=-1)
