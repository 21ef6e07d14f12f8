"""Signs that a scene's cameras are wrong, though its files are valid."""

from collections.abc import Iterator, Sequence

import numpy as np

from .files import some
from .geometry import depths, focus, poses_of, spread
from .scene import View

FAR_OUT = 20  # times the median distance from the middle of the cameras


def diagnose(views: Sequence[View]) -> Iterator[str]:
    poses = poses_of([view.camera for view in views])
    if not spread(poses):
        yield (
            "The training cameras are all at one spot, so nothing tells how far away things are. "
            "Move between photos. If you did, the poses may be world-to-camera: invert them."
        )
        return
    point = focus(poses, degrees=8)  # a hand that sweeps sideways also turns out a little
    if point is not None and np.mean(depths(poses, point) < 0) > 0.75:
        yield (
            "The cameras look away from each other. Unless they were meant to, the poses are "
            "probably OpenCV's (y down, z forward): flip y and z, the second and third columns."
        )
    positions = poses[:, :3, 3]
    distances = np.linalg.norm(positions - np.median(positions, axis=0), axis=-1)
    far_out = distances > FAR_OUT * np.median(distances)
    if strays := [view.name for view, stray in zip(views, far_out, strict=True) if stray]:
        yield f"These cameras are far from all the others, and may be misplaced: {some(strays)}."
