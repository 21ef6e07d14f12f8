"""Sixteen vectors in space at once: their x, their y and their z."""

from typing import Any

import numpy as np
from jaxtyping import Float

from ...cpu.lanes import Lanes, inlined, load, repeat, store

Vector = tuple[Lanes, Lanes, Lanes]
Rows = Float[Any, "rows n"]


@inlined
def vector_at(rows: Rows, at: int) -> Vector:
    return load(rows, 0, at), load(rows, 1, at), load(rows, 2, at)


@inlined
def store_vector(rows: Rows, at: int, v: Vector) -> None:
    for axis in range(3):
        store(rows, axis, at, v[axis])


@inlined
def row_of(matrix: np.ndarray, row: int) -> Vector:
    return repeat(matrix[row, 0]), repeat(matrix[row, 1]), repeat(matrix[row, 2])


@inlined
def dot(a: Vector, b: Vector) -> Lanes:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def product(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inlined
def scaled(s: Lanes, a: Vector) -> Vector:
    return s * a[0], s * a[1], s * a[2]


@inlined
def plus(a: Vector, s: Lanes, b: Vector) -> Vector:
    """a + s b."""
    return a[0] + s * b[0], a[1] + s * b[1], a[2] + s * b[2]


@inlined
def rotated(w: Lanes, u: Vector, v: Vector) -> Vector:
    """By the quaternion (w, u), of any length. With -w, it is the other way."""
    once = cross(u, v)
    return plus(v, 2 / (w * w + dot(u, u) + 1e-20), plus(cross(u, once), w, once))
