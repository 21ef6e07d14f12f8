"""What a scene's photos are of: the point to turn about, and the box to crop to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike
from scipy import ndimage

from ..core.cameras import Camera
from ..errors import warn
from ..runs.run import Run
from ..scenes.geometry.poses import Points, Vector, unit
from .depth import DepthMap, surface_points

MIDDLE = 0.8  # of a picture, as a share of each side
CENTRAL_IN = 0.3  # the share of the photos that have a point of the subject in their middle
FLAT = 0.07  # in the unit frame: how far from its plane a floor's points may be found
CELLS = 40  # along a side of the lattice in which connected parts are found
ENOUGH = 50  # points
MARGIN = 0.1  # around the subject, as a share of its longest side
JOINED = 4.0  # in pixels' widths: neighbouring points that are nearer lie on one surface
# Slices of a picture that pair each pixel with the one below, above, to the right and to the left.
NEIGHBORS = (
    (np.s_[:-1], np.s_[1:]),
    (np.s_[1:], np.s_[:-1]),
    (np.s_[:, :-1], np.s_[:, 1:]),
    (np.s_[:, 1:], np.s_[:, :-1]),
)
FILE_AXES = np.eye(3)
SIDES = tuple(f"{end} {axis}" for end in ("lowest", "highest") for axis in "xyz")


class Subject(NamedTuple):
    """In the file's frame."""

    center: Vector
    points: Points  # on its surface

    def box(self, axes: Float[np.ndarray, "3 3"]) -> Float[np.ndarray, "2 3"]:
        """Its lowest and highest coordinates along the columns of `axes`, with a margin."""
        low, high = np.quantile(self.points @ axes, [0.002, 0.998], axis=0)
        return np.array([low, high]) + MARGIN * np.max(high - low) * np.array([[-1], [1]])


def in_frame(camera: Camera, points: Points, share: float) -> Bool[np.ndarray, "n"]:
    """Whether points fall in the middle of a picture, which spans this share of each side."""
    place = camera.project(points) / (camera.width, camera.height)
    return np.abs(place - 0.5).max(axis=-1) <= share / 2


def is_off_backdrop(points: Points, slack: float) -> Bool[np.ndarray, "n"]:
    """Which points are off the floor or wall: the plane that most lie on, found by RANSAC."""
    a, b, c = np.random.default_rng(0).choice(points, (3, 200))
    normals = unit(np.cross(b - a, c - a))
    is_on = np.abs(points @ normals.T - np.sum(a * normals, axis=-1)) < slack
    best = is_on[:, np.argmax(is_on.sum(axis=0) * normals.any(axis=-1))]
    # With few points on it, it is no backdrop. With nearly all, it is the subject.
    return ~best if 0.25 < best.mean() < 0.95 else np.ones(len(points), bool)


def is_in_main_parts(points: Points, weights: Float[np.ndarray, "n"]) -> Bool[np.ndarray, "n"]:
    """Which points lie in a connected part that has at least a tenth of the heaviest's weight."""
    scaled = (points - points.min(axis=0)) * CELLS / np.ptp(points, axis=0).max()
    cells = tuple(scaled.astype(int).T)
    filled = np.zeros([CELLS + 1] * 3, bool)
    filled[cells] = True
    part = ndimage.label(filled, np.ones((3, 3, 3)))[0][cells]
    totals = np.bincount(part, weights)
    return totals[part] >= 0.1 * totals.max()


def find_subject(run: Run, maps: list[DepthMap]) -> Subject:
    """People keep their subject near the middle of the frame as they walk around it. Where the
    cameras' axes meet says less: that may be on the wall behind it."""
    space = run.scene.bounds
    points = surface_points(maps)
    if space.has_surroundings and len(points):
        central = np.mean([in_frame(seen.camera, points, MIDDLE) for seen in maps], axis=0)
        near = (central >= CENTRAL_IN) & space.may_be_subject(space.points_to_unit(points))
        points = points[near]
        weights = central[near] ** 2
    if len(points) < ENOUGH:  # the run is still all fog, or the photos are of no one thing
        corners = space.from_unit(space.corners())
        return Subject(corners.mean(axis=0), corners)
    if not space.has_surroundings:
        return Subject(np.quantile(points, [0.01, 0.99], axis=0).mean(axis=0), points)
    kept = is_off_backdrop(points, FLAT * space.radius)
    kept[kept] = is_in_main_parts(space.points_to_unit(points[kept]), weights[kept])
    return Subject(np.average(points[kept], axis=0, weights=weights[kept]), points[kept])


def warn_of_cuts(
    maps: list[DepthMap],
    box: ArrayLike,
    axes: Float[np.ndarray, "3 3"] = FILE_AXES,
    sides: Sequence[str] = SIDES,
) -> None:
    """Say where a surface runs on through a side of a box, given as by `Subject.box`."""
    low, high = np.reshape(box, (2, 3))
    crossings = np.zeros(6)
    kept = 0
    for seen in maps:
        points = seen.points() @ axes
        widest_gap = JOINED * seen.depth / seen.camera.focal[0]
        inside = ((points >= low) & (points <= high)).all(axis=-1)
        beyond = np.dstack([points < low, points > high])
        kept += inside.sum()
        for here, there in NEIGHBORS:
            joined = np.linalg.norm(points[here] - points[there], axis=-1) < widest_gap[here]
            crossings += beyond[there][inside[here] & joined].sum(axis=0)
    cut = [side for side, count in zip(sides, crossings, strict=True) if count > 2 + kept / 2000]
    if not kept:
        warn("No surface that the photos show is inside the box", stacklevel=3)
    elif cut:
        advice = "To choose another box by eye, export html and press Crop"
        warn(f"The box cuts through a surface at its {', '.join(cut)}. {advice}", stacklevel=3)
