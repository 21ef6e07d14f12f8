"""The training pixels, kept on the device as bytes, and the rays that a step draws from them.

Each image is divided into tiles, and each tile remembers how wrong it was when last drawn. A ray
looks at a few tiles and favours the worst, so little time goes to what is already right.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt8

from ..cameras import Rays, rays_through
from ..errors import NerfError
from ..lenses import Lens
from ..methods.patches import Patch
from ..scenes.scene import Color, Scene, View
from ..scenes.space import Space
from .sightings import CELLS, ROWS, Sightings

CANDIDATES = 8
DRAWS = CANDIDATES + 3  # random numbers for a ray: its tiles, the choice, and a place in the tile
MOST_TILES = 2**18
# A ray counts by its importance weight to this power. At 1, the gradient would be that of an even
# choice of pixels. At 0, all would go to the hard ones.
CORRECTION = 0.5
GOLDEN = np.uint32(2**32 * (5**0.5 - 1) / 2)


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
    sightings: Sightings | None = None


class Drawn(NamedTuple):
    rays: Rays | Patch
    rgba: Float[Array, "rays 4"]
    usable: Bool[Array, "rays"]  # false under a mask
    view: Int[Array, "rays"]
    point: Float[Array, "rays"]  # the distance to the point that the ray was aimed at, or 0
    is_seen: Bool[Array, "rays"]  # whether that point is known not to be hidden
    clear: Float[Array, "rays"]  # how far the points say that it should meet nothing
    tile: Int[Array, "rays"]
    importance: Float[Array, "rays"]  # its chance under an even choice, over the chance that it had


class Background(NamedTuple):
    """What is behind a ray in training. In front of one colour, fog of that colour would cost
    nothing. So each ray gets a random colour, where the pictures allow it."""

    color: Color
    random_from: float  # the progress at which random colours take over


def background_of(scene: Scene, random_from: float = 0.02) -> Background:
    if not scene.bounds.has_surroundings:
        return Background(scene.background, 0.0 if scene.has_alpha else np.inf)
    # A photo shows no background, so every ray must end somewhere. But random colours from the
    # first step would paint a wall in front of each camera before any surface is found.
    used = (v.image.reshape(-1, 4) if v.mask is None else v.image[v.mask] for v in scene.train)
    means = [pixels[::61, :3].mean(axis=0) / 255 for pixels in used if len(pixels)]
    return Background(tuple(np.mean(means or [scene.background], axis=0).tolist()), random_from)


def gather_pixels(
    views: Sequence[View], bounds: Space, sightings: Sightings | None = None
) -> Pixels:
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
    places = first.astype(np.int32), size.astype(np.int32)
    return Pixels._make([rgba, mask, *places, *numbers, lens, sightings])


def tile_shape(views: Sequence[View], focus: float) -> tuple[int, int, int]:
    """Views, rows and columns. With no focus, a view is one tile."""
    side = min(int(np.sqrt(MOST_TILES / len(views))), *views[0].image.shape[:2]) if focus else 1
    return len(views), side, side


def draw_pixels(
    pixels: Pixels,
    errors: Float[Array, "views rows columns"],
    focus: float,
    noise: Float[Array, "rays draws"],
    aimed: Bool[Array, "rays"] | bool = False,
) -> Drawn:
    """A ray for each row of `noise`. A share `focus` of them go where the errors are, and those
    that are `aimed` go through one of the scene's points."""
    tiles = (noise[:, :CANDIDATES] * errors.size).astype(int)
    tile, importance = tiles[:, 0], jnp.ones(len(noise))
    if focus:
        error = errors.ravel()[tiles] + 1e-3
        chances = (1 - focus) / CANDIDATES + focus * error / error.sum(axis=1, keepdims=True)
        passed = jnp.cumsum(chances[:, :-1], axis=1) < noise[:, CANDIDATES, None]
        choice = jnp.arange(len(noise)), passed.sum(axis=1)
        tile, importance = tiles[choice], 1 / (CANDIDATES * chances[choice])

    view, row, column = jnp.unravel_index(tile, errors.shape)
    size = pixels.size[view]
    place = (jnp.stack([column, row], axis=-1) + noise[:, -2:]) / errors.shape[1]
    position = jnp.minimum((place * size).astype(int), size - 1)
    point, clear, is_seen = jnp.zeros(len(noise)), jnp.zeros(len(noise)), jnp.ones(len(noise), bool)
    if known := pixels.sightings:
        row = (noise[:, -1] * ROWS).astype(int)
        view, point = jnp.where(aimed, known.view[row], view), aimed * known.distance[row]
        position = jnp.where(jnp.expand_dims(aimed, -1), known.pixel[row], position)
        is_seen = known.is_seen[row]
        tile, importance = jnp.where(aimed, errors.size, tile), jnp.where(aimed, 1, importance)
        column, row = (position * CELLS // pixels.size[view]).T
        clear = known.clear[view, row, column]
    index = pixels.first[view] + position[:, 1] * pixels.size[view, 0] + position[:, 0]

    lens = pixels.lens and Lens(*(jnp.asarray(entry)[view] for entry in pixels.lens))
    camera = pixels.world_from_camera[view], pixels.focal[view], pixels.center[view]
    usable = jnp.ones(len(noise), bool) if pixels.mask is None else pixels.mask[index]
    rays = rays_through(position + 0.5, *camera, lens)
    rgba = pixels.rgba[index] / 255
    return Drawn(rays, rgba, usable, view, point, is_seen, clear, tile, importance)


def draw_patch(
    pixels: Pixels, shape: tuple[int, int], key: PRNGKeyArray, step: Array, ids: Int[Array, "rays"]
) -> Drawn:
    """These whole rows of a step's patch, which spreads `shape` columns and rows over one view."""
    # Steps of the golden ratio visit all the views evenly, where chance would neglect some.
    view = ((step.astype(jnp.uint32) * GOLDEN >> 8) / 2**24 * len(pixels.size)).astype(int)
    size, lens = pixels.size[view], jax.tree.map(lambda a: jnp.asarray(a)[view], pixels.lens)
    camera = pixels.world_from_camera[view], pixels.focal[view], pixels.center[view], lens, size
    first, phase = jnp.stack([0, ids[0] // shape[0]]), jax.random.uniform(key, (2,), maxval=0.999)
    patch = Patch(*camera, first, phase, size / np.array(shape), (shape[0], len(ids) // shape[0]))

    x, y = patch.pixels().reshape(-1, 2).T
    usable = (x < size[0]) & (y < size[1])
    index = pixels.first[view] + usable * (y * size[0] + x)
    usable &= True if pixels.mask is None else pixels.mask[index]
    ones, view = jnp.ones(len(ids)), jnp.full(len(ids), view)
    no_points = 0 * ones, ones > 0, 0 * ones
    return Drawn(patch, pixels.rgba[index] / 255, usable, view, *no_points, view, ones)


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
