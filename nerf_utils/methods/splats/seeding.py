"""Where the splats start: at the scene's points, or at a guess of where its surfaces are."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from jaxtyping import Float
from numpy.random import Generator
from scipy.interpolate import griddata
from scipy.spatial import QhullError

from ...core.cameras import Camera
from ...scenes.geometry.bounds import ENOUGH_POINTS
from ...scenes.geometry.hull import silhouette
from ...scenes.geometry.poses import Points, at_most, directions, guess_distance, poses_of
from ...scenes.geometry.visibility import points_seen
from ...scenes.scene import Points as Given
from ...scenes.scene import Scene, View

VIEWS = 24  # that are asked. More would add little but time
TRIES = 20  # random points in an object's box, for each that is wanted
FURTHER = 1.17 ** np.arange(7)  # the factors on a point's distance that are tried
CORNERS = 2000  # the most points that a sheet is stretched over
CELLS = 12  # along a picture's side
FEW = 0.2  # a share of the cameras that see a point

Places = Float[np.ndarray, "n 2"]  # in a picture
Sheet = tuple[View, Points]


def pixels_at(camera: Camera, points: Points) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """Which points are in the picture, and in which row and column. The lens is left out."""
    right, up, back = ((points - camera.position) @ camera.world_from_camera[:3, :3]).T
    place = np.column_stack([right, -up]) / np.maximum(-back, 1e-12)[:, None]
    place = place * camera.focal + camera.center
    inside = np.flatnonzero(((place >= 0) & (place < (camera.width, camera.height))).all(axis=1))
    return inside, (place[inside, 1].astype(int), place[inside, 0].astype(int))


def in_silhouettes(scene: Scene, views: Sequence[View], count: int, rng: Generator) -> Points:
    """Random points of an object's visual hull: those that no view shows to be background."""
    points = scene.bounds.from_unit(rng.uniform(-1, 1, (TRIES * count, 3)) * scene.bounds.extent)
    for view in views:
        inside, pixels = pixels_at(view.camera, points)
        covered = silhouette(view, None if scene.has_alpha else scene.background)
        if len(outside := inside[~covered[pixels]]) <= len(points) - ENOUGH_POINTS:
            points = np.delete(points, outside, axis=0)
    return points[:count]


def between(camera: Camera, seen: Points, places: Places, reach: float) -> Points:
    """Points behind these pixels, on a sheet stretched over the points that the camera sees.

    A blank wall has no points of its own, and a splat can't travel far to get there. Across the
    picture of a plane, 1 / depth changes linearly, so that is what is interpolated.
    """
    seen = seen[:: 1 + len(seen) // CORNERS]
    inside, (rows, columns) = pixels_at(camera, seen)
    nearness = np.full(len(places), 1 / reach)
    if len(inside):
        known = 1 / ((camera.position - seen[inside]) @ camera.world_from_camera[:3, 2])
        sheet = partial(griddata, np.column_stack([columns, rows]), known, places)
        # Beyond the outermost points it goes on falling away, as a floor does.
        plane = np.linalg.lstsq(np.column_stack([columns, rows, 1 + 0 * rows]), known, None)[0]
        nearest = sheet(method="nearest")
        nearness = np.clip(places @ plane[:2] + plane[2], nearest / FURTHER[-1], nearest)
        with suppress(QhullError):  # the points are too few, or in a line
            nearness = np.where(np.isnan(linear := sheet(method="linear")), nearness, linear)
    along = directions(camera, places)
    along /= np.maximum(-along[:, 2:], 0.1) * nearness[:, None]
    return camera.position + along @ camera.world_from_camera[:3, :3].T


def on_sheets(scene: Scene, views: Sequence[View], count: int, rng: Generator) -> list[Sheet]:
    """For some of the views, random points of their sheets: at least `count` in all."""
    reach = guess_distance(poses_of([view.camera for view in views]))
    seen = [found for found, _ in points_seen(scene, views)] or [np.empty((0, 3))] * len(views)
    chosen = at_most(2 * VIEWS, list(zip(views, seen, strict=True)))
    sheets = []
    for view, known in chosen:
        size = view.camera.width, view.camera.height
        places = rng.uniform(size=(-(-count // len(chosen)), 2)) * size
        sheets.append((view, between(view.camera, known, places, reach)))
    return sheets


def pushed_back(sheets: list[Sheet]) -> Float[np.ndarray, "sheets n 3"]:
    """Slide each point along its ray, until few cameras find it in front of their own sheet.

    Between a subject's outline and the floor behind it, a sheet hangs in the air. It would be fog.
    """
    eyes = np.array([view.camera.position for view, _ in sheets])[:, None]
    offsets = np.array([points for _, points in sheets]) - eyes
    tried = eyes + FURTHER[:, None, None, None] * offsets
    objections = np.zeros(tried.shape[:-1]).ravel()
    for view, own in at_most(VIEWS, sheets):
        front = np.full(CELLS * CELLS, np.inf)
        np.minimum.at(front, *in_cells(view.camera, own)[1:])
        inside, cell, distance = in_cells(view.camera, tried.reshape(-1, 3))
        objections[inside] += (distance < 0.9 * np.nan_to_num(front, posinf=0)[cell]) - FEW
    first = (objections <= 0).reshape(tried.shape[:-1]).argmax(axis=0)
    return eyes + FURTHER[first][..., None] * offsets


def in_cells(camera: Camera, points: Points) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which points are in the picture, in which cell of it, and how far away."""
    inside, (rows, columns) = pixels_at(camera, points)
    cell = rows * CELLS // camera.height * CELLS + columns * CELLS // camera.width
    return inside, cell, np.linalg.norm(points[inside] - camera.position, axis=-1)


def mean_colors(views: Sequence[View], points: Points) -> Float[np.ndarray, "n 3"]:
    """Over the views that have a point in their picture, whether or not something hides it."""
    sums = np.full((len(points), 4), [0.5, 0.5, 0.5, 1]) * 1e-3
    for view in views:
        inside, pixels = pixels_at(view.camera, points)
        rgba = view.image[pixels] / 255
        weight = rgba[:, 3:] if view.mask is None else rgba[:, 3:] * view.mask[pixels][:, None]
        sums[inside] += weight * np.column_stack([rgba[:, :3], np.ones(len(rgba))])
    return sums[:, :3] / sums[:, 3:]


def find_seeds(
    scene: Scene, views: Sequence[View], count: int, seed: int
) -> tuple[Points, Float[np.ndarray, "n 3"]]:
    """At most `count` points in the file's frame, and their colours."""
    rng = np.random.default_rng(seed)
    asked = at_most(VIEWS, views)
    given = scene.points or Given(np.empty((0, 3)), np.empty((0, 3), np.uint8))
    kept = rng.permutation(len(given.positions))[: 3 * count // 4]
    points = [given.positions[kept]]
    colors = [given.colors[kept] / 255]
    if scene.bounds.has_surroundings:
        sheets = on_sheets(scene, views, count - len(kept), rng)
        points += list(pushed_back(sheets))
        colors += [mean_colors([view], own) for view, own in sheets]
    else:
        points.append(in_silhouettes(scene, asked, count, rng))
        colors.append(mean_colors(asked, points[-1]))
    return np.vstack(points)[:count], np.vstack(colors)[:count]
