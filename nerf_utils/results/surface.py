"""From fog to solid: which points of a lattice are inside the subject.

No one density means "solid" in every model. So the threshold is the one whose surface best agrees
with the depth that the model renders from its training cameras.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float
from scipy import ndimage

from ..runs.renderer import in_windows
from ..runs.run import Run
from .depth import DepthMap

Volume = Float[np.ndarray, "x y z"]
Points = Float[np.ndarray, "*n 3"]
EMPTY = np.log(1e-3)  # the logarithm of a density that no picture shows, in the unit frame
WINDOW = 4096  # points in a call
MISS = 4  # in cells: a surface further from where it should be is simply wrong
FLOATER = 0.01  # a part is one if fewer rays end on it than this share of the main part's


@dataclass(frozen=True, eq=False)
class Lattice:
    """Points in a box: point (i, j, k) is at corner + cell * axes @ (i, j, k) in the file."""

    corner: Float[np.ndarray, "3"]
    axes: Float[np.ndarray, "3 3"]
    cell: float
    shape: tuple[int, ...]

    @staticmethod
    def filling(
        center: Points, axes: Float[np.ndarray, "3 3"], half: Points, resolution: int
    ) -> "Lattice":
        """The centres of cubic cells, with `resolution` of them along the box's longest side."""
        cell = 2 * half.max() / resolution
        shape = np.maximum(np.floor(2 * half / cell + 1e-6), 2).astype(int)
        return Lattice(center - axes @ (shape - 1) * cell / 2, axes, cell, tuple(shape.tolist()))

    def to_file(self, indices: Points) -> Points:
        return self.corner + self.cell * indices @ self.axes.T

    def from_file(self, points: Points) -> Points:
        return (points - self.corner) @ self.axes / self.cell


def log_density(run: Run, lattice: Lattice) -> Volume:
    """Density spans many powers of ten, so its logarithm is the better one to interpolate."""
    bounds = run.scene.bounds

    @jax.jit  # the colour isn't returned, so it isn't computed
    def query(variables: dict, points: jax.Array) -> jax.Array:
        return run._method.field(variables)(points, jnp.zeros_like(points).at[:, 2].set(-1))[0]

    volume = np.empty(lattice.shape, np.float32)
    indices = np.moveaxis(np.indices((1, *lattice.shape[1:])), 0, -1).reshape(-1, 3)
    for x in range(len(volume)):
        points = lattice.to_file(indices + np.array([x, 0, 0]))
        points = bounds.points_to_unit(points).astype(np.float32)
        density = in_windows(lambda rows: query(run._baked, rows), points, WINDOW)
        density = np.where(bounds.holds(points), np.nan_to_num(density), 0)
        volume[x] = np.log(np.maximum(density, np.exp(EMPTY))).reshape(lattice.shape[1:])
    return volume


def march(
    volume: Volume, lattice: Lattice, seen: DepthMap
) -> tuple[Float[np.ndarray, "rays steps"], Float[np.ndarray, "rays"]]:
    """For the rays that reach the box: the highest value up to each step of one cell, and the
    step at which the render ends, which is past the last for a ray that goes through."""
    origin = lattice.from_file(seen.camera.position)
    directions = np.reshape(seen.camera.rays().directions, (-1, 3)) @ lattice.axes
    directions = np.where(directions == 0, 1e-12, directions)
    walls = (np.stack([np.zeros(3), np.array(volume.shape) - 1])[:, None] - origin) / directions
    enter, leave = walls.min(axis=0).max(axis=-1).clip(0), walls.max(axis=0).min(axis=-1)
    end = seen.depth.ravel() / lattice.cell
    reach = (enter < leave) & (end > enter - MISS)
    enter, leave, end, directions = (array[reach] for array in (enter, leave, end, directions))

    along = enter[:, None] + np.arange(int(np.linalg.norm(volume.shape)))
    inside = along <= leave[:, None]
    points = origin + along[inside][:, None] * directions[inside.nonzero()[0]]
    values = np.full(along.shape, EMPTY, np.float32)
    values[inside] = ndimage.map_coordinates(volume, points.T, order=1, mode="nearest")
    return np.maximum.accumulate(values, axis=1), np.where(end < leave, end - enter, along.shape[1])


def choose_level(volume: Volume, lattice: Lattice, maps: list[DepthMap]) -> float:
    levels = np.linspace(np.log(0.1), max(volume.max(), 0), 50)[:-1]
    errors = np.zeros(len(levels))
    for seen in maps:
        highest, end = march(volume, lattice, seen)
        for index, level in enumerate(levels):
            crossing = (highest < level).sum(axis=1) - 0.5
            errors[index] += np.minimum(np.abs(crossing - end), MISS).sum()
    return float(np.median(levels[errors <= 1.01 * errors.min()]))


def surface_points(seen: DepthMap) -> Float[np.ndarray, "n 3"]:
    hit = np.isfinite(seen.depth)
    directions = np.asarray(seen.camera.rays().directions)[hit]
    return seen.camera.position + seen.depth[hit][:, None] * directions


def clean(
    solid: Bool[np.ndarray, "x y z"], lattice: Lattice, maps: list[DepthMap]
) -> Bool[np.ndarray, "x y z"]:
    """Without floaters or hidden junk, which few rays end on, and without sealed cavities."""
    parts, count = ndimage.label(solid, np.ones((3, 3, 3)))
    ends = lattice.from_file(np.concatenate([surface_points(seen) for seen in maps]))
    near_parts = np.where(solid, parts, ndimage.maximum_filter(parts, 5))
    hits = ndimage.map_coordinates(near_parts, ends.T, order=0)
    rays = np.bincount(hits, minlength=count + 1)
    rays[0] = 0
    solid = (rays > FLOATER * rays.max())[parts]
    air, _ = ndimage.label(np.pad(~solid, 1, constant_values=True))
    return air[1:-1, 1:-1, 1:-1] != air[0, 0, 0]
