"""A 3D grid of features, stored as three planes times three lines (TensoRF, Chen et al., 2022).

    feature(x, y, z) = [plane_x(y, z) line_x(x), plane_y(z, x) line_y(y), plane_z(x, y) line_z(z)]

That is 3 n^2 numbers a channel where a full grid has n^3, and the optimizer visits every number in
every step. Positions here are in cells, from 0 to n - 1 along each axis.
"""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from .packing import UNCHECKED, take

Cells = Sequence[Float[Array, "n"]]  # an array for each axis, which vectorises better than (n, 3)
Corners = Sequence[tuple[Int[Array, "n"], Float[Array, "n"]]]
AXES = {"x": (0, 1, 2), "y": (1, 2, 0), "z": (2, 0, 1)}  # a line's axis, then its plane's two


def interpolate(table: Float[Array, "*grid channels"], cells: Cells) -> Float[Array, "n channels"]:
    """Blend the 2, 4 or 8 entries around each position of a line, a plane or a volume."""
    corners = [(0, 1.0)]  # the row of each in the flat table, and its weight
    for cell, size in zip(cells, table.shape[:-1], strict=True):
        below = cell.astype(int)
        ends = (below, 1 - (cell - below)), (below + 1, cell - below)
        corners = [(row * size + at, w * share) for row, w in corners for at, share in ends]
    return blend(table.reshape(-1, table.shape[-1]), corners)


@jax.custom_vjp
def blend(table: Float[Array, "rows channels"], corners: Corners) -> Float[Array, "n channels"]:
    """Weighted sums of a table's rows. Only the table gets a gradient."""
    return sum(take(table, row) * weight[:, None] for row, weight in corners)


def blend_backward(inputs: tuple[Array, Corners], gradient: Array) -> tuple[Array, None]:
    """JAX's own rule would fill a whole table for each corner, and then add the tables up."""
    table, corners = inputs
    total = jnp.zeros_like(table)
    for row, weight in corners:
        total = total.at[row].add(weight[:, None] * gradient, **UNCHECKED)
    return total, None


blend.defvjp(lambda *inputs: (blend(*inputs), inputs), blend_backward)


class Factors(nn.Module):
    shape: tuple[int, int, int]
    rank: int

    def setup(self) -> None:
        start = nn.initializers.normal(0.1)
        self.lines = [
            self.param(f"line_{name}", start, (self.shape[a], self.rank))
            for name, (a, _, _) in AXES.items()
        ]
        self.planes = [
            self.param(f"plane_{name}", start, (self.shape[b], self.shape[c], self.rank))
            for name, (_, b, c) in AXES.items()
        ]

    def __call__(self, cells: Cells, rank=None) -> list[Float[Array, "n rank"]]:
        return [
            interpolate(line[..., :rank], [cells[a]]) * interpolate(plane[..., :rank], [cells[b], cells[c]])
            for line, plane, (a, b, c) in zip(self.lines, self.planes, AXES.values(), strict=True)
        ]

    def volume(self, rank) -> Float[Array, "x y z"]:
        """The sum of all features, at every corner of the grid."""
        products = "xr,yzr->xyz", "yr,zxr->xyz", "zr,xyr->xyz"
        terms = [(s, l[..., :rank], p[..., :rank]) for s, l, p in zip(products, self.lines, self.planes, strict=True)]
        return sum(jnp.einsum(*term, precision="highest") for term in terms)


def magnify(table: Float[Array, "*grid channels"], factor: Array) -> Float[Array, "*grid channels"]:
    """Stretch a table away from its first corner, keeping its shape."""
    for axis, size in enumerate(table.shape[:-1]):
        source = jnp.arange(size) / factor
        low = source.astype(int)
        share = (source - low).reshape(-1, *[1] * (table.ndim - axis - 1))
        below, above = (jnp.take(table, at, axis, mode="clip") for at in (low, low + 1))
        table = below + share * (above - below)
    return table


def roughness(plane: Float[Array, "rows columns channels"]) -> Float[Array, ""]:
    """The mean squared difference between neighbours."""
    return sum((jnp.diff(plane, axis=axis) ** 2).mean() for axis in (0, 1))
