"""The part of a grid that is inside a box, for a cropped page: the textures of web/bricks.glsl.

Planes and lines can't be cropped, because each entry of a plane serves a whole row of the scene.
So they are multiplied out, at the corners of just those cells that touch the box and hold
something. Those are stored in small cubes, or bricks, as in SNeRG (Hedman et al., 2021).
"""

from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import ndimage

from ...methods.base import Variables
from ...methods.grid import factors
from ...methods.grid.field import GridField
from ...methods.skipping import marching, occupancy
from ...methods.skipping.lattice import Lattice
from .grid_textures import LEVELS, constants, first_that_fits, groups_of, layers_of, network_texture
from .textures import filled

Mask = Bool[np.ndarray, "x y z"]
Corners = Int[np.ndarray, "n 3"]  # of the lattice
BRICK = 8  # cells along a side. Each has all its own corners, so that it can be interpolated alone
CHANNELS = 16  # that are kept of the features. The network makes little use of the rest
EMPTY = -100.0  # a total that gives no density
SMALLEST = 1 / 8  # of a cell's side: how closely the box is followed
SAMPLED = 4096  # corners, from which the channels are chosen
CUBE = np.array(list(product((0, 1), repeat=3)))  # from a cell to its eight corners


def touching_box(
    lattice: Lattice, zoom: float, starts: Float[np.ndarray, "n 3"], side: float = 1.0
) -> Bool[np.ndarray, "n"]:
    """Whether cubes of the lattice, given by their first corners, reach into the box."""
    crop = lattice.space.crop
    assert crop is not None
    contracted = (starts + side * CUBE[:, None]) / zoom * lattice.cell - lattice.half
    corners = lattice.space.expand(contracted) @ crop.axes.T
    below, above = corners < crop.low, corners > crop.high
    touches = ~(below.all(axis=0) | above.all(axis=0)).any(axis=-1)
    # With no corner inside, a cube may only pass close to an edge of the box. Ask its eighths.
    in_doubt = touches & (below | above).any(axis=-1).all(axis=0)
    if side > SMALLEST and in_doubt.any():
        eighths = starts[in_doubt] + side / 2 * CUBE[:, None]
        found = touching_box(lattice, zoom, eighths.reshape(-1, 3), side / 2)
        touches[in_doubt] = found.reshape(len(CUBE), -1).any(axis=0)
    return np.asarray(touches)


