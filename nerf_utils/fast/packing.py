"""Keep only the samples that matter, in arrays whose shapes never change.

A compiled function has fixed shapes, but each ray needs its own number of samples. So a block of
rays shares a budget of slots, and fills them in order. The rays that come too late are incomplete.

A table here is read down each column in turn, and a column lies along one ray. That puts the long
axis last, where a processor can work on many numbers at once.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

BLOCK = 512  # rays that share a budget
# Checking for indices that are negative or out of range costs as much as a lookup itself.
UNCHECKED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def take(table: Array, index: Any) -> Array:
    return table.at[index].get(**UNCHECKED)


def per_ray(values: Float[Array, "slots ..."], ray: Int[Array, "slots"], rays: int) -> Array:
    """Sum the values that belong to each ray."""
    return jnp.zeros((rays, *values.shape[1:])).at[ray].add(values, **UNCHECKED)


def coarsely(values: Float[Array, "*n"]) -> Float[Array, "*n"]:
    """Rounded down so far that sums are exact, and so the same in any order and on any device."""
    return jnp.floor(values * 1024) / 1024


def sum_above(table: Float[Array, "rows columns"]) -> Float[Array, "rows columns"]:
    """For each entry, the sum of those above it. On a CPU this is faster than `cumsum`."""
    return jnp.matmul(np.tri(len(table), k=-1, dtype=np.float32), table, precision="highest")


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
    chances: Float[Array, "rows columns"], blocks: int, budget: int, luck: Array | float = 0.0
) -> Packed:
    """Keep each entry with its chance, in `budget` slots for each block of columns.

    Lay the chances end to end, starting at the block's `luck` in [0, 1). An entry is kept if it
    covers a whole number, which also says which slot is its own. A chance of 1 always does.
    """
    rows, columns = chances.shape
    block = jnp.arange(columns) // (columns // blocks)
    above = sum_above(chances)
    totals = above[-1] + chances[-1]
    start = sum_before(totals, blocks) + jnp.broadcast_to(luck, blocks)[block]
    slot = (start + above).astype(int)
    kept = ((start + above + chances).astype(int) > slot) & (slot < budget)

    entry = jnp.arange(columns) * rows + jnp.arange(rows)[:, None]
    spare = jnp.repeat(jnp.arange(1, blocks + 1) * (chances.size // blocks) - 1, budget)
    target = jnp.where(kept, block * budget + slot, -1)
    chosen = spare.at[target.ravel()].set(entry.ravel(), mode="drop", wrap_negative_indices=False)
    needed = (start + totals).astype(int)  # by each column, and those before it in its block
    filled = jnp.arange(budget) < needed.reshape(blocks, -1)[:, -1:]
    column = jax.lax.div(chosen, rows)
    return Packed(chosen - column * rows, column, filled.ravel(), needed <= budget)
