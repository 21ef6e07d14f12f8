"""Colour that depends on the direction: real spherical harmonics, in the order of splat files."""

from math import pi, sqrt

import jax.numpy as jnp
from jaxtyping import Array, Float

from .projection import Matrix, Vector, dot

CONSTANT = sqrt(1 / (4 * pi))  # the harmonic of degree 0


def harmonics(direction: Vector) -> tuple[Float[Array, "n"], ...]:
    """Those of degrees 1, 2 and 3 at a unit vector: 3, 5 and 7 of them.

    This is only arithmetic, so JAX and Numba can both compile it.
    """
    x, y, z = direction
    xx = x * x
    yy = y * y
    zz = z * z
    return (
        -sqrt(3) * CONSTANT * y,
        sqrt(3) * CONSTANT * z,
        -sqrt(3) * CONSTANT * x,
        sqrt(15) * CONSTANT * x * y,
        -sqrt(15) * CONSTANT * y * z,
        sqrt(5 / 4) * CONSTANT * (3 * zz - 1),
        -sqrt(15) * CONSTANT * x * z,
        sqrt(15 / 4) * CONSTANT * (xx - yy),
        sqrt(35 / 8) * CONSTANT * y * (yy - 3 * xx),
        sqrt(105) * CONSTANT * x * y * z,
        sqrt(21 / 8) * CONSTANT * y * (1 - 5 * zz),
        sqrt(7 / 4) * CONSTANT * z * (5 * zz - 3),
        sqrt(21 / 8) * CONSTANT * x * (1 - 5 * zz),
        sqrt(105 / 4) * CONSTANT * z * (xx - yy),
        sqrt(35 / 8) * CONSTANT * x * (3 * yy - xx),
    )


def shade(coefficients: Matrix, direction: Vector) -> list[Float[Array, "n"]]:
    """Red, green and blue, seen along `direction`. `coefficients` has a row for each harmonic."""
    basis = [CONSTANT, *harmonics(direction)][: len(coefficients)]
    return [
        jnp.maximum(0.5 + dot(channel, basis), 0) for channel in zip(*coefficients, strict=True)
    ]
