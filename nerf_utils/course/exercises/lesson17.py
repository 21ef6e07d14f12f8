"""Lesson 17: gradients by hand."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .check_helpers import jax_exercise, some
from .checking import Exercise, Parts, Wrong

RAYS = 5
GROWS = "The gradient is right, but its memory grows with the samples. Keep nothing from a step."
NO_STOP = "The colours are right, but it reads samples behind a solid one. Where is the `break`?"
NOT_FOR_NUMBA = "The colours are right, but Numba can't compile it. Use loops and `np`, not `jnp`."


def backward_pass(
    own_light: int = 1, own_share: int = 1, behind: int = 1, length: int = 1
) -> Callable[..., Any]:
    """Each argument is 1, or 0 to leave that part out."""

    def composite_vjp(density: Array, rgb: Array, delta: Array, background: Array, g: Array) -> Any:
        tau = (density * delta)[..., None]
        after = jnp.exp(-jnp.cumsum(tau, axis=1))
        before = after * jnp.exp(tau)
        shares = (before - after) * rgb
        later = jnp.cumsum(shares[:, ::-1], axis=1)[:, ::-1] - own_share * shares
        later += behind * after[:, -1:] * background[:, None]
        swap = (after if own_light else before) * rgb - later
        return delta**length * jnp.sum(g[:, None] * swap, axis=-1), (before - after) * g[:, None]

    return composite_vjp


def replay(
    own_light: int = 1, own_share: int = 1, colors: int = 1, so_far: int = 1
) -> Callable[..., Any]:
    def replaying(sample: Callable[..., Any], count: int) -> Any:
        def walk(params: Any, rays: Any, color: Array, g: Array) -> Any:
            def step(carry: Any, i: Array) -> Any:
                light, left, total = carry
                (tau, rgb), pull_back = jax.vjp(lambda p: sample(p, rays, i), params)
                after = light * jnp.exp(-tau)[:, None]
                share = (light - after) * rgb
                swap = (after if own_light else light) * rgb - left + own_share * share
                [part] = pull_back((jnp.sum(g * swap, axis=-1), colors * (light - after) * g))
                total = jax.tree.map(lambda old, new: so_far * old + new, total, part)
                return (after, left - share, total), None

            start = jnp.ones((len(g), 1)), color, jax.tree.map(jnp.zeros_like, params)
            return jax.lax.scan(step, start, jnp.arange(count))[0]

        def forward(params: Any, rays: Any) -> Any:
            zeros = jnp.zeros_like(rays["background"])
            light, less_color, _ = walk(params, rays, zeros, zeros)
            color = light * rays["background"] - less_color
            return color, (params, rays, color)

        def backward(saved: Any, g: Array) -> Any:
            params, rays, color = saved
            return walk(params, rays, color, g)[2], None

        march = jax.custom_vjp(lambda params, rays: forward(params, rays)[0])
        march.defvjp(forward, backward)
        return march

    return replaying


def gradient_of(replaying: Callable[..., Any], count: int) -> Any:
    """Compiled, with its arguments, for a small field whose every sample differs."""

    def sample(params: Any, rays: Any, i: Array) -> tuple[Array, Array]:
        phase = rays["place"] + i
        return jnp.sin(params["a"] * phase) ** 2, jnp.cos(phase[:, None] * params["b"]) ** 2

    def loss(params: Any, rays: Any) -> Array:
        return jnp.sum(some(RAYS, 3, seed=1) * replaying(sample, count)(params, rays))

    given = {"a": np.float32(0.7), "b": some(3)}, {"place": some(RAYS), "background": some(RAYS, 3)}
    return jax.jit(jax.value_and_grad(loss)).lower(*given).compile(), given


def replayed(replaying: Callable[..., Any]) -> Parts:
    program, given = gradient_of(replaying, 4)
    return Parts(zip(("the colour", "the gradient"), program(*given), strict=True))


def stays_flat(replaying: Callable[..., Any]) -> bool:
    count = 10_000
    memory = gradient_of(replaying, count)[0].memory_analysis()
    if memory and memory.temp_size_in_bytes >= 4 * RAYS * count:
        raise Wrong(GROWS)
    return True


def loop(clears: bool = True, own_light: int = 0) -> Callable[..., None]:
    def composite_loop(color: np.ndarray, tau: np.ndarray, rgb: np.ndarray) -> None:
        if clears:
            color[:] = 0
        for ray, i in np.ndindex(tau.shape):
            light = np.exp(-tau[ray, : i + own_light].sum())
            if light >= 1e-4:
                color[ray] += light * (1 - np.exp(-tau[ray, i])) * rgb[ray, i]

    return composite_loop


def filled(composite_loop: Callable[..., None], solid: bool = False) -> np.ndarray:
    color, tau, rgb = some(RAYS, 3), some(RAYS, 6), some(RAYS, 6, 3)
    if solid:
        tau[1:3, 2] = 20
        rgb[1:3, 4:] = np.nan
    composite_loop(color, tau, rgb)
    if np.array_equal(color, some(RAYS, 3)):
        raise Wrong("`color` hasn't changed. Write into it, as in `color[ray, channel] = ...`.")
    if solid and np.isnan(color).any():
        raise Wrong(NO_STOP)
    if solid and not np.allclose(color, filled_by_us(tau, rgb), atol=2e-4):
        raise Wrong("A solid sample's colour is missing. Add it first, and then test the light.")
    return color


def filled_by_us(tau: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    color = np.empty((len(tau), 3))
    loop()(color, tau, rgb)
    return color


def compiles(composite_loop: Callable[..., None]) -> bool:
    import numba  # which is slow to import

    try:
        if composite_loop is not EXERCISES["17.3"].right:
            filled(numba.njit(composite_loop))
    except numba.core.errors.NumbaError as error:
        raise Wrong(NOT_FOR_NUMBA) from error
    return True


WRONG_LIGHT = "The sample's colour is multiplied by the light that gets past it, T_(i+1)."
WRONG_SHARE = "S_i is what comes from behind the sample, so take the sample's own share off too."
EXERCISES = {
    "17.1": jax_exercise(
        backward_pass(),
        [(some(4, 6, high=3), some(4, 6, 3), some(4, 6, seed=1), some(4, 3), some(4, 3, low=-1))],
        parts=("the density's gradient", "the colour's gradient"),
        mistakes={
            WRONG_LIGHT: backward_pass(own_light=0),
            WRONG_SHARE: backward_pass(own_share=0),
            "The background is behind every sample, so it is part of S_i.": backward_pass(behind=0),
            "That is the gradient for tau. Multiply it by delta.": backward_pass(length=0),
        },
    ),
    "17.2": Exercise(
        replay(),
        observe=replayed,
        then=[stays_flat],
        mistakes={
            WRONG_LIGHT: replay(own_light=0),
            WRONG_SHARE: replay(own_share=0),
            "The colour has a gradient too: its weight times g.": replay(colors=0),
            "Add each sample's gradient to the total.": replay(so_far=0),
        },
        rtol=1e-3,
        atol=1e-5,
    ),
    "17.3": Exercise(
        loop(),
        observe=filled,
        then=[lambda answer: filled(answer, solid=True), compiles],
        mistakes={
            "`color` holds rubbish at first. Set it to zero before you add to it.": loop(False),
            "A sample doesn't hide itself. Dim the light after you have used it.": loop(
                own_light=1
            ),
        },
        atol=2e-4,
    ),
}
