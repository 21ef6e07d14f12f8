"""For each tile of a window, the list of the splats that touch it, from near to far.

How many (splat, tile) pairs there are changes with every view, but an array's length can't. So the
pairs are numbered from near to far, and listed in rounds of a fixed size. The number of rounds is
free, because it is only a loop's length. Nothing is ever dropped.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..lookups import take
from ..windows import Window
from .projection import NEAR, Footprints


class Pairs(NamedTuple):
    """Each splat touches a rectangle of tiles. The splats are in order, from near to far."""

    splat: Int[Array, "n"]
    corner: Int[Array, "n"]  # the rectangle's first tile
    across: Int[Array, "n"]  # its width
    ends: Int[Array, "n+1"]  # a splat's pairs have the numbers from its end to the next one's


class Lists(NamedTuple):
    """The lists of one round, end to end."""

    splat: Int[Array, "slots"]
    start: Int[Array, "tiles"]
    length: Int[Array, "tiles"]
    longest_first: Int[Array, "tiles"]


class Tiling(NamedTuple):
    """How the work is divided. It changes speed and memory, and never the picture."""

    shape: tuple[int, int]  # the window's columns and rows
    side: int  # of a tile, in pixels
    slots: int  # pairs in a round
    batch: int  # tiles that are blended side by side
    packs_keys: bool = True  # whether to sort as a CPU does best: see `sort_by`

    @staticmethod
    def suiting(shape: tuple[int, int], splats: int, is_picture: bool) -> "Tiling":
        """Small tiles waste fewer pixels, and large ones have fewer pairs to sort. In training a
        pixel costs more, because it has a gradient."""
        is_cpu = jax.default_backend() == "cpu"
        pixels = shape[0] * shape[1]
        side = 8 if is_picture and pixels > splats else 4
        batch = min(64 if is_cpu else 4096, -(-pixels // side**2))
        tiling = Tiling(shape, side, (2 if is_picture else 5) * max(splats, 2**12), batch, is_cpu)
        if tiling.packs_keys:  # a tile and a slot have to fit in 32 bits together
            return tiling._replace(
                slots=min(tiling.slots, 2 ** (32 - tiling.tiles.bit_length()) - 1)
            )
        return tiling

    @property
    def grid(self) -> tuple[int, int]:
        """Tiles across, and down."""
        return -(-self.shape[0] // self.side), -(-self.shape[1] // self.side)

    @property
    def tiles(self) -> int:
        """With empty ones to fill the last batch."""
        return -(-self.grid[0] * self.grid[1] // self.batch) * self.batch

    def rounds(self, pairs: Pairs) -> Int[Array, ""]:
        return -(-pairs.ends[-1] // self.slots)


def sort_by(keys: Int[Array, "n"]) -> Int[Array, "n"]:
    """`argsort`, for keys that fit in 32 bits together with an index.

    A CPU sorts one array of integers seven times as fast as it sorts one by another.
    """
    bits = (len(keys) - 1).bit_length()
    both = keys.astype(jnp.uint32) << bits | jnp.arange(len(keys), dtype=jnp.uint32)
    return (jnp.sort(both) & (2**bits - 1)).astype(int)


def near_to_far(depth: Float[Array, "n"]) -> Int[Array, "n"]:
    """A radix sort. A positive float's bits, read as an integer, are in the order of its value."""
    key = jax.lax.bitcast_convert_type(depth.clip(NEAR, 2**31 * NEAR), jnp.int32)
    key -= np.float32(NEAR).view(np.int32)  # which leaves 28 bits
    digit = 32 - (len(depth) - 1).bit_length()
    order = jnp.arange(len(depth))
    for shift in range(0, 28, digit):  # the lowest digit first; ties then keep their order
        order = take(order, sort_by(take(key, order) >> shift & (2**digit - 1)))
    return order


def find_pairs(tiling: Tiling, splats: Footprints, window: Window) -> Pairs:
    corner, sides = [], []
    for axis, (center, radius) in enumerate(zip(splats.center, splats.radius, strict=True)):
        first = window.first_from(center - radius, axis).clip(0, window.shape[axis])
        end = window.first_from(center + radius, axis).clip(0, window.shape[axis])
        corner.append(first // tiling.side)
        sides.append(((end - 1) // tiling.side + 1 - corner[-1]) * (end > first) * (radius > 0))
    order = near_to_far(splats.depth) if tiling.packs_keys else jnp.argsort(splats.depth)
    first_tile = corner[1] * tiling.grid[0] + corner[0]
    ends = jnp.pad(jnp.cumsum(take(sides[0] * sides[1], order)), (1, 0))
    return Pairs(order, take(first_tile, order), take(sides[0], order), ends)


def list_round(tiling: Tiling, pairs: Pairs, index: Array) -> Lists:
    """One round's pairs, sorted by tile."""
    first = index * tiling.slots
    slots = tiling.slots
    tiles = tiling.tiles
    # Mark the first pair of each splat. A cumulative sum then gives every pair its splat's index.
    marks = jnp.zeros(slots, int).at[jnp.maximum(pairs.ends[1:-1] - first, 0)].add(1, mode="drop")
    rank = jnp.cumsum(marks)
    number = first + jnp.arange(slots)
    within = number - take(pairs.ends, rank)
    width = jnp.maximum(take(pairs.across, rank), 1)
    tile = take(pairs.corner, rank) + within + jax.lax.div(within, width) * (tiling.grid[0] - width)
    tile = jnp.where(number < pairs.ends[-1], tile, tiles)
    length = jnp.zeros(tiles, int).at[tile].add(1, mode="drop")
    argsort = sort_by if tiling.packs_keys else jnp.argsort
    splat = take(take(pairs.splat, rank), argsort(tile))
    return Lists(splat, jnp.cumsum(length) - length, length, argsort(slots - length))


def into_tiles(tiling: Tiling, image: Float[Array, "rows columns c"]) -> Float[Array, "c p tiles"]:
    across, down = tiling.grid
    side = tiling.side
    image = jnp.pad(image, [(0, -length % side) for length in image.shape[:2]] + [(0, 0)])
    tiles = image.reshape(down, side, across, side, -1).transpose(4, 1, 3, 0, 2)
    tiles = tiles.reshape(-1, side * side, down * across)
    return jnp.pad(tiles, [(0, 0), (0, 0), (0, tiling.tiles - down * across)])


def from_tiles(tiling: Tiling, tiles: Float[Array, "c p tiles"]) -> Float[Array, "rows columns c"]:
    across, down = tiling.grid
    side = tiling.side
    image = tiles[..., : down * across].reshape(-1, side, side, down, across)
    image = image.transpose(3, 1, 4, 2, 0).reshape(down * side, across * side, -1)
    return image[: tiling.shape[1], : tiling.shape[0]]
