"""Chooses a scene's bounds from its training views, so that nobody sets near, far or a scale."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from ...core.cameras import Camera
from ..readers.listing import LARGEST_NUMBER
from ..scene import Color, View
from .hull import object_bounds
from .poses import (
    Points,
    Poses,
    depths,
    directions,
    frame_around,
    guess_distance,
    poses_of,
    subject,
    unit,
    upward,
)
from .spaces import Forward, Space, Surround
from .stereo import surface_points

FORWARD_DEGREES = 30  # in a forward-facing capture, no camera turns further from the mean
ENOUGH_POINTS = 50


def find_bounds(
    views: Sequence[View],
    background: Color | None = None,
    points: Points | None = None,
    nearest: float | None = None,
) -> Space:
    """`background` is the plain colour behind opaque pictures. The rest is as in `Listing`."""
    cameras = [view.camera for view in views]
    if box := object_bounds(views, background):
        return box
    if nearest and (bounds := forward_bounds(cameras, nearest)):
        return bounds
    poses = poses_of(cameras)
    if points is None or len(points) < ENOUGH_POINTS:
        points = surface_points(views, guess_distance(poses))
    points = points[np.all(np.abs(points) < LARGEST_NUMBER, axis=-1)]
    points = points[:: 1 + len(points) // 20_000]
    forward = None if nearest else forward_bounds(cameras, nearest_depth(poses, points))
    return forward or surround_bounds(cameras, points)


def nearest_depth(poses: Poses, points: Points) -> float:
    """How far ahead of the mean camera the scene begins. The nearest 2 % count as outliers."""
    ahead = (poses[:, :3, 3].mean(axis=0) - points) @ unit(poses[:, :3, 2].mean(axis=0))
    ahead = ahead[ahead > 0]
    if len(ahead) < ENOUGH_POINTS:
        return guess_distance(poses) / 2
    return 0.9 * float(np.quantile(ahead, 0.02))


def forward_bounds(cameras: Sequence[Camera], nearest: float) -> Space | None:
    """None unless the cameras all face one way, from about one plane."""
    poses = poses_of(cameras)
    back = unit(poses[:, :3, 2].mean(axis=0))
    if np.min(poses[:, :3, 2] @ back) < np.cos(np.radians(FORWARD_DEGREES)):
        return None
    center = poses[:, :3, 3].mean(axis=0)
    radius = 0.8 * nearest
    axes = frame_around(back, poses)
    extent = np.zeros(2)
    for camera in map(Forward(center, axes, radius).to_unit, cameras):
        # The picture's corners, and the points halfway between them.
        rim = np.mgrid[:3, :3].reshape(2, -1).T / 2 * [camera.width, camera.height]
        along = directions(camera, rim) @ camera.world_from_camera[:3, :3].T
        if abs(camera.position[2]) > 0.8 or not np.all(along[:, 2] < -0.2):
            return None
        # Along a ray, x / z moves steadily from its value at z = -1 to that at infinity.
        slopes = along[:, :2] / -along[:, 2:]
        entries = camera.position[:2] + slopes * (1 + camera.position[2])
        extent = np.maximum(extent, np.abs([slopes, entries]).max(axis=(0, 1)))
    return Forward(center, axes, radius, (float(extent[0]), float(extent[1]), 1.0))


def surround_bounds(cameras: Sequence[Camera], points: Points) -> Space:
    """The cube is what a typical camera frames, at the distance of the subject."""
    poses = poses_of(cameras)
    center = subject(poses)
    has_points = len(points) >= ENOUGH_POINTS
    if center is not None:
        slope = np.median([np.sqrt(c.width * c.height / np.prod(c.focal)) / 2 for c in cameras])
        radius = np.median(depths(poses, center)) * min(slope, 1)
    elif has_points:  # no one subject, as in a walk through a room: hold most of what is seen
        center = np.mean(poses[:, :3, 3], axis=0)
        radius = np.quantile(np.linalg.norm(points - center, axis=-1), 0.7) or 1.0
    else:
        center = poses[:, :3, 3].mean(axis=0)
        radius = guess_distance(poses) / 2
    axes = frame_around(upward(poses), poses)
    if has_points:
        axes = axes @ square_to_walls((points - center) @ axes / radius)
    return Surround(center, axes, float(radius))


def square_to_walls(points: Points) -> Float[np.ndarray, "3 3"]:
    """A turn that lines the axes up with walls and floors, which suits a field made of planes."""
    points = points[np.linalg.norm(points, axis=-1) < 4]
    # Far surfaces have fewer points for their area, and say more about an angle.
    weights = np.linalg.norm(points, axis=-1)

    def concentration(turn: Rotation) -> float:
        """Along the normal of a wall, all its points fall into one bin."""
        bins = (20 * (points @ turn.as_matrix() + 5)).astype(int)
        return sum(float(np.linalg.norm(np.bincount(row, weights))) ** 2 for row in bins.T)

    best = Rotation.identity()
    for axis, limit in (("z", 45), ("x", 8), ("y", 8), ("z", 3)):
        angles = np.arange(-limit, limit + 0.1, 0.5)
        turns = [best * Rotation.from_euler(axis, angle, degrees=True) for angle in angles]
        turn = max(turns, key=concentration)
        # A small gain is only noise, and would tip the scene over a little.
        best = turn if concentration(turn) > 1.02 * concentration(best) else best
    return best.as_matrix()
