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
from ..windows import Window

Vector = Sequence[Any] | Array
Matrix = Sequence[Vector]  # of rows
# On a picture: centres, covariances and depths
Ellipses = tuple[Float[Array, "n 2"], Float[Array, "n 2 2"], Float[Array, "n"]]
DILATION = 0.3  # in pixels squared. Added to every variance, so that no splat falls between pixels
FAINTEST = 1 / 255  # a lower alpha counts as none
NEAR = 0.02  # a splat whose centre is less far ahead of the camera isn't drawn
MARGIN = 0.15  # around a picture, as a share of its size


class Splats(NamedTuple):
    """Gaussians in space, around a camera."""

    offsets: Float[Array, "3 n"]  # from the camera to their centres
    rotations: Float[Array, "4 n"]
    scales: Float[Array, "3 n"]
    opacities: Float[Array, "1 n"]
    colors: Float[Array, "3 n"]
    harmonics: Float[Array, "terms*3 n"]  # red, green and blue of each in turn


class Footprints(NamedTuple):
    """Ellipses, in pixels. At an offset (dx, dy) from its centre, a splat has an alpha of
    opacity * exp(-(u^2 + v^2) / 2), where u = p dx and v = q dx + r dy."""

    center: Sequence[Float[Array, "n"]]  # x and y
    whitening: Sequence[Float[Array, "n"]]  # p, q and r
    opacity: Float[Array, "n"]
    radius: Sequence[Float[Array, "n"]]  # how far it shows along x and y, or 0 if it is not drawn
    depth: Float[Array, "n"]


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


def camera_from_world(window: Window) -> Float[Array, "3 3"]:
    """Its rows point right, down and ahead, as on a picture."""
    return window.world_from_camera[:3, :3].T * jnp.array([[1], [-1], [-1]])


def slopes(window: Window, offset: Vector) -> tuple[Float[Array, "n"], Vector, Vector]:
    """The depth, and x and y over it: as they are, and held within the field of view."""
    x, y, depth = (dot(row, offset) for row in camera_from_world(window))
    slope = x / jnp.maximum(depth, NEAR), y / jnp.maximum(depth, NEAR)
    held = [jnp.clip(*values) for values in zip(slope, *field_of_view(window), strict=True)]
    return depth, slope, held


def lens_near(window: Window, offset: Vector) -> Matrix:
    """The 2 x 3 matrix that takes (x / depth, y / depth, 1) to a pixel, near each splat."""
    (focal_x, focal_y), (center_x, center_y) = window.focal, window.center
    pinhole = [[focal_x, 0, center_x], [0, focal_y, center_y]]
    if window.lens is None:
        return pinhole

    def sensor(x: Array, y: Array) -> Vector:
        return list(sensor_from_direction(window.lens, jnp.stack([x, -y, 0 * x - 1], -1)).T)

    *_, held = jax.lax.stop_gradient(slopes(window, offset))
    x, y = (part + 1e-7 for part in held)  # the radius has no derivative at 0
    seen, linear = jax.linearize(sensor, x, y)
    one, zero = jnp.ones_like(x), jnp.zeros_like(x)
    rows = zip(linear(one, zero), linear(zero, one), seen, strict=True)
    tangent = [[per_x, per_y, at - per_x * x - per_y * y] for per_x, per_y, at in rows]
    return times(pinhole, [*tangent, [0, 0, 1]])


def sigmas_shown(opacity: Float[Array, "n"]) -> Float[Array, "n"]:
    """How many standard deviations from its centre a splat becomes too faint to count."""
    return jnp.sqrt(2 * jnp.log(jnp.maximum(jax.lax.stop_gradient(opacity) / FAINTEST, 1)))


def projected(
    window: Window, offset: Vector, quaternion: Vector, scales: Vector
) -> tuple[Vector, Vector, Vector, Float[Array, "n"]]:
    """The centres in pixels, the two rows of J R S, and the depths."""
    depth, slope, held = slopes(window, offset)
    lens = lens_near(window, offset)
    center = [dot(row, [*slope, 1]) for row in lens]

    # J, by the chain rule: into the camera's frame, divide by the depth, and on through the lens.
    divided = times([[1, 0, -held[0]], [0, 1, -held[1]]], list(camera_from_world(window)))
    turned = times(times([row[:2] for row in lens], divided), rotation(quaternion))
    across, down = (
        [entry * scale / jnp.maximum(depth, NEAR) for entry, scale in zip(row, scales, strict=True)]
        for row in turned
    )
    return center, across, down, depth


def project(window: Window, splats: Splats) -> Footprints:
    center, across, down, depth = projected(window, splats.offsets, splats.rotations, splats.scales)
    covariance = dot(across, across), dot(across, down), dot(down, down)
    # For a needle, a c - b^2 would cancel to nonsense. It equals a cross product's squared length.
    cross = [across[i - 1] * down[i] - across[i] * down[i - 1] for i in range(3)]
    return dilated(center, covariance, dot(cross, cross), depth, splats.opacities[0])


def footprints_of(ellipses: Ellipses, opacity: Float[Array, "n"]) -> Footprints:
    centers, covariances, depth = ellipses
    a, b, c = covariances[:, 0, 0], covariances[:, 0, 1], covariances[:, 1, 1]
    return dilated(list(centers.T), (a, b, c), jnp.maximum(a * c - b * b, 0), depth, opacity)


def dilated(
    center: Vector, covariance: Vector, determinant: Array, depth: Array, opacity: Array
) -> Footprints:
    """From a, b and c of the covariance [[a, b], [b, c]], and its determinant."""
    a, b, c = covariance
    determinant += DILATION * (a + c + DILATION)
    a += DILATION
    c += DILATION
    r = jnp.sqrt(a / determinant)
    sigmas = jnp.where(depth > NEAR, sigmas_shown(opacity), 0)
    radius = [sigmas * jnp.sqrt(variance) for variance in (a, c)]
    return Footprints(list(center), [jax.lax.rsqrt(a), -b / a * r, r], opacity, radius, depth)
