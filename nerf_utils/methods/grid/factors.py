"""A 3D grid of features, stored as three planes times three lines (TensoRF, Chen et al., 2022).

    features(x, y, z) = [line_x(x) plane_x(y, z), line_y(y) plane_y(z, x), line_z(z) plane_z(x, y)]

That is 3 n^2 numbers a channel where a full grid has n^3, and the optimizer visits every number in
every step. Positions here are in cells, from 0 up to but not including n - 1 along each axis.
"""

import math
from collections.abc import Sequence
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ..lookups import UNCHECKED, take
from ..skipping.packing import BLOCK

Cells = Sequence[Float[Array, "n"]]  # an array for each axis, which vectorises better than (n, 3)
Table = Float[Array, "*grid channels"]
Features = Float[Array, "n channels"]
DEVIATION = 0.1  # of the entries at the start
AXES = {"x": (0, 1, 2), "y": (1, 2, 0), "z": (2, 0, 1)}  # a line's axis, then its plane's two


def corners(
    shape: Sequence[int], cells: Cells, derivative_along: int | None = None
) -> list[tuple[Int[Array, "n"], Float[Array, "n"]]]:
    """The 2, 4 or 8 entries around each position: their rows in the flat table, and weights."""
    found: list = [(0, 1.0)]
    for axis, (cell, size) in enumerate(zip(cells, shape, strict=True)):
        below = cell.astype(int)
        low = 1 - (cell - below)
        high = cell - below
        if axis == derivative_along:
            low = -jnp.ones_like(cell)
            high = jnp.ones_like(cell)
        ends = (below, low), (below + 1, high)
        found = [(row * size + at, weight * share) for row, weight in found for at, share in ends]
    return found


def interpolate(table: Table, cells: Cells) -> Features:
    """Blend the entries around each position of a line, a plane or a volume."""
    flat = table.reshape(-1, table.shape[-1])
    parts = [take(flat, row) * weight[:, None] for row, weight in corners(table.shape[:-1], cells)]
    return sum(parts[1:], parts[0])


def spread(like: Table, cells: Cells, gradient: Features, factor: Features, piece: int) -> Table:
    """The transpose of `interpolate`: share `gradient * factor` out among the entries around."""

    def add(flat: Array, part: tuple[Cells, Features, Features]) -> tuple[Array, None]:
        cells, gradient, factor = part
        rows, weights = map(jnp.stack, zip(*corners(like.shape[:-1], cells), strict=True))
        return flat.at[rows].add(weights[..., None] * (gradient * factor), **UNCHECKED), None

    pieces = jax.tree.map(lambda a: a.reshape(-1, piece, *a.shape[1:]), (cells, gradient, factor))
    zeros = jnp.zeros_like(like).reshape(-1, like.shape[-1])
    return jax.lax.scan(add, zeros, pieces)[0].reshape(like.shape)


def derivatives(
    table: Table, cells: Cells, gradient: Features, factor: Features, piece: int
) -> Cells:
    """The gradient of `interpolate` for `cells`: the step between the entries around each."""
    flat = table.reshape(-1, table.shape[-1])
    ones = jnp.ones(table.shape[-1])

    def of_piece(part: tuple[Cells, Features, Features]) -> Cells:
        cells, gradient, factor = part
        around = (corners(table.shape[:-1], cells, axis) for axis in range(len(cells)))
        steps = [sum(take(flat, row) * sign[:, None] for row, sign in ends) for ends in around]
        return [jnp.matmul(step * gradient * factor, ones, precision="highest") for step in steps]

    pieces = jax.tree.map(lambda a: a.reshape(-1, piece, *a.shape[1:]), (cells, gradient, factor))
    return [axis.ravel() for axis in jax.lax.map(of_piece, pieces)]


def plain_product(line: Table, plane: Table, cells: Cells) -> Features:
    """The line at the first of `cells`, times the plane at the other two."""
    return interpolate(line, cells[:1]) * interpolate(plane, cells[1:])


