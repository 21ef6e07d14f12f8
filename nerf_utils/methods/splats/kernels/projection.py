"""Project and shade sixteen splats at a time, as ../projection.py and ../harmonics.py do, and find
the gradient of that by hand.

Neighbours in the arrays are neighbours in space, so a view often sees none of the sixteen. Those
cost almost nothing. A name that begins with `of_` is the loss's gradient for the rest of the name.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from ...cpu.lanes import (
    WIDTH,
    Lanes,
    clip,
    if_less,
    inlined,
    less_bits,
    load,
    load_column,
    prefetch,
    repeat,
    sqrt,
    store,
    store_column,
    totals,
)
from ...cpu.threads import Counter, claim, kernel
from .. import harmonics
from ..projection import DILATION, NEAR, Splats
from .binning import DEPTH, DISTANCE, OPACITY, RADIUS_X, RADIUS_Y, RED, P, Q, R, Table, X, Y
from .lenses import Terms, tangent
from .vectors import (
    Rows,
    Vector,
    cross,
    dot,
    plus,
    product,
    rotated,
    row_of,
    scaled,
    store_vector,
    vector_at,
)

TASK = 128 * WIDTH  # splats
AHEAD = 4 * WIDTH  # the harmonics have more rows than a core follows by itself
CONSTANT = harmonics.CONSTANT
basis_at = inlined(harmonics.harmonics)


class Sight(NamedTuple):
    """How the camera sees them."""

    turn: Float[Any, "3 3"]  # into its frame
    axes: Float[Any, "3 3"]  # into the frame of the harmonics
    limits: Float[Any, "4 2"]  # the least and greatest slopes, and then pixels, in x and y
    lens: Terms
    pinhole: Float[Any, "2 2"]  # the focal lengths, and the centre
    sigmas: Rows  # how many standard deviations from its centre each splat shows


# The forward pass


@inlined
def place(splats: Splats, sight: Sight, at: int) -> tuple:
    """The depth, its inverse, the slopes, and the slopes at which the map is made linear."""
    offset = vector_at(splats.offsets, at)
    depth = dot(row_of(sight.turn, 2), offset)
    nearness = 1 / if_less(NEAR, depth, depth, NEAR)
    x = dot(row_of(sight.turn, 0), offset) * nearness
    y = dot(row_of(sight.turn, 1), offset) * nearness
    limits = sight.limits
    held = clip(x, limits[0, 0], limits[1, 0]), clip(y, limits[0, 1], limits[1, 1])
    return depth, nearness, (x, y, repeat(1)), held


@inlined
def lens_near(sight: Sight, held: tuple) -> tuple[Vector, Vector]:
    to_x, to_y = tangent(sight.lens, held[0], held[1])
    to_x = scaled(repeat(sight.pinhole[0, 0]), to_x)
    to_y = scaled(repeat(sight.pinhole[0, 1]), to_y)
    return (
        (to_x[0], to_x[1], to_x[2] + sight.pinhole[1, 0]),
        (to_y[0], to_y[1], to_y[2] + sight.pinhole[1, 1]),
    )


@inlined
def jacobian(sight: Sight, nearness: Lanes, held: tuple, lens: tuple) -> tuple[Vector, Vector]:
    """The rows of J, which say how the pixel's x and y change with a point in space."""
    ahead = row_of(sight.turn, 2)
    of_x = scaled(nearness, plus(row_of(sight.turn, 0), 0 - held[0], ahead))
    of_y = scaled(nearness, plus(row_of(sight.turn, 1), 0 - held[1], ahead))
    return (
        plus(scaled(lens[0][0], of_x), lens[0][1], of_y),
        plus(scaled(lens[1][0], of_x), lens[1][1], of_y),
    )


@inlined
def covariance(across: Vector, down: Vector) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """a, b and c of [[a, b], [b, c]], and its determinant."""
    a = dot(across, across) + DILATION
    c = dot(down, down) + DILATION
    normal = cross(across, down)
    return a, dot(across, down), c, dot(normal, normal) + DILATION * (a + c - DILATION)


@inlined
def looking(splats: Splats, sight: Sight, at: int) -> tuple[Lanes, tuple]:
    """The distance, and the harmonics in that direction."""
    offset = vector_at(splats.offsets, at)
    distance = sqrt(dot(offset, offset) + 1e-12)
    unit = scaled(1 / distance, offset)
    x = dot(row_of(sight.axes, 0), unit)
    y = dot(row_of(sight.axes, 1), unit)
    z = dot(row_of(sight.axes, 2), unit)
    return distance, basis_at((x, y, z))


