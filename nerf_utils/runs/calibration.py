"""A correction to each photo's pose and exposure, learned along with the field.

Photos that disagree by a pixel, or by a little brightness, can be reconciled only by blur and fog.
So each photo gets a few numbers of its own (BARF, Lin et al., 2021; NeRF-W, Martin-Brualla et al.,
2021). They act on the rays before rendering and on the colours after it, so they suit any method.
"""

from collections.abc import Sequence
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int
from scipy.linalg import orth
from scipy.spatial.distance import cdist

from ..core.cameras import Camera, rotate
from ..scenes.geometry.spaces import Space
from ..settings.config import Config

Corrections = dict[str, Array]  # "poses" of shape (views, 6), and "exposure" of (views, 3)
NEAREST_SUBJECT = 2.0  # in the unit frame. Cameras that face forward sit at its origin


def zero_corrections(config: Config, views: int) -> Corrections:
    """Those that the settings ask for, as training begins."""
    corrections = {}
    if config.refine_poses:
        corrections["poses"] = jnp.zeros((views, 6))
    if config.refine_exposure:
        corrections["exposure"] = jnp.zeros((views, 3))
    return corrections


class Calibration:
    """What the corrections mean, for the photos that a run trains on."""

    def __init__(self, space: Space, cameras: Sequence[Camera]) -> None:
        self.space = space
        self.cameras = cameras
        self.given = space.poses(cameras)
        self.positions = self.given[:, :3, 3]
        self.away = np.linalg.norm(self.positions, axis=-1, keepdims=True).clip(NEAREST_SUBJECT)

    def whole_scene_moves(self) -> Float[np.ndarray, "views*6 7"]:
        """Turn, shift or scale the scene with all its cameras, and no photo changes."""
        still = np.zeros_like(self.positions)
        c = self.positions
        turns = [(still + axis, np.cross(axis, c)) for axis in np.eye(3)]
        shifts = [(still, still + axis) for axis in np.eye(3)]
        moves = [np.hstack([turn, by / self.away]) for turn, by in (*turns, *shifts, (still, c))]
        return orth(np.reshape(moves, (7, -1)).T)

    def poses(self, corrections: Corrections) -> Float[Array, "views 3 4"]:
        """The corrected cameras, in the unit frame."""
        axes = jnp.asarray(self.given[:, :3, :3])
        turn, shift = jnp.split(corrections["poses"], 2, axis=-1)  # in each camera's own axes
        # A shift sideways looks almost like a turn, which would make both slow to learn. So a
        # camera that shifts also turns, to keep looking at the same spot of the subject.
        turn += jnp.cross(jnp.array([0.0, 0.0, 1.0]), shift)
        move = jnp.hstack([rotate(axes, turn), rotate(axes, shift)]).ravel()

        # Take out what all the cameras do together, so that the scene stays in the file's frame.
        together = self.whole_scene_moves()
        move -= (together * (move[:, None] * together).sum(axis=0)).sum(axis=1)
        turn, shift = jnp.split(move.reshape(-1, 6), 2, axis=-1)
        columns = turned(axes.swapaxes(1, 2), turn[:, None]).swapaxes(1, 2)
        return jnp.dstack([columns, self.positions + self.away * shift])

    def log_gains(self, corrections: Corrections) -> Float[Array, "views 3"]:
        """For red, green and blue. Their mean is 0, so that the scene keeps the photos' colours."""
        gains = corrections["exposure"]
        return gains - gains.mean(axis=0)

    def refined_cameras(self, corrections: Corrections) -> list[Camera]:
        """In the file's frame."""
        if "poses" not in corrections:
            return list(self.cameras)
        unit = np.asarray(self.poses(corrections), float)
        poses = self.given.copy()
        poses[:, :3, :3] = self.space.axes @ unit[:, :, :3]
        poses[:, :3, 3] = self.space.from_unit(unit[:, :, 3])
        return [replace(c, world_from_camera=p) for c, p in zip(self.cameras, poses, strict=True)]

    def apart(self, poses: Float[np.ndarray, "n 4 4"]) -> Float[np.ndarray, "n views"]:
        """The squared distance to each photo, in where it stood and which way it looked."""

        def place(poses: Float[np.ndarray, "n 4 4"]) -> Float[np.ndarray, "n 6"]:
            return np.hstack([poses[:, :3, 3] / np.median(self.away), poses[:, :3, 2]])

        return cdist(place(poses), place(self.given), "sqeuclidean")

    def neighbours(self) -> Int[np.ndarray, "views k"]:
        """Each photo itself, and then the eight nearest."""
        # Rounded, so that photos at even steps are put in the same order on every machine.
        return np.argsort(self.apart(self.given).round(6), axis=1, kind="stable")[:, :9]

    def gain_near(self, log_gains: ArrayLike, camera: Camera) -> Float[np.ndarray, "3"]:
        """For a new view: that of the nearest photos, as far as neighbours have been seen to agree.

        A phone's exposure follows what it sees, so they mostly do. Flicker teaches them nothing.
        """
        apart = self.apart(np.concatenate([self.given, self.space.poses([camera])]))
        np.fill_diagonal(apart, np.inf)  # each photo is guessed from the others
        weights = 1 / (apart + 1e-3) ** 2 + 1e-9
        guesses = weights @ np.asarray(log_gains) / weights.sum(axis=1, keepdims=True)
        trust = np.sum(guesses[:-1] * log_gains) / (np.sum(guesses[:-1] ** 2) + 1e-12)
        return np.exp(np.clip(trust, 0, 1) * guesses[-1])


def turned(vectors: Float[Array, "*n 3"], turn: Float[Array, "*n 3"]) -> Float[Array, "*n 3"]:
    """About the axis `turn`, by nearly its length in radians. This is Cayley's formula, which is
    an exact rotation and, unlike Rodrigues', has a gradient at zero."""
    once = jnp.cross(turn, vectors)
    return vectors + (4 * once + 2 * jnp.cross(turn, once)) / (4 + (turn**2).sum(-1, keepdims=True))
