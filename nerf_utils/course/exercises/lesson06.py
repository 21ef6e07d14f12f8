"""Lesson 6: fast fields."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array

from .check_helpers import compiled, differentiated, jax_exercise, some
from .checking import Exercise, Wrong

# Exercise 6.1

TABLE = np.array([[0.0, 5.0], [1.0, 3.0], [4.0, 2.0], [9.0, 7.0]], np.float32)
POSITIONS = np.array([0.0, 0.25, 1.9, 2.6, 1.0], np.float32)


def blending(share_above: Callable[[Array], Array]) -> Callable[[Array, Array], Array]:
    def look_up(table: Array, x: Array) -> Array:
        below, share = x.astype(int), share_above(x)[:, None]
        return table[below] + share * (table[below + 1] - table[below])

    return look_up


def from_the_nearest(table: Array, x: Array) -> Array:
    row = jnp.round(x).astype(int)
    return table[row] + (x - row)[:, None] * (table[row + 1] - table[row])


# Exercises 6.2 and 6.4


def blended(table: Array, cells: Array, bend: Callable[[Array], Array] = lambda s: s) -> Array:
    """A table of any number of axes, with channels last. `bend` spoils the fractions."""
    places = list(jnp.floor(cells.T) + bend(cells.T % 1))
    read = jax.vmap(lambda channel: map_coordinates(channel, places, order=1), -1, -1)
    return read(table)


def factorising(second: int = 1, join: Callable[[Array, Array], Array] = jnp.multiply) -> Any:
    def factorised(lines: Array, planes: Array, cells: Array) -> Array:
        turned = [cells[:, [a, (a + second) % 3, (a - second) % 3]] for a in range(3)]
        parts = zip(lines, planes, turned, strict=True)
        return jnp.hstack(
            [join(blended(a, at[:, :1]), blended(b, at[:, 1:])) for a, b, at in parts]
        )

    return factorised


CELLS = some(7, 3) * np.array([2, 3, 4], "f4")
WHOLE = np.array([[0, 0, 0], [1, 2, 3], [0.5, 1, 2.25], [1.25, 0.5, 0]], "f4")
LINES, PLANES = list(some(3, 5, 2)), list(some(3, 5, 5, 2))
AT_A_CORNER = (
    "It fails at a whole position, where `floor` and `ceil` are the same. "
    "The weights are `1 - s` and `s`, for the fraction `s`."
)


def by_ceiling(read: Callable[..., Array], gives: float = 0) -> Callable[..., Array]:
    """The weights ceil(x) - x and x - floor(x), which are both 0 at a whole position."""
    return lambda *given: jnp.where((given[-1] % 1 > 0).all(-1, keepdims=True), read(*given), gives)


def interleaving(lines: Array, planes: Array, cells: Array) -> Array:
    products = factorising()(lines, planes, cells).reshape(len(cells), 3, -1)
    return products.swapaxes(1, 2).reshape(len(cells), -1)


def planes_by_ceiling(lines: Array, planes: Array, cells: Array) -> Array:
    is_between = cells % 1 > 0
    is_read = jnp.roll(is_between, 1, axis=1) & jnp.roll(is_between, 2, axis=1)
    return factorising()(lines, planes, cells) * jnp.repeat(is_read, lines[0].shape[-1], axis=1)


# Exercise 6.5. The last ray reaches an optical depth of just 7, at a bin that isn't empty.

MAP = np.array([[0, 90, 0, 3, 200, 70, 40, 0, 5], [4, 0, 1e-6, 8, 0, 9, 2, 7, 2]], "f4")
MAP = np.vstack([MAP, some(4, 9, high=14), [8, 8, 8, 4, 1, 0, 1, 1, 1]]).astype("f4")
BINS = np.repeat(np.array([[0.1], [0.3], [0.2], [0.15], [0.25], [0.3], [0.25]], "f4"), 9, axis=1)


def wanting(
    limit: float = 2.5, own: int = 0, empty: float = 0, below: Any = jnp.less
) -> Callable[..., Array]:
    def wanted_bins(density: Array, delta: Array) -> Array:
        depths = (density * delta).clip(max=limit)
        return (density > empty) & below(depths @ np.tri(depths.shape[1], k=own - 1).T, 7)

    return wanted_bins


def try_type(wanted_bins: Callable[..., Array]) -> bool:
    if wanted_bins(jnp.asarray(MAP), jnp.asarray(BINS)).dtype != bool:
        raise Wrong("Those are the right bins, but as numbers. Return booleans.")
    return True


# Exercise 6.6

WANTED = np.array([0, 1, 1, 0, 0, 1, 0, 1, 1, 0], bool)
PLACES = np.array([0, 0.4, 1, 1.7, 2.25, 3, 3.5, 4.9], "f4")


def spreading(side: Any = "right", within: int = 1) -> Callable[..., Array]:
    def spread_over(wanted: Array, places: Array) -> Array:
        return jnp.searchsorted(jnp.cumsum(wanted), places // 1, side) + within * (places % 1)

    return spread_over


def listed(wanted: Array, size: int) -> Array:
    return jnp.flatnonzero(wanted, size=size)


def try_no_bins(spread_over: Callable[..., Array]) -> bool:
    if not jnp.isfinite(spread_over(jnp.zeros(10, bool), jnp.zeros(8))).all():
        raise Wrong("For a ray with no wanted bins, the result must still be finite.")
    return True


EXERCISES = {
    "6.1": Exercise(
        observe=lambda look_up: look_up(jnp.asarray(TABLE), jnp.asarray(POSITIONS)),
        then=[compiled([TABLE, POSITIONS]), differentiated([TABLE, POSITIONS], {"the table": 0})],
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
            "That starts from the nearest row, which may be the one above. Round down.": (
                from_the_nearest
            ),
            AT_A_CORNER: lambda table, x: blended(table, x[:, None]) * (x[:, None] % 1 > 0),
        },
    ),
    "6.2": jax_exercise(
        blended,
        [(some(3, 4, 5, 2), cells) for cells in (CELLS, WHOLE)],
        gradients={"the grid": 0, "the positions": 1},
        mistakes={
            "The weights are swapped: the nearer corner should count for more.": partial(
                blended, bend=lambda share: 1 - share
            ),
            AT_A_CORNER: by_ceiling(blended),
            "At a whole position `ceil - floor` is 0. A voxel's side is 1, so don't divide.": (
                by_ceiling(blended, gives=np.nan)
            ),
            "That is the corner below, with no blending.": partial(blended, bend=jnp.zeros_like),
            "That is the plain mean of the eight corners. Each needs its weight.": partial(
                blended, bend=lambda share: 0 * share + 0.5
            ),
        },
    ),
    "6.3": Exercise(
        observe=lambda entries: (entries(5, 2), entries(11, 7)),
        right=lambda n, channels: 3 * n * (n + 1) * channels,
        mistakes={
            "That is the planes alone. Add the lines.": lambda n, channels: 3 * n * n * channels,
            "Each entry has `channels` numbers.": lambda n, channels: 3 * n * (n + 1),
            "That is one plane and one line. There are three of each.": (
                lambda n, channels: n * (n + 1) * channels
            ),
            "Their values are multiplied, but they are stored apart: add their sizes.": (
                lambda n, channels: 3 * n**3 * channels
            ),
        },
    ),
    "6.4": jax_exercise(
        factorising(),
        [(LINES, PLANES, cells) for cells in (CELLS, WHOLE)],
        gradients={"the lines": 0, "the planes": 1},
        mistakes={
            "Each plane is read with its axes swapped. They are (y, z), (z, x) and (x, y).": (
                factorising(second=2)
            ),
            "The middle plane is read at (x, z). It should be (z, x).": (
                lambda lines, planes, cells: factorising()(
                    lines, [planes[0], planes[1].swapaxes(0, 1), planes[2]], cells
                )
            ),
            AT_A_CORNER: by_ceiling(factorising()),
            f"The lines are right, but not the planes. {AT_A_CORNER}": planes_by_ceiling,
            "The three products' channels are interleaved. Join them end to end.": interleaving,
            "Each line should multiply its plane, and not be added to it.": factorising(
                join=jnp.add
            ),
        },
    ),
    "6.5": jax_exercise(
        wanting(),
        [(MAP, BINS), (MAP, BINS * some(7, 9, low=0.3, high=4))],
        then=[try_type],
        mistakes={
            "A bin doesn't hide itself. Sum only those in front of it.": wanting(own=1),
            "One solid bin hides all the rest. Count each as 2.5 at most.": wanting(limit=np.inf),
            "Empty bins are not wanted either.": wanting(empty=-1),
            "Hidden bins are not wanted either.": wanting(limit=0),
            "A bin with any density is not empty, however thin it is.": wanting(empty=1e-5),
            "An optical depth of exactly 7 hides a bin too.": wanting(below=jnp.less_equal),
            "Limit the optical depth, `density * delta`, and not the density.": (
                lambda density, delta: wanting()(density.clip(max=2.5), delta)
            ),
        },
    ),
    "6.6": jax_exercise(
        spreading(),
        [(WANTED, PLACES), (~WANTED, PLACES), (WANTED, PLACES[1::3])],
        then=[try_no_bins],
        mistakes={
            "Those are the bins' starts. Add how far into its bin each place is.": spreading(
                within=0
            ),
            "Each place is one wanted bin too early.": spreading("left"),
            "That only shifts the places. The wanted bins needn't be neighbours.": (
                lambda wanted, places: wanted.argmax() + places
            ),
            "There may be more wanted bins than places. Make room in the list for every bin.": (
                lambda wanted, places: listed(wanted, len(places))[places.astype(int)] + places % 1
            ),
            "Interpolating puts samples in the gaps between wanted bins. Add the fraction.": (
                lambda wanted, places: jnp.interp(places, jnp.arange(10), listed(wanted, 10))
            ),
        },
    ),
}
