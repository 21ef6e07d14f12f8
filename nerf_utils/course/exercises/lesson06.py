"""Lesson 6: fast fields."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..checking import Exercise, Wrong

# Exercise 6.1

TABLE = np.array([[0.0, 5.0], [1.0, 3.0], [4.0, 2.0], [9.0, 7.0]], np.float32)
POSITIONS = np.array([0.0, 0.25, 1.9, 2.6, 1.0], np.float32)


def blending(share_above: Callable[[Array], Array]) -> Callable[[Array, Array], Array]:
    def look_up(table: Array, x: Array) -> Array:
        below, share = x.astype(int), share_above(x)[:, None]
        return table[below] + share * (table[below + 1] - table[below])

    return look_up


# Exercise 6.3

WANTED = np.array([0, 1, 1, 0, 0, 1, 0, 1, 1, 0], bool)
NOT_FIXED = "That can't be compiled: a shape or an `if` depends on the data. Use `jnp.where`."


def try_slots(slots: Callable[[Array, int], Array]) -> Array:
    try:
        return jax.jit(lambda wanted: slots(wanted, 3))(WANTED)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise Wrong(NOT_FIXED) from error


def numbering(first: int = 0, extra: int = 0) -> Callable[[Array, int], Array]:
    def slots(wanted: Array, budget: int) -> Array:
        slot = jnp.cumsum(wanted) - 1 + first
        return jnp.where(wanted & (slot < budget + extra), slot, -1)

    return slots


EXERCISES = {
    "6.1": Exercise(
        observe=lambda look_up: look_up(jnp.asarray(TABLE), jnp.asarray(POSITIONS)),
        right=blending(lambda x: x % 1),
        mistakes={
            "The weights are swapped: the nearer row should count for more.": blending(
                lambda x: 1 - x % 1
            ),
            "That is the row below, with no blending.": blending(lambda x: 0 * x),
            "That is the nearest row. It jumps, so the field would be made of blocks.": blending(
                lambda x: jnp.round(x % 1)
            ),
            "The weight is only the fraction of `x`: take the row's number away.": blending(
                lambda x: x
            ),
        },
    ),
    "6.2": Exercise(
        observe=lambda entries: (entries(5, 2), entries(11, 7)),
        right=lambda n, channels: 3 * n * (n + 1) * channels,
        mistakes={
            "That is the planes alone. Add the lines.": lambda n, channels: 3 * n * n * channels,
            "That is one plane and one line. There are three of each.": (
                lambda n, channels: n * (n + 1) * channels
            ),
            "Their values are multiplied, but they are stored apart: add their sizes.": (
                lambda n, channels: 3 * n**3 * channels
            ),
        },
    ),
    "6.3": Exercise(
        observe=try_slots,
        right=numbering(),
        mistakes={
            "`cumsum` counts the entry itself, so slot 0 stays empty.": numbering(first=1),
            "The slots go from 0 to `budget - 1`. One entry too many got in.": numbering(extra=1),
            "Entries past the budget have no slot: give them -1.": numbering(extra=len(WANTED)),
            NOT_FIXED: lambda wanted, budget: jnp.flatnonzero(wanted)[:budget],
        },
    ),
}
