"""Where a run's surfaces are, and depth as a picture."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from matplotlib import colormaps

from ..core.cameras import Camera
from ..core.rendering import Rendered
from ..runs.run import Run
from ..scenes.geometry.poses import Points, at_most, unit

# From far to near. Viridis gets steadily lighter, so it also reads without colour vision.
DEPTH_COLORS = colormaps["viridis"](np.linspace(0, 1, 16))[:, :3]


class DepthMap(NamedTuple):
    camera: Camera
    depth: Float[np.ndarray, "height width"]  # infinite where the ray is more clear than not

    def points(self) -> Float[np.ndarray, "height width 3"]:
        """Where each ray ends, in the file's frame. NaN for one that doesn't."""
        depth = np.where(np.isfinite(self.depth), self.depth, np.nan)[..., None]
        return self.camera.position + depth * np.asarray(self.camera.rays().directions, float)

    def pixels(
        self, points: Points
    ) -> tuple[Int[np.ndarray, "n"], Int[np.ndarray, "n"], Bool[np.ndarray, "n"]]:
        """The row and the column nearest to each point, and whether it is in the frame."""
        size = np.array([self.camera.width, self.camera.height])
        places = np.nan_to_num(self.camera.project(points), nan=-1)
        columns, rows = places.clip(0, size - 1).astype(int).T
        return rows, columns, ((places >= 0) & (places < size)).all(axis=-1)


def depth_maps(run: Run, cameras: list[Camera], side: int) -> list[DepthMap]:
    """Small depth maps, of about `side` pixels squared."""
    maps = []
    for camera in cameras:
        scale = side / np.sqrt(camera.width * camera.height)
        small = camera.resized(*(int(np.ceil(scale * n)) for n in (camera.width, camera.height)))
        maps.append(DepthMap(small, surface_depth(run, small)))
    return maps


def surface_depth(run: Run, camera: Camera) -> Float[np.ndarray, "height width"]:
    space = run.scene.bounds
    depth = run.model.method.surface_depth(run.model.variables, space.to_unit(camera))
    if depth is not None:
        return space.radius * depth
    seen = run.render(camera)
    return np.where(seen.opacity > 0.5, seen.depth, np.inf)


def photo_depth_maps(run: Run, side: int = 32) -> list[DepthMap]:
    return depth_maps(run, at_most(24, run.cameras), side)


def surface_points(maps: list[DepthMap]) -> Points:
    return np.concatenate([seen.points()[np.isfinite(seen.depth)] for seen in maps])


def depth_normals(camera: Camera, seen: Rendered) -> Float[np.ndarray, "height width 3"]:
    """Which way the rendered depth faces, in the file's frame. Zero where a ray is mostly clear.

    Along each axis a pixel is compared with the nearer of its two neighbours in space, so that
    outlines stay sharp.
    """
    offsets = seen.depth[..., None] * np.asarray(camera.rays().directions)

    def step(axis: int) -> Float[np.ndarray, "height width 3"]:
        before = np.diff(offsets, axis=axis, prepend=np.inf)
        after = np.diff(offsets, axis=axis, append=np.inf)
        is_shorter = np.linalg.norm(before, axis=-1) < np.linalg.norm(after, axis=-1)
        return np.nan_to_num(np.where(is_shorter[..., None], before, after), posinf=0)

    normals = unit(np.cross(step(0), step(1)).astype(float))
    return np.where(seen.opacity[..., None] > 0.5, normals, 0).astype(np.float32)


def depth_range(run: Run, path: list[Camera]) -> tuple[float, float]:
    """One range for a whole path. Were each frame given its own, the video would flicker."""
    maps = depth_maps(run, at_most(6, path), 32)
    depths = np.concatenate([seen.depth.ravel() for seen in maps])
    depths = depths[np.isfinite(depths) & (depths > 0)]
    near, far = np.quantile(depths, [0.01, 0.99]) if depths.size else [run.scene.bounds.radius] * 2
    return 0.98 * float(near), 1.02 * float(far)


def color_depth(seen: Rendered, near: float, far: float) -> Float[np.ndarray, "height width 3"]:
    """Colour follows 1 / depth, which leaves most shades for the subject. Empty rays are black."""
    nearness = (1 / np.maximum(seen.depth, near) - 1 / far) / (1 / near - 1 / far)
    stops = np.linspace(0, 1, len(DEPTH_COLORS))
    colors = np.stack([np.interp(nearness, stops, channel) for channel in DEPTH_COLORS.T], axis=-1)
    return colors * np.asarray(seen.opacity)[..., None]
