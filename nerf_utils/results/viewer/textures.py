"""Arrays as textures for the web page. A texel holds four numbers."""

import base64
import zlib
from typing import Any

import numpy as np
from jaxtyping import Float


def filled(array: np.ndarray, axis: int) -> np.ndarray:
    """With zeros added, up to a whole number of groups along `axis`."""
    widths = np.zeros((array.ndim, 2), int)
    widths[axis, 1] = -array.shape[axis] % 4
    return np.pad(array, widths)


def layered(table: Float[np.ndarray, "rows columns channels"]) -> np.ndarray:
    """(groups, rows, columns, 4): a picture for each group of channels."""
    return np.moveaxis(filled(table, -1).reshape(*table.shape[:2], -1, 4), 2, 0)


def packed(array: np.ndarray, is_volume: bool = False) -> dict[str, Any]:
    content = base64.b64encode(zlib.compress(array.tobytes())).decode()
    layout = {"dtype": array.dtype.name, "shape": array.shape, "isVolume": is_volume}
    return layout | {"content": content}
