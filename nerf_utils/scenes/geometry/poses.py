"""What a set of cameras says about a scene. Each answer turns, moves and scales with them."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import Float

from ...core.cameras import Camera
from ...core.lenses import direction_from_sensor

Poses = Float[np.ndarray, "n 4 4"]
Points = Float[np.ndarray, "*n 3"]
Vector = Float[np.ndarray, "3"]
T = TypeVar("T")


class Similarity(NamedTuple):
    """Another frame, in which a point is at `scale * turn @ (point - center)`."""

    center: Vector
    turn: Float[np.ndarray, "3 3"]
    scale: float


def poses_of(cameras: Sequence[Camera]) -> Poses:
    return np.stack([camera.world_from_camera for camera in cameras])


def at_most(count: int, items: Sequence[T]) -> list[T]:
    """Up to `count` of the items, evenly spaced."""
    return list(items[:: math.ceil(len(items) / count)])


def unit(vectors: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 3"]:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)


def directions(camera: Camera, positions: Float[np.ndarray, "*n 2"]) -> Float[np.ndarray, "*n 3"]:
    """Unit directions through image positions, in the camera's frame. A pinhole starts no JAX."""
    seen = (positions - camera.center) / camera.focal
    if camera.lens is None:
        return unit(np.stack([seen[..., 0], -seen[..., 1], -np.ones(seen.shape[:-1])], axis=-1))
    # Outside `jit`, the loop that inverts the lens would be compiled anew for every camera.
    return unit(np.asarray(jax.jit(direction_from_sensor)(camera.lens, seen), np.float64))


def spread(poses: Poses) -> float:
    """The cameras' greatest distance from their mean position. Zero if it is only rounding."""
    positions = poses[:, :3, 3]
    distance = np.linalg.norm(positions - positions.mean(axis=0), axis=-1).max()
    return float(distance) if distance > 1e-9 * np.abs(positions).max() else 0.0


def focus(poses: Poses, degrees: float = 2) -> Vector | None:
    """The point nearest to all the cameras' axes. None if they are within `degrees` of parallel."""
    back, positions = poses[:, :3, 2], poses[:, :3, 3]
    across = np.eye(3) - back[:, :, None] * back[:, None, :]  # projects across each axis
    if not spread(poses) or np.linalg.eigvalsh(across.mean(axis=0))[0] < np.radians(degrees) ** 2:
        return None
    return np.linalg.solve(across.sum(axis=0), np.einsum("nij,nj->i", across, positions))


def depths(poses: Poses, point: Vector) -> Float[np.ndarray, "n"]:
    """How far in front of each camera a point is."""
    return np.sum((poses[:, :3, 3] - point) * poses[:, :3, 2], axis=-1)


def subject(poses: Poses) -> Vector | None:
    """The focus, if the cameras look towards it."""
    point = focus(poses)
    if point is None or np.mean(depths(poses, point) > 1e-3 * spread(poses)) < 0.75:
        return None
    return point


def guess_distance(poses: Poses) -> float:
    """The distance from the cameras to the scene, as far as the poses alone can tell."""
    center = subject(poses)
    if center is None:
        return 4 * spread(poses) or 1.0
    return float(np.median(depths(poses, center)))


def upward(poses: Poses) -> Vector:
    """People hold a camera level, so up is at right angles to every camera's x axis.

    Where those axes are all alike, that leaves a choice, and the cameras' own up settles it.
    """
    right = poses[:, :3, 0]
    up = poses[:, :3, 1].mean(axis=0)
    up = up if np.linalg.norm(up) > 1e-6 else poses[0, :3, 1]
    return unit(np.linalg.solve(right.T @ right / len(poses) + 1e-3 * np.eye(3), up))


def frame_around(z: Vector, poses: Poses) -> Float[np.ndarray, "3 3"]:
    """Axes, as columns, with the given z and with x as near as can be to the cameras' right."""
    for right in (poses[:, :3, 0].mean(axis=0), poses[0, :3, 0], poses[0, :3, 1]):
        y = np.cross(z, right)
        if np.linalg.norm(y) > 0.3:
            break
    return np.stack([np.cross(unit(y), z), unit(y), z], axis=-1)
