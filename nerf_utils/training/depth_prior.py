"""Points on the scene's surfaces as a prior on depth (DS-NeRF, Deng et al., 2022).

Colour alone is slow to find a small subject in front of a patterned floor. But whatever found the
poses has already triangulated thousands of points. A ray through one of them should end there, and
the rays around it should not end much sooner. A scene with no points gets rough ones by stereo.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ..scenes.geometry.visibility import points_seen
from ..scenes.scene import Scene, View

EVERY = 8  # one ray in so many goes through a point
UNTIL = 0.25  # of the budget. By then the surfaces are found, and colour places them better
ROWS = 2**16
CELLS = 12  # along a picture's side. Points crowd on texture, so each cell gets an equal share
TOLERANCE = 0.25  # a ray that ends further off than this share of the distance is simply wrong
NEIGHBOURS = 8  # the points near a ray, which say how far it should be clear
CLEAR = 0.8  # the share of the way to the nearest of them


class DepthPrior(NamedTuple):
    view: Int[Array, "rows"]
    pixel: Int[Array, "rows 2"]
    distance: Float[Array, "rows"]  # in the unit frame
    is_seen: Bool[Array, "rows"]  # if nothing says that this view saw the point, it may be hidden
    clear: Float[Array, "views cells cells"]  # how far each cell's rays should meet nothing


def find_depth_prior(scene: Scene, views: Sequence[View]) -> DepthPrior | None:
    """Where the points appear in these views, as NumPy arrays. None if nowhere."""
    rng = np.random.default_rng(0)
    found = [np.empty((0, 6))]
    clear = np.zeros((len(views), CELLS, CELLS), np.float32)
    for index, (points, is_seen) in enumerate(points_seen(scene, views)):
        camera = views[index].camera
        points = points[rng.integers(len(points), size=4096)]  # one shape, so one compilation
        # Rounded, or the file's frame would decide the cell of a point that is on a cell's edge.
        pixel = camera.project(points).round(2)
        size = np.array([camera.width, camera.height])
        inside = np.all((pixel >= 0) & (pixel < size), axis=-1)
        pixel = pixel[inside]
        offset = points[inside] - camera.position
        distance = np.linalg.norm(offset, axis=-1) / scene.bounds.radius
        clear[index] = clear_distances(pixel / size, distance)
        cell = (pixel / size * CELLS).astype(int) @ [1, CELLS]
        same = np.full((len(cell), 2), [is_seen, index])
        found += [np.column_stack([1 / np.bincount(cell)[cell], distance, same, pixel])]
    if not len(table := np.concatenate(found)):
        return None
    table = rng.choice(table, ROWS, p=table[:, 0] / table[:, 0].sum())
    view = table[:, 3].astype(np.int32)
    pixel = table[:, 4:].astype(np.int32)
    return DepthPrior._make([view, pixel, table[:, 1].astype(np.float32), table[:, 2] > 0, clear])


def clear_distances(
    places: Float[np.ndarray, "n 2"], distances: Float[np.ndarray, "n"]
) -> Float[np.ndarray, "rows columns"]:
    """For each cell of a picture, somewhat less than the nearest of the points around it.

    A blank wall has no points, but is seldom much nearer than all that is beside it. `places` run
    from 0 to 1 across the picture.
    """
    places, first = np.unique(places, axis=0, return_index=True)
    if len(places) < NEIGHBOURS:
        return np.zeros((CELLS, CELLS))
    middles = (np.dstack(np.meshgrid(range(CELLS), range(CELLS))) + 0.5) / CELLS
    apart = np.linalg.norm(middles[:, :, None] - places, axis=-1)
    reach = np.partition(apart, NEIGHBOURS - 1)[..., NEIGHBOURS - 1, None].clip(1.5 / CELLS)
    return CLEAR * np.where(apart <= reach, distances[first], np.inf).min(axis=-1)


def free_space_loss(
    weights: Float[Array, "rays samples"],
    distances: Float[Array, "rays samples"],
    clear: Float[Array, "rays"],
) -> Float[Array, "rays"]:
    """The weight that lies where a ray should still be clear: the nearer, the worse."""
    return (weights * jnp.maximum(1 - distances / jnp.maximum(clear, 1e-6)[:, None], 0)).sum(-1)


def depth_loss(
    weights: Float[Array, "rays samples"],
    distances: Float[Array, "rays samples"],
    wanted: Float[Array, "rays"],
    is_seen: Bool[Array, "rays"],
) -> Float[Array, "rays"]:
    """The share of each ray that doesn't end at its point. One that `wanted` 0 has no point."""
    miss = jnp.log(jnp.maximum(distances, 1e-6) / jnp.maximum(wanted, 1e-6)[:, None]) / TOLERANCE
    miss = jnp.where(is_seen[:, None], jnp.abs(miss), miss)  # short of a hidden point is no miss
    return jnp.where(wanted > 0, 1 - (weights * (1 - miss.clip(0, 1))).sum(axis=-1), 0)
