"""Saves a mesh so that it keeps its detail, even at survey coordinates in the millions."""

from pathlib import Path
from typing import Any

import numpy as np

FAR = 100  # times a mesh's size from the origin, 32-bit floats begin to show
PLY_HEADER = """ply
format binary_little_endian 1.0
element vertex {vertices}
property double x
property double y
property double z
property uchar red
property uchar green
property uchar blue
element face {faces}
property list uchar int vertex_indices
end_header
"""


def save_mesh(mesh: Any, path: Path) -> None:
    """trimesh writes 32-bit floats. A PLY can have doubles, and a GLB an origin of its own."""
    if not len(mesh.faces) or np.abs(mesh.bounds).max() < FAR * mesh.extents.max():
        mesh.export(path)
    elif path.suffix == ".glb":
        world_from_local = np.eye(4)
        world_from_local[:3, 3] = origin = mesh.bounds.mean(axis=0)
        scene = mesh.copy().apply_translation(-origin).scene()
        scene.apply_transform(world_from_local).export(path)
    else:
        vertices = np.empty(len(mesh.vertices), [("position", "<f8", 3), ("color", "u1", 3)])
        vertices["position"], vertices["color"] = mesh.vertices, mesh.visual.vertex_colors[:, :3]
        faces = np.empty(len(mesh.faces), [("count", "u1"), ("corners", "<i4", 3)])
        faces["count"], faces["corners"] = 3, mesh.faces
        header = PLY_HEADER.format(vertices=len(vertices), faces=len(faces))
        path.write_bytes(header.encode() + vertices.tobytes() + faces.tobytes())
