"""Point clouds in PLY, as text or binary. Only the vertices are read."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import UInt8

from ..scene import Points
from . import limits
from .listing import GREY

COLOR_NAMES = ("red green blue", "r g b", "diffuse_red diffuse_green diffuse_blue")


def read_ply(path: Path) -> Points:
    from trimesh.exchange.ply import load_ply  # slow to import, and seldom needed

    header, end, body = path.read_bytes().partition(b"end_header")
    header = re.sub(rb"(?m)^(comment|obj_info)\b.*\n", b"", header)  # they may be in any encoding
    if b"format ascii" in header:  # a survey's text has more digits than its type declares
        header = re.sub(rb"property float(32)? ", b"property double ", header)
    try:
        with io.BytesIO(header + end + body) as file, np.errstate(invalid="ignore", over="ignore"):
            vertices = load_ply(file, skip_materials=True)["metadata"]["_ply_raw"]["vertex"]
            columns = {name: np.ravel(vertices["data"][name]) for name in vertices["properties"]}
            positions = np.column_stack([columns[axis] for axis in "xyz"]).astype(np.float64)
    except Exception as error:  # on a damaged file, trimesh fails in many ways
        raise ValueError(f"it is damaged, or has no vertices ({error!r:.80})") from error
    limits.check(path, len(positions), limits.POINTS, "points")
    return Points(positions, colors_of(columns, len(positions)))


def colors_of(columns: dict[str, Any], count: int) -> UInt8[np.ndarray, "n 3"]:
    """Bytes, 16-bit numbers, or fractions of 1."""
    for names in map(str.split, COLOR_NAMES):
        if set(names) <= columns.keys():
            colors = np.nan_to_num(np.column_stack([columns[name] for name in names]))
            white = 65535 if colors.max() > 255 else 255
            if colors.dtype.kind == "f" and colors.max() <= 1:
                white = 1
            return np.rint(colors.clip(0) * (255 / white)).clip(0, 255).astype(np.uint8)
    return np.full((count, 3), GREY, np.uint8)
