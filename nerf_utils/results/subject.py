"""What a scene's photos are of: the point to turn about, and the box to crop to."""

from itertools import product
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import ndimage

from ..core.cameras import Camera
from ..runs.run import Run
from ..scenes.geometry.poses import Points, Vector
from .backdrop import Backdrop, IsFloor, find_backdrop, floor_test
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


class Subject(NamedTuple):
    """In the file's frame."""

    center: Vector
    points: Points  # on its surface
    backdrop: Backdrop | None = None
    is_floor: IsFloor = lambda points, _: np.zeros(len(points), bool)

    def box(self, axes: Float[np.ndarray, "3 3"]) -> Float[np.ndarray, "2 3"]:
        """Its lowest and highest coordinates along the columns of `axes`, with a margin."""
        low, high = np.quantile(self.points @ axes, [0.002, 0.998], axis=0)
        return np.array([low, high]) + MARGIN * np.max(high - low) * np.array([[-1], [1]])


def in_frame(camera: Camera, points: Points, share: float) -> Bool[np.ndarray, "n"]:
    """Whether points fall in the middle of a picture, which spans this share of each side."""
    place = camera.project(points) / (camera.width, camera.height)
    return np.abs(place - 0.5).max(axis=-1) <= share / 2


def looks_at(run: Run, seen: DepthMap) -> Float[np.ndarray, "n 4"]:
    """The colour at each of a depth map's points, and how much detail the picture has there."""
    height, width = seen.depth.shape
    zoom = 4 if run.model.method.rasterizes else 1  # each of a field's pixels takes time
    picture = np.asarray(run.render(seen.camera.resized(zoom * width, zoom * height)).rgb)
    contrast = np.abs(ndimage.laplace(picture.mean(axis=-1))).reshape(height, zoom, width, zoom)
    # A median, so that an outline doesn't lend its contrast to the wall behind it.
    contrast = np.median(contrast, axis=(1, 3)) + 1 / 255
    return np.dstack([picture[zoom // 2 :: zoom, zoom // 2 :: zoom], contrast])[
        np.isfinite(seen.depth)
    ]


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
        if near.sum() >= ENOUGH:
            looks = np.concatenate([looks_at(run, seen) for seen in maps])
            return on_backdrop(run, points[near], central[near], looks[near])
    elif len(points) >= ENOUGH:
        return Subject(np.quantile(points, [0.01, 0.99], axis=0).mean(axis=0), points)
    corners = space.from_unit(space.corners())  # it is all fog, or the photos are of no one thing
    return Subject(corners.mean(axis=0), corners)


def on_backdrop(
    run: Run, points: Points, central: Float[np.ndarray, "n"], looks: Float[np.ndarray, "n 4"]
) -> Subject:
    """Tells a capture's subject from what it stands on or leans against."""
    space = run.scene.bounds
    slack = FLAT * space.radius
    viewpoint = np.mean([camera.position for camera in run.cameras], axis=0)
    backdrop = find_backdrop(points, slack, viewpoint)
    heights = backdrop.heights(points) if backdrop else np.full(len(points), np.inf)
    kept = heights > slack

    # A plain surface, such as a wall that the subject leans on, is less likely to be part of it.
    colors, contrast = looks[:, :3], looks[:, 3]
    weights = (central * np.minimum(contrast / np.quantile(contrast[kept], 0.8), 1)) ** 2
    in_unit = space.points_to_unit(points)
    kept[kept] = is_in_main_parts(in_unit[kept], weights[kept])
    center = np.average(points[kept], axis=0, weights=central[kept] ** 2)
    if backdrop is None:
        return Subject(center, points[kept])

    is_floor = floor_test(backdrop, slack, points, colors, kept)
    kept |= (heights <= slack) & (heights > -3 * slack) & ~is_floor(points, colors)
    kept[kept] = is_in_main_parts(in_unit[kept], weights[kept])
    return Subject(center, points[kept], backdrop, is_floor)
