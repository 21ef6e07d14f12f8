"""Indexing, for indices that are known to be in range."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

# Checking for indices that are negative or out of range costs as much as a lookup itself.
UNCHECKED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def take(table: Array, index: Any) -> Array:
    return table.at[index].get(**UNCHECKED)


def unfused(arrays: Any) -> Any:
    """The same arrays, worked out before whatever uses them.

    XLA fuses arithmetic into the lookup or the stacking that follows it, and on a CPU then fails to
    vectorise it. It fuses nothing across a branch, so here is one whose other side is never taken.
    """

    def branch(arrays: Any) -> Any:
        never = jax.lax.optimization_barrier(False)
        return jax.lax.cond(never, lambda: jax.tree.map(jnp.zeros_like, arrays), lambda: arrays)

    return jax.lax.platform_dependent(arrays, cpu=branch, default=lambda arrays: arrays)
