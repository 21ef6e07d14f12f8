"""A coloured triangle mesh of the subject, in the file's frame and units.

No one density means "solid" in every model. So the threshold is the one whose surface best agrees
with the depth that the model renders from its training cameras.
"""

from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float
from scipy import ndimage
from scipy.spatial import KDTree

from ...errors import NerfError, import_extra
from ...methods.tracing import for_each
from ...runs.renderer import in_calls
from ...runs.run import Run
from ...scenes.geometry.poses import Points, unit
from ..depth import DepthMap, photo_depth_maps, surface_points
from ..options import Box, Mesh
from ..subject import find_subject, warn_of_cuts
from .mesh_writers import Axes, save_mesh

Volume = Float[np.ndarray, "x y z"]
Solid = Bool[np.ndarray, "x y z"]
EMPTY = np.log(1e-3)  # the logarithm of a density that no picture shows, in the unit frame
WINDOW = 4096  # points in a call
MISS = 4  # in cells: a surface further from where it should be is simply wrong
FLOATER = 0.01  # a part is a floater if it stops under this share of the main part's rays
CONTRAST = 4.0  # in log density. Beyond it, a steeper edge would only make stairs of the surface.


@dataclass(frozen=True, eq=False)
class Lattice:
    """Points in a box: point (i, j, k) is at corner + cell * axes @ (i, j, k) in the file."""

    corner: Float[np.ndarray, "3"]
    axes: Axes
    cell: float
    shape: tuple[int, ...]

    @staticmethod
    def filling(center: Points, axes: Axes, half: Points, resolution: int) -> "Lattice":
        """The centres of cubic cells, with `resolution` of them along the box's longest side."""
        cell = 2 * half.max() / resolution
        shape = np.maximum(np.floor(2 * half / cell + 1e-6), 2).astype(int)
        return Lattice(center - axes @ (shape - 1) * cell / 2, axes, cell, tuple(shape.tolist()))

    def to_file(self, indices: Points) -> Points:
        return self.corner + self.cell * indices @ self.axes.T

    def from_file(self, points: Points) -> Points:
        return (points - self.corner) @ self.axes / self.cell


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


def clean(solid: Solid, lattice: Lattice, maps: list[DepthMap]) -> Solid:
    """Remove floaters and hidden parts, which few rays end on, and fill sealed cavities."""
    parts, count = ndimage.label(solid, np.ones((3, 3, 3)))
    ends = lattice.from_file(surface_points(maps))
    near_parts = np.where(solid, parts, ndimage.maximum_filter(parts, 5))
    hits = ndimage.map_coordinates(near_parts, ends.T, order=0)
    rays = np.bincount(hits, minlength=count + 1)
    rays[0] = 0
    solid = (rays > FLOATER * rays.max())[parts]
    air, _ = ndimage.label(np.pad(~solid, 1, constant_values=True))
    return air[1:-1, 1:-1, 1:-1] != air[0, 0, 0]


def is_visible(points: Points, maps: list[DepthMap], slack: float) -> Bool[np.ndarray, "n"]:
    """Whether any of the cameras sees each point."""
    visible = np.zeros(len(points), bool)
    for camera, depth in maps:
        x, y = np.nan_to_num(camera.project(points), nan=-1).T
        framed = np.flatnonzero((x >= 0) & (x < camera.width) & (y >= 0) & (y < camera.height))
        farthest = ndimage.maximum_filter(depth, 3)[y[framed].astype(int), x[framed].astype(int)]
        distance = np.linalg.norm(points[framed] - camera.position, axis=-1)
        visible[framed] |= distance < farthest + slack
    return visible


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


def choose_box(run: Run, given: Box, maps: list[DepthMap]) -> tuple[Points, Axes, Points]:
    """The middle, the axes and the half sides of the given box, or of one around the subject."""
    bounds = run.scene.bounds
    if given is not None:
        low, high = np.reshape(given, (2, 3))
        return (low + high) / 2, np.eye(3), (high - low) / 2
    if not bounds.has_surroundings:
        return bounds.center, bounds.axes, bounds.radius * np.array(bounds.extent)
    axes = bounds.axes @ bounds.upright.T
    low, high = box = find_subject(run, maps).box(axes)
    warn_of_cuts(maps, box, axes, ("left", "front", "bottom", "right", "back", "top"))
    return axes @ (low + high) / 2, axes, (high - low) / 2


def write_mesh(run: Run, options: Mesh, path: Path) -> None:
    import trimesh  # slow to import, and seldom needed

    run.model.method.field(run.model.variables)  # a method with no density refuses, before any work
    measure = import_extra("skimage.measure", "scikit-image", "A mesh")
    bounds = run.scene.bounds
    threshold = options.threshold
    maps = photo_depth_maps(run, run.model.method.depth_map_side)
    box = choose_box(run, options.box, maps)
    lattice = Lattice.filling(*box, options.resolution or run.model.method.mesh_resolution)

    volume = log_density(run, lattice, is_per_length=threshold is not None)
    level = np.log(threshold * bounds.radius) if threshold else choose_level(volume, lattice, maps)
    solid = clean(volume > level, lattice, maps)
    is_chosen = options.box or threshold
    advice = "Check the box and the threshold" if is_chosen else "Train it for longer"
    nothing = NerfError(f"{run.path} has no surface to make a mesh of. {advice}")
    if not solid.any():
        raise nothing
    # Marching cubes finds the zero of a volume that is positive inside. The padding is a layer of
    # air, which closes the surface where the box cuts it.
    signed = np.clip(np.abs(volume - level), 0.01, CONTRAST)
    signed = np.where(solid == (volume > level), signed, CONTRAST) * np.where(solid, 1, -1)
    signed = np.pad(signed.astype(np.float32), 1, constant_values=-1e3)
    indices, faces, _, _ = measure.marching_cubes(signed, 0, gradient_direction="ascent")

    mesh = trimesh.Trimesh(lattice.to_file(indices - 1), faces, process=False)
    if bounds.has_surroundings:  # behind what the photos show, a capture holds only noise
        visible = is_visible(mesh.vertices, maps, MISS * lattice.cell)
        mesh.update_faces(visible[mesh.faces].any(axis=1))
        mesh.remove_unreferenced_vertices()
    if not len(mesh.faces):
        raise nothing
    colors = vertex_colors(run, mesh.vertices, mesh.vertex_normals, lattice.cell)
    save_mesh(mesh, colors, bounds.axes @ bounds.upright.T, path)
