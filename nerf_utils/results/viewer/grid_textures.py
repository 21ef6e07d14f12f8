"""A trained grid field, as the textures and constants that web/field.frag reads.

A texel holds four numbers, so channels go in groups of four, and the last is filled with zeros.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...methods.base import Variables
from ...methods.grid import factors, field
from ...methods.skipping import marching, occupancy
from ...methods.skipping.lattice import Lattice
from ...methods.skipping.method import CLEAR
from ...scenes.geometry import spaces
from .textures import filled, layered, packed

# A plane is rounded to so many levels on each side of zero: the first at which the page fits.
LEVELS = (127, 63, 31, 15)
VOLUMES = ("occupied", "totals", "features")  # the other textures are stacks of pictures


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


def network_texture(layers: list[dict[str, Any]], features: list[int]) -> np.ndarray:
    """(layers, groups of outputs, 1 + inputs, 4): the bias, and then the kernel's rows.

    `features` has the size of each part of the first layer's input, before the encoded direction.
    """
    kernels = [np.asarray(layer["kernel"]) for layer in layers]
    # Each of those parts, and each vector of the encoded direction, starts a new group.
    sizes = features + (len(kernels[0]) - sum(features)) // 3 * [3]
    kernels[0] = np.vstack([filled(part, 0) for part in np.split(kernels[0], np.cumsum(sizes))])

    inputs = max(len(filled(kernel, 0)) for kernel in kernels)
    texture = np.zeros((len(layers), groups_of(kernels[0].shape[1]), 1 + inputs, 4), np.float32)
    for page, layer, kernel in zip(texture, layers, kernels, strict=True):
        rows = layered(np.vstack([layer["bias"], kernel])[None])[:, 0]
        page[: len(rows), : rows.shape[1]] = rows
    return texture


def layers_of(model: field.GridField, params: dict[str, Any]) -> list[dict[str, Any]]:
    return [*(params[f"hidden_{index}"] for index in range(model.depth)), params["output"]]


def first_that_fits(choices: Iterable[dict[str, np.ndarray]], room: float) -> dict[str, Any]:
    """The first set of textures that fits in `room` bytes, or else the last."""
    for arrays in choices:
        textures = {name: packed(array, name in VOLUMES) for name, array in arrays.items()}
        if sum(len(texture["content"]) for texture in textures.values()) < room:
            break
    return textures


def pack_field(
    model: field.GridField, lattice: Lattice, variables: Variables, room: float
) -> dict[str, Any]:
    """All that field.js needs to draw a whole grid, in `room` bytes if that can be done."""
    params = variables["params"]
    channels = model.density_rank + model.color_rank
    others = {
        "network": network_texture(layers_of(model, params), 3 * [channels]),
        "occupied": np.asarray(variables["occupancy"]["occupied"]),
    }
    choices = (others | grid_textures(params["grid"], levels) for levels in LEVELS)
    data = constants(model, lattice, variables, 3 * groups_of(channels))
    data["counts"] |= {"GROUPS": groups_of(channels), "DENSITY_RANK": model.density_rank}
    return data | {
        "shaders": ["factors.glsl", "field.frag"],
        "textures": first_that_fits(choices, room),
    }


def constants(
    model: field.GridField, lattice: Lattice, variables: Variables, feature_groups: int
) -> dict[str, Any]:
    """The constants that field.frag reads."""
    inputs = feature_groups + 1 + 2 * model.octaves
    hidden = groups_of(model.width)
    return {
        "counts": {
            "FEATURE_GROUPS": feature_groups,
            "OCTAVES": model.octaves,
            "INPUT_GROUPS": inputs,
            "HIDDEN_GROUPS": hidden,
            "MOST_GROUPS": max(inputs, hidden),
            "HIDDEN_LAYERS": model.depth,
            "SEGMENT": marching.SEGMENT,
            "BOX_SIDE": occupancy.SIDE,
        },
        "numbers": {
            "NEAREST": spaces.NEAREST,
            "FARTHEST": spaces.FARTHEST,
            "RIM": spaces.RIM,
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
