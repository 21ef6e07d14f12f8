"""What a scene's photos are of: the point to turn about, and the box to crop to."""

from itertools import product
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import ndimage

from ..core.cameras import Camera
from ..runs.run import Run
from ..scenes.geometry.poses import Points, Vector, unit
from .depth import DepthMap, photo_depth_maps, surface_points

MIDDLE = 0.8  # of a picture, as a share of each side
CENTRAL_IN = 0.3  # the share of the photos that have a point of the subject in their middle
FLAT = 0.07  # in the unit frame: how far from its plane a floor's points may be found
SPARSE = 0.12  # as a share of the density of the points on the best seen surfaces
CELLS = 64  # along a side of the lattice in which connected parts are found
ENOUGH = 50  # points
MARGIN = 0.1  # around the subject, as a share of its longest side
FAR = 10.0  # in the unit frame: a box's side that is further away stands for none
FILE_AXES = np.eye(3)


class Backdrop(NamedTuple):
    """The floor, table or wall that a subject stands on."""

    point: Vector
    normal: Vector  # toward the cameras
    roughness: float  # the standard deviation of its points' heights

    def heights(self, points: Points) -> Float[np.ndarray, "n"]:
        return (points - self.point) @ self.normal


class Subject(NamedTuple):
    """In the file's frame."""

    center: Vector
    points: Points  # on its surface
    backdrop: Backdrop | None = None

    def box(self, axes: Float[np.ndarray, "3 3"]) -> Float[np.ndarray, "2 3"]:
        """Its lowest and highest coordinates along the columns of `axes`, with a margin."""
        low, high = np.quantile(self.points @ axes, [0.002, 0.998], axis=0)
        return np.array([low, high]) + MARGIN * np.max(high - low) * np.array([[-1], [1]])


def in_frame(camera: Camera, points: Points, share: float) -> Bool[np.ndarray, "n"]:
    """Whether points fall in the middle of a picture, which spans this share of each side."""
    place = camera.project(points) / (camera.width, camera.height)
    return np.abs(place - 0.5).max(axis=-1) <= share / 2


def contrast_at(run: Run, seen: DepthMap) -> Float[np.ndarray, "n"]:
    """How much detail the picture has at each of a depth map's points."""
    height, width = seen.depth.shape
    zoom = 4 if run.model.method.rasterizes else 1  # each of a field's pixels takes time
    picture = np.asarray(run.render(seen.camera.resized(zoom * width, zoom * height)).rgb)
    contrast = np.abs(ndimage.laplace(picture.mean(axis=-1))).reshape(height, zoom, width, zoom)
    # A median, so that an outline doesn't lend its contrast to the wall behind it.
    return np.median(contrast, axis=(1, 3))[np.isfinite(seen.depth)] + 1 / 255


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
    return Backdrop(middle, normal, np.std((points[best] - middle) @ normal))


def is_in_main_parts(points: Points, weights: Float[np.ndarray, "n"]) -> Bool[np.ndarray, "n"]:
    """Which points lie where they are dense, in a connected part that is among the heaviest.

    Many photos agree on the subject's surface, and show it large. A plain wall's points scatter.
    """
    scaled = (points - points.min(axis=0)) * CELLS / np.ptp(points, axis=0).max()
    cells = tuple(scaled.astype(int).T)
    density = np.zeros([CELLS + 1] * 3)
    np.add.at(density, cells, weights)
    density = ndimage.gaussian_filter(density, 1)
    is_dense = density > SPARSE * np.quantile(density[cells], 0.9)
    part = ndimage.label(is_dense)[0][cells]
    totals = np.bincount(part, weights * (part > 0))
    return totals[part] >= 0.25 * totals.max()


def cropped_part(run: Run) -> Subject:
    """All that is left of a cropped run. If that is too little to find, it is the box itself."""
    space = run.scene.bounds
    assert space.crop is not None
    points = surface_points(photo_depth_maps(run, 96))
    if len(points) < ENOUGH:
        sides = np.clip([space.crop.low, space.crop.high], -FAR, FAR)
        points = space.from_unit(np.array(list(product(*sides.T))) @ space.crop.axes)
    low, high = np.quantile(points @ space.axes, [0.002, 0.998], axis=0)
    return Subject(space.axes @ (low + high) / 2, points)


def find_subject(run: Run) -> Subject:
    """People keep their subject near the middle of the frame as they walk around it. Where the
    cameras' axes meet says less: that may be on the wall behind it."""
    space = run.scene.bounds
    if space.crop is not None:
        return cropped_part(run)
    maps = photo_depth_maps(run, 40)
    points = surface_points(maps)
    if space.has_surroundings and len(points):
        central = np.mean([in_frame(seen.camera, points, MIDDLE) for seen in maps], axis=0)
        near = (central >= CENTRAL_IN) & space.may_be_subject(space.points_to_unit(points))
        points = points[near]
        central = central[near]
        contrast = np.concatenate([contrast_at(run, seen) for seen in maps])[near]
    if len(points) < ENOUGH:  # the run is still all fog, or the photos are of no one thing
        corners = space.from_unit(space.corners())
        return Subject(corners.mean(axis=0), corners)
    if not space.has_surroundings:
        return Subject(np.quantile(points, [0.01, 0.99], axis=0).mean(axis=0), points)
    viewpoint = np.mean([seen.camera.position for seen in maps], axis=0)
    backdrop = find_backdrop(points, FLAT * space.radius, viewpoint)
    kept = np.ones(len(points), bool)
    if backdrop is not None:
        kept = backdrop.heights(points) > FLAT * space.radius
    if kept.sum() < ENOUGH:  # nothing stands on it, so it is the subject
        backdrop = None
        kept[:] = True
    # A plain surface, such as a wall that the subject leans on, is less likely to be part of it.
    detail = np.minimum(contrast / np.quantile(contrast[kept], 0.8), 1)
    weights = (central * detail) ** 2
    kept[kept] = is_in_main_parts(space.points_to_unit(points[kept]), weights[kept])
    center = np.average(points[kept], axis=0, weights=central[kept] ** 2)
    return Subject(center, points[kept], backdrop)
