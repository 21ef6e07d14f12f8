"""The lenses of core/lenses.py for sixteen points at once, and their linear maps around those."""

from typing import Any

from jaxtyping import Float

from ...cpu.lanes import Lanes, inlined, repeat, sqrt
from .vectors import Vector

STEP = 5e-3  # in a slope. Central differences are then right to about five digits

Terms = Float[Any, "terms"]  # those of a `Lens`, or none for a pinhole


@inlined
def angle_over_tangent(squared: Lanes) -> Lanes:
    """arctan(t) / t, from t^2. Halve the angle three times, and a short series will do."""
    ratio = repeat(1)
    for _ in range(3):
        shrink = 1 / (1 + sqrt(1 + squared))
        squared *= shrink * shrink
        ratio *= 2 * shrink
    return ratio * (1 - squared * (1 / 3 - squared * (1 / 5 - squared * (1 / 7))))


@inlined
def distort(lens: Terms, x: Lanes, y: Lanes) -> tuple[Lanes, Lanes]:
    k1, k2, k3, k4, p1, p2, fisheye, d1, d2, d3 = lens
    if fisheye:
        ratio = angle_over_tangent(x * x + y * y)
        x *= ratio
        y *= ratio
    r2 = x * x + y * y
    radial = 1 + r2 * (k1 + r2 * (k2 + r2 * (k3 + r2 * k4)))
    radial /= 1 + r2 * (d1 + r2 * (d2 + r2 * d3))
    shift_x = 2 * x * y * p1 + (r2 + 2 * x * x) * p2
    shift_y = 2 * x * y * p2 + (r2 + 2 * y * y) * p1
    return x * radial + shift_x, y * radial + shift_y


@inlined
def tangent(lens: Terms, x: Lanes, y: Lanes) -> tuple[Vector, Vector]:
    """The 2 x 3 matrix that takes slopes near these, and a 1, to the sensor."""
    zero = repeat(0)
    if not len(lens):
        return (zero + 1, zero, zero), (zero, zero + 1, zero)
    seen = distort(lens, x, y)
    right, left = distort(lens, x + STEP, y), distort(lens, x - STEP, y)
    below, above = distort(lens, x, y + STEP), distort(lens, x, y - STEP)
    xx = (right[0] - left[0]) * (0.5 / STEP)
    xy = (below[0] - above[0]) * (0.5 / STEP)
    yx = (right[1] - left[1]) * (0.5 / STEP)
    yy = (below[1] - above[1]) * (0.5 / STEP)
    return (xx, xy, seen[0] - xx * x - xy * y), (yx, yy, seen[1] - yx * x - yy * y)
