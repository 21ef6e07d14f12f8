"""The training pixels, kept on the device as bytes, and the rays that a step draws from them.

Each image is divided into tiles, and each tile remembers how wrong it was when last drawn. A ray
looks at a few tiles and favours the worst, so little time goes to what is already right.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from ..cameras import Rays, rays_through
from ..errors import NerfError
from ..lenses import Lens
from ..scenes.scene import Bounds, View

CANDIDATES = 8
DRAWS = CANDIDATES + 3  # random numbers for a ray: its tiles, the choice, and a place in the tile
MOST_TILES = 2**18
CORRECTION = 0.5


class Pixels(NamedTuple):
    """All views, of whatever sizes, one after another. The cameras are in the unit frame."""

    rgba: UInt8[Array, "pixels 4"]
    mask: Bool[Array, "pixels"] | None
    first: Int[Array, "views"]  # where each view starts
    size: Int[Array, "views 2"]  # width and height
    world_from_camera: Float[Array, "views 4 4"]
    focal: Float[Array, "views 2"]
    center: Float[Array, "views 2"]
    lens: Lens | None  # with an entry for each view


class Batch(NamedTuple):
    rays: Rays
    rgba: Float[Array, "rays 4"]
    usable: Bool[Array, "rays"]  # false under a mask
    tile: Int[Array, "rays"]
    rarity: Float[Array, "rays"]  # 1 if drawn as often as by an even choice, less if more often


def gather_pixels(views: Sequence[View], bounds: Bounds) -> Pixels:
    """As NumPy arrays, ready to be put on the devices."""
    cameras = [bounds.to_unit(view.camera) for view in views]
    size = np.array([(camera.width, camera.height) for camera in cameras])
    ends = np.cumsum(size.prod(axis=1))
    if ends[-1] >= 2**31:
        raise NerfError(f"{ends[-1]:,} training pixels are too many: raise downscale")
    rgba = np.concatenate([view.image.reshape(-1, 4) for view in views])
    mask = lens = None
    if any(view.mask is not None for view in views):
        masks = [np.ones(v.image.shape[:2], bool) if v.mask is None else v.mask for v in views]
        mask = np.concatenate(masks, axis=None)
    if any(camera.lens is not None for camera in cameras):
        lens = Lens(*np.array([camera.lens or Lens() for camera in cameras], np.float32).T)
    numbers = [
        np.array([getattr(camera, name) for camera in cameras], np.float32)
        for name in ("world_from_camera", "focal", "center")
    ]
    first = ends - size.prod(axis=1)
    return Pixels._make([rgba, mask, first.astype(np.int32), size.astype(np.int32), *numbers, lens])


def tile_shape(views: Sequence[View], focus: float) -> tuple[int, int, int]:
    """Views, rows and columns. With no focus, a view is one tile."""
    side = min(int(np.sqrt(MOST_TILES / len(views))), *views[0].image.shape[:2]) if focus else 1
    return len(views), side, side


def draw_batch(
    pixels: Pixels,
    errors: Float[Array, "views rows columns"],
    focus: float,
    noise: Float[Array, "rays draws"],
) -> Batch:
    """A ray for each row of `noise`. A share `focus` of them go where the errors are."""
    tiles = (noise[:, :CANDIDATES] * errors.size).astype(int)
    tile, rarity = tiles[:, 0], jnp.ones(len(noise))
    if focus:
        error = errors.ravel()[tiles] + 1e-3
        chances = (1 - focus) / CANDIDATES + focus * error / error.sum(axis=1, keepdims=True)
        passed = jnp.cumsum(chances[:, :-1], axis=1) < noise[:, CANDIDATES, None]
        choice = jnp.arange(len(noise)), passed.sum(axis=1)
        tile, rarity = tiles[choice], 1 / (CANDIDATES * chances[choice])

    view, row, column = jnp.unravel_index(tile, errors.shape)
    size = pixels.size[view]
    place = (jnp.stack([column, row], axis=-1) + noise[:, -2:]) / errors.shape[1]
    position = jnp.minimum((place * size).astype(int), size - 1)
    index = pixels.first[view] + position[:, 1] * size[:, 0] + position[:, 0]

    lens = pixels.lens and Lens(*(jnp.asarray(entry)[view] for entry in pixels.lens))
    camera = pixels.world_from_camera[view], pixels.focal[view], pixels.center[view]
    usable = jnp.ones(len(noise), bool) if pixels.mask is None else pixels.mask[index]
    rays = rays_through(position + 0.5, *camera, lens)
    return Batch(rays, pixels.rgba[index] / 255, usable, tile, rarity)


def update_errors(
    errors: Float[Array, "views rows columns"],
    tile: Int[Array, "rays"],
    error: Float[Array, "rays"],
) -> Float[Array, "views rows columns"]:
    """Move tiles halfway to their new errors. A `tile` past the end is ignored."""
    flat = errors.ravel()
    mixed = (flat[tile] + error) / 2
    # Of two rays in one tile the worse counts, so the order in which they land doesn't matter.
    return flat.at[tile].set(0, mode="drop").at[tile].max(mixed, mode="drop").reshape(errors.shape)
