"""The scene's sparse points as a prior on depth (DS-NeRF, Deng et al., 2022).

Colour alone is slow to find a small subject in front of a patterned floor. But whatever found the
poses has already triangulated thousands of points, and a ray through one of them should end there.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ..scenes.scene import Scene, View

EVERY = 8  # one ray in so many goes through a point
ROWS = 2**16
CELLS = 12  # along a picture's side. Points crowd on texture, so each cell gets an equal share
TOLERANCE = 0.25  # a ray that ends further off than this share of the distance is simply wrong


class Sightings(NamedTuple):
    view: Int[Array, "rows"]
    pixel: Int[Array, "rows 2"]
    distance: Float[Array, "rows"]  # in the unit frame
    is_seen: Bool[Array, ""]  # if the file doesn't say who saw a point, it may be hidden


def find_sightings(scene: Scene, views: Sequence[View]) -> Sightings | None:
    """Where the points appear in these views, as NumPy arrays. None if nowhere."""
    if (points := scene.points) is None:
        return None
    # A program may have changed the views since the points were read. Go by where they stand.
    number = {tuple(camera.position): at for at, camera in enumerate(points.cameras)}
    rng, found = np.random.default_rng(0), []
    for index, view in enumerate(views):
        if (at := number.get(tuple(view.camera.position))) is None:
            continue
        which = slice(None) if points.seen is None else points.seen[points.seen[:, 1] == at, 0]
        shown = points.positions[which]
        if not len(shown):
            continue
        shown = shown[rng.integers(len(shown), size=4096)]  # one shape, so one compilation
        size = np.array([view.camera.width, view.camera.height])
        pixel = points.cameras[at].resized(*size).project(shown)
        inside = np.all((pixel >= 0) & (pixel < size), axis=-1)
        pixel, distance = pixel[inside], np.linalg.norm(shown - view.camera.position, axis=-1)
        cell = (pixel / size * CELLS).astype(int) @ [1, CELLS]
        share = 1 / np.bincount(cell)[cell]
        found += [np.column_stack([np.full(len(cell), index), pixel, distance[inside], share])]
    if not sum(map(len, found)):
        return None
    table = np.concatenate(found)
    table = rng.choice(table, ROWS, p=table[:, 4] / table[:, 4].sum())
    places, distance = table[:, :3].astype(np.int32), table[:, 3] / scene.bounds.radius
    is_seen = np.array(points.seen is not None)
    return Sightings._make([places[:, 0], places[:, 1:], distance.astype(np.float32), is_seen])


def unit_points(scene: Scene) -> Float[np.ndarray, "n 3"]:
    """The points that rays can reach, in the unit frame."""
    positions = scene.points.positions if scene.points else np.empty((0, 3))
    points = scene.bounds.points_to_unit(positions[:: 1 + len(positions) // ROWS])
    return points[scene.bounds.holds(points)].astype(np.float32)


def depth_loss(
    weights: Float[Array, "rays samples"],
    distances: Float[Array, "rays samples"],
    wanted: Float[Array, "rays"],
    is_seen: Bool[Array, ""],
) -> Float[Array, "rays"]:
    """The share of each ray that doesn't end at its point. One that `wanted` 0 has no point."""
    miss = jnp.log(jnp.maximum(distances, 1e-6) / jnp.maximum(wanted, 1e-6)[:, None]) / TOLERANCE
    miss = jnp.where(is_seen, jnp.abs(miss), miss)  # short of a hidden point is no miss
    return jnp.where(wanted > 0, 1 - (weights * (1 - miss.clip(0, 1))).sum(axis=-1), 0)
