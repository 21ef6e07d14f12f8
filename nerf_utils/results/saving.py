"""Saves a mesh as PLY or GLB. Each keeps its detail, even at survey coordinates in the millions."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from ..scenes.geometry import Points, unit
from .metrics import to_8_bit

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
GLTF_TYPES = {"float32": 5126, "uint16": 5123, "uint32": 5125}
VERTEX_DATA, INDEX_DATA = 34962, 34963
# glTF's default is metal, which is black unless there is something for it to mirror.
MATTE = {"pbrMetallicRoughness": {"metallicFactor": 0, "roughnessFactor": 1}, "doubleSided": True}


def save_mesh(mesh: Any, colors: Points, axes: Axes, path: Path) -> None:
    """The colours are sRGB, from 0 to 1. Far away, a PLY has doubles and a GLB its own origin."""
    is_far = np.abs(mesh.bounds).max() >= FAR * mesh.extents.max()
    if path.suffix.lower() == ".glb":
        path.write_bytes(as_glb(mesh, colors, axes, is_far * mesh.bounds.mean(axis=0)))
    elif is_far:
        vertices = np.empty(len(mesh.vertices), [("position", "<f8", 3), ("color", "u1", 3)])
        vertices["position"], vertices["color"] = mesh.vertices, to_8_bit(colors)
        faces = np.empty(len(mesh.faces), [("count", "u1"), ("corners", "<i4", 3)])
        faces["count"], faces["corners"] = 3, mesh.faces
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
    arrays = {
        "POSITION": np.asarray(mesh.vertices - origin, "<f4"),
        "NORMAL": unit(normals).astype("<f4"),
        "COLOR_0": np.rint(65535 * rgba).astype("<u2"),
        "indices": np.asarray(mesh.faces, "<u4").ravel(),
    }
    views: list[dict] = []
    accessors: list[dict] = []
    start = 0
    for array in arrays.values():
        shape, target = (
            ("SCALAR", INDEX_DATA) if array.ndim == 1 else (f"VEC{array.shape[1]}", VERTEX_DATA)
        )
        kind = {"componentType": GLTF_TYPES[array.dtype.name], "type": shape}
        accessors.append({"bufferView": len(views), "count": len(array), **kind})
        views.append(
            {"buffer": 0, "byteOffset": start, "byteLength": array.nbytes, "target": target}
        )
        start += array.nbytes
    accessors[0] |= {"min": arrays["POSITION"].min(axis=0), "max": arrays["POSITION"].max(axis=0)}
    accessors[2]["normalized"] = True

    across, ahead, up = axes.T
    turn = Rotation.from_matrix([across, up, -ahead])
    attributes = {"POSITION": 0, "NORMAL": 1, "COLOR_0": 2}
    content = {
        "asset": {"version": "2.0", "generator": "nerf_utils"},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0, "rotation": turn.as_quat(), "translation": turn.apply(origin)}],
        "meshes": [{"primitives": [{"attributes": attributes, "indices": 3, "material": 0}]}],
        "materials": [MATTE],
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [{"byteLength": start}],
    }
    text = json.dumps(content, default=lambda array: array.tolist()).encode()
    chunks = {
        b"JSON": text + b" " * (-len(text) % 4),
        b"BIN\0": b"".join(map(bytes, arrays.values())),
    }
    body = b"".join(struct.pack("<I", len(data)) + kind + data for kind, data in chunks.items())
    return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body
