"""Where the splats start: at the scene's points, or at a guess of where its surfaces are."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from jaxtyping import Float
from numpy.random import Generator
from scipy.interpolate import griddata
from scipy.spatial import QhullError

from ...cameras import Camera
from ...scenes.bounds import ENOUGH_POINTS
from ...scenes.geometry import Points, at_most, directions, guess_distance, poses_of
from ...scenes.hull import silhouette
from ...scenes.scene import Points as Given
from ...scenes.scene import Scene, View
from ...scenes.visibility import points_seen

VIEWS = 24  # that are asked. More would add little but time
TRIES = 20  # random points in an object's box, for each that is wanted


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


def between(view: View, seen: Points, count: int, reach: float, rng: Generator) -> Points:
    """Points behind random pixels, on a sheet stretched over the points that the view sees.

    A blank wall has no points of its own, and a splat can't travel far to get there. Across the
    picture of a plane, 1 / depth changes linearly, so that is what is interpolated.
    """
    camera = view.camera
    places = rng.uniform(size=(count, 2)) * (camera.width, camera.height)
    inside, (rows, columns) = pixels_at(camera, seen)
    nearness = np.full(count, 1 / reach)
    if len(inside):
        known = 1 / ((camera.position - seen[inside]) @ camera.world_from_camera[:3, 2])
        sheet = partial(griddata, np.column_stack([columns, rows]), known, places)
        nearness = sheet(method="nearest")
        with suppress(QhullError):  # the points are too few, or in a line
            nearness = np.where(np.isnan(linear := sheet(method="linear")), nearness, linear)
    along = directions(camera, places)
    along /= np.maximum(-along[:, 2:], 0.1) * nearness[:, None]
    return camera.position + along @ camera.world_from_camera[:3, :3].T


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
    rng, asked = np.random.default_rng(seed), at_most(VIEWS, views)
    given = scene.points or Given(np.empty((0, 3)), np.empty((0, 3), np.uint8))
    kept = rng.permutation(len(given.positions))[: 3 * count // 4]
    points, colors = [given.positions[kept]], [given.colors[kept] / 255]
    if scene.bounds.has_surroundings:
        reach = guess_distance(poses_of([view.camera for view in views]))
        seen = [found for found, _ in points_seen(scene, views)] or [points[0]] * len(views)
        chosen = at_most(2 * VIEWS, list(zip(views, seen, strict=True)))
        for view, known in chosen:
            points.append(between(view, known, -(-(count - len(kept)) // len(chosen)), reach, rng))
            colors.append(mean_colors([view], points[-1]))
    else:
        points.append(in_silhouettes(scene, asked, count, rng))
        colors.append(mean_colors(asked, points[-1]))
    return np.vstack(points)[:count], np.vstack(colors)[:count]
