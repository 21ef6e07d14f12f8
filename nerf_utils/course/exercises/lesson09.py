"""Lesson 9: judging poses, photos and coverage, and contracting space."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.ndimage import gaussian_filter

from ...core.cameras import Camera
from ...scenes.geometry.poses import unit
from .check_helpers import called, jax_exercise, some
from .checking import Exercise, Wrong
from .lesson08 import finite_slopes

CAMERA = Camera(np.eye(4), 60, 40, focal=(70.0, 83.0), center=(27.0, 22.5))
POINTS = np.array([[0.0, 0.0, -2.0], [1.0, 0.5, -7.0], [-2.0, 1.0, -10.0]])
SEEN = np.array([[33.0, 24.0], [39.0, 15.0], [11.0, 25.0]])
# The widest gap is across the back of the first, and between neighbours in the second.
# In the third it is more than half of the circle.
AZIMUTHS = np.radians([[40, -110, 100, 0, -50], [170, -20, -160, 80, -90], [60, 20, 130, 95, 45]])
POSITIONS = np.stack([np.cos(AZIMUTHS), np.sin(AZIMUTHS), some(3, 5)], -1) * some(
    3, 5, 1, low=2, high=5
)

BLURRED_WINS = "A blurred photo must score less than a sharp one."
CANCELS = "Differences of opposite sign cancel. Square them before you take the mean."
BRIGHTNESS = "Adding a constant to every pixel changed the score. Use differences between pixels."
SHADING = "A smooth ramp from dark to light scores as detail. Take differences of differences."
ONE_WAY = "That misses detail in one direction. Score each axis by itself, and add the two."


def offsets(camera: Camera, points: np.ndarray, seen: np.ndarray) -> np.ndarray:
    return camera.project(points) - seen


def curvature(grey: np.ndarray, axis: int) -> float:
    return float(np.mean(np.diff(grey, 2, axis) ** 2))


def ranks_photos(sharpness: Callable[[np.ndarray], Any]) -> bool:
    """There are many good measures of sharpness, so this asks only for what all of them do."""
    sharp = gaussian_filter(np.random.default_rng(0).random((40, 32)), 0.6)
    ramp = np.tile(np.linspace(0, 1, 32), (40, 1))
    stripes = np.tile(sharp[0], (40, 1))
    score = sharpness(sharp)
    if score is None or np.ndim(score):
        raise Wrong("Return one number for the whole picture.")
    if score and np.isclose(sharpness(1 - sharp), -score, rtol=1e-2, atol=0):
        raise Wrong(CANCELS)
    if not score > sharpness(gaussian_filter(sharp, 1.5)):
        raise Wrong(BLURRED_WINS)
    if not np.isclose(sharpness(sharp + 0.25), score, rtol=1e-2):
        raise Wrong(BRIGHTNESS)
    if sharpness(ramp) > 0.01 * score:
        raise Wrong(SHADING)
    both_ways = sharpness(stripes), sharpness(stripes.T)
    if not np.isclose(*both_ways, rtol=0.2) or min(both_ways) < 0.01 * score:
        raise Wrong(ONE_WAY)
    return True


def azimuths(positions: np.ndarray) -> np.ndarray:
    return np.degrees(np.arctan2(positions[:, 1], positions[:, 0]))


def gaps(angles: np.ndarray) -> np.ndarray:
    return np.diff(angles, append=angles[0] + 360)


def short_way_round(positions: np.ndarray) -> float:
    apart = gaps(np.sort(azimuths(positions)))
    return np.minimum(apart, 360 - apart).max()


def rays_past_a_point(count: int) -> tuple[np.ndarray, np.ndarray]:
    origins = some(count, 3, low=-4, high=4).astype(float)
    return origins, unit(some(count, 3, seed=1) + np.array([1, 2, -1]) - origins)


def triangulating(across: Callable[[np.ndarray], np.ndarray], power: int = 1) -> Callable[..., Any]:
    def triangulate(origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = np.stack([across(direction) for direction in directions])
        point = np.linalg.lstsq(rows.reshape(-1, 3), np.ravel(rows @ origins[..., None]))[0]
        return point, np.linalg.norm(np.cross(point - origins, directions), axis=-1) ** power

    return triangulate


def sideways(direction: np.ndarray) -> np.ndarray:
    return np.cross(np.eye(3), direction)


def from_the_cameras(origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    point, _ = triangulating(sideways)(origins, directions)
    return point, np.linalg.norm(point - origins, axis=-1)


WITH_ORIGIN = np.array([[0, 0, 0], [0.2, -3, 1]], "f4")
NEAR_AND_FAR = some(4, 5, 3, low=-1) * np.array([0.6, 1, 1.7, 4, 30], "f4")[:, None]


def size_of(x: Array, norm: float = np.inf) -> Array:
    return jnp.linalg.norm(x, norm, axis=-1, keepdims=True)


def contract(x: Array, measure: Callable[[Array], Array] = size_of, least: float = 1.0) -> Array:
    size = measure(x).clip(least)
    return x * (2 * size - 1) / size**2


EXERCISES = {
    "9.1": Exercise(
        observe=lambda error: error(CAMERA, POINTS, SEEN),
        right=lambda *given: np.linalg.norm(offsets(*given), axis=-1).mean(),
        mistakes={
            "Errors in opposite directions cancel there. Take each point's distance first.": (
                lambda *given: offsets(*given).mean()
            ),
            "That is one length for all the points together. Give the norm `axis=-1`.": (
                lambda *given: np.linalg.norm(offsets(*given))
            ),
            "That is one length for x and one for y. Give the norm `axis=-1`.": (
                lambda *given: np.linalg.norm(offsets(*given), axis=0).mean()
            ),
            "That is in pixels squared. Take each point's root before the mean.": (
                lambda *given: np.sum(offsets(*given) ** 2, axis=-1).mean()
            ),
            "That averages x and y apart. A point's error is the length of (x, y).": (
                lambda *given: np.abs(offsets(*given)).mean()
            ),
            "That is the sum over the points. Take their mean.": (
                lambda *given: np.linalg.norm(offsets(*given), axis=-1).sum()
            ),
            "That is the root of the mean square. Take each point's distance, and then the mean.": (
                lambda *given: np.sqrt(np.sum(offsets(*given) ** 2, axis=-1).mean())
            ),
        },
    ),
    "9.2": Exercise(
        observe=called(
            [rays_past_a_point(n) for n in (2, 5)], ("the point", "the distances"), False
        ),
        right=triangulating(sideways),
        mistakes={
            "That is the middle of the cameras. `d @ d` is a number, so use `np.outer(d, d)`.": (
                triangulating(lambda direction: np.eye(3))
            ),
            "Those are its distances from the cameras, and not from the rays.": from_the_cameras,
            "The point is right, but those are the squares of the distances.": triangulating(
                sideways, 2
            ),
        },
    ),
    "9.3": Exercise(
        observe=ranks_photos,
        right=lambda grey: curvature(grey, 0) + curvature(grey, 1),
        mistakes={
            BLURRED_WINS: lambda grey: -curvature(grey, 0) - curvature(grey, 1),
            CANCELS: lambda grey: np.diff(grey, 2, 0).mean() + np.diff(grey, 2, 1).mean(),
            BRIGHTNESS: lambda grey: np.mean(grey**2),
            SHADING: np.var,
            ONE_WAY: lambda grey: curvature(grey, 1),
        },
    ),
    "9.4": Exercise(
        observe=lambda widest_gap: [widest_gap(positions) for positions in POSITIONS],
        right=lambda positions: gaps(np.sort(azimuths(positions))).max(),
        mistakes={
            "One gap is missing: from the last camera, on round the circle, to the first.": (
                lambda positions: np.diff(np.sort(azimuths(positions))).max()
            ),
            "One gap is missing: the one that goes round the circle past 360 degrees.": (
                lambda positions: np.diff(np.sort(azimuths(positions) % 360)).max()
            ),
            "With all the cameras on one side, a gap is more than 180 degrees.": short_way_round,
            "The photos may be in any order. Sort the angles first.": (
                lambda positions: gaps(azimuths(positions)).max()
            ),
            "That is in radians. Give degrees.": (
                lambda positions: np.radians(gaps(np.sort(azimuths(positions))).max())
            ),
            "`np.arctan` can't tell opposite sides apart. Use `np.arctan2(y, x)`.": (
                lambda at: gaps(np.sort(np.degrees(np.arctan(at[:, 1] / at[:, 0])))).max()
            ),
        },
    ),
    "9.5": jax_exercise(
        contract,
        [(NEAR_AND_FAR,), (WITH_ORIGIN,)],
        gradients={"x": 0},
        then=[
            finite_slopes(
                [WITH_ORIGIN],
                [0],
                "The values are right, but at the origin the gradient is NaN: the branch that "
                "isn't taken still divides by 0. Raise the size to at least 1 first.",
            )
        ],
        mistakes={
            "That is the paper's ball. For a cube, the size is the largest of |x|, |y| and |z|.": (
                partial(contract, measure=partial(size_of, norm=2))
            ),
            "Points whose size is under 1 must stay where they are.": partial(contract, least=0),
            "A size is never negative: take `abs` before `max`.": partial(
                contract, measure=lambda x: x.max(-1, keepdims=True)
            ),
            "A point has one size, for all three coordinates.": partial(contract, measure=jnp.abs),
            "Each point has its own size: take the `max` over the last axis only.": partial(
                contract, measure=lambda x: jnp.abs(x).max()
            ),
        },
    ),
}
