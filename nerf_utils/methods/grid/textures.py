"""A trained grid field, as the textures and constants that web/field.frag reads.

A texel holds four numbers, so channels go in groups of four, and the last is filled with zeros.
"""

from typing import Any

import numpy as np

from ...scenes import space
from ..base import Variables
from ..skipping import marching, occupancy
from ..skipping.lattice import Lattice
from ..skipping.method import CLEAR
from ..textures import filled, layered, packed
from . import factors, field

# A plane is rounded to so many levels on each side of zero: the first at which the page fits.
LEVELS = (127, 63, 31, 15)


def groups_of(channels: int) -> int:
    return -(-channels // 4)


def grid_textures(grid: dict[str, Any], levels: int) -> dict[str, np.ndarray]:
    """Planes take a byte a number. Only products count, so the line carries its plane's scale."""
    textures = {}
    for axis in factors.AXES:
        line, plane = (np.asarray(grid[f"{part}_{axis}"]) for part in ("line", "plane"))
        step = np.maximum(np.abs(plane).max(axis=(0, 1)), 1e-12) / levels
        textures[f"plane_{axis}"] = layered(np.rint(plane / step)).astype(np.int8)
        # The graphics card reads a byte of 127 as 1.
        textures[f"line_{axis}"] = layered(127 * step * line[None]).astype(np.float16)
    return textures


def network_texture(params: dict[str, Any], model: field.GridField) -> np.ndarray:
    """(layers, groups of outputs, 1 + inputs, 4): the bias, and then the kernel's rows."""
    layers = [*(params[f"hidden_{index}"] for index in range(model.depth)), params["output"]]
    kernels = [np.asarray(layer["kernel"]) for layer in layers]
    # Each of the three products, and each vector of the encoded direction, starts a new group.
    sizes = 3 * [model.density_rank + model.color_rank] + (1 + 2 * model.octaves) * [3]
    kernels[0] = np.vstack([filled(part, 0) for part in np.split(kernels[0], np.cumsum(sizes))])

    inputs = max(len(filled(kernel, 0)) for kernel in kernels)
    texture = np.zeros((len(layers), groups_of(model.width), 1 + inputs, 4), np.float32)
    for page, layer, kernel in zip(texture, layers, kernels, strict=True):
        rows = layered(np.vstack([layer["bias"], kernel])[None])[:, 0]
        page[: len(rows), : rows.shape[1]] = rows
    return texture


def pack_field(
    model: field.GridField, lattice: Lattice, variables: Variables, room: float
) -> dict[str, Any]:
    """For field.js, in `room` bytes if it can be done."""
    network = network_texture(variables["params"], model)
    others = {"network": network, "occupied": np.asarray(variables["occupancy"]["occupied"])}
    for levels in LEVELS:
        arrays = others | grid_textures(variables["params"]["grid"], levels)
        textures = {name: packed(array) for name, array in arrays.items()}
        if sum(len(texture["content"]) for texture in textures.values()) < room:
            break

    groups, hidden = groups_of(model.density_rank + model.color_rank), groups_of(model.width)
    inputs = 3 * groups + 1 + 2 * model.octaves
    return {
        "textures": textures,
        "counts": {
            "GROUPS": groups,
            "DENSITY_RANK": model.density_rank,
            "OCTAVES": model.octaves,
            "INPUT_GROUPS": inputs,
            "HIDDEN_GROUPS": hidden,
            "MOST_GROUPS": max(inputs, hidden),
            "HIDDEN_LAYERS": model.depth,
            "SEGMENT": marching.SEGMENT,
            "BOX_SIDE": occupancy.SIDE,
        },
        "numbers": {
            "NEAREST": space.NEAREST,
            "FARTHEST": space.FARTHEST,
            "RIM": space.RIM,
            "STRIDE": lattice.stride,
            "ZOOM": float(variables["zoom"]),
            "FOG": field.FOG,
            "GAIN": field.GAIN,
            "KNEE": field.KNEE,
            "THICKEST": marching.THICKEST,
            "FAINTEST": marching.FAINTEST,
            "CLEAR": CLEAR,
        },
        "vectors": {"HALF_BOX": lattice.half, "CELL": lattice.cell, "SHAPE": lattice.shape},
    }
