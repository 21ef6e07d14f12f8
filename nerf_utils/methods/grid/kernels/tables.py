"""The lookups of ../factors.py, for one sample and sixteen channels at a time."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from ...cpu.lanes import WIDTH, Lanes, Scalar, if_less, inlined, lane_numbers, load, store

Matrix = Float[np.ndarray, "entries channels"]  # with at least sixteen channels
Between = tuple[int, Scalar]  # the entry before a position, and the share of the way to the next
Place = tuple[Between, Between, Between]


class Tables(NamedTuple):
    """Three of each, in the order of `factors.AXES`. A plane's rows follow one another."""

    lines: tuple[Matrix, Matrix, Matrix]
    planes: tuple[Matrix, Matrix, Matrix]


@inlined
def between(cell: Scalar, size: int) -> Between:
    """Any position gives an entry that has a next one, even NaN."""
    cell = min(cell, np.float32(size)) if cell > 0 else np.float32(0)
    below = min(int(cell), size - 2)
    return below, cell - np.float32(below)


@inlined
def place_of(tables: Tables, cells: Float[np.ndarray, "3 n"], sample: int) -> Place:
    x, y, z = tables.lines
    return (
        between(cells[0, sample], len(x)),
        between(cells[1, sample], len(y)),
        between(cells[2, sample], len(z)),
    )


@inlined
def on_line(line: Matrix, along: Between, channel: int) -> tuple[Lanes, Lanes]:
    """The value, and its derivative for the position."""
    entry, share = along
    before = load(line, entry, channel)
    step = load(line, entry + 1, channel) - before
    return before + share * step, step


@inlined
def on_plane(
    plane: Matrix, columns: int, down: Between, across: Between, channel: int
) -> tuple[Lanes, Lanes, Lanes]:
    """The value, and its derivatives for `down` and for `across`."""
    corner = down[0] * columns + across[0]
    top, top_step = on_line(plane, (corner, across[1]), channel)
    bottom, bottom_step = on_line(plane, (corner + columns, across[1]), channel)
    step = bottom - top
    return top + down[1] * step, step, top_step + down[1] * (bottom_step - top_step)


@inlined
def products(tables: Tables, place: Place, channel: int) -> tuple[Lanes, Lanes, Lanes]:
    x, y, z = place
    line_x, line_y, line_z = tables.lines
    plane_x, plane_y, plane_z = tables.planes
    return (
        on_line(line_x, x, channel)[0] * on_plane(plane_x, len(line_z), y, z, channel)[0],
        on_line(line_y, y, channel)[0] * on_plane(plane_y, len(line_x), z, x, channel)[0],
        on_line(line_z, z, channel)[0] * on_plane(plane_z, len(line_y), x, y, channel)[0],
    )


@inlined
def add_to_line(line: Matrix, along: Between, channel: int, amount: Lanes) -> None:
    """The transpose of `on_line`."""
    entry, share = along
    store(line, entry, channel, load(line, entry, channel) + amount - share * amount)
    store(line, entry + 1, channel, load(line, entry + 1, channel) + share * amount)


@inlined
def add_to_plane(
    plane: Matrix, columns: int, down: Between, across: Between, channel: int, amount: Lanes
) -> None:
    """The transpose of `on_plane`."""
    corner = down[0] * columns + across[0]
    add_to_line(plane, (corner, across[1]), channel, amount - down[1] * amount)
    add_to_line(plane, (corner + columns, across[1]), channel, down[1] * amount)


@inlined
def vector_at(first: int, wanted: int, channels: int) -> tuple[int, Lanes]:
    """Where to load the channels from `first` up to `wanted`, and 1 in each lane that has one.

    A vector mustn't reach past the last channel, so the last vector overlaps the one before.
    """
    channel = min(first, channels - WIDTH)
    numbers = lane_numbers() + channel
    return channel, if_less(numbers, first, 0, if_less(numbers, wanted, 1, 0))
