"""Keep only the samples that matter, in arrays whose shapes never change.

A compiled function has fixed shapes, but each ray needs its own number of samples. So a block of
rays shares a budget of slots, and fills them in order. The rays that come too late are incomplete.

A table here is read down each column in turn, and a column lies along one ray. That puts the long
axis last, where a processor can work on many numbers at once.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ..lookups import UNCHECKED, take, unfused

BLOCK = 512  # rays that share a budget
ROW = 32  # samples of a ray, when unpacked


def per_ray(values: Float[Array, "slots ..."], ray: Int[Array, "slots"], rays: int) -> Array:
    """Sum the values that belong to each ray."""
    return jnp.zeros((rays, *values.shape[1:])).at[ray].add(values, **UNCHECKED)


def coarsely(values: Float[Array, "*n"]) -> Float[Array, "*n"]:
    """Rounded down so far that sums are exact, and so the same in any order and on any device."""
    return jnp.floor(values * 1024) / 1024


def sum_above(table: Float[Array, "rows columns"]) -> Float[Array, "rows columns"]:
    """For each entry, the sum of those above it. Both ways are faster than `cumsum`."""

    def by_rows(table: Array) -> Array:
        return jax.lax.scan(lambda total, row: (total + row, total), 0 * table[0], table)[1]

    product = partial(jnp.matmul, np.tri(len(table), k=-1, dtype=np.float32), precision="highest")
    return jax.lax.platform_dependent(table, cpu=by_rows, default=product)


def sum_before(values: Float[Array, "n"], blocks: int) -> Float[Array, "n"]:
    """For each value, the sum of those before it in its block."""
    groups = values.reshape(blocks, -1, 32)
    in_group = jnp.matmul(groups, np.tri(32, k=-1, dtype=np.float32).T, precision="highest")
    totals = in_group[..., -1] + groups[..., -1]
    return (in_group + (jnp.cumsum(totals, axis=1) - totals)[..., None]).ravel()


def in_front(values: Float[Array, "slots"], ray: Int[Array, "slots"], blocks: int) -> Array:
    """For each value, the sum of those before it on its own ray."""
    # Taking a ray's total away at its last slot starts the next ray from zero.
    totals = take(per_ray(values, ray, blocks * BLOCK), ray)
    return sum_before(values - jnp.where(ray != jnp.roll(ray, -1), totals, 0), blocks)


class Packed(NamedTuple):
    """The entry of a table that is in each slot. A spare slot has the last entry of its block."""

    row: Int[Array, "slots"]
    column: Int[Array, "slots"]
    filled: Bool[Array, "slots"]
    whole: Bool[Array, "columns"]  # whether all that a column wanted found a slot


def pack(
    chances: Float[Array, "rows columns"], blocks: int, budget: int, offset: Array | float = 0.0
) -> Packed:
    """Keep each entry with its chance, in `budget` slots for each block of columns.

    Lay the chances end to end, starting at the block's `offset` in [0, 1). An entry is kept if it
    covers a whole number, which also says which slot is its own: this is systematic sampling.
    """
    rows, columns = chances.shape
    block = jnp.arange(columns) // (columns // blocks)
    above = sum_above(chances)
    totals = above[-1] + chances[-1]
    start = sum_before(totals, blocks) + jnp.broadcast_to(offset, blocks)[block]
    start, block = unfused((start, block))
    slot = (start + above).astype(int)
    kept = ((start + above + chances).astype(int) > slot) & (slot < budget)

    entry = jnp.arange(columns) * rows + jnp.arange(rows)[:, None]
    spare = jnp.repeat(jnp.arange(1, blocks + 1) * (chances.size // blocks) - 1, budget)
    target = jnp.where(kept, block * budget + slot, -1)
    chosen = spare.at[unfused(target).ravel()].set(
        entry.ravel(), mode="drop", wrap_negative_indices=False
    )
    needed = (start + totals).astype(int)  # by each column, and those before it in its block
    filled = jnp.arange(budget) < needed.reshape(blocks, -1)[:, -1:]
    column = jax.lax.div(chosen, rows)
    return Packed(chosen - column * rows, column, filled.ravel(), needed <= budget)


def unpacked(
    weights: Float[Array, "slots"],
    distances: Float[Array, "slots"],
    ray: Int[Array, "slots"],
    nearest: Float[Array, "rays"],
) -> tuple[Float[Array, "rays samples"], Float[Array, "rays samples"]]:
    """A row for each ray, for the user's losses. A short row ends in weights of 0, and the last
    entry of a long one takes the weight of all the rest."""
    slot = jnp.arange(len(ray))
    rays = len(nearest)
    first = jnp.full(rays, len(ray)).at[ray].min(slot)
    place = (ray, jnp.minimum(slot - first[ray], ROW - 1))
    blank = jnp.zeros((rays, ROW))
    distances = (blank + nearest[:, None]).at[place].max(jnp.where(weights > 0, distances, 0))
    return blank.at[place].add(weights), jax.lax.cummax(distances, axis=1)


def in_rows(
    values: Float[Array, "slots ..."], ray: Int[Array, "slots"], rays: int
) -> Float[Array, "rays samples ..."]:
    """The values of the samples, in the places that `unpacked` gives their weights.

    Where a row has no sample, it has some other's value: a zero could make a loss NaN.
    """
    first = jnp.full(rays, len(ray)).at[ray].min(jnp.arange(len(ray)))
    return jnp.take(values, first[:, None] + jnp.arange(ROW), axis=0, mode="clip")
