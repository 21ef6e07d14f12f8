"""Blend each tile's splats from near to far: the compositing of `rendering.py`, in another order.

A pixel's colour is sum(T_i alpha_i c_i), where T_i is the product of (1 - alpha_j) in front of i.
That is equation 3 of 3DGS (Kerbl et al., 2023).
The loops here are as long as the lists are, and JAX can't differentiate such a loop. So the
backward pass is written out. It walks the lists again, and needs only the finished picture, so
memory never holds more than one group of splats for one batch of tiles.

Short sums are Python's, over slices. XLA fuses those, and on a CPU they are much the faster.
"""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..lookups import UNCHECKED, take
from ..windows import Window
from .projection import FAINTEST, Footprints, dot
from .tiles import Lists, Pairs, Tiling, find_pairs, from_tiles, into_tiles, list_round

GROUP = 4  # splats of each list that are blended at once
MOST_ALPHA = 0.99
DARK = 1e-4  # a splat that less light reaches gets no gradient: it would be only rounding error
SHAPE = 6  # a row of the table has x, y, p, q, r and the opacity, and then the channels

Table = Float[Array, "n+1 columns"]
Tiled = Float[Array, "values pixels tiles"]  # the tiles come last, to be worked on side by side
State = list[Array]  # of arrays like that, with or without the first axis
Grouped = Float[Array, "group pixels tiles"]
Visit = Callable[[Any, State, Any, Int[Array, "group tiles"]], tuple[Any, State]]


def read(table: Table, splats: Int[Array, "group tiles"]) -> Float[Array, "columns group 1 tiles"]:
    """One number at a time, so that they land in the order in which they will be used."""
    columns = jnp.arange(table.shape[1])[:, None, None, None]
    return take(table.ravel(), splats[:, None] * table.shape[1] + columns)


def alphas(rows: Array, places: Tiled) -> tuple[Grouped, list[Grouped]]:
    """Each splat's alpha at each pixel, and its logarithm's derivatives for the six numbers."""
    x, y, p, q, r, opacity = rows[:SHAPE]
    dx, dy = places[0] - x, places[1] - y
    u = p * dx
    v = q * dx + r * dy
    alpha = opacity * jnp.exp(-0.5 * (u * u + v * v))
    derivatives = [
        u * p + v * q,
        v * r,
        -u * dx,
        -v * dx,
        -v * dy,
        1 / jnp.maximum(opacity, FAINTEST),
    ]
    return jnp.where(alpha < FAINTEST, 0, jnp.minimum(alpha, MOST_ALPHA)), derivatives


