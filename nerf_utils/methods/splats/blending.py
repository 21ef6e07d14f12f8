"""Blend each tile's splats from near to far: the compositing of `rendering.py`, in another order.

A pixel's colour is sum(T_i alpha_i c_i), where T_i is the product of (1 - alpha_j) in front of i.
That is equation 3 of 3DGS (Kerbl et al., 2023).
The loops here are as long as the lists are, and JAX can't differentiate such a loop. So the
backward pass is written out. It walks the lists again, and needs only the finished picture, so
memory never holds more than one group of splats for one batch of tiles.

This is for GPUs and TPUs. A CPU uses kernels/, which is tested against it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ..windows import Window
from .projection import FAINTEST, Footprints
from .tiles import Pairs, Tiling, find_pairs, from_tiles, into_tiles, list_round

GROUP = 16  # splats of each list that are blended at once
MOST_ALPHA = 0.99
DARK = 1e-4  # a splat that less light reaches isn't drawn there
SHAPE = 6  # a row of the table has x, y, p, q, r and the opacity, and then the channels

Table = Float[Array, "n+1 columns"]  # its last row is a blank splat
Rows = Float[Array, "tiles group columns"]
Tiled = Float[Array, "tiles values pixels"]
Grouped = Float[Array, "tiles group pixels"]
State = tuple[Tiled, ...]
Visit = Callable[[Any, State, Int[Array, "tiles group"]], tuple[Any, State]]

einsum = partial(jnp.einsum, precision="highest")  # an accelerator would round to 16 bits


class Picture(NamedTuple):
    """What the splats add up to, in front of nothing."""

    rgb: Float[Array, "3 rows columns"]
    distance: Float[Array, "rows columns"]  # blended as a fourth channel
    light: Float[Array, "rows columns"]  # that is left: 1 less the opacity


def alphas(rows: Rows, places: Tiled) -> Grouped:
    """Each splat's alpha at each pixel of its tile."""
    x, y, p, q, r, opacity = jnp.unstack(rows[..., :SHAPE, None], axis=-2)
    dx = places[:, :1] - x
    dy = places[:, 1:] - y
    alpha = opacity * jnp.exp(-0.5 * ((p * dx) ** 2 + (q * dx + r * dy) ** 2))
    return jnp.where(alpha >= FAINTEST, jnp.minimum(alpha, MOST_ALPHA), 0)


def reaching(alpha: Grouped, light: Tiled) -> Grouped:
    """T: the light that gets to each splat of a group."""
    passed = light * jnp.cumprod(1 - alpha, axis=1) / (1 - alpha)
    return jnp.where(passed > DARK, passed, 0)


