"""Saves a mesh as PLY or GLB. Each keeps its detail, even at survey coordinates in the millions."""

from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from ...scenes.geometry.poses import Points, unit
from ..scores.metrics import to_8_bit

Axes = Float[np.ndarray, "3 3"]  # the scene's across, ahead and up, as columns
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
# glTF's default is metal, which is black unless there is something for it to mirror.
MATTE = {"pbrMetallicRoughness": {"metallicFactor": 0, "roughnessFactor": 1}, "doubleSided": True}


def save_mesh(mesh: Any, colors: Points, axes: Axes, path: Path) -> None:
    """The colours are sRGB, from 0 to 1. Far away, a PLY has doubles and a GLB its own origin."""
    is_far = np.abs(mesh.bounds).max() >= FAR * mesh.extents.max()
    if path.suffix.lower() == ".glb":
        path.write_bytes(as_glb(mesh, colors, axes, is_far * mesh.bounds.mean(axis=0)))
    elif is_far:
        vertices = np.empty(len(mesh.vertices), [("position", "<f8", 3), ("color", "u1", 3)])
        vertices["position"] = mesh.vertices
        vertices["color"] = to_8_bit(colors)
        faces = np.empty(len(mesh.faces), [("count", "u1"), ("corners", "<i4", 3)])
        faces["count"] = 3
        faces["corners"] = mesh.faces
        header = PLY_HEADER.format(vertices=len(vertices), faces=len(faces))
        path.write_bytes(header.encode() + vertices.tobytes() + faces.tobytes())
    else:
        mesh.visual.vertex_colors = to_8_bit(colors)
        mesh.export(path)


def as_glb(mesh: Any, colors: Points, axes: Axes, origin: Points) -> bytes:
    """The vertices stay in the scene's frame, and their node turns them so that y is up.

    glTF's colours are linear, and 8 bits of those would leave bands in the shadows.
    """
    linear = np.where(colors < 0.04045, colors / 12.92, ((colors + 0.055) / 1.055) ** 2.4)
    rgba = np.column_stack([linear.clip(0, 1), np.ones(len(colors))])
    normals = np.where(mesh.vertex_normals.any(-1, keepdims=True), mesh.vertex_normals, axes[:, 2])
    across, ahead, up = axes.T
    turn = Rotation.from_matrix([across, up, -ahead])

    local = type(mesh)(mesh.vertices - origin, mesh.faces, process=False)
    local.vertex_normals = unit(normals)
    local.vertex_attributes["color"] = np.rint(65535 * rgba).astype(np.uint16)

    def finish(tree: dict[str, Any]) -> None:
        """trimesh would write a colour in only 8 bits, so ours went in as a custom attribute."""
        [primitive] = tree["meshes"][0]["primitives"]
        color = primitive["attributes"]["COLOR_0"] = primitive["attributes"].pop("_color")
        tree["accessors"][color]["normalized"] = True
        primitive["material"] = 0
        tree["materials"] = [MATTE]
        place = {"rotation": turn.as_quat().tolist(), "translation": turn.apply(origin).tolist()}
        tree["nodes"] = [{"mesh": 0, **place}]

    return local.export(file_type="glb", include_normals=True, tree_postprocessor=finish)
