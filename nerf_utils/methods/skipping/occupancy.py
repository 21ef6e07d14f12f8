"""The occupancy grid (Instant-NGP, Müller et al., 2022): a coarse map of where to take samples.

A box is occupied if a training ray has lately ended in it, or next to it.
Nothing is spent on asking the field where it is dense, because training finds that out anyway.
The inside of a solid is dropped along with the empty space, since no ray ends there either.
"""

from collections.abc import Sequence
from typing import TypedDict

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from ...scenes.geometry.spaces import Coordinates

SIDE = 2  # cells of the grid, along a side of a box of this coarser one
REFRESH_EVERY = 16
# A box is forgotten when it has gone unvisited for this share of the steps, and at least so many.
PATIENCE = 0.3
LEAST_PATIENCE = 32
RESERVED = 2**31 - 1  # a step that never comes, so a box with this visit is never forgotten


class Occupancy(TypedDict):
    visited: Int[Array, "x y z"]  # the last step, counting from 1, at which a ray ended in the box
    occupied: Bool[Array, "x y z"]


def everywhere(shape: tuple[int, int, int]) -> Occupancy:
    boxes = [-(-cells // SIDE) for cells in shape]
    return Occupancy(visited=jnp.zeros(boxes, int), occupied=jnp.ones(boxes, bool))


def box_of(occupancy: Occupancy, cells: Coordinates) -> Int[Array, "*n"]:
    """As an index into the flattened boxes."""
    x, y, z = ((cell * (1 / SIDE)).astype(int) for cell in cells)
    _, rows, columns = occupancy["occupied"].shape
    return (x * rows + y) * columns + z


def reserve(occupancy: Occupancy, cells: Coordinates) -> Occupancy:
    """Keep the boxes of some known surface points occupied, until the first ray ends in each."""
    visited = occupancy["visited"]
    flat = visited.ravel().at[box_of(occupancy, cells)].set(RESERVED)
    return Occupancy(visited=flat.reshape(visited.shape), occupied=occupancy["occupied"])


def dilate(mask: Bool[Array, "x y z"]) -> Bool[Array, "x y z"]:
    """Add each box's 26 neighbours. A surface can then move, and no segment steps over it."""
    for axis, size in enumerate(mask.shape):
        padded = jnp.pad(mask, [(1, 1) if other == axis else (0, 0) for other in range(3)])
        before, after = (jax.lax.slice_in_dim(padded, at, at + size, axis=axis) for at in (0, 2))
        mask = before | mask | after
    return mask


def oldest_kept(step: Array) -> Array:
    return step - jnp.maximum(PATIENCE * step, LEAST_PATIENCE)


def observe(occupancy: Occupancy, visits: Int[Array, "*n"], step: Array) -> Occupancy:
    """Note the boxes in which rays ended in this step. A visit of -1 is none."""
    flat = occupancy["visited"].ravel()
    flat = flat.at[visits.ravel()].set(step + 1, mode="drop", wrap_negative_indices=False)
    visited = flat.reshape(occupancy["visited"].shape)
    since = oldest_kept(step)
    is_due = (step + 1) % REFRESH_EVERY == 0
    occupied = jax.lax.cond(is_due, lambda: dilate(visited >= since), lambda: occupancy["occupied"])
    return Occupancy(visited=visited, occupied=occupied)


def magnify_boxes(boxes: Array, factor: Array, shape: Sequence[int] | None = None) -> Array:
    """Stretch away from the first corner, as `factors.magnify` does."""
    for axis, size in enumerate(shape or boxes.shape):
        boxes = jnp.take(boxes, ((jnp.arange(size) + 0.5) / factor).astype(int), axis, mode="clip")
    return boxes


def carried_over(old: Occupancy, factor: Array, shape: Sequence[int], step: int) -> Occupancy:
    """For a lattice of another shape, at another step. Recent visits count as made just now."""
    visited = old["visited"]
    boxes = [-(-cells // SIDE) for cells in shape]
    last = jnp.where(visited == RESERVED, 0, visited).max()
    is_recent = magnify_boxes(visited >= oldest_kept(last), factor, boxes)
    occupied = magnify_boxes(old["occupied"], factor, boxes)
    return Occupancy(visited=jnp.where(is_recent, step, -RESERVED), occupied=occupied)
