"""`march`, `importance` and `choose` of ../../skipping/marching.py. A task is a block of rays.

A loop can do what arrays of one shape can't: it stops asking for a ray's density once that ray is
blocked, and it lists only the samples that have a chance to be drawn.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from ...cpu.lanes import (
    WIDTH,
    Scalar,
    clip,
    exp,
    if_less,
    inlined,
    lane_numbers,
    load,
    repeat,
    softplus,
    store,
    total,
)
from ...cpu.threads import Counter, claim, kernel
from ...skipping.marching import DEEPEST, FAINTEST, NEWTON_STEPS, SEGMENT, THICKEST
from ...skipping.occupancy import SIDE
from ...skipping.packing import BLOCK, FINEST
from .compositing import Density
from .spaces import LENGTH, Frame, Lines, locate
from .tables import Tables, place_of, products, vector_at

AT_ONCE = 2  # segments whose density is found together. More would often lie behind a surface
ALONG, IMPORTANCE, CHANCE = range(3)  # the rows of `Listed.values`
Scratch = Float[np.ndarray, "3 16"]


class March(NamedTuple):
    lines: Lines
    noise: Float[np.ndarray, "rays 2"]
    occupied: Bool[np.ndarray, "x y z"]
    frame: Frame
    stride: float
    most_segments: int  # on any one ray
    budget: int  # of occupied segments, in a block


class Listed(NamedTuple):
    """Samples, in order of ray and then of distance."""

    ray: Int[np.ndarray, "slots"]
    values: Float[np.ndarray, "3 slots"]


@inlined
def coarsely(value: Scalar) -> Scalar:
    return np.floor(value * np.float32(FINEST)) / np.float32(FINEST)


@inlined
def list_segments(march: March, ray: int, found: Int[np.ndarray, "n"], cells: Scratch) -> int:
    """Put the numbers of a ray's occupied segments into `found`. Returns how many there are."""
    length = np.float32(SEGMENT) * march.stride
    span = march.lines[LENGTH, ray]
    count = 0
    for first in range(0, march.most_segments, WIDTH):
        if not length * np.float32(first) < span:
            break
        locate(march.frame, march.lines, ray, length * (lane_numbers() + first + 0.5), cells)
        for lane in range(min(WIDTH, march.most_segments - first)):
            x = np.uint32(cells[0, lane]) // np.uint32(SIDE)
            y = np.uint32(cells[1, lane]) // np.uint32(SIDE)
            z = np.uint32(cells[2, lane]) // np.uint32(SIDE)
            # Always write, and count only if it is occupied: a branch would often be mispredicted.
            found[count] = first + lane
            count += march.occupied[x, y, z] & (length * np.float32(first + lane) < span)
    return count


@inlined
def density_sum(tables: Tables, rank: int, cells: Scratch, sample: int) -> Scalar:
    place = place_of(tables, cells, sample)
    sums = repeat(0)
    for first in range(0, rank, WIDTH):
        channel, counted = vector_at(first, rank, tables.lines[0].shape[1])
        x, y, z = products(tables, place, channel)
        sums += counted * (x + y + z)
    return total(sums)