def cells_to_keep(lattice: Lattice, variables: Variables, is_dense: Mask) -> Mask:
    """The cells, indexed by their first corner, that touch the box and have a dense corner."""
    # A segment is sampled if its middle is in occupied space, and so reaches a little out of that.
    occupied = ndimage.maximum_filter(np.asarray(variables["occupancy"]["occupied"]), 3)
    for axis, size in enumerate(lattice.shape):
        occupied = occupied.take(np.arange(size) // occupancy.SIDE, axis)
    kept = occupied & ndimage.maximum_filter(is_dense, 2, origin=-1)
    zoom = float(variables["zoom"])
    for x, slab in enumerate(kept):  # one at a time, to spare memory
        cells = np.insert(np.argwhere(slab), 0, x, axis=1)
        slab[slab.copy()] = touching_box(lattice, zoom, cells)
    return kept


def features_at(grid: dict[str, np.ndarray], corners: Corners) -> Float[np.ndarray, "n features"]:
    products = [
        grid[f"line_{name}"][corners[:, a]] * grid[f"plane_{name}"][corners[:, b], corners[:, c]]
        for name, (a, b, c) in factors.AXES.items()
    ]
    return np.hstack(products)


def best_channels(
    model: GridField, variables: Variables, features: Float[np.ndarray, "n features"]
) -> tuple[Float[np.ndarray, "features channels"], Float[np.ndarray, "channels features"]]:
    """A matrix that shortens the features, and one that undoes it as far as colour can tell.

    They are principal components, with each direction weighted by how much it changes the colour.
    """

    def shade(feature: jax.Array, direction: jax.Array) -> jax.Array:
        return model.bind({"params": variables["params"]}).shade([feature], direction)

    directions = np.random.default_rng(0).normal(size=(len(features), 3))
    directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
    jacobians = jax.jit(jax.vmap(jax.jacrev(shade)))(features, directions)
    rows = np.asarray(jacobians, float).reshape(-1, features.shape[1])
    variances, axes = np.linalg.eigh(rows.T @ rows)
    weighting = axes * np.sqrt(variances.clip(min=1e-8 * variances.max() + 1e-30))
    weighted = features @ weighting
    components = np.linalg.eigh(weighted.T @ weighted)[1][:, ::-1][:, :CHANNELS]
    return weighting @ components, components.T @ np.linalg.inv(weighting)


def place_bricks(kept: Mask) -> tuple[Float[np.ndarray, "x y z 4"], tuple[int, ...]]:
    """Where each brick begins in the atlas and whether it is there, and the atlas's shape."""
    present = np.zeros([-(-size // BRICK) for size in kept.shape], bool)
    present[tuple(np.argwhere(kept).T // BRICK)] = True
    count = max(present.sum(), 1)
    side = int(np.ceil(np.cbrt(count * CHANNELS / 4)))  # so that all the groups make a cube
    slots = -(-count // side**2), side, side
    bricks = np.zeros((*present.shape, 4), np.float32)
    starts = np.unravel_index(np.arange(present.sum()), slots)
    bricks[present] = np.column_stack([*np.multiply(starts, BRICK + 1), np.ones(present.sum())])
    return bricks, tuple((BRICK + 1) * int(size) for size in slots)


def corners_in_atlas(
    kept: Mask, bricks: Float[np.ndarray, "x y z 4"], shape: tuple[int, ...]
) -> tuple[Corners, tuple[np.ndarray, ...]]:
    """The corners of the kept cells, and the place of each in an atlas of this shape."""
    cells = np.argwhere(kept)
    places = bricks[tuple(cells.T // BRICK)][:, :3].astype(int) + cells % BRICK
    source = np.full((*shape, 3), -1, np.int16)
    for offset in CUBE:
        source[tuple((places + offset).T)] = np.minimum(cells + offset, np.array(kept.shape) - 1)
    used = np.nonzero(source[..., 0] >= 0)
    return source[used], used


def pack_bricks(
    model: GridField, lattice: Lattice, variables: Variables, room: float
) -> dict[str, Any]:
    """As `pack_field`, for a lattice whose space is cropped."""
    params = jax.device_get(variables["params"])
    total = model.apply({"params": params}, method="bake", mutable="constants")[1]
    total = np.asarray(total["constants"]["volume"])
    density = np.asarray(model.activate(jnp.asarray(total)))
    thickness = density * lattice.stride / float(variables["zoom"])
    kept = cells_to_keep(lattice, variables, thickness > marching.FAINTEST)
    bricks, shape = place_bricks(kept)
    corners, used = corners_in_atlas(kept, bricks, shape)
    totals = np.full(shape, EMPTY, np.float16)
    totals[used] = total[tuple(corners.T)]

    sample = features_at(params["grid"], corners[:: 1 + len(corners) // SAMPLED])
    shorten, restore = best_channels(model, variables, sample)
    parts = np.array_split(corners, 1 + len(corners) // 2**16)
    short = np.vstack([np.float32(features_at(params["grid"], part) @ shorten) for part in parts])
    largest = np.abs(short).max(axis=0, initial=1e-12)

    def rounded(levels: int) -> dict[str, np.ndarray]:
        # All channels now count alike, so they share one step, and the last need few levels.
        step = largest.max() / levels
        atlas = np.zeros((*shape, short.shape[1]), np.int8)
        atlas[used] = np.rint(short / step)
        groups = np.split(filled(atlas, -1), groups_of(short.shape[1]), axis=-1)
        # The first layer takes over the restoring. The graphics card reads a byte of 127 as 1.
        first, *others = layers_of(model, params)
        for_features, for_direction = np.split(first["kernel"], [restore.shape[1]])
        kernel = np.vstack([127 * step * restore @ for_features, for_direction])
        network = network_texture([first | {"kernel": kernel}, *others], [len(restore)])
        return dict(bricks=bricks, totals=totals, features=np.vstack(groups), network=network)

    boxes = np.zeros(variables["occupancy"]["occupied"].shape, bool)
    boxes[tuple(np.argwhere(kept).T // occupancy.SIDE)] = True
    occupied = ndimage.maximum_filter(boxes, 3) & np.asarray(variables["occupancy"]["occupied"])
    choices = (rounded(levels) | {"occupied": occupied} for levels in LEVELS)

    data = constants(model, lattice, variables, groups_of(len(restore)))
    data["counts"]["BRICK"] = BRICK
    data["numbers"]["EMPTY"] = EMPTY
    data["vectors"]["ATLAS"] = shape
    return data | {
        "shaders": ["bricks.glsl", "field.frag"],
        "textures": first_that_fits(choices, room),
    }
