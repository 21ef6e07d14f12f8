"""Chooses a scene's bounds from its training views, so that nobody sets near, far or a scale."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from ..cameras import Camera
from .geometry import (
    at_most,
    depths,
    directions,
    frame_around,
    poses_of,
    spread,
    subject,
    unit,
    upward,
)
from .hull import object_bounds
from .scene import Bounds, Color, View

Points = Float[np.ndarray, "n 3"]
FORWARD_DEGREES = 30  # in a forward-facing capture, no camera turns further from the mean


def find_bounds(
    views: Sequence[View],
    background: Color | None = None,
    points: Points | None = None,
    nearest: float | None = None,
) -> Bounds:
    """`background` is the plain colour behind opaque pictures. The rest is as in `Listing`."""
    cameras = [view.camera for view in views]
    return (
        object_bounds(views, background)
        or forward_bounds(cameras, nearest)
        or surround_bounds(cameras)
    )


def forward_bounds(cameras: Sequence[Camera], nearest: float | None) -> Bounds | None:
    """None unless the cameras all face one way, from about one plane."""
    poses = poses_of(cameras)
    back = unit(poses[:, :3, 2].mean(axis=0))
    if np.min(poses[:, :3, 2] @ back) < np.cos(np.radians(FORWARD_DEGREES)):
        return None
    center, axes = poses[:, :3, 3].mean(axis=0), frame_around(back, poses)
    radius = 0.8 * (nearest or 2 * spread(poses) or 1.0)
    extent = np.zeros(2)
    for camera in map(Bounds("forward", center, axes, radius).to_unit, cameras):
        corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * [camera.width, camera.height]
        along = directions(camera, corners) @ camera.world_from_camera[:3, :3].T
        if abs(camera.position[2]) > 0.8 or not np.all(along[:, 2] < -0.2):
            return None
        # Along a ray, x / z moves steadily from its value at z = -1 to that at infinity.
        slopes = along[:, :2] / -along[:, 2:]
        entries = camera.position[:2] + slopes * (1 + camera.position[2])
        extent = np.maximum(extent, np.abs([slopes, entries]).max(axis=(0, 1)))
    return Bounds("forward", center, axes, radius, (float(extent[0]), float(extent[1]), 1.0))


def surround_bounds(cameras: Sequence[Camera]) -> Bounds:
    """The cube is what a typical camera frames, at the distance of the subject."""
    poses = poses_of(cameras)
    axes = frame_around(upward(poses), poses)
    center = subject(poses)
    if center is None:
        return Bounds("surround", poses[:, :3, 3].mean(axis=0), axes, 2 * spread(poses) or 1.0)
    slopes = [np.sqrt(c.width * c.height / np.prod(c.focal)) / 2 for c in at_most(99, cameras)]
    radius = np.median(depths(poses, center)) * min(np.median(slopes), 1)
    return Bounds("surround", center, axes, float(radius))
