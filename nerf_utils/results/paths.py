"""The cameras of a video: a loop along the track that suits the scene's kind of space."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.cameras import Camera
from ..scenes.geometry.camera_paths import Track
from ..scenes.geometry.poses import unit
from ..scenes.geometry.spaces import Space
from .subject import Subject

LONGEST_SIDE = 640  # of a picture, unless a size is given
FILLED = 0.88  # the share of a frame that a cut-out may span


def make_track(cameras: Sequence[Camera], bounds: Space, frames: int) -> Track:
    phase = 2 * np.pi * np.arange(frames) / frames
    return Track(*np.broadcast_arrays(*bounds.track(bounds.poses(cameras), phase)))


def camera_path(
    cameras: Sequence[Camera],
    bounds: Space,
    frames: int,
    width: int | None = None,
    height: int | None = None,
    longest: int = LONGEST_SIDE,
) -> list[Camera]:
    """A loop of cameras, in the file's frame."""
    positions, targets, ups = make_track(cameras, bounds, frames)
    back = unit(positions - targets)
    right = unit(np.cross(ups, back))
    poses = np.tile(np.eye(4), (frames, 1, 1))
    poses[:, :3, :3] = bounds.axes @ np.stack([right, np.cross(back, right), back], axis=-1)
    poses[:, :3, 3] = bounds.from_unit(positions)

    # A pinhole like most of the cameras, with square pixels whatever the picture's shape.
    (w, h), _ = Counter((camera.width, camera.height) for camera in cameras).most_common(1)[0]
    focal = np.median([c.focal for c in cameras if (c.width, c.height) == (w, h)], axis=0)
    extent = np.array([w, h]) / focal  # the photos' width and height, at a distance of 1
    if width is None and height is None:
        width = max(round(w * min(1, longest / max(w, h))), 1)
    aspect = extent[0] / extent[1]
    width = width or max(round(height * aspect), 1)
    height = height or max(round(width / aspect), 1)
    f = bounds.focal_for(np.array([width, height]) / extent)
    return [Camera(pose, width, height, (f, f), (width / 2, height / 2)) for pose in poses]


def framing(path: list[Camera], subject: Subject) -> list[Camera]:
    """From the same directions, but aimed at a cut-out, which is whole in every frame.

    Nothing is around it, so the cameras may keep their distance, even where no photo was taken.
    """
    center, points = subject.center, subject.points
    positions = np.array([camera.position for camera in path])
    radius = np.linalg.norm(points - center, axis=-1).max()
    distance = max(np.median(np.linalg.norm(positions - center, axis=-1)), 2 * radius)
    aimed = []
    for camera in path:
        back = unit(camera.position - center)
        right = unit(np.cross(camera.world_from_camera[:3, 1], back))
        pose = np.eye(4)
        pose[:3] = np.column_stack([right, np.cross(back, right), back, center + distance * back])
        aimed.append(replace(camera, world_from_camera=pose))

    spanned = max(np.abs(camera.project(points) / camera.center - 1).max() for camera in aimed)
    focal = float(path[0].focal[0] * FILLED / spanned)
    return [replace(camera, focal=(focal, focal)) for camera in aimed]


def sized(camera: Camera, width: int | None, height: int | None) -> Camera:
    """The camera at another size. Its pixels keep their shape, so another aspect ratio crops."""
    if width is None and height is None:
        return camera
    scale = max((width or 0) / camera.width, (height or 0) / camera.height)
    width = width or max(round(scale * camera.width), 1)
    height = height or max(round(scale * camera.height), 1)
    off_middle = np.array(camera.center) - (camera.width / 2, camera.height / 2)
    x, y = scale * off_middle + (width / 2, height / 2)
    focal = scale * camera.focal[0], scale * camera.focal[1]
    return replace(camera, width=width, height=height, focal=focal, center=(x, y))
