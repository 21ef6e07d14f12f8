"""From the hundreds of places on a ray to the handful that are seen, in two passes.

1. `march`: cut the ray into segments of a few samples, and keep those in occupied space.
2. `choose`: find their density without gradients, and keep the samples that the camera can see.

Only what is left is differentiated.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from ...core.cameras import Rays
from ...scenes.geometry.spaces import Coordinates
from ..lookups import take, unfused
from .lattice import Lattice
from .occupancy import Occupancy, box_of
from .packing import BLOCK, coarsely, in_front, pack, per_ray, sum_above

SEGMENT = 4  # samples that share one look at the occupancy
THICKEST = 8.0  # nothing gets through this, and larger numbers would only cost precision
FAINTEST = 2e-3  # a picture leaves out the samples that are less important


class Samples(NamedTuple):
    """Places on rays, in order of ray and then of distance. Spare slots are not `filled`."""

    ray: Int[Array, "slots"]
    along: Float[Array, "*segment slots"]
    filled: Bool[Array, "*segment slots"]
    complete: Bool[Array, "rays"]  # whether all of a ray's samples found a slot


class Marcher:
    """Rays on their way through a lattice, one sample to a cell."""

    def __init__(self, lattice: Lattice, zoom: Array, rays: Rays) -> None:
        self.lattice = lattice
        self.zoom = zoom
        self.stride = lattice.stride / zoom
        self.space = lattice.space
        self.rays = len(rays.origins)
        lines = self.space.span(jax.lax.stop_gradient(rays)), *(list(part.T) for part in rays)
        self.span, self.origin, self.direction = unfused(lines)

    def locate(
        self, along: Float[Array, "*n slots"], ray: Int[Array, "slots"] | None = None
    ) -> tuple[Float[Array, "*n slots"], Coordinates]:
        """The distance from the camera, and the contracted point. No `ray` means each in turn."""
        lines = self.span, self.origin, self.direction
        if ray is not None:
            lines = unfused(jax.tree.map(lambda a: take(a, ray), lines))
        span, origin, direction = lines
        distance = self.space.distance(span, span.start + along)
        point = [o + distance * d for o, d in zip(origin, direction, strict=True)]
        return distance, self.space.contract(point)

    def segments(self, occupancy: Occupancy) -> Bool[Array, "segments rays"]:
        """Which segments have their middle in occupied space."""
        length = SEGMENT * self.stride
        start = length * jnp.arange(math.ceil(self.lattice.most_samples / SEGMENT))[:, None]
        box = box_of(occupancy, self.lattice.cells(self.locate(start + length / 2)[1], self.zoom))
        return take(occupancy["occupied"].ravel(), unfused(box)) & (start < self.span.length)

    def march(self, occupancy: Occupancy, offset: Float[Array, "rays"], budget: int) -> Samples:
        """The occupied samples, `budget` to a ray on average. Each is `offset` into its stride."""
        slots = BLOCK * math.ceil(budget / SEGMENT)
        packed = pack(self.segments(occupancy).astype(float), self.rays // BLOCK, slots)
        ray = packed.column
        count = SEGMENT * packed.row + jnp.arange(SEGMENT)[:, None]
        offset, length = unfused((take(offset, ray), take(self.span.length, ray)))
        along = self.stride * (count + offset)
        filled = packed.filled & (along < length)
        return Samples(ray, along, filled, packed.whole)

    def importance(
        self, samples: Samples, density: Callable[[Coordinates, Array], Array]
    ) -> Float[Array, "segment slots"]:
        """The light that reaches each sample, times its thickness."""
        point = [axis.ravel() for axis in self.locate(samples.along, samples.ray)[1]]
        towards = jnp.stack([jnp.tile(take(d, samples.ray), SEGMENT) for d in self.direction], -1)
        thickness = self.stride * density(point, towards).reshape(samples.along.shape)
        thickness = jnp.where(samples.filled, jnp.minimum(thickness, THICKEST), 0)
        above = sum_above(coarsely(thickness))
        earlier = in_front(above[-1] + coarsely(thickness[-1]), samples.ray, self.rays // BLOCK)
        return jnp.exp(-(earlier + above)) * thickness


def chances_of(importance: Float[Array, "segment slots"], blocks: int, slots: int) -> Array:
    """min(1, importance * scale), with the scale at which a block's chances add up to its slots."""
    importance = importance.reshape(SEGMENT, blocks, -1)

    def improve(_: int, scale: Float[Array, "blocks 1"]) -> Float[Array, "blocks 1"]:
        """Newton's method. The sum is concave in the scale, so it never overshoots."""
        sure = importance * scale >= 1
        left = slots - sure.sum(axis=(0, 2))
        rest = jnp.where(sure, 0, importance).sum(axis=(0, 2))
        return jnp.minimum(left / (rest + 1e-9), 1 / FAINTEST)[:, None]

    scale = jax.lax.fori_loop(0, 4, improve, jnp.zeros((blocks, 1)))
    scale = jnp.floor(16 * scale) / 16  # so that rounding in those sums changes no choice
    return coarsely(jnp.minimum(importance * scale, 1)).reshape(SEGMENT, -1)


def choose(
    samples: Samples, importance: Float[Array, "segment slots"], budget: int, noise: Array | None
) -> tuple[Samples, Float[Array, "kept"], Float[Array, "kept"]]:
    """The samples to shade, `budget` to a ray on average; the importance of each, and its chance.

    A picture takes all but the faintest. Training draws them at random, by `noise`: faint fog
    must get a gradient now and then, or it could neither clear nor turn into a surface.
    """
    rays = len(samples.complete)
    blocks, slots = rays // BLOCK, BLOCK * budget
    if noise is None:
        chances = (importance > FAINTEST).astype(float)
        packed = pack(chances, blocks, slots)
    else:
        chances = chances_of(importance, blocks, slots)
        packed = pack(chances, blocks, slots, coarsely(noise[::BLOCK]))
    entry = packed.row, packed.column
    complete = samples.complete & (per_ray(1.0 * ~packed.whole, samples.ray, rays) == 0)
    ray = take(samples.ray, packed.column)
    along = take(samples.along, entry)
    chance = jnp.where(packed.filled, take(chances, entry), 1)
    return unfused((Samples(ray, along, packed.filled, complete), take(importance, entry), chance))
