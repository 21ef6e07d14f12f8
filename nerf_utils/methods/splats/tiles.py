"""For each tile of a window, the list of the splats that touch it, from near to far.

How many (splat, tile) pairs there are changes with every view, but an array's length can't. So the
pairs are numbered from near to far, and listed in rounds of a fixed size. The number of rounds is
free, because it is only a loop's length. Nothing is ever dropped.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ..windows import Window
from .projection import Footprints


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


class Tiling(NamedTuple):
    """How the work is divided. It changes speed and memory, and never the picture."""

    shape: tuple[int, int]  # the window's columns and rows
    side: int  # of a tile, in pixels
    slots: int  # pairs in a round
    batch: int  # tiles that are blended side by side

    @staticmethod
    def suiting(shape: tuple[int, int], splats: int) -> "Tiling":
        side = 8
        tiles = -(-shape[0] * shape[1] // side**2)
        return Tiling(shape, side, slots=5 * max(splats, 2**12), batch=min(tiles, 2048))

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


def find_pairs(tiling: Tiling, splats: Footprints, window: Window) -> Pairs:
    corner, sides = [], []
    for axis, (center, radius) in enumerate(zip(splats.center, splats.radius, strict=True)):
        first = window.first_from(center - radius, axis).clip(0, window.shape[axis])
        end = window.first_from(center + radius, axis).clip(0, window.shape[axis])
        corner.append(first // tiling.side)
        sides.append(((end - 1) // tiling.side + 1 - corner[-1]) * (end > first))
    order = jnp.argsort(splats.depth)
    first_tile = corner[1] * tiling.grid[0] + corner[0]
    ends = jnp.pad(jnp.cumsum((sides[0] * sides[1])[order]), (1, 0))
    return Pairs(order, first_tile[order], sides[0][order], ends)


def list_round(tiling: Tiling, pairs: Pairs, index: Array) -> Lists:
    """One round's pairs, sorted by tile. The sort is stable, so each list stays near to far."""
    first = index * tiling.slots
    number = first + jnp.arange(tiling.slots)

    # Mark the first pair of each splat. A cumulative sum then gives every pair its splat's index.
    firsts = jnp.maximum(pairs.ends[1:-1] - first, 0)
    rank = jnp.cumsum(jnp.zeros_like(number).at[firsts].add(1, mode="drop"))
    row, column = jnp.divmod(number - pairs.ends[rank], jnp.maximum(pairs.across[rank], 1))
    tile = pairs.corner[rank] + row * tiling.grid[0] + column
    tile = jnp.where(number < pairs.ends[-1], tile, tiling.tiles)  # a spare slot is in no tile

    length = jnp.bincount(tile, length=tiling.tiles)
    return Lists(pairs.splat[rank][jnp.argsort(tile)], jnp.cumsum(length) - length, length)


def into_tiles(tiling: Tiling, image: Float[Array, "c rows columns"]) -> Float[Array, "tiles c p"]:
    across, down = tiling.grid
    side = tiling.side
    image = jnp.pad(image, [(0, 0)] + [(0, -length % side) for length in image.shape[1:]])
    tiles = image.reshape(-1, down, side, across, side).transpose(1, 3, 0, 2, 4)
    tiles = tiles.reshape(down * across, -1, side * side)
    return jnp.pad(tiles, [(0, tiling.tiles - down * across), (0, 0), (0, 0)])


def from_tiles(tiling: Tiling, tiles: Float[Array, "tiles c p"]) -> Float[Array, "c rows columns"]:
    across, down = tiling.grid
    side = tiling.side
    image = tiles[: down * across].reshape(down, across, -1, side, side)
    image = image.transpose(2, 0, 3, 1, 4).reshape(-1, down * side, across * side)
    return image[:, : tiling.shape[1], : tiling.shape[0]]
