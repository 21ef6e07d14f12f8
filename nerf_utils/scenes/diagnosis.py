"""Signs that a scene's cameras or pictures are wrong, though its files are valid."""

from collections.abc import Iterator, Sequence

import numpy as np

from .geometry.poses import depths, focus, poses_of, spread
from .readers.files import some
from .scene import View

FAINT = 4  # levels between the darkest and the brightest pixel of a blank picture
FAR_OUT = 20  # times the median distance from the middle of the cameras


def blank_pictures(views: Sequence[View]) -> str | None:
    """A note on the training pictures that show nothing, if at least half of them do."""

    def is_flat(image: np.ndarray) -> bool:
        weighted = image.astype(np.uint16) * image[..., 3:] // 255
        return np.ptp(weighted.reshape(-1, 4), axis=0).max() <= FAINT

    # Every 16th row is tried first, which is quick, and nearly always settles it.
    flat = [view for view in views if is_flat(view.image[::16]) and is_flat(view.image)]
    blank = [view.name for view in flat if view.image[..., 0].size > 1]
    if len(blank) < len(views) / 2:
        return None
    return (
        f"{len(blank)} of the {len(views)} training pictures are blank (all black, one colour or "
        f"wholly transparent), so there is little to learn: {some(blank)}."
    )


def diagnose(views: Sequence[View]) -> Iterator[str]:
    if blank := blank_pictures(views):
        yield blank
    times = {view.time for view in views}
    if None not in times and len(times) > 1:
        yield (
            "The frames have times, so the scene is taken to be moving. Only a field that takes "
            "`time` can learn its motion."
        )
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
