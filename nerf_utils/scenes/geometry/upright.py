"""Which side of a picture is its top. A phone stores pixels as its sensor gave them.

Views stay as stored, as their cameras describe them. They are turned only to find the bounds.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from ..scene import View
from .poses import Poses, Vector, poses_of

QUARTER_TURN = np.array([[0, 1, 0, 0], [-1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
ROLLS = np.stack([np.linalg.matrix_power(QUARTER_TURN, turns) for turns in range(4)])
WIDE_WALK = 0.12  # the variance of a direction that swings through 70 degrees
WOBBLE = 0.002  # the variance of a hand's roll, of 2.5 degrees
STEEPEST = np.radians(63)  # how far the cameras may look up or down


def turned(view: View, turns: int) -> View:
    """The same rays and pixels, with the picture turned anticlockwise by so many right angles."""
    for _ in range(turns % 4):
        old = view.camera
        lens = old.lens
        camera = replace(
            old,
            world_from_camera=old.world_from_camera @ QUARTER_TURN,
            width=old.height,
            height=old.width,
            focal=old.focal[::-1],
            center=(old.center[1], old.width - old.center[0]),
            lens=lens and lens._replace(p1=-1 * lens.p2, p2=lens.p1),
        )
        mask = None if view.mask is None else np.rot90(view.mask)
        view = View(view.name, camera, np.rot90(view.image), mask)
    return view


def variances(poses: Poses) -> Float[np.ndarray, "3"]:
    """Of the cameras' x axes, the least first. Level cameras have theirs in one plane."""
    return np.linalg.eigvalsh(poses[:, :3, 0].T @ poses[:, :3, 0] / len(poses))


def turns_towards(up: Vector, poses: Poses) -> Int[np.ndarray, "n"]:
    """For each camera, the turn that brings its top nearest to `up`."""
    return np.argmax(up @ poses[:, :3] @ ROLLS[:, :, 1].T, axis=-1)


def turns_by_walk(poses: Poses) -> Int[np.ndarray, "n"]:
    """Each picture's quarter turns: 0, unless they make a wide walk's cameras far more level."""
    back = poses[:, :3, 2]
    # Up is across all the y axes if every picture is on its side. If only some are, it is the
    # normal of the plane of the walk, in which the viewing direction swings.
    guesses = [
        np.linalg.eigh(a.T @ a)[1][:, 0] for a in (poses[:, :3, 1], back - back.mean(axis=0))
    ]
    out_of_level, swing, _ = variances(poses)
    best = np.zeros(len(poses), int)
    least_tilt = (out_of_level + WOBBLE) / max(swing, 1e-9) / 2
    for up in guesses:
        # Choose the sign. People mostly look down, so up is towards a camera's back. Failing that
        # it is towards the picture's top, or else its left, as an upright phone stores it.
        up = up * np.copysign(1, np.mean(poses[:, :3, :3] @ [-0.05, 0.5, 1] @ up))
        turns = turns_towards(up, poses)
        rolled = poses @ ROLLS[turns]
        out_of_level, swing, _ = variances(rolled)
        # A camera that looks along `up` is level however it is turned, which shows nothing.
        is_steep = np.mean(rolled[:, :3, 1] @ up) < np.cos(STEEPEST)
        if swing > WIDE_WALK and out_of_level < 10 * WOBBLE and not is_steep:
            tilt = (out_of_level + WOBBLE) / swing
            best, least_tilt = (turns, tilt) if tilt < least_tilt else (best, least_tilt)
    return best


def upright(views: Sequence[View], turns_by_exif: Sequence[int]) -> list[View]:
    """The walk has the last word, since an EXIF orientation may be lost or out of date."""
    views = list(map(turned, views, turns_by_exif))
    return list(map(turned, views, turns_by_walk(poses_of([view.camera for view in views]))))
