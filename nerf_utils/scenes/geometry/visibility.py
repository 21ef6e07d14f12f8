"""Which points each view sees: by the scene's file if it says, and otherwise by stereo."""

from collections.abc import Sequence

import numpy as np

from ..scene import Scene, View
from . import stereo
from .bounds import ENOUGH_POINTS
from .poses import Points, guess_distance, poses_of

STEREO_VIEWS = 32


def points_seen(scene: Scene, views: Sequence[View]) -> list[tuple[Points, bool]]:
    """Some points for each view, and whether it is known to have seen them."""
    points = scene.points
    poses = poses_of([view.camera for view in views])
    if points is None or len(points.positions) < ENOUGH_POINTS:
        own = stereo.points_by_view(views, guess_distance(poses), STEREO_VIEWS)
    elif points.seen is None:
        return [(points.positions, False)] * len(views)
    else:
        # A program may have changed the views since the points were read, so match by position.
        index_at = {tuple(camera.position): index for index, camera in enumerate(points.cameras)}
        indices = [index_at.get(tuple(view.camera.position), -1) for view in views]
        point, seen_by = points.seen.T
        own = {i: points.positions[point[seen_by == index]] for i, index in enumerate(indices)}
    if not (with_points := [index for index, found in own.items() if len(found)]):
        return []
    # A view with none of its own borrows from the one that looks most nearly the same way.
    cosines = poses[:, :3, 2] @ poses[with_points, :3, 2].T
    nearest = np.take(with_points, cosines.argmax(axis=1))
    return [(own[i], True) if i in with_points else (own[j], False) for i, j in enumerate(nearest)]
