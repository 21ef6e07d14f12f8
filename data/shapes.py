"""Triangle meshes from a few numbers: boxes, turned parts, bent wire and flat panels.

Every shape is a grid of points stitched into triangles. The world's z axis is up.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation


@dataclass(frozen=True)
class Mesh:
    points: np.ndarray  # (n, 3)
    normals: np.ndarray  # (n, 3), unit length
    uv: np.ndarray  # (n, 2): where each point lies on a texture, from the top left
    faces: np.ndarray  # (m, 3) indices, anticlockwise seen from outside

    def moved(self, x: float = 0, y: float = 0, z: float = 0) -> "Mesh":
        return replace(self, points=self.points + np.array([x, y, z]))

    def turned(self, axis: str, degrees: float) -> "Mesh":
        matrix = Rotation.from_euler(axis, degrees, degrees=True).as_matrix()
        return replace(self, points=self.points @ matrix.T, normals=self.normals @ matrix.T)

    def scaled(self, factor: ArrayLike) -> "Mesh":
        # Stretching a surface tilts its normals the opposite way.
        return replace(self, points=self.points * factor, normals=unit(self.normals / factor))


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def merge(meshes: list[Mesh]) -> Mesh:
    starts = np.cumsum([0] + [len(mesh.points) for mesh in meshes[:-1]])
    return Mesh(
        np.concatenate([mesh.points for mesh in meshes]),
        np.concatenate([mesh.normals for mesh in meshes]),
        np.concatenate([mesh.uv for mesh in meshes]),
        np.concatenate([mesh.faces + start for mesh, start in zip(meshes, starts, strict=True)]),
    )


def stitch(grid: np.ndarray) -> Mesh:
    """Join a (rows, columns, 3) grid of rings into a smooth skin. A repeated row makes a crease."""
    points = grid.reshape(-1, 3)
    index = np.arange(len(points)).reshape(grid.shape[:2])
    after = np.roll(index, -1, axis=1)
    corners = np.stack([index[:-1], after[:-1], after[1:], index[1:]], axis=-1).reshape(-1, 4)
    a, b, c, d = points[corners.T]
    # A cross product grows with area, so a large flat face is not bent by its narrow bevel.
    normals = np.zeros_like(points)
    np.add.at(normals, corners, np.cross(c - a, d - b)[:, None])
    faces = np.concatenate([corners[:, [0, 1, 2]], corners[:, [0, 2, 3]]])
    # Grain runs along x, and wraps over a plank's edges.
    uv = np.stack([points[:, 0], points[:, 1] + points[:, 2]], axis=-1) / 2
    return Mesh(points, unit(normals), uv, faces)


def lathe(profile: ArrayLike, sides: int = 40, squareness: float = 2) -> Mesh:
    """Spin (radius, z) pairs, bottom first, around z. Squareness above 2 flattens the circle."""
    radius, z = np.asarray(profile, float).T[:, :, None]
    angle = np.linspace(0, 2 * np.pi, sides, endpoint=False)
    x, y = np.cos(angle), np.sin(angle)
    radius = radius / (abs(x) ** squareness + abs(y) ** squareness) ** (1 / squareness)
    return stitch(np.stack(np.broadcast_arrays(radius * x, radius * y, z), axis=-1))


def cylinder(radius: float, height: float, squareness: float = 2) -> Mesh:
    bottom, top = (radius, 0), (radius, height)
    return lathe([(0, 0), bottom, bottom, top, top, (0, height)], 64, squareness)


def ball(radius: float) -> Mesh:
    angle = np.linspace(0, np.pi, 11)
    return lathe(radius * np.stack([np.sin(angle), -np.cos(angle)], axis=-1), 16)


def ring(radius: float, thickness: float) -> Mesh:
    angle = np.linspace(0, 2 * np.pi, 13)
    return lathe(np.stack([radius - thickness * np.cos(angle), -thickness * np.sin(angle)], -1))


def box(x: float, y: float, z: float, bevel: float = 0.012) -> Mesh:
    """A centred box with rounded edges: a small ball, cut into eighths that are pulled apart."""
    quarter = np.linspace(0, np.pi / 2, 4)
    down = np.concatenate([quarter + i * np.pi / 2 for i in range(2)])[:, None]
    around = np.concatenate([quarter + i * np.pi / 2 for i in range(4)])
    directions = np.sin(down) * np.cos(around), np.sin(down) * np.sin(around), -np.cos(down)
    normals = np.stack(np.broadcast_arrays(*directions), axis=-1)
    signs = np.repeat([[1, 1], [-1, 1], [-1, -1], [1, -1]], 4, axis=0), np.repeat([-1, 1], 4)
    pull = np.stack(np.broadcast_arrays(*signs[0].T, signs[1][:, None]), axis=-1)
    grid = bevel * normals + pull * (np.array([x, y, z]) / 2 - bevel)
    # One more row at each end, shrunk to a point, closes the bottom and the top.
    lids = grid[[0, -1]] * [0, 0, 1]
    normals = np.concatenate([normals[:1], normals, normals[-1:]]).reshape(-1, 3)
    return replace(stitch(np.concatenate([lids[:1], grid, lids[1:]])), normals=normals)


def wire(path: ArrayLike, radius: float) -> Mesh:
    """A round rod through the points of a path, with closed ends."""
    path = np.asarray(path, float)
    along = unit(np.gradient(path, axis=0))
    # Any direction that the path never takes will do to orient the rings.
    across = unit(np.cross(along, [0.31, 0.83, 0.47]))
    angle = np.linspace(0, 2 * np.pi, 10, endpoint=False)[:, None]
    rings = np.cos(angle) * across[:, None] + np.sin(angle) * np.cross(along, across)[:, None]
    grid = path[:, None] + radius * rings
    ends = np.repeat(path[[0, -1], None], 10, axis=1)
    return stitch(np.concatenate([ends[:1], grid, ends[1:]]))


def panel(width: float, height: float) -> Mesh:
    """An upright, centred rectangle that faces -y and shows one whole texture."""
    uv = np.array([[0.0, 1], [1, 1], [1, 0], [0, 0]])
    points = np.stack([(uv[:, 0] - 0.5) * width, np.zeros(4), (0.5 - uv[:, 1]) * height], axis=-1)
    return Mesh(points, np.tile([0.0, -1, 0], (4, 1)), uv, np.array([[0, 1, 2], [0, 2, 3]]))
