"""Lenses: between a direction in the camera's frame and a position on its sensor.

A sensor position is (pixel - principal point) / focal length, with y pointing down as in an image.
Directions have x right, y up and z back, so the camera looks along -z.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

NEWTON_STEPS = 10


class Lens(NamedTuple):
    """Radial (k) and tangential (p) distortion, as OpenCV defines them. All zero is a pinhole.

    Each entry is a number, or an array with one value for each position that it is applied to.
    """

    k1: ArrayLike = 0.0
    k2: ArrayLike = 0.0
    k3: ArrayLike = 0.0
    k4: ArrayLike = 0.0
    p1: ArrayLike = 0.0
    p2: ArrayLike = 0.0
    fisheye: ArrayLike = False  # the radius grows with the angle to the axis, not its tangent
    # The rational model divides by a second polynomial. OpenCV calls its terms k4, k5 and k6.
    d1: ArrayLike = 0.0
    d2: ArrayLike = 0.0
    d3: ArrayLike = 0.0


def distort(lens: Lens, ideal: Float[Array, "*n 2"]) -> Float[Array, "*n 2"]:
    """Where the lens puts what a perfect one would put at `ideal`."""
    x, y = ideal[..., 0], ideal[..., 1]
    r2 = x * x + y * y
    radial = 1 + r2 * (lens.k1 + r2 * (lens.k2 + r2 * (lens.k3 + r2 * lens.k4)))
    radial /= 1 + r2 * (lens.d1 + r2 * (lens.d2 + r2 * lens.d3))
    shift_x = 2 * x * y * lens.p1 + (r2 + 2 * x * x) * lens.p2
    shift_y = 2 * x * y * lens.p2 + (r2 + 2 * y * y) * lens.p1
    return jnp.stack([x * radial + shift_x, y * radial + shift_y], axis=-1)


def undistort(lens: Lens, seen: Float[Array, "*n 2"]) -> Float[Array, "*n 2"]:
    """The inverse of `distort`. It has no closed form, so Newton's method finds it."""

    def newton_step(_: int, ideal: Array) -> Array:
        guess, slope = jax.linearize(lambda at: distort(lens, at), ideal)
        a, c = jnp.moveaxis(slope(jnp.zeros_like(ideal).at[..., 0].set(1)), -1, 0)
        b, d = jnp.moveaxis(slope(jnp.zeros_like(ideal).at[..., 1].set(1)), -1, 0)
        x, y = jnp.moveaxis(guess - seen, -1, 0)
        determinant = (a * d - b * c)[..., None]
        step = jnp.stack([d * x - b * y, a * y - c * x], axis=-1) / determinant
        # Far from its centre the polynomial folds over, and there is nothing to converge to.
        return jnp.where(determinant > 1e-3, ideal - step, ideal)

    return jax.lax.fori_loop(0, NEWTON_STEPS, newton_step, seen)


def direction_from_sensor(lens: Lens | None, seen: Float[Array, "*n 2"]) -> Float[Array, "*n 3"]:
    """The direction, not of unit length, that a sensor position looks in. None is a pinhole."""
    forward = jnp.ones_like(seen[..., 0])
    if lens is not None:
        seen = undistort(lens, seen)
        angle = jnp.linalg.norm(seen, axis=-1)
        forward = jnp.where(lens.fisheye, jnp.cos(angle) / jnp.sinc(angle / jnp.pi), forward)
    return jnp.stack([seen[..., 0], -seen[..., 1], -forward], axis=-1)


def sensor_from_direction(
    lens: Lens | None, direction: Float[Array, "*n 3"]
) -> Float[Array, "*n 2"]:
    """The inverse of `direction_from_sensor`. NaN for what is behind a lens that can't see it."""
    across = jnp.stack([direction[..., 0], -direction[..., 1]], axis=-1)
    forward = -direction[..., 2]
    scale = jnp.where(forward > 0, 1 / forward, jnp.nan)
    if lens is None:
        return across * scale[..., None]
    radius = jnp.maximum(jnp.linalg.norm(across, axis=-1), 1e-20)
    scale = jnp.where(lens.fisheye, jnp.arctan2(radius, forward) / radius, scale)
    return distort(lens, across * scale[..., None])
