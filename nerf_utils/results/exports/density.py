"""A field's surface, as a level of its density.

No one density means "solid" in every model. So the threshold is the one whose surface best agrees
with the depth that the model renders from its training cameras.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from scipy import ndimage
from scipy.spatial import KDTree

from ...methods.tracing import for_each
from ...runs.renderer import in_calls
from ...runs.run import Run
from ...scenes.geometry.poses import Points, unit
from ..depth import DepthMap, photo_depth_maps
from .volumes import MISS, Lattice, Volume

EMPTY = np.log(1e-3)  # the logarithm of a density that no picture shows, in the unit frame
WINDOW = 4096  # points in a call


class DensitySurface:
    def __init__(self, run: Run, lattice: Lattice, threshold: float | None) -> None:
        self.run = run
        self.lattice = lattice
        self.maps = photo_depth_maps(run, run.model.method.depth_map_side)
        volume = log_density(run, lattice, is_per_length=threshold is not None)
        if threshold:
            level = np.log(threshold * run.scene.bounds.radius)
        else:
            level = choose_level(volume, lattice, self.maps)
        self.inside = volume - level  # positive there

    def colors(self, vertices: Points, normals: Points) -> Points:
        return vertex_colors(self.run, vertices, normals, self.lattice.cell)


def log_density(run: Run, lattice: Lattice, is_per_length: bool) -> Volume:
    """Density spans many powers of ten, so its logarithm is the better one to interpolate.

    The field's density is per unit of contracted length, so one level suits near and far alike.
    With `is_per_length` it is per unit of true length, as seen from the nearest camera.
    """
    bounds = run.scene.bounds
    cameras = KDTree(bounds.poses(run.scene.cameras)[:, :3, 3])
    method = run.model.method

    @jax.jit  # the colour isn't returned, so it isn't computed
    def query(variables: dict, points: jax.Array) -> jax.Array:
        inputs = for_each(len(points), method.inputs_at(time=run.model.time))
        return method.field(variables)(points, jnp.zeros_like(points).at[:, 2].set(-1), **inputs)[0]

    volume = np.empty(lattice.shape, np.float32)
    indices = np.moveaxis(np.indices((1, *lattice.shape[1:])), 0, -1).reshape(-1, 3)
    for x in range(len(volume)):
        points = lattice.to_file(indices + np.array([x, 0, 0]))
        points = bounds.points_to_unit(points).astype(np.float32)
        density = in_calls(lambda rows: query(run.model.baked, rows), points, WINDOW)
        density = np.where(bounds.holds(points), np.nan_to_num(density), 0)
        if is_per_length:
            directions = unit(points - cameras.data[cameras.query(points)[1]])
            density = density * bounds.place_per_distance(points, directions)
        volume[x] = np.log(np.maximum(density, np.exp(EMPTY))).reshape(lattice.shape[1:])
    return volume


def march(
    volume: Volume, lattice: Lattice, seen: DepthMap
) -> tuple[Float[np.ndarray, "rays steps"], Float[np.ndarray, "rays"]]:
    """Step through the volume, a cell at a time, along each ray of a depth map that reaches it.

    Returns the highest value so far at each step, and the step at which the rendered depth lies.
    For a ray that goes right through, that is past the last step.
    """
    origin = lattice.from_file(seen.camera.position)
    directions = np.reshape(seen.camera.rays().directions, (-1, 3)) @ lattice.axes
    directions = np.where(directions == 0, 1e-12, directions)
    walls = (np.stack([np.zeros(3), np.array(volume.shape) - 1])[:, None] - origin) / directions
    enter = walls.min(axis=0).max(axis=-1).clip(0)
    leave = walls.max(axis=0).min(axis=-1)
    end = seen.depth.ravel() / lattice.cell
    hits = (enter < leave) & (end > enter - MISS)
    enter, leave, end, directions = (array[hits] for array in (enter, leave, end, directions))

    along = enter[:, None] + np.arange(int(np.linalg.norm(volume.shape)))
    inside = along <= leave[:, None]
    points = origin + along[inside][:, None] * directions[inside.nonzero()[0]]
    values = np.full(along.shape, EMPTY, np.float32)
    values[inside] = ndimage.map_coordinates(volume, points.T, order=1, mode="nearest")
    return np.maximum.accumulate(values, axis=1), np.where(end < leave, end - enter, along.shape[1])


def choose_level(volume: Volume, lattice: Lattice, maps: list[DepthMap]) -> float:
    """The log density whose first crossing along each ray is nearest to the rendered depth."""
    levels = np.linspace(np.log(0.1), max(volume.max(), 0), 50)[:-1]
    errors = np.zeros(len(levels))
    for seen in maps:
        highest, end = march(volume, lattice, seen)
        for index, level in enumerate(levels):
            crossing = (highest < level).sum(axis=1) - 0.5
            errors[index] += np.minimum(np.abs(crossing - end), MISS).sum()
    return float(np.median(levels[errors <= 1.01 * errors.min()]))


def vertex_colors(run: Run, vertices: Points, normals: Points, cell: float) -> Points:
    """The colour just under the surface, as seen by the camera that faces it best.

    Straight down the normal would often be a direction that training never tried.
    """
    cameras = np.array([camera.position for camera in run.scene.cameras])
    _, best = KDTree(unit(cameras - vertices.mean(axis=0))).query(normals)
    directions = unit(vertices - cameras[best])
    points = vertices[:, None] - cell * np.array([0.0, 0.7, 1.4])[:, None] * normals[:, None]
    density, rgb = run.field(points, directions[:, None])
    thickness = np.clip(density * 0.7 * cell, 1e-6, 20)
    weights = np.exp(thickness - np.cumsum(thickness, axis=1)) * -np.expm1(-thickness)
    return np.sum(weights[..., None] * rgb, axis=1) / weights.sum(axis=1, keepdims=True)
