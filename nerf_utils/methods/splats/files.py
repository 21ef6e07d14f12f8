"""Trained splats for other programs: the rows of a splat file, and textures for web/splats.js."""

from typing import Any

import numpy as np
from jaxtyping import Float
from numpy.lib.recfunctions import unstructured_to_structured
from scipy.spatial.transform import Rotation
from scipy.special import expit

from ...scenes.space import Space
from ..base import Variables
from ..textures import layered, packed
from . import blending, projection

ROW = 1024  # splats in a row of a texture


def living(space: Space, variables: Variables) -> dict[str, Float[np.ndarray, "n ..."]]:
    """The parameters of the splats that can be seen, with a row for each, in the unit frame."""
    params = variables["params"] | {"centers": variables["params"]["centers"] * variables["reach"]}
    params.setdefault("harmonics", np.empty((0, *params["colors"].shape)))
    shows = expit(params["opacities"]) > projection.FAINTEST
    if space.crop is not None:
        shows &= np.asarray(space.crop.holds(list(params["centers"])))
    return {name: np.moveaxis(array, -1, 0)[shows] for name, array in params.items()}


def rotations_of(quaternions: Float[np.ndarray, "n 4"]) -> Rotation:
    return Rotation.from_quat(np.roll(quaternions, -1, axis=1))  # SciPy has w last


def splat_table(space: Space, variables: Variables) -> np.ndarray:
    """A structured array with the columns that the 3DGS paper's files have.

    It is in the file's frame, about the space's local origin.
    """
    splats = living(space, variables)
    count, rest = len(splats["centers"]), splats["harmonics"].swapaxes(1, 2)  # all of red's first
    turned = Rotation.from_matrix(space.axes) * rotations_of(splats["rotations"])
    columns = {
        ("x", "y", "z"): space.from_unit(splats["centers"]) - space.local_origin,
        ("nx", "ny", "nz"): np.zeros((count, 3)),
        "f_dc": splats["colors"],
        "f_rest": rest.reshape(count, 3 * rest.shape[2]),
        ("opacity",): splats["opacities"][:, None],
        "scale": splats["scales"] + np.log(space.radius),
        "rot": np.roll(turned.as_quat(), 1, axis=1),
    }
    names: list[str] = []
    for key, values in columns.items():
        names += [f"{key}_{i}" for i in range(values.shape[1])] if isinstance(key, str) else key
    return unstructured_to_structured(np.hstack([*columns.values()]).astype("<f4"), names=names)


def pack_splats(space: Space, variables: Variables) -> dict[str, Any]:
    """A texel holds four numbers, so a splat has one in each of several layers."""
    splats = living(space, variables)
    count, terms = len(splats["centers"]), 1 + splats["harmonics"].shape[1]

    def texture(dtype: type, *parts: np.ndarray) -> dict[str, Any]:
        table = np.pad(np.column_stack(parts), ((0, ROW - count % ROW), (0, 0)))
        return packed(layered(table.reshape(-1, ROW, table.shape[1])).astype(dtype))

    turns = splats["rotations"] / np.linalg.norm(splats["rotations"], axis=1, keepdims=True)
    colors = splats["colors"], *splats["harmonics"].swapaxes(0, 1)
    return {
        "shaders": ["splats.vert"],
        "splats": count,
        "textures": {
            "centers": texture(np.float32, splats["centers"], expit(splats["opacities"])),
            "shapes": texture(np.float16, turns, splats["scales"]),
            "colors": texture(np.float16, *(np.pad(rgb, ((0, 0), (0, 1))) for rgb in colors)),
        },
        "counts": {"ROW": ROW, "TERMS": terms},
        "numbers": {
            "DILATION": projection.DILATION,
            "FAINTEST": projection.FAINTEST,
            "NEAREST": projection.NEAR,
            "MARGIN": projection.MARGIN,
            "MOST_ALPHA": blending.MOST_ALPHA,
        },
        "vectors": {},
    }