def walk(tiling: Tiling, pairs: Pairs, visit: Visit, total: Any, state: State) -> tuple[Any, State]:
    """Call `visit` on each group of each list in turn. It updates its tiles' `state`, and `total`.

    A batch takes as long as its longest list, so tiles with lists of like length go together.
    Shorter lists are filled up with the blank splat.
    """
    blank = len(pairs.splat)

    def walk_round(index: Array, carry: tuple[Any, State]) -> tuple[Any, State]:
        lists = list_round(tiling, pairs, index)

        def walk_batch(carry: tuple[Any, State], tiles: Array) -> tuple[tuple[Any, State], None]:
            start = lists.start[tiles, None]
            length = lists.length[tiles, None]

            def walk_group(group: Array, carry: tuple[Any, State]) -> tuple[Any, State]:
                place = group * GROUP + jnp.arange(GROUP)
                return visit(*carry, jnp.where(place < length, lists.splat[start + place], blank))

            total, state = carry
            own = jax.tree.map(lambda whole: whole[tiles], state)
            total, own = jax.lax.fori_loop(0, -(-length.max() // GROUP), walk_group, (total, own))
            state = jax.tree.map(lambda whole, part: whole.at[tiles].set(part), state, own)
            return (total, state), None

        batches = jnp.argsort(lists.length).reshape(-1, tiling.batch)
        return jax.lax.scan(walk_batch, carry, batches)[0]

    return jax.lax.fori_loop(0, tiling.rounds(pairs), walk_round, (total, state))


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def blend(tiling: Tiling, table: Table, pairs: Pairs, places: Tiled) -> Tiled:
    """The channels at each pixel, and then the light that is left."""
    return forward(tiling, table, pairs, places)[0]


def forward(tiling: Tiling, table: Table, pairs: Pairs, places: Tiled) -> tuple[Tiled, Any]:
    def visit(_: None, state: State, splats: Array) -> tuple[None, State]:
        places, seen, light = state
        rows = table[splats]
        alpha = alphas(rows, places)
        weights = reaching(alpha, light) * alpha
        seen += einsum("tgp,tgc->tcp", weights, rows[..., SHAPE:])
        return None, (places, seen, light - weights.sum(axis=1, keepdims=True))

    light = jnp.ones_like(places[:, :1])
    nothing = jnp.repeat(0 * light, table.shape[1] - SHAPE, axis=1)
    _, (_, seen, light) = walk(tiling, pairs, visit, None, (places, nothing, light))
    picture = jnp.concatenate([seen, light], axis=1)
    return picture, (table, pairs, places, picture)


def backward(tiling: Tiling, kept: Any, wanted: Tiled) -> tuple[Table, None, None]:
    """More alpha shows more of a splat, and hides a share of all that is behind it:

        d colour / d alpha_i = T_i c_i - (the part of the colour from behind i) / (1 - alpha_i).

    `slope` is the loss's gradient for each channel, and `rest` is what is still behind, times that.
    """
    table, pairs, places, picture = kept

    def visit(total: Table, state: State, splats: Array) -> tuple[Table, State]:
        places, slope, light, rest = state
        rows = table[splats]
        alpha, through_alpha = jax.vjp(lambda rows: alphas(rows, places), rows)
        arriving = reaching(alpha, light)
        weights = arriving * alpha
        worth = einsum("tgc,tcp->tgp", rows[..., SHAPE:], slope)
        behind = rest - jnp.cumsum(weights * worth, axis=1)
        [found] = through_alpha(jnp.where(arriving > 0, arriving * worth - behind / (1 - alpha), 0))
        found = found.at[..., SHAPE:].set(einsum("tgp,tcp->tgc", weights, slope))
        light -= weights.sum(axis=1, keepdims=True)
        return total.at[splats].add(found), (places, slope, light, behind[:, -1:])

    whole = (picture * wanted).sum(axis=1, keepdims=True)
    state = places, wanted[:, :-1], jnp.ones_like(whole), whole
    return walk(tiling, pairs, visit, jnp.zeros_like(table), state)[0], None, None


blend.defvjp(forward, backward)


def rasterize(
    splats: Footprints,
    channels: list[Float[Array, "n"]],
    window: Window,
    tiling: Tiling | None = None,
) -> Picture:
    """Blend the splats' red, green, blue and distance, at a window's pixels.

    A splat with a number that is NaN or infinite isn't drawn.
    """
    tiling = tiling or Tiling.suiting(window.shape, len(splats.depth))
    is_finite = jnp.isfinite(jnp.stack(jax.tree.leaves((splats, channels)))).all(axis=0)
    splats, channels = jax.tree.map(lambda row: jnp.where(is_finite, row, 0), (splats, channels))

    table = jnp.stack([*splats.center, *splats.whitening, splats.opacity, *channels], axis=-1)
    table = jnp.pad(table, ((0, 1), (0, 0)))
    pairs = find_pairs(tiling, jax.lax.stop_gradient(splats), window)
    centers = jnp.array(jnp.meshgrid(window.along(0), window.along(1)), table.dtype) + 0.5
    seen = from_tiles(tiling, blend(tiling, table, pairs, into_tiles(tiling, centers)))
    return Picture(seen[:3], seen[3], seen[4])