@inlined
def project(splats: Splats, sight: Sight, at: int, table: Table) -> None:
    sigmas = load(sight.sigmas, 0, at)
    depth, nearness, slope, held = place(splats, sight, at)
    sigmas = if_less(NEAR, depth, sigmas, 0)
    if not less_bits(0, sigmas):
        return

    lens = lens_near(sight, held)
    rows = jacobian(sight, nearness, held, lens)
    backwards = 0 - load(splats.rotations, 0, at)
    u = vector_at(splats.rotations[1:], at)
    scales = vector_at(splats.scales, at)
    across = product(scales, rotated(backwards, u, rows[0]))
    down = product(scales, rotated(backwards, u, rows[1]))
    a, b, c, determinant = covariance(across, down)

    x, y = dot(lens[0], slope), dot(lens[1], slope)
    radius_x, radius_y = sigmas * sqrt(a), sigmas * sqrt(c)
    shows = less_bits(0, sigmas)
    shows &= less_bits(sight.limits[2, 0], x + radius_x) & less_bits(
        x - radius_x, sight.limits[3, 0]
    )
    shows &= less_bits(sight.limits[2, 1], y + radius_y) & less_bits(
        y - radius_y, sight.limits[3, 1]
    )
    if not shows:
        return

    r = sqrt(a / determinant)
    store_column(table, at, X, x)
    store_column(table, at, Y, y)
    store_column(table, at, P, 1 / sqrt(a))
    store_column(table, at, Q, (0 - b) / a * r)
    store_column(table, at, R, r)
    store_column(table, at, OPACITY, load(splats.opacities, 0, at))
    store_column(table, at, RADIUS_X, radius_x)
    store_column(table, at, RADIUS_Y, radius_y)
    store_column(table, at, DEPTH, depth)

    distance, basis = looking(splats, sight, at)
    store_column(table, at, DISTANCE, distance)
    rgb = scaled(repeat(CONSTANT), vector_at(splats.colors, at))
    for term in range(len(splats.harmonics) // 3):
        for row in range(3 * term, 3 * term + 3):
            prefetch(splats.harmonics, row, at + AHEAD)
        rgb = plus(rgb, basis[term], vector_at(splats.harmonics[3 * term :], at))
    for channel in range(3):
        color = rgb[channel] + 0.5
        store_column(table, at, RED + channel, if_less(color, 0, 0 * color, color))  # -inf is NaN


@kernel
def forward(tasks: Counter, splats: Splats, sight: Sight, table: Table) -> None:
    """Fill in the table. A splat that isn't drawn has no radius."""
    while True:
        first = claim(tasks) * TASK
        if first >= len(table):
            return
        for at in range(first, min(first + TASK, len(table)), WIDTH):
            for lane in range(WIDTH):
                store(table, at + lane, 0, repeat(0))
            project(splats, sight, at, table)


# The backward pass


@inlined
def only(used: Lanes, v: Vector) -> Vector:
    """Zero for a splat that had no part in the picture, whose numbers might be anything."""
    return if_less(0, used, v[0], 0), if_less(0, used, v[1], 0), if_less(0, used, v[2], 0)


@inlined
def shade_backward(
    splats: Splats, sight: Sight, at: int, table: Table, wanted: Table, used: Lanes, found: Splats
) -> Vector:
    """Store the gradients of the colours, and return that of the offset, through the distance."""
    of_rgb = (
        if_less(0, load_column(table, at, RED), load_column(wanted, at, RED), 0),
        if_less(0, load_column(table, at, RED + 1), load_column(wanted, at, RED + 1), 0),
        if_less(0, load_column(table, at, RED + 2), load_column(wanted, at, RED + 2), 0),
    )
    distance, basis = looking(splats, sight, at)
    store_vector(found.colors, at, scaled(repeat(CONSTANT), of_rgb))
    for term in range(len(splats.harmonics) // 3):
        for row in range(3 * term, 3 * term + 3):
            prefetch(found.harmonics, row, at + AHEAD)
        store_vector(found.harmonics[3 * term :], at, only(used, scaled(basis[term], of_rgb)))
    return scaled(load_column(wanted, at, DISTANCE) / distance, vector_at(splats.offsets, at))


@inlined
def whitening_backward(across: Vector, down: Vector, wanted: Table, at: int) -> tuple:
    """From the gradients of p, q and r to those of the two rows of J R S."""
    a, b, _, determinant = covariance(across, down)
    r = sqrt(a / determinant)
    of_b = (0 - load_column(wanted, at, Q)) * r / a
    of_log_r = load_column(wanted, at, R) * r + of_b * b
    of_determinant = -0.5 * of_log_r / determinant
    of_c = DILATION * of_determinant
    of_a = of_c + (0.5 * of_log_r - of_b * b - 0.5 * load_column(wanted, at, P) / sqrt(a)) / a
    of_normal = scaled(2 * of_determinant, cross(across, down))
    return (
        plus(plus(cross(down, of_normal), 2 * of_a, across), of_b, down),
        plus(plus(cross(of_normal, across), 2 * of_c, down), of_b, across),
    )


@inlined
def shape_backward(
    splats: Splats, at: int, rows: tuple, wanted: Table, used: Lanes, found: Splats
) -> tuple[Vector, Vector]:
    """Store the gradients of the scales and rotations, and return those of the rows of J."""
    one = repeat(1)
    w = load(splats.rotations, 0, at)
    u = vector_at(splats.rotations[1:], at)
    scales = vector_at(splats.scales, at)
    first, second = rotated(0 - w, u, rows[0]), rotated(0 - w, u, rows[1])
    of_across, of_down = whitening_backward(
        product(scales, first), product(scales, second), wanted, at
    )
    of_scales = plus(product(of_across, first), one, product(of_down, second))
    store_vector(found.scales, at, only(used, of_scales))

    # The gradient for a small turn about the splat's own axes is a torque. That of the quaternion
    # is the product of the quaternion and the torque, times two over its squared length.
    of_first, of_second = product(scales, of_across), product(scales, of_down)
    torque = plus(cross(of_first, first), one, cross(of_second, second))
    torque = scaled(2 / (w * w + dot(u, u) + 1e-20), torque)
    store(found.rotations, 0, at, if_less(0, used, 0 - dot(u, torque), 0))
    store_vector(found.rotations[1:], at, only(used, plus(cross(u, torque), w, torque)))
    return rotated(w, u, of_first), rotated(w, u, of_second)


@inlined
def project_backward(
    splats: Splats, sight: Sight, at: int, table: Table, wanted: Table, used: Lanes, found: Splats
) -> Lanes:
    """Store the gradients of sixteen splats, and return the nine of the camera's turn."""
    store(found.opacities, 0, at, load_column(wanted, at, OPACITY))
    _, nearness, slope, held = place(splats, sight, at)
    lens = lens_near(sight, held)
    rows = jacobian(sight, nearness, held, lens)
    of_rows = shape_backward(splats, at, rows, wanted, used, found)

    # Back through the lens, to the camera's right and down axes as J has them, and to the slopes.
    of_right = scaled(nearness, plus(scaled(lens[0][0], of_rows[0]), lens[1][0], of_rows[1]))
    of_down = scaled(nearness, plus(scaled(lens[0][1], of_rows[0]), lens[1][1], of_rows[1]))
    of_slope = plus(
        scaled(load_column(wanted, at, X), lens[0]), load_column(wanted, at, Y), lens[1]
    )
    ahead = row_of(sight.turn, 2)
    past_x, past_y = slope[0] - held[0], slope[1] - held[1]
    of_x = nearness * (of_slope[0] - if_less(0, past_x * past_x, 0, dot(of_right, ahead)))
    of_y = nearness * (of_slope[1] - if_less(0, past_y * past_y, 0, dot(of_down, ahead)))
    of_log_nearness = dot(of_rows[0], rows[0]) + dot(of_rows[1], rows[1])
    of_depth = 0 - nearness * of_log_nearness - of_x * slope[0] - of_y * slope[1]

    of_offset = shade_backward(splats, sight, at, table, wanted, used, found)
    of_offset = plus(plus(of_offset, of_x, row_of(sight.turn, 0)), of_y, row_of(sight.turn, 1))
    store_vector(found.offsets, at, only(used, plus(of_offset, of_depth, ahead)))

    offset = vector_at(splats.offsets, at)
    of_ahead = plus(plus(scaled(of_depth, offset), 0 - held[0], of_right), 0 - held[1], of_down)
    of_right, of_down = plus(of_right, of_x, offset), plus(of_down, of_y, offset)
    return totals(only(used, of_right) + only(used, of_down) + only(used, of_ahead))


@kernel
def backward(
    tasks: Counter,
    splats: Splats,
    sight: Sight,
    table: Table,
    wanted: Table,
    found: Splats,
    of_turn: Float[np.ndarray, "tasks 16"],
) -> None:
    """From the gradient of the table, fill in those of the splats, and of the camera's turn."""
    while True:
        task = claim(tasks)
        if task >= len(of_turn):
            return
        total = repeat(0)
        for at in range(task * TASK, min((task + 1) * TASK, len(table)), WIDTH):
            used = repeat(0)
            for column in range(DISTANCE + 1):
                gradient = load_column(wanted, at, column)
                used = if_less(gradient, 0, 1, if_less(0, gradient, 1, used))
            if less_bits(0, used):
                total += project_backward(splats, sight, at, table, wanted, used, found)
                continue
            for rows in found:
                for row in range(len(rows)):
                    store(rows, row, at, repeat(0))
        store(of_turn, task, 0, total)
