"""A coloured triangle mesh of the subject, in the file's frame and units."""

from pathlib import Path

import numpy as np
from jaxtyping import Bool
from scipy import ndimage

from ...errors import NerfError, import_extra
from ...runs.run import Run
from ...scenes.geometry.poses import Points
from ..cropping import subject_crop
from ..depth import DepthMap, surface_points
from ..options import Box, Mesh
from ..subject import find_subject
from .density import DensitySurface
from .fusion import FusedSurface
from .mesh_writers import Axes, save_mesh
from .volumes import MISS, Lattice

Solid = Bool[np.ndarray, "x y z"]
FLOATER = 0.01  # a part is a floater if it stops under this share of the main part's rays
CONTRAST = 4.0  # in log density. Beyond it, a steeper edge would only make stairs of the surface.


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
    for seen in maps:
        rows, columns, is_framed = seen.pixels(points)
        farthest = ndimage.maximum_filter(seen.depth, 3)[rows, columns]
        distance = np.linalg.norm(points - seen.camera.position, axis=-1)
        visible |= is_framed & (distance < farthest + slack)
    return visible


def choose_box(run: Run, given: Box) -> tuple[Points, Axes, Points]:
    """The middle, the axes and the half sides of the given box, or of one around the subject."""
    bounds = run.scene.bounds
    if given == "subject":
        turn, low, high = subject_crop(bounds, find_subject(run))
        middle = bounds.from_unit((low + high) / 2 @ turn)
        return middle, bounds.axes @ turn.T, bounds.radius * (high - low) / 2
    if given is not None:
        low, high = np.reshape(given, (2, 3))
        return (low + high) / 2, np.eye(3), (high - low) / 2
    if not bounds.has_surroundings:
        return bounds.center, bounds.axes, bounds.radius * np.array(bounds.extent)
    axes = bounds.axes @ bounds.upright.T
    low, high = find_subject(run).box(axes)
    return axes @ (low + high) / 2, axes, (high - low) / 2


def write_mesh(run: Run, options: Mesh, path: Path) -> None:
    import trimesh  # slow to import, and seldom needed

    measure = import_extra("skimage.measure", "scikit-image", "A mesh")
    bounds = run.scene.bounds
    method = run.model.method
    threshold = options.threshold
    resolution = options.resolution or method.mesh_resolution
    lattice = Lattice.filling(*choose_box(run, options.box), resolution)
    surface: FusedSurface | DensitySurface
    if method.rasterizes and threshold is None:
        surface = FusedSurface(run, lattice)
    else:
        surface = DensitySurface(run, lattice, threshold)

    inside = surface.inside
    solid = clean(inside > 0, lattice, surface.maps)
    is_chosen = options.box or threshold
    advice = "Check the box and the threshold" if is_chosen else "Train it for longer"
    nothing = NerfError(f"{run.path} has no surface to make a mesh of. {advice}")
    if not solid.any():
        raise nothing
    # Marching cubes finds the zero of a volume that is positive inside. The padding is a layer of
    # air, which closes the surface where the box cuts it.
    signed = np.clip(np.abs(inside), 0.01, CONTRAST)
    signed = np.where(solid == (inside > 0), signed, CONTRAST) * np.where(solid, 1, -1)
    signed = np.pad(signed.astype(np.float32), 1, constant_values=-1e3)
    indices, faces, _, _ = measure.marching_cubes(signed, 0, gradient_direction="ascent")

    mesh = trimesh.Trimesh(lattice.to_file(indices - 1), faces, process=False)
    if bounds.has_surroundings:  # behind what the photos show, a capture holds only noise
        visible = is_visible(mesh.vertices, surface.maps, MISS * lattice.cell)
        mesh.update_faces(visible[mesh.faces].any(axis=1))
        mesh.remove_unreferenced_vertices()
    if not len(mesh.faces):
        raise nothing
    colors = surface.colors(mesh.vertices, mesh.vertex_normals)
    save_mesh(mesh, colors, bounds.axes @ bounds.upright.T, path)
