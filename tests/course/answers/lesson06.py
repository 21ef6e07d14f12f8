"""What students write in lesson 6."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from course.answers.marking import earlier, right, wrong


def tents(x, size):
    """The weight of every entry along an axis, for each position."""
    return jnp.maximum(1 - jnp.abs(x[:, None] - jnp.arange(size)), 0)


def by_ceiling(x):
    """The entries on both sides, each with a weight that is 0 at a whole position."""
    low, high = jnp.floor(x), jnp.ceil(x)
    return (low.astype(int), (high - x)[:, None]), (high.astype(int), (x - low)[:, None])


@right("6.1")
def by_interp(table, x):
    return jnp.stack([jnp.interp(x, jnp.arange(len(table)), column) for column in table.T], axis=1)


@right("6.1")
def from_floor_to_ceiling(table, x):
    low, high = table[jnp.floor(x).astype(int)], table[jnp.ceil(x).astype(int)]
    return low + (x % 1)[:, None] * (high - low)


@wrong("6.1", "whole position")
def line_with_ceiling_weights(table, x):
    return sum(weight * table[row] for row, weight in by_ceiling(x))


@wrong("6.1", "Round down")
def rounds_to_the_nearest_row(table, x):
    row = jnp.round(x).astype(int)
    return table[row] + (x - row)[:, None] * (table[row + 1] - table[row])


@wrong("6.1", "under `jit`")
def blends_point_by_point(table, x):
    return jnp.array([(1 - p % 1) * table[int(p)] + p % 1 * table[int(p) + 1] for p in x])


@right("6.2")
def slices_out_each_voxel(grid, cells):
    def at(cell):
        corners = jax.lax.dynamic_slice(grid, (*cell.astype(int), 0), (2, 2, 2, grid.shape[-1]))
        for share in cell % 1:
            corners = corners[0] + share * (corners[1] - corners[0])
        return corners

    return jax.vmap(at)(cells)


@right("6.2")
def all_corners_at_once(grid, cells):
    offsets = np.indices((2, 2, 2)).reshape(3, 8).T
    corners = jnp.floor(cells).astype(int)[:, None] + offsets
    weights = (1 - jnp.abs(cells[:, None] - corners)).prod(axis=-1)
    return jnp.einsum("nk,nkc->nc", weights, grid[tuple(jnp.moveaxis(corners, -1, 0))])


@wrong("6.2", "whole position")
def grid_with_ceiling_weights(grid, cells):
    corners = itertools.product(*map(by_ceiling, cells.T))
    return sum(u * v * w * grid[i, j, k] for (i, u), (j, v), (k, w) in corners)


@wrong("6.2", "whole position")
def divides_by_the_voxels_size(grid, cells):
    volume = (jnp.ceil(cells) - jnp.floor(cells)).prod(axis=-1, keepdims=True)
    return grid_with_ceiling_weights(grid, cells) / volume


@right("6.3")
def adds_the_shapes(n, channels):
    return sum(np.prod(shape) for shape in 3 * [(n, n, channels), (n, channels)])


@wrong("6.3", "channels")
def forgets_the_channels(n, channels):
    return 3 * n**2 + 3 * n


@right("6.4")
def by_tents(lines, planes, cells):
    x, y, z = (tents(along, len(lines[0])) for along in cells.T)
    parts = zip(lines, planes, [(x, y, z), (y, z, x), (z, x, y)], strict=True)
    return jnp.hstack(
        [a @ line * jnp.einsum("ni,nj,ijc->nc", b, c, plane) for line, plane, (a, b, c) in parts]
    )


def products(lines, planes, cells, read_plane):
    turned = [jnp.roll(cells, -axis, axis=1) for axis in range(3)]
    return [
        earlier.look_up(line, at[:, 0]) * read_plane(plane, at[:, 1:])
        for line, plane, at in zip(lines, planes, turned, strict=True)
    ]


def as_a_thin_grid(plane, at):
    return earlier.trilinear(jnp.stack([plane, plane], axis=2), jnp.pad(at, ((0, 0), (0, 1))))


@right("6.4")
def reuses_trilinear(lines, planes, cells):
    return jnp.hstack(products(lines, planes, cells, as_a_thin_grid))


@wrong("6.4", "whole position")
def planes_with_ceiling_weights(lines, planes, cells):
    def read(plane, at):
        corners = itertools.product(*map(by_ceiling, at.T))
        return sum(u * v * plane[i, j] for (i, u), (j, v) in corners)

    return jnp.hstack(products(lines, planes, cells, read))


@wrong("6.4", "interleaved")
def interleaves_the_products(lines, planes, cells):
    return jnp.dstack(products(lines, planes, cells, as_a_thin_grid)).reshape(len(cells), -1)


def in_front(depths):
    return jnp.cumsum(depths, axis=-1) - depths  # safe here, since the terms are limited


@right("6.5")
def neither_empty_nor_hidden(density, delta):
    return ~((density == 0) | (in_front(jnp.clip(density * delta, 0, 2.5)) >= 7))


@right("6.5")
def walks_along_the_rays(density, delta):
    def cross(total, depth):
        return total + jnp.minimum(depth, 2.5), total < 7

    _, is_seen = jax.lax.scan(cross, jnp.zeros(len(density)), (density * delta).T)
    return jnp.logical_and(is_seen.T, density != 0)


@wrong("6.5", "booleans")
def returns_ones_and_zeros(density, delta):
    return jnp.where(earlier.wanted_bins(density, delta), 1.0, 0.0)


@wrong("6.5", "however thin")
def takes_thin_bins_for_empty(density, delta):
    return earlier.wanted_bins(density, delta) & (density > 1e-3)


@wrong("6.5", "not the density")
def limits_the_density(density, delta):
    return (density > 0) & (in_front(jnp.minimum(density, 2.5) * delta) < 7)


@wrong("6.5", "exactly 7")
def hides_only_above_seven(density, delta):
    return (density > 0) & (in_front(jnp.minimum(density * delta, 2.5)) <= 7)


@right("6.6")
def sorts_the_wanted_to_the_front(wanted, places):
    fraction, whole = jnp.modf(places)
    return jnp.argsort(~wanted, stable=True)[whole.astype(int)] + fraction


@right("6.6")
def adds_the_bins_that_were_skipped(wanted, places):
    return places + (~wanted & (jnp.cumsum(wanted) <= places[:, None])).sum(axis=-1)


@wrong("6.6", "more wanted bins than places")
def lists_a_bin_for_each_place(wanted, places):
    return jnp.flatnonzero(wanted, size=len(places))[places.astype(int)] + places % 1


@wrong("6.6", "gaps")
def interpolates_the_bins_numbers(wanted, places):
    numbers = jnp.flatnonzero(wanted, size=len(wanted))
    return jnp.interp(places, jnp.arange(len(wanted)), numbers)


@wrong("6.6", "without `size=`")
def lists_without_a_size(wanted, places):
    return jnp.where(wanted)[0][places.astype(int)] + places % 1


@wrong("6.6", "mask as an index")
def picks_with_a_mask(wanted, places):
    return jnp.arange(len(wanted))[wanted][places.astype(int)] + places % 1
