"""Where splats put a surface: just in front of the median depth along each ray.

A picture's depth is a mean, which a faint splat far behind the surface pulls away from it. So 2DGS
(Huang et al., 2024) takes the median. But a surface is a layer of translucent splats, and half of
the light gets well into it. Its front is where the light first dims, if that is near the median.
"""

import math
from collections.abc import Callable

import jax
import numba
import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit

from ...core.cameras import Camera
from ...scenes.geometry.poses import Points
from ...scenes.geometry.spaces import Space
from ..base import Variables
from ..windows import Window, window_of
from .projection import FAINTEST, Ellipses, Footprints, Splats, footprints_of, project
from .table import rotations_of, shown

Project = Callable[..., Ellipses]  # as `SplatMethod.project`
FRONT = 0.9  # the share of the light that is left at the front of a surface
THICKEST = 0.03  # such a layer, as a share of its distance. What is further in front is haze


@numba.njit
def between(start: float, end: float, size: int) -> tuple[int, int]:
    return int(min(max(start, 0), size)), int(min(max(end, 0), size))


@numba.njit(cache=True, nogil=True)
def stopping_splats(
    footprints: Float[np.ndarray, "n 8"], height: int, width: int
) -> Int[np.ndarray, "2 height width"]:
    """For each pixel, the splats at the front and at the median, or -1 where there is none.

    The footprints are finite, and in order from near to far.
    """
    light = np.ones((height, width))
    found = np.full((2, height, width), -1)
    front, median = found
    for index, (x, y, p, q, r, opacity, across, down) in enumerate(footprints):
        top, bottom = between(y - down, y + down + 1, height)
        left, right = between(x - across, x + across + 1, width)
        for row in range(top, bottom):
            for column in range(left, right):
                if median[row, column] >= 0:
                    continue
                u = p * (column + 0.5 - x)
                v = q * (column + 0.5 - x) + r * (row + 0.5 - y)
                alpha = opacity * math.exp(-(u * u + v * v) / 2)
                light[row, column] *= 1 - alpha * (alpha >= FAINTEST)
                if light[row, column] < FRONT and front[row, column] < 0:
                    front[row, column] = index
                if light[row, column] < 0.5:
                    median[row, column] = index
    return found


def footprints_from(
    space: Space, variables: Variables, camera: Camera, own_project: Project | None
) -> Footprints:
    params = variables["params"]
    centers = params["centers"] * variables["position_scale"]
    splats = Splats(
        offsets=centers - camera.position[:, None],
        rotations=params["rotations"],
        scales=np.exp(params["scales"]),
        opacities=expit(params["opacities"][None]) * shown(space, variables),
        colors=params["colors"],
        harmonics=params["colors"][:0],
    )
    window: Window = window_of(camera, (0, 0), (1, 1))
    if own_project is None:
        return jax.device_get(jax.jit(project)(window, splats))
    ellipses = own_project(*jax.device_put((window, centers, splats.scales, splats.rotations)))
    return jax.device_get(footprints_of(ellipses, splats.opacities[0]))


def surface_depth(
    space: Space, variables: Variables, camera: Camera, own_project: Project | None
) -> Float[np.ndarray, "height width"]:
    """In the unit frame. It is infinite where a ray is more clear than not."""
    variables = jax.device_get(variables)
    footprints = footprints_from(space, variables, camera, own_project)
    center, whitening, opacity, radius, depth = footprints
    rows = np.column_stack([*center, *whitening, opacity, *radius])
    drawn = np.flatnonzero((np.asarray(radius[0]) > 0) & np.isfinite(rows).all(axis=1))
    drawn = drawn[np.argsort(depth[drawn])]
    found = stopping_splats(rows[drawn], camera.height, camera.width)
    hit = found[1] >= 0
    distance = np.full(hit.shape, np.inf)
    if hit.any():
        directions = np.array(camera.rays().directions, float)[hit]
        front, median = (densest_at(variables, drawn[at[hit]], camera, directions) for at in found)
        distance[hit] = np.where(front > (1 - THICKEST) * median, front, median)
    return distance


def densest_at(
    variables: Variables, chosen: Int[np.ndarray, "n"], camera: Camera, directions: Points
) -> Float[np.ndarray, "n"]:
    """The distance along each ray at which its splat, which may lie at a slant, is densest.

    In the frame where the splat is a unit ball, that is the point nearest to its centre.
    """
    params = {name: array[..., chosen].T for name, array in variables["params"].items()}
    to_splat = rotations_of(params["rotations"]).inv()
    scales = np.exp(params["scales"].astype(float))
    offsets = params["centers"] * variables["position_scale"][chosen, None] - camera.position
    offset = to_splat.apply(offsets) / scales
    direction = to_splat.apply(directions) / scales
    densest = np.sum(offset * direction, axis=-1) / np.sum(direction**2, axis=-1)
    # Seen edge on, a thin splat shows only by its dilation, and that point can be far from it.
    to_center = np.linalg.norm(offsets, axis=-1)
    reach = np.minimum(2 * scales.max(axis=-1), to_center / 2)
    return np.clip(densest, to_center - reach, to_center + reach)
