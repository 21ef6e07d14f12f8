"""Keep only the samples that matter, in arrays whose shapes never change.

A compiled function has fixed shapes, but each ray needs its own number of samples. So a block of
rays shares a budget of slots, and fills them in order. The rays that come too late are incomplete.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

# Checking for indices that are negative or out of range costs as much as a lookup itself.
UNCHECKED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def take(table: Array, index: Int[Array, "*n"]) -> Array:
    return table.at[index].get(**UNCHECKED)


def sum_before(values: Float[Array, "blocks rows columns"]) -> Float[Array, "blocks rows columns"]:
    """For each value, the sum of those before it in its block, in reading order."""
    # On a CPU, a product with a triangle of ones is several times faster than a long cumsum.
    triangle = np.triu(np.ones((values.shape[-1],) * 2, np.float32), k=1)
    in_row = jnp.matmul(values, triangle, precision="highest")
    rows = in_row[..., -1] + values[..., -1]
    return in_row + (jnp.cumsum(rows, axis=1) - rows)[..., None]


class Packed(NamedTuple):
    """Which entries of a table were kept, with `budget` slots for each block of its rows."""

    index: Int[Array, "slots"]  # into the flattened table; a spare slot has its block's last entry
    filled: Bool[Array, "slots"]
    whole: Bool[Array, "rows"]  # whether all that a row wanted found a slot


def pack(wanted: Bool[Array, "rows columns"], blocks: int, budget: int) -> Packed:
    """Give each wanted entry the next free slot of its block."""
    wanted = wanted.reshape(blocks, -1, wanted.shape[-1])
    slot = sum_before(wanted.astype(float)).astype(int)
    needed = slot[..., -1] + wanted[..., -1]  # by each row and the rows before it

    block, entries = jnp.arange(blocks), wanted[0].size
    target = jnp.where(wanted & (slot < budget), block[:, None, None] * budget + slot, -1)
    index = jnp.repeat((block + 1) * entries - 1, budget)
    everything = jnp.arange(wanted.size)
    index = index.at[target.ravel()].set(everything, mode="drop", wrap_negative_indices=False)
    filled = jnp.arange(budget) < needed[:, -1:]
    return Packed(index, filled.ravel(), (needed <= budget).ravel())


def in_front(
    thickness: Float[Array, "rows columns"], ray: Int[Array, "rows"], blocks: int, rays: int
) -> Float[Array, "rows columns"]:
    """The thickness in front of each sample, on its own ray. Each row belongs to one ray."""
    before = sum_before(thickness.reshape(blocks, -1, thickness.shape[-1]))
    totals = per_ray(thickness.sum(axis=-1), ray, rays).reshape(blocks, -1)
    on_earlier_rays = (jnp.cumsum(totals, axis=1) - totals).ravel()
    return before.reshape(thickness.shape) - take(on_earlier_rays, ray)[:, None]


def per_ray(values: Float[Array, "slots ..."], ray: Int[Array, "slots"], rays: int) -> Array:
    """Sum the values that belong to each ray."""
    return jax.ops.segment_sum(values, ray, rays, indices_are_sorted=True, mode="promise_in_bounds")
