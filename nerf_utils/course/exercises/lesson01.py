"""Lesson 1: cameras and rays."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ...core.cameras import Camera
from .check_helpers import called, some
from .checking import Exercise, Parts, Wrong

ROTATION = Rotation.from_euler("xyz", [0.4, -0.7, 1.9]).as_matrix()
POSITION = np.array([1.0, -2.0, 3.0])
FLIP = np.diag([1.0, -1.0, -1.0])


def pose(rotation: np.ndarray, position: np.ndarray) -> np.ndarray:
    return np.block([[rotation, position[:, None]], [np.zeros(3), 1]])


CAMERA = Camera(pose(ROTATION, POSITION), 60, 40, focal=(70.0, 83.0), center=(27.0, 22.5))
POINT = ROTATION @ [0.5, 0.3, -2.0] + POSITION


def on_image(camera: Camera, in_camera: np.ndarray, signs: tuple[int, int] = (1, -1)) -> np.ndarray:
    return in_camera[:2] * signs / -in_camera[2] * camera.focal + camera.center


def in_camera(camera: Camera, point: np.ndarray) -> np.ndarray:
    return (point - camera.position) @ camera.world_from_camera[:3, :3]


def misreading(right: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    """The mistakes that go unseen with a camera that has square pixels and a centred lens."""
    return {
        "There are two focal lengths, one for x and one for y, and they may differ.": (
            lambda camera, *rest: right(replace(camera, focal=camera.focal[:1] * 2), *rest)
        ),
        "The camera's axis needn't meet the middle of the image. Use `camera.center`.": (
            lambda camera, *rest: right(
                replace(camera, center=(camera.width / 2, camera.height / 2)), *rest
            )
        ),
    }


def casting(
    middle: float = 0.5,
    signs: Any = (1, -1, -1),
    turn: Any = np.transpose,
    unit: bool = True,
    shift: int = 0,
    axis: int | None = -1,
) -> Callable[[Camera], tuple[np.ndarray, np.ndarray]]:
    def rays_of(camera: Camera) -> tuple[np.ndarray, np.ndarray]:
        pixels = np.indices((camera.width, camera.height)).T + middle
        seen = np.dstack([(pixels - camera.center) / camera.focal, np.ones(pixels.shape[:2])])
        directions = (seen * signs) @ turn(camera.world_from_camera[:3, :3])
        directions += shift * camera.position
        length = np.linalg.norm(directions, axis=axis, keepdims=True) if unit else 1
        return np.broadcast_to(camera.position, directions.shape), directions / length

    return rays_of


# Exercise 1.5. From outside the box and from within it. Some miss, and some face away.

EXTENT = np.array([0.6, 1.0, 0.8], np.float32)
ORIGINS = some(24, 3, low=-2.2, high=2.2) * np.repeat([1, 0.2], [20, 4])[:, None]
AIMS = (some(24, 3, low=-1.3, high=1.3, seed=1) - ORIGINS) * np.repeat([-1, 1], [3, 21])[:, None]
DIRECTIONS = AIMS / np.linalg.norm(AIMS, axis=-1, keepdims=True)


def spanning(least: float = 0, closes: bool = True, is_sorted: bool = True) -> Callable[..., Any]:
    def through_box(origins: Any, directions: Any, extent: Any = 1) -> Any:
        first, last = (-extent - origins) / directions, (extent - origins) / directions
        if is_sorted:
            first, last = first.clip(max=last), last.clip(min=first)
        near, far = first.max(-1).clip(least), last.min(-1)
        return near, far.clip(near) if closes else far

    return through_box


def clamping_last(origins: np.ndarray, directions: np.ndarray, extent: np.ndarray) -> Any:
    near, far = spanning(least=-np.inf)(origins, directions, extent)
    return near.clip(0), far


def try_parallel_rays(through_box: Callable[..., Any]) -> Parts:
    origins = np.array([[0.1, -0.2, 3.0], [-2.0, 0.3, -1.5]])
    near, far = through_box(origins, np.array([[0, 0, -1.0], [0.8, 0, 0.6]]), EXTENT.copy())
    if np.isnan([near, far]).any():
        raise Wrong(
            "A ray that is parallel to a wall gives NaN, from infinity minus infinity. "
            "Subtract the origin from each wall first, and then divide."
        )
    return Parts({"the span of a ray that is parallel to a wall": (near, far)})


BEHIND = "A ray starts at its origin, so `near` is never below 0."


def ignoring_misses(seen: Parts) -> Parts:
    """For a ray that misses, any finite `near` will do that is at least 0 and equals `far`."""
    near, far = (np.asarray(seen[name][0]) for name in ("near", "far"))
    if near.shape != far.shape:
        return seen
    if ((near < 0) & (far > 0)).any():
        raise Wrong(BEHIND)
    is_miss = (near == far) & (near >= 0) & np.isfinite(near)
    return Parts(near=np.where(is_miss, 0, near), far=np.where(is_miss, 0, far))


SPAN_MISTAKES = {
    BEHIND: spanning(least=-np.inf),
    "For a ray that misses, `far` should equal `near`.": spanning(closes=False),
    "A ray may go down an axis, and meet the far wall first. Take the smaller as the entry.": (
        spanning(is_sorted=False)
    ),
}

EXERCISES = {
    "1.1": Exercise(
        observe=lambda focal_length: [focal_length(0.7, 200), focal_length(1.2, 640)],
        right=lambda angle, width: width / 2 / np.tan(angle / 2),
        mistakes={
            "The angle spans the whole image. The right-angled triangle has half of it.": (
                lambda angle, width: width / 2 / np.tan(angle)
            ),
            "Half of the angle covers half of the width.": (
                lambda angle, width: width / np.tan(angle / 2)
            ),
            "The right-angled triangle has half of the angle, and half of the width.": (
                lambda angle, width: width / np.tan(angle)
            ),
            "A wider angle means a shorter focal length: divide by the tangent.": (
                lambda angle, width: width / 2 * np.tan(angle / 2)
            ),
            "The focal length is the side next to the angle, so it needs the tangent.": (
                lambda angle, width: width / 2 / np.sin(angle / 2)
            ),
            "The angle is already in radians.": (
                lambda angle, width: width / 2 / np.tan(np.radians(angle) / 2)
            ),
        },
    ),
    "1.2": Exercise(
        observe=lambda project: np.asarray(project(deepcopy(CAMERA), POINT.copy())),
        right=lambda camera, point: on_image(camera, in_camera(camera, point)),
        mistakes={
            "That is upside down: y points up in the camera, but down in the image.": (
                lambda camera, point: on_image(camera, in_camera(camera, point), (1, 1))
            ),
            "The camera looks along -z, so the distance in front of it is -z.": (
                lambda camera, point: on_image(camera, in_camera(camera, point), (-1, 1))
            ),
            "That is a mirror image. Divide by -z, and then turn y over.": (
                lambda camera, point: on_image(camera, in_camera(camera, point), (-1, -1))
            ),
            "That rotates from the camera to the world. The way back is the transpose.": (
                lambda camera, point: on_image(camera, ROTATION @ (point - camera.position))
            ),
            "Subtract the camera's position before rotating.": (
                lambda camera, point: on_image(camera, point @ ROTATION)
            ),
            "That is measured from the middle of the image. Add `camera.center`.": (
                lambda camera, point: camera.project(point) - camera.center
            ),
            "That is (y, x). Give x first.": lambda camera, point: camera.project(point)[::-1],
            **misreading(Camera.project),
        },
    ),
    "1.3": Exercise(
        observe=lambda convert: np.asarray(convert(pose(ROTATION, POSITION))),
        right=lambda matrix: pose(ROTATION.T @ FLIP, -ROTATION.T @ POSITION),
        mistakes={
            "That is still COLMAP's matrix. It needs inverting, and two axes turned over.": (
                lambda matrix: matrix
            ),
            "It is inverted, but the camera still has y down and z forward.": np.linalg.inv,
            "The axes are turned over, but it still maps world to camera. Invert it first.": (
                lambda matrix: pose(ROTATION @ FLIP, POSITION)
            ),
            "That turns the world over, not the camera, whose axes are the columns.": (
                lambda matrix: pose(FLIP, np.zeros(3)) @ np.linalg.inv(matrix)
            ),
            "Transposing inverts the rotation, but the position must be inverted too.": (
                lambda matrix: pose(ROTATION.T @ FLIP, POSITION)
            ),
            "Turning one axis over makes a mirror. Both y and z change.": (
                lambda matrix: np.linalg.inv(matrix) * [1, 1, -1, 1]
            ),
        },
    ),
    "1.4": Exercise(
        observe=lambda rays_of: called(
            [[deepcopy(CAMERA).resized(6, 5)]], ("the origins", "the directions"), in_jax=False
        )(rays_of),
        right=casting(),
        mistakes={
            "Those rays go through the pixels' corners. Their centres are at 0.5, 1.5 and so on.": (
                casting(middle=0)
            ),
            "The picture is upside down: rows count down, but the camera's y points up.": casting(
                signs=(1, 1, -1)
            ),
            "The rays point backwards. The camera looks along -z.": casting(signs=(1, -1, 1)),
            "Those are OpenCV's axes. Ours have y up and z back, so turn both over.": casting(
                signs=(1, 1, 1)
            ),
            "That rotates from the world to the camera. For rows, use `d @ R.T`.": casting(
                turn=lambda rotation: rotation
            ),
            "The directions are still in the camera's frame. Rotate them into the world.": casting(
                turn=lambda rotation: np.eye(3)
            ),
            "The directions point the right way, but don't have length 1.": casting(unit=False),
            "That is one length for all the pixels. Take the norm with `axis=-1`.": casting(
                axis=None
            ),
            "A direction is rotated, but not shifted. Leave the position out.": casting(shift=1),
            **misreading(casting()),
        },
    ),
    "1.5": Exercise(
        observe=lambda answer: ignoring_misses(
            called([(ORIGINS, DIRECTIONS, EXTENT)], ("near", "far"), in_jax=False)(answer)
        ),
        then=[try_parallel_rays],
        right=spanning(),
        mistakes={
            **SPAN_MISTAKES,
            "With the box behind a ray, `far` is below `near`. Limit `near` first, then `far`.": (
                clamping_last
            ),
            "That is the cube from -1 to 1. The box reaches to `extent`.": (
                lambda origins, directions, extent: spanning()(origins, directions)
            ),
        },
        atol=1e-5,
    ),
}
