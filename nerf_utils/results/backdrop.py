"""The floor, table or wall behind a subject."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial import KDTree

from ..scenes.geometry.poses import Points, Vector, unit

Which = Bool[np.ndarray, "n"]
Colors = Float[np.ndarray, "n 3"]
IsFloor = Callable[[Points, Colors], Which]
SWATCHES = 2000  # of the floor, and as many of the subject, so that neither wins by numbers
# From red, green and blue to brightness and two hues. Shadows change brightness, so it counts less.
OPPONENTS = np.array([[0.1, 0.1, 0.1], [1, -1, 0], [0.5, 0.5, -1]]).T


class Backdrop(NamedTuple):
    point: Vector
    normal: Vector  # toward the cameras
    roughness: float  # the standard deviation of its points' heights

    def heights(self, points: Points) -> Float[np.ndarray, "n"]:
        return (points - self.point) @ self.normal


def find_backdrop(points: Points, slack: float, viewpoint: Vector) -> Backdrop | None:
    """The plane that most points lie on, found by RANSAC, and then fitted to those."""
    a, b, c = np.random.default_rng(0).choice(points, (3, 200))
    normals = unit(np.cross(b - a, c - a))
    is_on = np.abs(points @ normals.T - np.sum(a * normals, axis=-1)) < slack
    best = is_on[:, np.argmax(is_on.sum(axis=0) * normals.any(axis=-1))]
    # With few points on it, it is no backdrop. With nearly all, it is the subject.
    if not 0.25 < best.mean() < 0.95:
        return None
    middle = points[best].mean(axis=0)
    normal = np.linalg.svd(points[best] - middle, full_matrices=False)[2][2]
    normal *= np.sign((viewpoint - middle) @ normal)
    heights = (points - middle) @ normal
    if np.mean(heights > slack) < 0.01:  # nothing stands on it
        return None
    return Backdrop(middle, normal, np.std(heights[best]))


def floor_test(
    backdrop: Backdrop, slack: float, points: Points, colors: Colors, is_body: Which
) -> IsFloor:
    """Feet lie as low as a blanket's folds, so height can't tell them apart. What is that low goes
    by the colours that it resembles: the subject's body's, or those of the floor further out."""
    body = points[is_body]
    away = KDTree(body).query(points)[0] / np.ptp(body, axis=0).max()
    is_low = backdrop.heights(points) < slack
    is_floor = is_low & (away >= min(0.05, np.median(away[is_low])))
    rng = np.random.default_rng(0)
    swatches = np.vstack([rng.choice(colors[part], SWATCHES) for part in (is_floor, is_body)])
    known = KDTree(swatches @ OPPONENTS)

    def test(points: Points, colors: Colors) -> Which:
        votes = np.mean(known.query(colors @ OPPONENTS, 15)[1] < SWATCHES, axis=1)
        # A plain floor's depth is so unsure that some of it is found well above its plane.
        return (backdrop.heights(points) < 3 * slack) & (votes > 0.5)

    return test
