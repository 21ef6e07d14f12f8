"""From splats to a picture, in whichever way suits the device."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..windows import Window
from .blending import Picture, rasterize
from .harmonics import shade
from .projection import Splats, dot, project


def plain_or_kernel(plain: Callable, *arguments: Any) -> Any:
    """`plain`, or on a CPU the function of the same name in kernels/calls.py."""
    from .kernels import calls  # Numba takes half a second to import, and fields don't need it

    kernel = getattr(calls, plain.__name__)
    if jax.default_backend() == "cpu":  # there is no other device, so save tracing both
        return kernel(*arguments)
    return jax.lax.platform_dependent(*arguments, cpu=kernel, default=plain)


def channels_of(splats: Splats, axes: Float[Array, "3 3"]) -> list[Float[Array, "n"]]:
    """Red, green, blue and the distance. `axes` turn a direction into the harmonics' frame."""
    distance = jnp.sqrt(dot(splats.offsets, splats.offsets) + 1e-12)
    # A splat shouldn't move to get a better colour out of its harmonics.
    direction = jax.lax.stop_gradient([dot(row, splats.offsets) / distance for row in axes])
    coefficients = jnp.vstack([splats.colors, splats.harmonics]).reshape(-1, *splats.colors.shape)
    return [*shade(list(coefficients), direction), distance]


def draw(window: Window, splats: Splats, axes: Float[Array, "3 3"]) -> Picture:
    """A splat with a number that is NaN or infinite isn't drawn, and has no gradient."""
    is_finite = jnp.isfinite(jnp.vstack(splats)).all(axis=0)
    splats = jax.tree.map(lambda rows: jnp.where(is_finite, rows, 0), splats)
    return rasterize(project(window, splats), channels_of(splats, axes), window)
