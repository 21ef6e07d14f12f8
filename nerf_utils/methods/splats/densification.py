"""Densification within a fixed capacity: splats that do nothing move to where more are needed.

That is the relocation of 3DGS-MCMC (Kheradmand et al., 2024), which keeps every array's shape.
Where they go is decided as in 3DGS: a splat that the loss keeps pulling about is trying to cover
more than one thing, so it is split in two.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ..base import PyTree, Variables
from .projection import rotation, times

DEAD = 0.02  # a splat of less opacity is free to be moved
UNBORN = -12.0  # the logit of opacity of a splat that is not yet in use
# Each half of a split: its shift in standard deviations, and the factors on its size and opacity.
APART, SHORTER, THINNER, FAINTER = 0.7, 0.6, 0.9, 0.7
MOST = 0.3  # of the living splats are split at once


def pull_on(gradient: PyTree) -> Float[Array, "n"]:
    """How hard one step pulls at each centre."""
    return jnp.sqrt(sum(part**2 for part in gradient["centers"]))


def relocate(variables: Variables, wanted: Int[Array, ""]) -> Variables:
    """Split the splats that were pulled hardest, until `wanted` of them live."""
    params, reach = variables["params"], variables["reach"]
    opacity, count = jax.nn.sigmoid(params["opacities"]), len(reach)
    is_alive = opacity > DEAD
    alive = is_alive.sum()
    births = jnp.minimum(wanted - alive, MOST * alive)

    # In this order the parents come first, and the dead come last. Pair them off from both ends.
    order = jnp.argsort(jnp.where(is_alive, -variables["pull"], 1))
    rank = jnp.zeros(count, int).at[order].set(jnp.arange(count))
    is_parent, is_child = rank < births, count - 1 - rank < births
    source = jnp.where(is_child, order[count - 1 - rank], jnp.arange(count))
    params, reach, opacity = jax.tree.map(lambda a: a[..., source], (params, reach, opacity))

    # The two halves lie side by side along the longest axis, and together look much as before.
    side = 1.0 * is_parent - is_child
    is_longest = jnp.arange(3)[:, None] == params["scales"].argmax(axis=0)
    along = APART * side * is_longest * jnp.exp(params["scales"]) / reach
    shift = jnp.array(times(rotation(list(params["rotations"])), [[part] for part in along]))[:, 0]
    shrink = jnp.abs(side) * jnp.log(jnp.where(is_longest, SHORTER, THINNER))
    fainter = jax.scipy.special.logit(FAINTER * opacity)
    halves = {
        "centers": params["centers"] + shift,
        "scales": params["scales"] + shrink,
        "opacities": jnp.where(side == 0, params["opacities"], fainter),
    }
    return {"params": params | halves, "reach": reach, "pull": jnp.zeros(count)}
