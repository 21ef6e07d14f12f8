"""From Gaussians in space to their footprints on a picture (EWA splatting, Zwicker et al., 2001).

A Gaussian with rotation R and scales S has the covariance R S (R S)^T. Near its centre a camera is
almost a linear map J, so on the picture it is again a Gaussian, with covariance J R S (J R S)^T.
Those are equations 6 and 5 of 3DGS (Kerbl et al., 2023).

Vectors and matrices here are lists of arrays, with an entry for each splat. That vectorises well,
and leaves no matrix product for an accelerator to round.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ...core.lenses import direction_from_sensor, sensor_from_direction
from ..lookups import unfused
from ..windows import Window

Vector = Sequence[Any] | Array
Matrix = Sequence[Vector]  # of rows
DILATION = 0.3  # in pixels squared. Added to every variance, so that no splat falls between pixels
FAINTEST = 1 / 255  # a lower alpha counts as none
NEAR = 0.02  # a splat whose centre is less far ahead of the camera isn't drawn
MARGIN = 0.15  # around a picture, as a share of its size


class Footprints(NamedTuple):
    """Ellipses, in pixels. At an offset (dx, dy) from its centre, a splat has an alpha of
    opacity * exp(-(u^2 + v^2) / 2), where u = p dx and v = q dx + r dy."""

    center: Sequence[Float[Array, "n"]]  # x and y
    whitening: Sequence[Float[Array, "n"]]  # p, q and r
    opacity: Float[Array, "n"]
    radius: Sequence[Float[Array, "n"]]  # how far it shows along x and y; negative if not at all
    depth: Float[Array, "n"]


@jax.custom_vjp
def rows_of(array: Float[Array, "rows n"]) -> list[Float[Array, "n"]]:
    return list(jnp.unstack(array))


rows_of.defvjp(lambda array: (rows_of(array), None), lambda _, rows: (jnp.stack(unfused(rows)),))


def apart(array: Float[Array, "... n"]) -> Any:
    """As nested lists of rows. The gradient of indexing would be far slower than that of this."""
    if array.ndim > 2:
        return [list(jnp.unstack(part)) for part in jnp.unstack(array)]
    return rows_of(array) if array.ndim == 2 else array


def dot(a: Vector, b: Vector) -> Any:
    return sum(x * y for x, y in zip(a, b, strict=True))


def times(a: Matrix, b: Matrix) -> Matrix:
    return [[dot(row, column) for column in zip(*b, strict=True)] for row in a]


def rotation(quaternion: Vector) -> Matrix:
    """The quaternion has w first, and any length."""
    w, x, y, z = quaternion
    s = 2 / (dot(quaternion, quaternion) + 1e-20)
    return [
        [1 - s * (y * y + z * z), s * (x * y - w * z), s * (x * z + w * y)],
        [s * (x * y + w * z), 1 - s * (x * x + z * z), s * (y * z - w * x)],
        [s * (x * z - w * y), s * (y * z + w * x), 1 - s * (x * x + y * y)],
    ]


def field_of_view(window: Window) -> tuple[Float[Array, "2"], Float[Array, "2"]]:
    """The least and the greatest of x / depth and y / depth at which the linear map is trusted.

    Far outside the picture it would smear a splat over everything. A lens's polynomial is good
    only inside the picture, so that gets no margin.
    """
    edges = [-MARGIN, 1 + MARGIN] if window.lens is None else [0, 0.5, 1]
    places = jnp.array([(x, y) for x in edges for y in edges]) * window.size
    right, up, back = direction_from_sensor(window.lens, (places - window.center) / window.focal).T
    slopes = jnp.stack([right, -up]) / jnp.maximum(-back, 0.05)
    return slopes.min(axis=1), slopes.max(axis=1)


def through_lens(window: Window, slope: Vector, held: Vector) -> tuple[Vector, Matrix]:
    """Where `slope` lands on the sensor, and the Jacobian, by the lens as it is around `held`."""
    if window.lens is None:
        return slope, [[1, 0], [0, 1]]

    def sensor(x: Array, y: Array) -> Vector:
        return list(sensor_from_direction(window.lens, jnp.stack([x, -y, 0 * x - 1], -1)).T)

    x, y = (jax.lax.stop_gradient(part) + 1e-7 for part in held)  # the radius has no slope at 0
    seen, linear = jax.linearize(sensor, x, y)
    one, zero = jnp.ones_like(x), jnp.zeros_like(x)
    jacobian = list(zip(linear(one, zero), linear(zero, one), strict=True))
    rest = slope[0] - x, slope[1] - y
    return [at + dot(row, rest) for at, row in zip(seen, jacobian, strict=True)], jacobian


def project(
    window: Window, offset: Vector, quaternion: Vector, scales: Vector, opacity: Float[Array, "n"]
) -> Footprints:
    """`offset` goes from the camera to each splat's centre."""
    right, up, back = (list(axis) for axis in window.world_from_camera[:3, :3].T)
    camera_from_world = [right, [-part for part in up], [-part for part in back]]  # as on a picture
    x, y, depth = (dot(row, offset) for row in camera_from_world)
    nearness = 1 / jnp.maximum(depth, NEAR)
    slope = x * nearness, y * nearness
    held = [jnp.clip(*values) for values in zip(slope, *field_of_view(window), strict=True)]
    sensor, bent = through_lens(window, slope, held)

    # J, by the chain rule: into the camera's frame, divide by the depth, and on through the lens.
    divided = times([[1, 0, -held[0]], [0, 1, -held[1]]], camera_from_world)
    turned = times(times(bent, divided), rotation(quaternion))
    across, down = (
        [focal * nearness * entry * scale for entry, scale in zip(row, scales, strict=True)]
        for row, focal in zip(turned, window.focal, strict=True)
    )

    # The covariance is [[a, b], [b, c]]. For a needle, a c - b^2 would cancel to nonsense, but it
    # equals a cross product's squared length.
    a = dot(across, across) + DILATION
    b = dot(across, down)
    c = dot(down, down) + DILATION
    cross = [across[i - 1] * down[i] - across[i] * down[i - 1] for i in range(3)]
    r = jnp.sqrt(a / (dot(cross, cross) + DILATION * (a + c - DILATION)))
    center = [at * f + to for at, f, to in zip(sensor, window.focal, window.center, strict=True)]

    shows = (depth > NEAR) & (opacity > FAINTEST)
    sigmas = 2 * jnp.log(jnp.maximum(opacity / FAINTEST, 1))  # squared, to where it is faintest
    radius = [jnp.where(shows, jnp.sqrt(sigmas * variance), -1) for variance in (a, c)]
    return Footprints(center, [jax.lax.rsqrt(a), -b / a * r, r], opacity, radius, depth)
