"""Squares of neighbouring pixels, for a loss that compares them, such as RegNeRF's on depth.

A step's rays come in groups that no chunk or device splits, and every group has the same patches.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ..errors import NerfError
from ..methods.base import Method
from .losses import Batch, Loss


class Places(NamedTuple):
    """Where each ray lies in its patch."""

    first: Int[Array, "rays"]  # the number of the patch's first ray
    offset: Int[Array, "rays 2"]  # the x and y of its pixel, from that ray's
    is_used: Bool[Array, "rays"]  # false for the few that only fill a group up


def layout(method: Method) -> Int[np.ndarray, "patches side side"]:
    """Which ray of a group is at each pixel of each of its patches."""
    side = method.config.patch or 1
    if method.rasterizes:  # a group is some whole rows of a window
        rays = np.arange(method.group).reshape(-1, side, method.block // side, side)
        return rays.swapaxes(1, 2).reshape(-1, side, side)
    return np.arange(method.group // side**2 * side**2).reshape(-1, side, side)


def places_of(method: Method, ids: Int[Array, "rays"]) -> Places:
    rays = layout(method)
    first = np.zeros(method.group, np.int32)
    first[rays] = rays[:, :1, :1]
    offset = np.zeros((method.group, 2), np.int32)
    offset[rays] = np.indices(rays.shape[1:]).T  # x, then y
    is_used = np.isin(np.arange(method.group), rays)

    within = ids % method.group
    tables = Places(jnp.asarray(first), jnp.asarray(offset), jnp.asarray(is_used))
    return Places(
        ids - within + tables.first[within], tables.offset[within], tables.is_used[within]
    )


def patch_loss(
    method: Method, loss: Loss, batch: Batch, counts: Bool[Array, "rays"]
) -> Float[Array, "rays"]:
    """The loss of each ray's patch. It is 0 if any of the patch's rays doesn't count."""
    if len(counts) % method.group:  # `average_gradients` limits the chunk for such parameters
        raise NerfError("With 16-bit parameters, patch must be 2, 4, 8 or 16")
    starts = np.arange(0, len(counts), method.group)
    rays = np.concatenate([start + layout(method) for start in starts])
    patches = jax.tree.map(lambda values: values[rays] if values.ndim else values, batch)
    values = jnp.where(counts[rays].all(axis=(1, 2)), loss(patches), 0)
    return jnp.zeros(len(counts)).at[rays].set(values[:, None, None])
