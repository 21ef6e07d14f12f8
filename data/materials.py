"""What things are made of, and how to hand them to Mitsuba."""

from collections import defaultdict
from dataclasses import dataclass, replace

import mitsuba as mi
import numpy as np
from PIL import Image, ImageColor
from shapes import Mesh, merge


@dataclass(frozen=True, eq=False)
class Material:
    finish: str  # "matte", "gloss" or "metal"
    colour: str | Image.Image  # "#rrggbb" or a texture, in sRGB


Part = tuple[Mesh, Material]


def linear(srgb: np.ndarray) -> np.ndarray:
    """Undo the sRGB curve: light adds up in linear values only."""
    return np.where(srgb < 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def bsdf(finish: str, colour: dict) -> dict:
    # Highlights are kept broad: a mirror would scatter bright specks of noise around it.
    rough = {"distribution": "ggx", "alpha": 0.11}
    return {
        "matte": {"type": "diffuse", "reflectance": colour},
        "gloss": {"type": "roughplastic", "diffuse_reflectance": colour, **rough},
        "metal": {"type": "roughconductor", "specular_reflectance": colour, **rough, "alpha": 0.24},
    }[finish]


def mitsuba_mesh(mesh: Mesh, surface: dict) -> "mi.Mesh":
    properties = mi.Properties()
    properties["bsdf"] = mi.load_dict(surface)
    sizes = len(mesh.points), len(mesh.faces)
    shape = mi.Mesh("mesh", *sizes, properties, has_vertex_normals=True, has_vertex_texcoords=True)
    buffers = mi.traverse(shape)
    buffers["vertex_positions"] = mesh.points.astype(np.float32).ravel()
    buffers["faces"] = mesh.faces.astype(np.uint32).ravel()
    buffers["vertex_texcoords"] = mesh.uv.astype(np.float32).ravel()
    buffers.update()
    # Moving the points makes Mitsuba guess normals, so ours go in afterwards.
    buffers["vertex_normals"] = mesh.normals.astype(np.float32).ravel()
    buffers.update()
    return shape


def textured_shape(meshes: list[Mesh], material: Material) -> "mi.Mesh":
    texels = linear(np.asarray(material.colour) / 255).astype(np.float32)
    texture = {"type": "bitmap", "bitmap": mi.Bitmap(texels), "raw": True, "wrap_mode": "mirror"}
    return mitsuba_mesh(merge(meshes), bsdf(material.finish, texture))


def painted_shape(parts: list[Part], finish: str) -> "mi.Mesh":
    """Plain colours share one texture, a palette, in which each part points at its own texel."""
    palette = np.array([[ImageColor.getrgb(paint.colour) for _, paint in parts]] * 2, np.uint8)
    meshes = [
        replace(mesh, uv=np.full_like(mesh.uv, (i + 0.5) / len(parts)))
        for i, (mesh, _) in enumerate(parts)
    ]
    return textured_shape(meshes, Material(finish, Image.fromarray(palette)))


def mitsuba_shapes(parts: list[Part]) -> list["mi.Mesh"]:
    """One shape per finish and one per texture: a few large shapes render faster than many."""
    painted, textured = defaultdict(list), defaultdict(list)
    for mesh, material in parts:
        if isinstance(material.colour, str):
            painted[material.finish].append((mesh, material))
        else:
            textured[material].append(mesh)
    return [painted_shape(group, finish) for finish, group in painted.items()] + [
        textured_shape(meshes, material) for material, meshes in textured.items()
    ]
