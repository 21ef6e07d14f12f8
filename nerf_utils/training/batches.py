"""The training pixels, kept on the device as bytes, and the rays that a step draws from them.

Each image is divided into tiles, and each tile remembers how wrong it was when last drawn. A ray
looks at a few tiles and favours the worst, so little time goes to what is already right.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from ..core.cameras import Rays, rays_through
from ..core.lenses import Lens
from ..errors import NerfError
from ..scenes.geometry.spaces import Space
from ..scenes.scene import Color, Scene, View
from .depth_prior import CELLS, ROWS, DepthPrior

CANDIDATES = 8
DRAWS = CANDIDATES + 3  # random numbers for a ray: its tiles, the choice, and a place in the tile
MOST_TILES = 2**18
# A ray counts by its importance weight to this power. At 1, the gradient would be that of an even
# choice of pixels. At 0, all would go to the hard ones.
CORRECTION = 0.5


class Pixels(NamedTuple):
    """All views, of whatever sizes, one after another. The cameras are in the unit frame."""

    rgba: UInt32[Array, "pixels"]  # a byte each, with red the lowest
    mask: Bool[Array, "pixels"] | None
    first: Int[Array, "views"]  # where each view starts
    size: Int[Array, "views 2"]  # width and height
    world_from_camera: Float[Array, "views 4 4"]
    focal: Float[Array, "views 2"]
    center: Float[Array, "views 2"]
    lens: Lens | None  # with an entry for each view
    number: Int[Array, "views"]  # in `scene.train`, which may hold more views than are trained on
    time: Float[Array, "views"]
    depth_prior: DepthPrior | None = None


class Drawn(NamedTuple):
    """The pixels of a step."""

    rays: Rays
    rgba: Float[Array, "rays 4"]
    usable: Bool[Array, "rays"]  # false under a mask
    view: Int[Array, "rays"]
    tile: Int[Array, "rays"]
    importance: Float[Array, "rays"]  # its chance under an even choice, over the chance that it had
    # With a depth prior:
    point: Float[Array, "rays"] | Any = None  # how far away the point is that it was aimed at, or 0
    is_seen: Bool[Array, "rays"] | Any = None  # whether that point is known not to be hidden
    clear: Float[Array, "rays"] | Any = None  # how far the points say that it should meet nothing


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
    views: Sequence[View],
    bounds: Space,
    depth_prior: DepthPrior | None = None,
    numbers: Sequence[int] | None = None,
) -> Pixels:
    """As NumPy arrays, ready to be put on the devices."""
    cameras = [bounds.to_unit(view.camera) for view in views]
    size = np.array([(camera.width, camera.height) for camera in cameras])
    ends = np.cumsum(size.prod(axis=1))
    if ends[-1] >= 2**31:
        raise NerfError(f"{ends[-1]:,} training pixels are too many: raise downscale")
    rgba = np.concatenate([view.image.reshape(-1, 4) for view in views]).view("<u4")[:, 0]
    mask = lens = None
    if any(view.mask is not None for view in views):
        masks = [np.ones(v.image.shape[:2], bool) if v.mask is None else v.mask for v in views]
        mask = np.concatenate(masks, axis=None)
    if any(camera.lens is not None for camera in cameras):
        lens = Lens(*np.array([camera.lens or Lens() for camera in cameras], np.float32).T)
    return Pixels._make(
        [
            rgba,
            mask,
            (ends - size.prod(axis=1)).astype(np.int32),
            size.astype(np.int32),
            np.array([camera.world_from_camera for camera in cameras], np.float32),
            np.array([camera.focal for camera in cameras], np.float32),
            np.array([camera.center for camera in cameras], np.float32),
            lens,
            np.array(numbers or range(len(views)), np.int32),
            np.array([camera.time or 0 for camera in cameras], np.float32),
            depth_prior,
        ]
    )


def unpacked(rgba: UInt32[Array, "*pixels"]) -> Float[Array, "4 *pixels"]:
    shifts = jnp.arange(0, 32, 8, jnp.uint32).reshape(4, *[1] * rgba.ndim)
    return (rgba >> shifts & 255).astype(int) / 255


def tile_shape(views: Sequence[View], focus: float) -> tuple[int, int, int]:
    """Views, rows and columns. With no focus, a view is one tile."""
    side = min(int(np.sqrt(MOST_TILES / len(views))), *views[0].image.shape[:2]) if focus else 1
    return len(views), side, side


def choose_tiles(
    errors: Float[Array, "views rows columns"], focus: float, noise: Float[Array, "rays draws"]
) -> tuple[Int[Array, "rays"], Float[Array, "rays"]]:
    """A tile for each ray, and its importance weight. A share `focus` go by the tiles' errors."""
    tiles = (noise[:, :CANDIDATES] * errors.size).astype(int)
    if not focus:
        return tiles[:, 0], jnp.ones(len(noise))
    error = errors.ravel()[tiles] + 1e-3
    chances = (1 - focus) / CANDIDATES + focus * error / error.sum(axis=1, keepdims=True)
    passed = jnp.cumsum(chances[:, :-1], axis=1) < noise[:, CANDIDATES, None]
    choice = jnp.arange(len(noise)), passed.sum(axis=1)
    return tiles[choice], 1 / (CANDIDATES * chances[choice])


