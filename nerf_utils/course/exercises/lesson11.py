"""Lesson 11: hash grids."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .check_helpers import jax_exercise, some

PRIMES = np.array([1, 2654435761, 805459861], np.uint32)
CORNERS = np.indices((2, 2, 2), np.uint32).reshape(3, 8, 1)
SOME_CORNERS = some(5, 4, 3, high=900).astype(np.uint32)
TABLES = [some(64, 2, low=-1, seed=level) for level in range(3)]
ON_CORNERS = np.array([[-1, -1, -1], [0, 0.5, 0.3], [1, 1, 1]], "f4")


def hashing(mix: Callable[..., Any] = jnp.bitwise_xor) -> Callable[[Array, int], Array]:
    def spatial_hash(corners: Array, entries: int) -> Array:
        x, y, z = jnp.moveaxis(corners * PRIMES, -1, 0)
        return mix(mix(x, y), z) % entries

    return spatial_hash


def mixed(corners: Array) -> Array:
    return jnp.bitwise_xor.reduce(corners * PRIMES, axis=-1)


def without_brackets(corners: Array, entries: int) -> Array:
    x, y, z = jnp.moveaxis(corners * PRIMES, -1, 0)
    return x ^ y ^ z % entries


def encoding(
    scale: float = 0.5,
    nearer: Any = CORNERS,
    join: Any = jnp.hstack,
    cells: Any = float,
    rest: Any = lambda place: 1 - place % 1,
) -> Any:
    def hash_encode(tables: Sequence[Array], resolutions: Sequence[float], points: Array) -> Array:
        def level(table: Array, resolution: float) -> Array:
            place = (points.T[:, None] + 1) * (scale * cells(resolution))  # (3, 1, n)
            corners = jnp.moveaxis(place.astype(jnp.uint32) + CORNERS, 0, -1)
            weights = jnp.where(nearer, place % 1, rest(place)).prod(axis=0)
            return (weights[..., None] * table[hashing()(corners, len(table))]).sum(axis=0)

        return join(list(map(level, tables, resolutions)))

    return hash_encode


EXERCISES = {
    "11.1": jax_exercise(
        hashing(),
        [(SOME_CORNERS, 1000), (SOME_CORNERS[0], 64)],
        mistakes={
            "Mix the three products with exclusive or, `^`, and not by adding.": hashing(jnp.add),
            "`%` binds more tightly than `^`. Put brackets round the mix.": without_brackets,
            "Those are past the table's end. Take the remainder, with `% entries`.": (
                lambda corners, _: mixed(corners)
            ),
            "A mask gives the remainder only for a power of two. Use `% entries`.": (
                lambda corners, entries: mixed(corners) & (entries - 1)
            ),
            "Keep the numbers unsigned until you have taken the remainder.": (
                lambda corners, entries: mixed(corners).astype(jnp.int32) % entries
            ),
        },
        rtol=0,
    ),
    "11.2": jax_exercise(
        encoding(),
        [(TABLES, [3, 7.5, 20], some(9, 3, low=-1)), (TABLES, [4, 8, 16], ON_CORNERS)],
        gradients={"the tables": 0, "the points": 2},
        mistakes={
            "The points span 2 units, from -1 to 1, and that is `resolution` cells.": encoding(1),
            "The weights are the wrong way round: corner 1 gets `share`.": encoding(
                nearer=1 - CORNERS
            ),
            "A resolution need not be a whole number. Use it as it is.": encoding(cells=int),
            "Here `resolution` counts cells, and not corners: don't take 1 off it.": encoding(
                cells=lambda resolution: resolution - 1
            ),
            "At a whole position, `ceil` and `floor` agree, and every weight is 0. Use 1 - s.": (
                encoding(rest=lambda place: jnp.ceil(place) - place)
            ),
            "That interleaves the levels. The first level's features all come first.": encoding(
                join=lambda levels: jnp.stack(levels, axis=-1).reshape(len(levels[0]), -1)
            ),
            "Put the levels' features side by side, and don't add them up.": encoding(join=sum),
        },
        atol=1e-4,
    ),
}
