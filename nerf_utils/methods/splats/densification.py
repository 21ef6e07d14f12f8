"""Densification within a fixed capacity: splats that do nothing move to where more are needed.

That is the relocation of 3DGS-MCMC (Kheradmand et al., 2024), which keeps every array's shape.
Where they go is decided as in 3DGS (Kerbl et al., 2023, section 5.2): a splat whose centre keeps
getting a large gradient is trying to cover more than one thing, so it is split in two.
"""

import itertools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ..base import Variables
from .projection import rotation, times
from .tuning import Tuning


def priority_of(variables: Variables, tuning: Tuning) -> Float[Array, "n"]:
    """The mean over the views that saw a splat: a sum would favour the subject, which is in all of
    them, and leave the background a blur. A large splat gets more, because the gradients from its
    many pixels partly cancel."""
    mean_gradient = variables["accumulated_gradient"] / (variables["times_seen"] + 1)
    size = jnp.exp(variables["params"]["scales"].max(axis=0)) / variables["position_scale"]
    return mean_gradient * size**tuning.by_size


def relocate(
    variables: Variables, priority: Float[Array, "n"], wanted: Int[Array, ""], tuning: Tuning
) -> Variables:
    """Split the splats of the highest priority, until `wanted` of them live."""
    count = len(priority)
    is_alive = jax.nn.sigmoid(variables["params"]["opacities"]) > tuning.dead
    alive = is_alive.sum()
    births = jnp.minimum(wanted - alive, tuning.most_split * alive)

    # In this order the parents come first, and the dead come last. Pair them off from both ends.
    order = jnp.argsort(jnp.where(is_alive, -priority, jnp.inf))
    rank = jnp.zeros(count, int).at[order].set(jnp.arange(count))
    is_parent = rank < births
    is_child = count - 1 - rank < births

    # Each child starts as a copy of its parent.
    source = jnp.where(is_child, order[count - 1 - rank], jnp.arange(count))
    params = jax.tree.map(lambda array: array[..., source], variables["params"])
    position_scale = variables["position_scale"][source]

    # The two halves lie side by side along the longest axis, and together look much as before.
    side = 1.0 * is_parent - is_child  # 1, -1, or 0 for a splat that stays as it is
    is_longest = jnp.arange(3)[:, None] == params["scales"].argmax(axis=0)
    along = tuning.split_shift * side * is_longest * jnp.exp(params["scales"]) / position_scale
    shift = jnp.array(times(rotation(list(params["rotations"])), [[part] for part in along]))[:, 0]
    shrink = jnp.abs(side) * jnp.log(jnp.where(is_longest, tuning.split_length, tuning.split_width))
    fainter = jax.scipy.special.logit(tuning.split_opacity * jax.nn.sigmoid(params["opacities"]))
    halves = {
        "centers": params["centers"] + shift,
        "scales": params["scales"] + shrink,
        "opacities": jnp.where(side == 0, params["opacities"], fainter),
    }
    return variables | {"params": params | halves, "position_scale": position_scale}


def z_order(variables: Variables, tuning: Tuning) -> Int[Array, "n"]:
    """An order in which splats that are near in space are near in memory, with the dead last.

    A splat's key has the bits of its cell's x, y and z in turn (Morton, 1966).
    """
    params = variables["params"]
    centers = params["centers"] * variables["position_scale"]
    cells = (512 + 511 * centers / (1 + jnp.abs(centers))).astype(int)
    bits = itertools.product(range(10), range(3))
    key = sum((cells[axis] >> bit & 1) << (3 * bit + axis) for bit, axis in bits)
    return jnp.argsort(jnp.where(jax.nn.sigmoid(params["opacities"]) > tuning.dead, key, 2**30))
