"""Where splats put a surface: the median depth along each ray, as in 2DGS (Huang et al., 2024).

A picture's depth is a mean, which a faint splat far behind the surface pulls away from it.
"""

import math

import jax
import numba
import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit

from ...core.cameras import Camera
from ...scenes.geometry.spaces import Space
from ..base import Variables
from ..windows import Window, window_of
from .projection import FAINTEST, Footprints, Splats, project
from .table import rotations_of, shown


@numba.njit
def between(start: float, end: float, size: int) -> tuple[int, int]:
    return int(min(max(start, 0), size)), int(min(max(end, 0), size))


@numba.njit(cache=True, nogil=True)
def median_splats(
    footprints: Float[np.ndarray, "n 8"], height: int, width: int
) -> Int[np.ndarray, "height width"]:
    """For each pixel, the splat behind which under half of its light is left, or -1 if none is.

    The footprints are finite, and in order from near to far.
    """
    light = np.ones((height, width))
    found = np.full((height, width), -1)
    for index, (x, y, p, q, r, opacity, across, down) in enumerate(footprints):
        top, bottom = between(y - down, y + down + 1, height)
        left, right = between(x - across, x + across + 1, width)
        for row in range(top, bottom):
            for column in range(left, right):
                if found[row, column] >= 0:
                    continue
                u = p * (column + 0.5 - x)
                v = q * (column + 0.5 - x) + r * (row + 0.5 - y)
                alpha = opacity * math.exp(-(u * u + v * v) / 2)
                light[row, column] *= 1 - alpha * (alpha >= FAINTEST)
                if light[row, column] < 0.5:
                    found[row, column] = index
    return found


def footprints_from(space: Space, variables: Variables, camera: Camera) -> Footprints:
    params = variables["params"]
    splats = Splats(
        offsets=params["centers"] * variables["position_scale"] - camera.position[:, None],
        rotations=params["rotations"],
        scales=np.exp(params["scales"]),
        opacities=expit(params["opacities"][None]) * shown(space, variables),
        colors=params["colors"],
        harmonics=params["colors"][:0],
    )
    window: Window = window_of(camera, (0, 0), (1, 1))
    return jax.device_get(jax.jit(project)(window, splats))


def median_depth(
    space: Space, variables: Variables, camera: Camera
) -> Float[np.ndarray, "height width"]:
    """In the unit frame. It is infinite where a ray is more clear than not."""
    variables = jax.device_get(variables)
    center, whitening, opacity, radius, depth = footprints_from(space, variables, camera)
    rows = np.column_stack([*center, *whitening, opacity, *radius])
    drawn = np.flatnonzero((np.asarray(radius[0]) > 0) & np.isfinite(rows).all(axis=1))
    drawn = drawn[np.argsort(depth[drawn])]
    found = median_splats(rows[drawn], camera.height, camera.width)
    hit = found >= 0
    distance = np.full(found.shape, np.inf)
    if not hit.any():
        return distance

    # A flat splat may lie at a slant, so take the point of the ray at which it is densest. In the
    # frame where the splat is a unit ball, that is the point nearest to its centre.
    chosen = drawn[found[hit]]
    params = {name: array[..., chosen].T for name, array in variables["params"].items()}
    to_splat = rotations_of(params["rotations"]).inv()
    scales = np.exp(params["scales"].astype(float))
    offsets = params["centers"] * variables["position_scale"][chosen, None] - camera.position
    offset = to_splat.apply(offsets) / scales
    direction = to_splat.apply(np.array(camera.rays().directions, float)[hit]) / scales
    densest = np.sum(offset * direction, axis=-1) / np.sum(direction**2, axis=-1)
    # Seen edge on, a thin splat shows only by its dilation, and that point can be far from it.
    to_center = np.linalg.norm(offsets, axis=-1)
    reach = np.minimum(2 * scales.max(axis=-1), to_center / 2)
    distance[hit] = np.clip(densest, to_center - reach, to_center + reach)
    return distance