def product_forward(line: Table, plane: Table, cells: Cells) -> tuple[Features, tuple]:
    on_line = interpolate(line, cells[:1])
    on_plane = interpolate(plane, cells[1:])
    return on_line * on_plane, (line, plane, cells, on_line, on_plane)


def product_backward(kept: tuple, gradient: Features) -> tuple[Table, Table, Cells]:
    """For the tables, JAX's own rule would fill a whole one for each corner, and add them up."""
    line, plane, cells, on_line, on_plane = kept

    def in_pieces_of(piece: int) -> tuple[Table, Table, Cells]:
        along = (line, cells[:1], gradient, on_plane)
        across = (plane, cells[1:], gradient, on_line)
        # Under jit, the gradient for the positions is left out unless something reads it.
        for_cells = [*derivatives(*along, piece), *derivatives(*across, piece)]
        return spread(*along, piece), spread(*across, piece), for_cells

    # A CPU is fastest on pieces that stay in its cache, and an accelerator on all at once.
    small = partial(in_pieces_of, math.gcd(BLOCK, len(gradient)))
    return jax.lax.platform_dependent(cpu=small, default=partial(in_pieces_of, len(gradient)))


product = jax.custom_vjp(plain_product)
product.defvjp(product_forward, product_backward)


class Factors(nn.Module):
    shape: tuple[int, int, int]
    rank: int

    def setup(self) -> None:
        start = nn.initializers.normal(DEVIATION)
        lines, planes = [], []
        for name, axes in AXES.items():
            along, rows, columns = (self.shape[axis] for axis in axes)
            lines.append(self.param(f"line_{name}", start, (along, self.rank)))
            planes.append(self.param(f"plane_{name}", start, (rows, columns, self.rank)))
        self.lines = lines
        self.planes = planes

    def __call__(self, cells: Cells, rank: int | None = None) -> list[Features]:
        """The three products, in their first `rank` channels."""
        return [
            product(line[..., :rank], plane[..., :rank], [cells[axis] for axis in axes])
            for line, plane, axes in zip(self.lines, self.planes, AXES.values(), strict=True)
        ]

    def volume(self, rank: int) -> Float[Array, "x y z"]:
        """The sum of those products and channels, at every corner of the grid."""
        line_x, line_y, line_z = (line[..., :rank] for line in self.lines)
        plane_x, plane_y, plane_z = (plane[..., :rank] for plane in self.planes)
        dot = partial(jnp.matmul, precision="highest")

        def slab(at_x: tuple[Array, Array, Array]) -> Float[Array, "y z"]:
            return dot(plane_x, at_x[0]) + dot(line_y, at_x[1].T) + dot(at_x[2], line_z.T)

        # One x at a time, so that there is never more than one volume in memory.
        return jax.lax.map(slab, (line_x, plane_y.swapaxes(0, 1), plane_z))


def magnify(table: Table, factor: Array, shape: Sequence[int]) -> Table:
    """Stretch a table away from its first corner, and keep so many entries along each axis."""
    for axis, size in enumerate(shape):
        source = jnp.arange(size) / factor
        low = source.astype(int)
        share = (source - low).reshape(-1, *[1] * (table.ndim - axis - 1))
        below, above = (jnp.take(table, at, axis, mode="clip") for at in (low, low + 1))
        table = below + share * (above - below)
    return table


def laplacian(plane: Table) -> Table:
    def shifted(down: int, right: int) -> Table:
        return jax.lax.pad(plane, 0.0, [(down, -down, 0), (right, -right, 0), (0, 0, 0)])

    return 4 * plane - (shifted(-1, 0) + shifted(1, 0) + shifted(0, -1) + shifted(0, 1))


@jax.custom_jvp
def total_variation(plane: Float[Array, "rows columns channels"]) -> Float[Array, ""]:
    """The squared differences between neighbours, for each entry. Beyond the edge lie zeros.

    Summing by parts turns that into a Laplacian, which gives the gradient too, in one pass.
    """
    return (plane * laplacian(plane)).mean()


total_variation.defjvps(lambda change, _, plane: (2 * laplacian(plane) * change).mean())
