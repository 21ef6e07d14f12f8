"""Colour that depends on the direction: real spherical harmonics, in the order of splat files."""

from math import pi, sqrt

import jax.numpy as jnp
from jaxtyping import Array, Float

from .projection import Matrix, Vector, dot

CONSTANT = sqrt(1 / (4 * pi))  # the harmonic of degree 0


def harmonics(direction: Vector) -> list[Float[Array, "n"]]:
    """Those of degrees 1, 2 and 3 at a unit vector: 3, 5 and 7 of them. `jit` drops the unused."""
    x, y, z = direction
    xx = x * x
    yy = y * y
    zz = z * z
    terms = [
        *[(3, -y), (3, z), (3, -x)],
        *[(15, x * y), (15, -y * z), (5 / 4, 3 * zz - 1), (15, -x * z), (15 / 4, xx - yy)],
        *[(35 / 8, y * (yy - 3 * xx)), (105, x * y * z), (21 / 8, y * (1 - 5 * zz))],
        *[(7 / 4, z * (5 * zz - 3)), (21 / 8, x * (1 - 5 * zz)), (105 / 4, z * (xx - yy))],
        (35 / 8, x * (3 * yy - xx)),
    ]
    return [CONSTANT * sqrt(square) * polynomial for square, polynomial in terms]


def shade(coefficients: Matrix, direction: Vector) -> list[Float[Array, "n"]]:
    """Red, green and blue, seen along `direction`. `coefficients` has a row for each harmonic."""
    basis = [CONSTANT, *harmonics(direction)][: len(coefficients)]
    return [
        jnp.maximum(0.5 + dot(channel, basis), 0) for channel in zip(*coefficients, strict=True)
    ]
