"""The surface of splats, which have no density: their depth maps are fused into one volume.

That is the truncated signed distance of Curless and Levoy (1996). Each camera says how far a point
lies behind the surface that it sees, and the surface is where the cameras' mean is zero.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ...runs.run import Run
from ...scenes.geometry.poses import Points, at_most, unit
from ..depth import DepthMap, depth_maps
from .volumes import MISS, Lattice

VIEWS = 64
SIDE = 400  # of a depth map, in pixels, at most
TRUNCATION = 4.0  # in cells
HIDDEN = 0.02  # the weight of a camera's guess that all is solid far behind the surface it sees
CLEAR = 0.3  # the weight of its word that all is empty far in front of that surface


@jax.jit
def add_view(
    sums: Float[Array, "2 x y z"],
    depth: Float[Array, "height width"],
    to_picture: Float[Array, "3 3"],
    position: Float[Array, "3"],
) -> Float[Array, "2 x y z"]:
    """Add to the weighted sum of signed distances, and to the sum of weights. Lengths are in cells.

    `to_picture` takes an offset from the camera to a pixel's homogeneous coordinates.
    """
    indices = jnp.indices(sums.shape[1:], sparse=True)
    offset = [index - at for index, at in zip(indices, position, strict=True)]
    x, y, ahead = (sum(a * b for a, b in zip(row, offset, strict=True)) for row in to_picture)
    column, row = jnp.divide(x, ahead), jnp.divide(y, ahead)
    height, width = depth.shape
    is_framed = (ahead > 0) & (column >= 0) & (column < width) & (row >= 0) & (row < height)
    behind = jnp.sqrt(sum(part**2 for part in offset)) - depth[row.astype(int), column.astype(int)]
    # The further behind a surface, the less sure it is that a point is inside.
    weight = is_framed * jnp.clip(1.25 - 1.25 * behind / TRUNCATION, HIDDEN, 1)
    # A ray that slips between splats would otherwise eat into a surface that the others agree on.
    weight *= jnp.clip(1 + (1 - CLEAR) * behind / TRUNCATION, CLEAR, 1)
    return sums + jnp.stack([weight * behind.clip(-TRUNCATION, TRUNCATION), weight])


def fuse(lattice: Lattice, maps: list[DepthMap]) -> Float[np.ndarray, "x y z"]:
    """Positive inside. What is in no camera's frame is outside."""
    sums = jnp.zeros((2, *lattice.shape))
    for camera, depth in maps:
        (focal_x, focal_y), (center_x, center_y) = camera.focal, camera.center
        pinhole = np.array([[focal_x, 0, -center_x], [0, -focal_y, -center_y], [0, 0, -1]])
        to_picture = pinhole @ camera.world_from_camera[:3, :3].T @ lattice.axes
        sums = add_view(sums, depth / lattice.cell, to_picture, lattice.from_file(camera.position))
    total, weight = np.asarray(sums)
    return np.where(weight > 0, total / np.maximum(weight, HIDDEN), -TRUNCATION)


class FusedSurface:
    def __init__(self, run: Run, lattice: Lattice) -> None:
        self.run = run
        self.lattice = lattice
        pinholes = [replace(camera, lens=None) for camera in at_most(VIEWS, run.cameras)]
        self.maps = depth_maps(run, pinholes, min(4 * max(lattice.shape), SIDE))
        self.inside = fuse(lattice, self.maps)

    def colors(self, vertices: Points, normals: Points) -> Points:
        """The mean over the cameras that see a vertex. Those that face it count the most."""
        total = np.zeros((len(vertices), 3))
        weights = np.zeros(len(vertices))
        for seen in self.maps:
            camera, depth = seen
            y, x, is_framed = seen.pixels(vertices)
            to_camera = camera.position - vertices
            miss = np.abs(np.linalg.norm(to_camera, axis=-1) - depth[y, x]) / self.lattice.cell
            facing = np.sum(unit(to_camera) * normals, axis=-1).clip(0.1)
            # A vertex that no camera sees takes the colour of what hides it.
            weight = is_framed * facing**2 * np.where(miss < MISS / 2, 1, 1e-4)
            total += weight[:, None] * np.asarray(self.run.render(camera).rgb)[y, x]
            weights += weight
        return total / np.maximum(weights, 1e-12)[:, None]
