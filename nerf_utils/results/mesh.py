"""A coloured triangle mesh of the subject, in the file's frame and units."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool, Float
from scipy import ndimage
from scipy.spatial import KDTree

from ..errors import NerfError, import_extra
from ..runs.run import Run
from ..scenes.geometry import at_most, unit
from .depth import DepthMap, survey
from .metrics import to_8_bit
from .saving import save_mesh
from .surface import MISS, Lattice, choose_level, clean, log_density, surface_points

if TYPE_CHECKING:
    from trimesh import Trimesh

Points = Float[np.ndarray, "n 3"]
CONTRAST = 4.0  # in log density. Beyond it, a steeper edge would only make stairs of the surface.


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


def make_mesh(
    run: Run, resolution: int | None, threshold: float | None, box: Sequence[float] | None
) -> "Trimesh":
    measure = import_extra("skimage.measure", "scikit-image", "A mesh")
    trimesh = import_extra("trimesh", "trimesh", "A mesh")
    bounds = run.scene.bounds
    maps = survey(run, at_most(24, run.scene.cameras), run._method.survey_side)
    if box is None:
        surface = np.concatenate([surface_points(seen) for seen in maps])
        middle, half = bounds.subject_box(bounds.points_to_unit(surface))
        frame = bounds.from_unit(middle), bounds.axes, half * bounds.radius
    else:
        low, high = np.reshape(box, (2, 3))
        frame = (low + high) / 2, np.eye(3), (high - low) / 2
    lattice = Lattice.filling(*frame, resolution or run._method.mesh_resolution)

    volume = log_density(run, lattice)
    level = np.log(threshold * bounds.radius) if threshold else choose_level(volume, lattice, maps)
    solid = clean(volume > level, lattice, maps)
    if not solid.any():
        advice = "Check the box and the threshold" if box or threshold else "Train it for longer"
        raise NerfError(f"{run.path} has no surface to make a mesh of. {advice}")
    # Positive inside, and never zero. A layer of air closes the surface where the box cuts it.
    height = np.clip(np.abs(volume - level), 0.01, CONTRAST)
    height = np.where(solid == (volume > level), height, CONTRAST) * np.where(solid, 1, -1)
    height = np.pad(height.astype(np.float32), 1, constant_values=-1e3)
    indices, faces, _, _ = measure.marching_cubes(height, 0, gradient_direction="ascent")

    mesh = trimesh.Trimesh(lattice.to_file(indices - 1), faces, process=False)
    if bounds.has_surroundings:  # behind what the photos show, a capture holds only noise
        visible = is_visible(mesh.vertices, maps, MISS * lattice.cell)
        mesh.update_faces(visible[mesh.faces].any(axis=1))
        mesh.remove_unreferenced_vertices()
    colors = vertex_colors(run, mesh.vertices, mesh.vertex_normals, lattice.cell)
    mesh.visual.vertex_colors = to_8_bit(colors)
    return mesh


def write_mesh(mesh: "Trimesh", path: Path) -> None:
    if path.suffix == ".glb":  # glTF's vertex colours are linear, where photos and PLY are sRGB
        srgb = mesh.visual.vertex_colors[:, :3] / 255  # type: ignore[union-attr]
        linear = np.where(srgb < 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)
        mesh.visual.vertex_colors = to_8_bit(linear)  # type: ignore[union-attr]
    save_mesh(mesh, path)
