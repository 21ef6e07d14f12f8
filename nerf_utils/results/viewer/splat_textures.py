"""Trained splats, as the textures and constants that web/splats.vert reads."""

from typing import Any

import jax
import numpy as np
from scipy.special import expit

from ...methods.base import Method, Variables
from ...methods.splats import blending, projection
from ...methods.splats.table import living
from .textures import layered, packed

ROW = 1024  # splats in a row of a texture


def pack_splats(method: Method, variables: Variables, room: float) -> dict[str, Any]:
    """A texel holds four numbers, so a splat has one in each of several layers."""
    splats = living(method.space, jax.device_get(variables))
    count = len(splats["centers"])
    terms = 1 + splats["harmonics"].shape[1]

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
