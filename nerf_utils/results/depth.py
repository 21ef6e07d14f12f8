"""Where a run's surfaces are, and depth as a picture."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from matplotlib import colormaps

from ..cameras import Camera
from ..rendering import Rendered
from ..runs.run import Run
from ..scenes.geometry import at_most

# From far to near. Viridis gets steadily lighter, so it also reads without colour vision.
DEPTH_COLORS = colormaps["viridis"](np.linspace(0, 1, 16))[:, :3]


class DepthMap(NamedTuple):
    camera: Camera
    depth: Float[np.ndarray, "height width"]  # infinite where the ray is more clear than not


def survey(run: Run, cameras: list[Camera], side: int) -> list[DepthMap]:
    """Small depth maps, of about `side` pixels squared."""
    maps = []
    for camera in cameras:
        scale = side / np.sqrt(camera.width * camera.height)
        small = camera.resized(*(int(np.ceil(scale * n)) for n in (camera.width, camera.height)))
        seen = run.render(small)
        maps.append(DepthMap(small, np.where(seen.opacity > 0.5, seen.depth, np.inf)))
    return maps


def depth_range(run: Run, path: list[Camera]) -> tuple[float, float]:
    """One range for a whole path. Were each frame given its own, the video would flicker."""
    depths = np.concatenate([depth.ravel() for _, depth in survey(run, at_most(6, path), 32)])
    depths = depths[np.isfinite(depths) & (depths > 0)]
    near, far = np.quantile(depths, [0.01, 0.99]) if depths.size else [run.scene.bounds.radius] * 2
    return 0.98 * float(near), 1.02 * float(far)


def color_depth(seen: Rendered, near: float, far: float) -> Float[np.ndarray, "height width 3"]:
    """Colour follows 1 / depth, which leaves most shades for the subject. Empty rays are black."""
    nearness = (1 / np.maximum(seen.depth, near) - 1 / far) / (1 / near - 1 / far)
    stops = np.linspace(0, 1, len(DEPTH_COLORS))
    colors = np.stack([np.interp(nearness, stops, channel) for channel in DEPTH_COLORS.T], axis=-1)
    return colors * np.asarray(seen.opacity)[..., None]
