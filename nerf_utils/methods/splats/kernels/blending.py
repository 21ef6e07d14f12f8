"""Blend each bin's list from near to far, and find the gradient of that.

A bin is 8 x 8 blocks, and a block of 4 x 4 pixels is one vector. The bin's pixels stay in the
core's first cache while its splats go by. A splat visits only the blocks that its ellipse touches
and that some light still reaches, which are named by the 64 bits of one integer.
"""

import numpy as np
from jaxtyping import Float, Int

from ...cpu.lanes import (
    WIDTH,
    Lanes,
    clip,
    exp2,
    if_less,
    inlined,
    less_bits,
    load,
    load_square,
    lowest_bit,
    prefetch,
    repeat,
    store,
    store_square,
    totals,
)
from ...cpu.threads import Counter, claim, kernel
from ..blending import DARK, MOST_ALPHA
from ..projection import FAINTEST
from .binning import BIN, NUMBER, OPACITY, RADIUS_X, RED, Centers, P, Q, R, Table, X, Y

CHANNELS = 4  # red, green, blue and the distance
LIGHT = CHANNELS  # the plane of a picture, after those, that has the light which is left
BLOCKS = 64
BATCH = 32  # splats whose blocks are found before any of them is painted
AHEAD = 12  # a row is asked for so many entries early, since it is seldom in the cache
HALF_LOG2_E = 0.5 * np.log2(np.e)

Picture = tuple[Float[np.ndarray, "rows columns"], ...]  # a plane for each of those five
Lists = Int[np.ndarray, "2 slots"]  # the entries, and the blocks that each visited
Bounds = Int[np.ndarray, "bins"]
Vectors = Float[np.ndarray, "rows lanes"]


@inlined
def vectors(rows: int, columns: int) -> Vectors:
    """Room that starts where a cache line does, so that no vector lies across two."""
    room = np.empty((rows * columns + 1) * WIDTH, np.float32)
    first = -np.int64(room.ctypes.data) % 64 // 4
    return room[first : first + rows * columns * WIDTH].reshape(rows, columns * WIDTH)


@inlined
def block_at(row: int, column: int) -> int:
    return row % BIN // 4 * 8 + column % BIN // 4