def walk(
    visit: Visit, total: Any, state: State, fixed: Any, lists: Lists, blank: int, batch: int
) -> tuple[Any, State]:
    """Call `visit` on each group of each list in turn. It updates its tiles' `state`, and `total`.

    A batch takes as long as its longest list, so tiles with lists of like length go together.
    Shorter lists are filled up with the splat `blank`.
    """

    def walk_batch(index: Array, carry: tuple[Any, State]) -> tuple[Any, State]:
        tiles = lists.longest_first.reshape(-1, batch)[index]
        start = take(lists.start, tiles)
        length = take(lists.length, tiles)
        own, given = jax.tree.map(lambda whole: take(whole, (..., tiles)), (carry[1], fixed))

        def walk_group(group: Array, carry: tuple[Any, State]) -> tuple[Any, State]:
            place = group * GROUP + jnp.arange(GROUP)[:, None]
            splats = lists.splat.at[start + place].get(mode="clip")
            return visit(*carry, given, jnp.where(place < length, splats, blank))

        total, own = jax.lax.fori_loop(0, -(-length.max() // GROUP), walk_group, (carry[0], own))
        both = zip(carry[1], own, strict=True)
        return total, [whole.at[..., tiles].set(part, **UNCHECKED) for whole, part in both]

    return jax.lax.fori_loop(0, -(-(lists.length > 0).sum() // batch), walk_batch, (total, state))


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def blend(tiling: Tiling, table: Table, pairs: Pairs, places: Tiled) -> State:
    """The light that is left at each pixel, and then its channels."""
    return forward(tiling, table, pairs, places)[0]


def forward(tiling: Tiling, table: Table, pairs: Pairs, places: Tiled) -> tuple[State, Any]:
    def visit(total: None, state: State, places: Tiled, splats: Array) -> tuple[None, State]:
        rows = read(table, splats)
        light = state[0]
        seen = jnp.zeros(())
        alpha, _ = alphas(rows, places)
        for i in reversed(range(GROUP)):  # within a group, paint from far to near
            seen += alpha[i] * (rows[SHAPE:, i] - seen)
        return None, [light * prod(1 - alpha), state[1] + light * seen]

    def one_round(index: Array, carry: tuple[State, Lists]) -> tuple[State, Lists]:
        lists = list_round(tiling, pairs, index)
        return walk(visit, None, carry[0], places, lists, len(table) - 1, tiling.batch)[1], lists

    state = [jnp.ones(places.shape[1:]), jnp.zeros((table.shape[1] - SHAPE, *places.shape[1:]))]
    no_lists = jax.tree.map(jnp.zeros_like, jax.eval_shape(partial(list_round, tiling), pairs, 0))
    picture, last = jax.lax.fori_loop(0, tiling.rounds(pairs), one_round, (state, no_lists))
    return picture, (table, pairs, places, picture, last)


def backward(tiling: Tiling, kept: Any, wanted: State) -> tuple[Table, None, None]:
    """More alpha shows more of a splat, and hides a share of all that is behind it:

        d colour / d alpha_i = T_i c_i - (the part of the colour from behind i) / (1 - alpha_i).

    A pixel's state is the light that is left, and the part still behind, times the loss's slope.
    """
    table, pairs, places, picture, last = kept
    rounds = tiling.rounds(pairs)
    place = np.arange(GROUP)[:, None, None]

    def visit(total: Table, state: State, given: State, splats: Array) -> tuple[Table, State]:
        rows = read(table, splats)
        places, slope = given
        light, rest = state
        alpha, derivatives = alphas(rows, places)
        reaching = light * prod(jnp.where(place > i, 1 - alpha[i], 1) for i in range(GROUP - 1))
        weights = jnp.where(reaching > DARK, reaching * alpha, 0)
        shown = weights * dot(rows[SHAPE:], slope)
        behind = rest - jnp.tensordot(np.tri(GROUP, dtype="f"), shown, 1, precision="highest")
        counts = (weights > 0) & (alpha < MOST_ALPHA)
        of_log_alpha = jnp.where(counts, shown - behind * alpha / (1 - alpha), 0)
        parts = [of_log_alpha * s for s in derivatives] + [weights * s for s in slope]
        found = jnp.stack([sum(part[:, p] for p in range(len(light))) for part in parts], axis=-1)
        return total.at[splats].add(found, **UNCHECKED), [light * prod(1 - alpha), behind[-1]]

    def one_round(index: Array, carry: tuple[Table, State]) -> tuple[Table, State]:
        again = partial(list_round, tiling, pairs, index)
        lists = jax.lax.cond(index == rounds - 1, lambda: last, again)  # mostly there is only one
        return walk(visit, *carry, [places, wanted[1]], lists, len(table) - 1, tiling.batch)

    state = [jnp.ones_like(picture[0]), picture[0] * wanted[0] + dot(picture[1], wanted[1])]
    return jax.lax.fori_loop(0, rounds, one_round, (jnp.zeros_like(table), state))[0], None, None


blend.defvjp(forward, backward)


def rasterize(
    splats: Footprints, channels: list[Float[Array, "n"]], window: Window, tiling: Tiling
) -> Float[Array, "rows columns channels+1"]:
    """The splats' channels, blended at a window's pixels over zero, and then the opacity."""
    table = jnp.stack([*splats.center, *splats.whitening, splats.opacity, *channels], axis=-1)
    table = jnp.pad(table, ((0, 1), (0, 0)))  # the blank splat
    pairs = find_pairs(tiling, jax.lax.stop_gradient(splats), window)
    light, seen = blend(tiling, table, pairs, into_tiles(tiling, window.pixels() + 0.5))
    return from_tiles(tiling, jnp.concatenate([seen, 1 - light[None]]))
