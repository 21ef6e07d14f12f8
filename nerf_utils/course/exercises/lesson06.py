"""Lesson 6: fast fields."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array

from ..checking import Exercise, Wrong
from ..trials import called, compiled, differentiated, jax_exercise, some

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


def try_slots(slots: Callable[[Array, int], Array]) -> list[Array]:
    try:
        return jax.jit(lambda wanted: [slots(wanted, 3), slots(~wanted, 4)])(WANTED)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise Wrong(NOT_FIXED) from error


def numbering(first: int = 0, extra: int = 0) -> Callable[[Array, int], Array]:
    def slots(wanted: Array, budget: int) -> Array:
        slot = jnp.cumsum(wanted) - 1 + first
        return jnp.where(wanted & (slot < budget + extra), slot, -1)

    return slots


# Exercises 6.4 and 6.5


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


# Exercise 6.6

NOT_BUDGET = "`field` should be called once, with an array of shape (budget, 3)."


def with_field(answer: Callable[..., Any]) -> Callable[..., Any]:
    def ask(points: Array, wanted: Array, budget: int, gain: Array) -> Any:
        calls = []

        def field(points: Array) -> tuple[Array, Array]:
            calls.append(points.shape)
            return gain * (1 + points.sum(axis=-1)), gain * jnp.cos(points)

        results = answer(field, points, wanted, budget)
        if calls != [(budget, 3)]:
            raise Wrong(NOT_BUDGET)
        return results

    return ask


def asking(spare: int | None = None, late: Callable[..., Array] | None = None) -> Any:
    def ask_some(field: Any, points: Array, wanted: Array, budget: int) -> Any:
        count = len(points)
        [index] = jnp.nonzero(wanted, size=budget, fill_value=count if spare is None else spare)
        found = field(points[index])
        density, rgb = (jnp.zeros((count, *a.shape[1:])).at[index].set(a) for a in found)
        asked = jnp.zeros(count, bool).at[index].set(True)
        return density, rgb, late(asked) if late else wanted & ~asked

    return ask_some


ASKED = [(some(10, 3), WANTED, budget, np.array(1.7, np.float32)) for budget in (3, 8)]
RESULTS = "the density", "the colour", "the points that were left out"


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
    "6.4": jax_exercise(
        blended,
        [(some(3, 4, 5, 2), some(7, 3) * np.array([2, 3, 4], "f4"))],
        gradients={"the grid": 0, "the positions": 1},
        mistakes={
            "The weights are swapped: the nearer corner should count for more.": partial(
                blended, bend=lambda share: 1 - share
            ),
            "That is the corner below, with no blending.": partial(blended, bend=jnp.zeros_like),
            "That is the plain mean of the eight corners. Each needs its weight.": partial(
                blended, bend=lambda share: 0 * share + 0.5
            ),
        },
    ),
    "6.5": jax_exercise(
        factorising(),
        [(some(3, 5, 2), some(3, 5, 5, 2), some(7, 3, high=4))],
        gradients={"the lines": 0, "the planes": 1},
        mistakes={
            "Each plane is read with its axes swapped. They are (y, z), (z, x) and (x, y).": (
                factorising(second=2)
            ),
            "The middle plane is read at (x, z). It should be (z, x).": (
                lambda lines, planes, cells: factorising()(
                    lines, planes.at[1].set(planes[1].swapaxes(0, 1)), cells
                )
            ),
            "Each line should multiply its plane, and not be added to it.": factorising(
                join=jnp.add
            ),
        },
    ),
    "6.6": Exercise(
        observe=lambda answer: called(ASKED, RESULTS)(with_field(answer)),
        then=[
            lambda answer: compiled(ASKED[0])(with_field(answer)),
            lambda answer: differentiated(ASKED[1], {"the field": 3})(with_field(answer)),
        ],
        right=asking(),
        mistakes={
            NOT_BUDGET: lambda field, points, wanted, budget: (*field(points), wanted),
            "The spare slots write their answers into entry 0. Point them past the end.": asking(0),
            "A point that wasn't wanted doesn't count as left out.": asking(late=jnp.logical_not),
            "The spare slots write into the last entry. In JAX too, -1 isn't past the end.": asking(
                -1
            ),
        },
    ),
}