@inlined
def place_pixels(places: Vectors, xs: Centers, ys: Centers, left: int, top: int) -> None:
    """Row i of `places` gets the x of the pixels in a bin's column i of blocks, and row 8 + i the
    y of those in its row i."""
    for i in range(8):
        for lane in range(WIDTH):
            places[i, lane] = xs[left + 4 * i + lane % 4]
            places[8 + i, lane] = ys[top + 4 * i + lane // 4]


@inlined
def place_blocks(edges: Vectors, xs: Centers, ys: Centers, left: int, top: int) -> None:
    """Each block's least and greatest x, and its least and greatest y."""
    for block in range(BLOCKS):
        edges[0, block] = xs[left + block % 8 * 4]
        edges[1, block] = xs[left + block % 8 * 4 + 3]
        edges[2, block] = ys[top + block // 8 * 4]
        edges[3, block] = ys[top + block // 8 * 4 + 3]


@inlined
def blocks_touched(table: Table, i: int, edges: Vectors) -> int:
    """A splat is strongest in a block on the column or on the row that is nearest to its centre."""
    p, q, r = table[i, P], table[i, Q], table[i, R]
    sigmas = table[i, RADIUS_X] * p  # to where it is faintest
    best_y_per_x = -q / r
    best_x_per_y = -q * r / (p * p + q * q)
    left = load(edges, 0, 0) - table[i, X]
    right = load(edges, 1, 0) - table[i, X]
    nearest_x = clip(0, left, right)
    touched = 0
    for first in range(0, BLOCKS, WIDTH):
        top = load(edges, 2, first) - table[i, Y]
        bottom = load(edges, 3, first) - table[i, Y]
        nearest_y = clip(0, top, bottom)
        on_column = squared(p, q, r, nearest_x, clip(best_y_per_x * nearest_x, top, bottom))
        on_row = squared(p, q, r, clip(best_x_per_y * nearest_y, left, right), nearest_y)
        least = if_less(on_column, on_row, on_column, on_row)
        touched |= less_bits(least, sigmas * sigmas) << first
    return touched


@inlined
def squared(p: float, q: float, r: float, dx: Lanes, dy: Lanes) -> Lanes:
    """The squared distance from a splat's centre, in its standard deviations."""
    u = p * dx
    v = q * dx + r * dy
    return u * u + v * v


@inlined
def alpha_of(opacity: float, distance_squared: Lanes, light: Lanes) -> Lanes:
    alpha = opacity * exp2(-HALF_LOG2_E * distance_squared)
    alpha = if_less(alpha, FAINTEST, 0, if_less(alpha, MOST_ALPHA, alpha, MOST_ALPHA))
    return if_less(DARK, light, alpha, 0)


@inlined
def paint(table: Table, i: int, blocks: int, places: Vectors, state: Vectors) -> int:
    """Blend one splat into these blocks. Returns those that are now dark all over."""
    x, y, opacity = table[i, X], table[i, Y], table[i, OPACITY]
    p, q, r = table[i, P], table[i, Q], table[i, R]
    color = table[i, RED], table[i, RED + 1], table[i, RED + 2], table[i, RED + 3]
    dark = 0
    while blocks:
        block = lowest_bit(blocks)
        blocks &= blocks - 1
        dx = load(places, block & 7, 0) - x
        dy = load(places, 8 + (block >> 3), 0) - y
        light = load(state, block, LIGHT * WIDTH)
        weight = light * alpha_of(opacity, squared(p, q, r, dx, dy), light)
        for c in range(CHANNELS):
            store(state, block, c * WIDTH, load(state, block, c * WIDTH) + weight * color[c])
        store(state, block, LIGHT * WIDTH, light - weight)
        dark |= (less_bits(DARK, light - weight) == 0) << block
    return dark


@kernel
def forward(
    tasks: Counter,
    table: Table,
    xs: Centers,
    ys: Centers,
    starts: Bounds,
    ends: Bounds,
    lists: Lists,
    picture: Picture,
) -> None:
    """Fill in the picture. Each list is cut down to the splats that showed, with their blocks, and
    `ends` then says where it ends."""
    places = vectors(16, 1)
    edges = vectors(4, BLOCKS // WIDTH)
    state = vectors(BLOCKS, CHANNELS + 1)
    while True:
        b = claim(tasks)
        if b >= len(ends):
            return
        left = b * BIN % len(xs)
        top = b * BIN // len(xs) * BIN
        place_pixels(places, xs, ys, left, top)
        place_blocks(edges, xs, ys, left, top)
        for block in range(BLOCKS):
            for plane in range(CHANNELS + 1):
                store(state, block, plane * WIDTH, repeat(plane == LIGHT))

        lit = -1  # every bit is set
        end = starts[b]
        for first in range(starts[b], starts[b + 1], BATCH):
            painted = end
            for k in range(first, min(first + BATCH, starts[b + 1])):
                prefetch(table, lists[0, min(k + AHEAD, starts[b + 1] - 1)] & NUMBER, 0)
                i = lists[0, k] & NUMBER
                blocks = blocks_touched(table, i, edges) & lit
                lists[0, end] = i
                lists[1, end] = blocks
                end += blocks != 0  # a branch here would be guessed wrong half the time
            for k in range(painted, end):
                lit &= ~paint(table, lists[0, k], lists[1, k], places, state)
            if not lit:
                break
        ends[b] = end

        for plane in range(CHANNELS + 1):
            pixels = picture[plane]
            for row in range(top, min(top + BIN, pixels.shape[0]), 4):
                for column in range(left, min(left + BIN, pixels.shape[1]), 4):
                    block = block_at(row, column)
                    store_square(pixels, row, column, load(state, block, plane * WIDTH))


BEHIND = LIGHT + 1  # in the backward pass: the part of the loss that comes from what is behind


@inlined
def gradient_of(table: Table, i: int, blocks: int, places: Vectors, state: Vectors) -> Lanes:
    """For one splat's row, from these blocks. ../blending.py has the formula."""
    x, y, opacity = table[i, X], table[i, Y], table[i, OPACITY]
    p, q, r = table[i, P], table[i, Q], table[i, R]
    red, green, blue, far = table[i, RED], table[i, RED + 1], table[i, RED + 2], table[i, RED + 3]
    of_log = of_u = of_v = of_p = of_q = of_r = repeat(0)
    of_red = of_green = of_blue = of_far = repeat(0)
    while blocks:
        block = lowest_bit(blocks)
        blocks &= blocks - 1
        dx = load(places, block & 7, 0) - x
        dy = load(places, 8 + (block >> 3), 0) - y
        light = load(state, block, LIGHT * WIDTH)
        alpha = alpha_of(opacity, squared(p, q, r, dx, dy), light)
        weight = light * alpha

        slopes = (
            load(state, block, 0),
            load(state, block, WIDTH),
            load(state, block, 2 * WIDTH),
            load(state, block, 3 * WIDTH),
        )
        of_red += weight * slopes[0]
        of_green += weight * slopes[1]
        of_blue += weight * slopes[2]
        of_far += weight * slopes[3]
        shown = weight * (red * slopes[0] + green * slopes[1] + blue * slopes[2] + far * slopes[3])
        behind = load(state, block, BEHIND * WIDTH) - shown
        store(state, block, BEHIND * WIDTH, behind)
        store(state, block, LIGHT * WIDTH, light - weight)

        of_log_alpha = if_less(alpha, MOST_ALPHA, shown - behind * (alpha / (1 - alpha)), 0)
        times_u = of_log_alpha * (p * dx)
        times_v = of_log_alpha * (q * dx + r * dy)
        of_log += of_log_alpha
        of_u -= times_u
        of_v -= times_v
        of_p -= times_u * dx
        of_q -= times_v * dx
        of_r -= times_v * dy

    of_x = -p * of_u - q * of_v
    of_y = -r * of_v
    of_opacity = of_log * (np.float32(1) / max(opacity, np.float32(FAINTEST)))
    return totals((of_x, of_y, of_p, of_q, of_r, of_opacity, of_red, of_green, of_blue, of_far))


@kernel
def backward(
    tasks: Counter,
    table: Table,
    xs: Centers,
    ys: Centers,
    starts: Bounds,
    ends: Bounds,
    lists: Lists,
    picture: Picture,
    wanted: Picture,
    found: Table,
) -> None:
    """Give each entry of the lists a row of `found`: what its bin adds to its splat's gradient."""
    places = vectors(16, 1)
    state = vectors(BLOCKS, BEHIND + 1)
    while True:
        b = claim(tasks)
        if b >= len(ends):
            return
        if ends[b] == starts[b]:
            continue
        left = b * BIN % len(xs)
        top = b * BIN // len(xs) * BIN
        place_pixels(places, xs, ys, left, top)
        for block in range(BLOCKS):
            for plane in range(BEHIND + 1):
                store(state, block, plane * WIDTH, repeat(plane == LIGHT))
        for plane in range(CHANNELS + 1):
            pixels = picture[plane]
            slopes = wanted[plane]
            for row in range(top, min(top + BIN, pixels.shape[0]), 4):
                for column in range(left, min(left + BIN, pixels.shape[1]), 4):
                    block = block_at(row, column)
                    slope = load_square(slopes, row, column)
                    whole = load(state, block, BEHIND * WIDTH)
                    whole += slope * load_square(pixels, row, column)
                    store(state, block, BEHIND * WIDTH, whole)
                    if plane != LIGHT:
                        store(state, block, plane * WIDTH, slope)

        for k in range(starts[b], ends[b]):
            prefetch(table, lists[0, min(k + AHEAD, ends[b] - 1)], 0)
            store(found, k, 0, gradient_of(table, lists[0, k], lists[1, k], places, state))


@kernel
def add_up(
    tasks: Counter,
    parts: int,
    starts: Bounds,
    ends: Bounds,
    lists: Lists,
    found: Table,
    sums: Table,
) -> None:
    """Sum each splat's rows of `found`, always in the order of the bins. A task is some splats."""
    own = np.empty(len(found) + 1, np.int32)
    while True:
        part = claim(tasks)
        if part >= parts:
            return
        first = len(sums) * part // parts
        end = len(sums) * (part + 1) // parts
        for i in range(first, end):
            store(sums, i, 0, repeat(0))
        for b in range(len(ends)):
            count = 0
            for k in range(starts[b], ends[b]):
                own[count] = k - starts[b]
                count += (first <= lists[0, k]) & (lists[0, k] < end)
            for offset in own[:count]:
                k = starts[b] + offset
                store(sums, lists[0, k], 0, load(sums, lists[0, k], 0) + load(found, k, 0))