@inlined
def list_samples(
    march: March,
    tables: Tables,
    density: Density,
    ray: int,
    segments: Int[np.ndarray, "n"],
    scratch: tuple[Scratch, Scratch],
    listed: Listed,
    count: int,
) -> int:
    """Add those of these segments' samples that light reaches. Returns the list's new length."""
    cells, rows = scratch
    along, thickness, in_front = 0, 1, 2  # of `rows`
    optical_depth = np.float32(0)
    for first in range(0, len(segments), AT_ONCE):
        samples = SEGMENT * min(AT_ONCE, len(segments) - first)
        for lane in range(samples):
            number = SEGMENT * segments[first + lane // SEGMENT] + lane % SEGMENT
            rows[along, lane] = march.stride * (np.float32(number) + march.noise[ray, 0])
        locate(march.frame, march.lines, ray, load(rows, along, 0), cells)
        for lane in range(samples):
            rows[thickness, lane] = density_sum(tables, density.rank, cells, lane)
        found = density.knee * softplus(density.gain * load(rows, thickness, 0) + density.shift)
        found = if_less(load(rows, along, 0), march.lines[LENGTH, ray], found, 0)
        store(rows, thickness, 0, clip(march.stride * found, 0, THICKEST))

        for lane in range(samples):
            rows[in_front, lane] = optical_depth
            optical_depth += coarsely(rows[thickness, lane])
        above = load(rows, in_front, 0)
        light = if_less(above, DEEPEST, exp(0 - above), 0)
        store(rows, thickness, 0, light * load(rows, thickness, 0))
        for lane in range(samples):
            listed.ray[count] = ray
            listed.values[ALONG, count] = rows[along, lane]
            listed.values[IMPORTANCE, count] = rows[thickness, lane]
            count += rows[thickness, lane] > 0
        if optical_depth >= DEEPEST:
            break
    return count


@inlined
def scale_for(listed: Listed, count: int, slots: int) -> Scalar:
    """As in `chances_of`."""
    store(listed.values, IMPORTANCE, count, repeat(0))  # the last vector reaches past the list
    scale = 0.0
    for _ in range(NEWTON_STEPS):
        sure = repeat(0)
        rest = repeat(0)
        for first in range(0, count, WIDTH):
            importance = load(listed.values, IMPORTANCE, first)
            sure += if_less(importance * scale, 1, 0, 1)
            rest += if_less(importance * scale, 1, importance, 0)
        scale = min((slots - total(sure)) / (total(rest) + 1e-9), 1 / FAINTEST)
    return np.float32(np.floor(16 * scale) / 16)


@inlined
def draw(
    listed: Listed, count: int, offset: Scalar, chosen: Listed, first: int, slots: int
) -> None:
    """Systematic sampling, as in `pack`, into so many slots of `chosen`."""
    scale = scale_for(listed, count, slots)
    covered = coarsely(offset)
    slot = first
    for sample in range(count):
        importance = listed.values[IMPORTANCE, sample]
        chance = coarsely(min(importance * scale, np.float32(1)))
        covered += chance
        if covered >= 1 and slot < first + slots:
            chosen.ray[slot] = listed.ray[sample]
            chosen.values[ALONG, slot] = listed.values[ALONG, sample]
            chosen.values[IMPORTANCE, slot] = importance
            chosen.values[CHANCE, slot] = chance
            covered -= np.float32(1)
            slot += 1


@kernel
def select(
    tasks: Counter,
    march: March,
    tables: Tables,
    density: Density,
    chosen: Listed,
    complete: Bool[np.ndarray, "rays"],
) -> None:
    """A spare slot of `chosen` has its block's last ray, and a chance of 0."""
    blocks = len(complete) // BLOCK
    slots = len(chosen.ray) // blocks
    room = SEGMENT * march.budget + WIDTH
    listed = Listed(np.empty(room, np.int32), np.empty((2, room), np.float32))
    segments = np.empty(march.most_segments, np.int32)
    scratch = np.zeros((3, WIDTH), np.float32), np.zeros((3, WIDTH), np.float32)
    while True:
        block = claim(tasks)
        if block >= blocks:
            return
        count = 0
        left = march.budget
        for ray in range(block * BLOCK, (block + 1) * BLOCK):
            wanted = list_segments(march, ray, segments, scratch[0])
            fitting = segments[: max(min(wanted, left), 0)]
            count = list_samples(march, tables, density, ray, fitting, scratch, listed, count)
            left -= wanted
            complete[ray] = left >= 0

        own = slice(block * slots, (block + 1) * slots)
        chosen.ray[own] = (block + 1) * BLOCK - 1
        chosen.values[:, own] = 0
        draw(listed, count, march.noise[block * BLOCK, 1], chosen, block * slots, slots)