def corner_around(pixel: Array, shape: Any, size: Array) -> Array:
    """Of a rectangle of this shape, moved as far as it takes to lie inside a picture's `size`."""
    return jnp.maximum(jnp.minimum(pixel - shape // 2, size - shape), 0)


def draw_pixels(
    pixels: Pixels,
    errors: Float[Array, "views rows columns"],
    focus: float,
    noise: Float[Array, "rays draws"],
    aimed: Bool[Array, "rays"] | bool = False,
    patch: tuple[int, Int[Array, "rays 2"]] | None = None,
) -> Drawn:
    """A ray for each row of `noise`. Those that are `aimed` go through one of the scene's points.

    `patch` is a side, and each ray's place in a square of that side. The rays of one square have
    the same noise, and so they all choose the same pixel to lie around.
    """
    tile, importance = choose_tiles(errors, focus, noise)
    view, row, column = jnp.unravel_index(tile, errors.shape)
    place = (jnp.stack([column, row], axis=-1) + noise[:, -2:]) / errors.shape[1]
    chosen = jnp.minimum((place * pixels.size[view]).astype(int), pixels.size[view] - 1)

    if prior := pixels.depth_prior:
        entry = (noise[:, -1] * ROWS).astype(int)
        view = jnp.where(aimed, prior.view[entry], view)
        chosen = jnp.where(jnp.expand_dims(aimed, -1), prior.pixel[entry], chosen)
        tile = jnp.where(aimed, errors.size, tile)  # past the end, so that no tile hears of it
        importance = jnp.where(aimed, 1, importance)

    size = pixels.size[view]
    position = chosen if patch is None else corner_around(chosen, patch[0], size) + patch[1]
    index = pixels.first[view] + position[:, 1] * size[:, 0] + position[:, 0]
    lens = pixels.lens and Lens(*(jnp.asarray(term)[view] for term in pixels.lens))
    camera = pixels.world_from_camera[view], pixels.focal[view], pixels.center[view]
    rays = rays_through(position + 0.5, *camera, lens)
    usable = jnp.ones(len(noise), bool) if pixels.mask is None else pixels.mask[index]
    drawn = Drawn(rays, unpacked(pixels.rgba[index]).T, usable, view, tile, importance)
    if not prior:
        return drawn

    column, row = (position * CELLS // size).T
    return drawn._replace(
        point=(aimed & (position == chosen).all(axis=-1)) * prior.distance[entry],
        is_seen=prior.is_seen[entry],
        clear=prior.clear[view, row, column],
    )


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


def update_view_errors(
    sums: Float[Array, "views 2"],
    view: Int[Array, "rays"],
    error: Float[Array, "rays"],
    importance: Float[Array, "rays"],
) -> Float[Array, "views 2"]:
    """Each view's summed squared error and summed weight, over about the last hundred steps."""
    return (0.99 * sums).at[view].add(jnp.stack([importance * error, importance], axis=-1))
