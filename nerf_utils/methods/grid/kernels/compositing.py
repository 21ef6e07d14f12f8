"""`composite` of ../../skipping/method.py, and its gradient.

A sample of thickness t = density * length, behind samples that let the light T through, has the
weight w = T (1 - exp(-t)). A ray's features are the sum of its samples' features times w.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from ...cpu.lanes import WIDTH, Scalar, inlined, load, repeat, store, total
from ...cpu.threads import Counter, claim, kernel
from ...skipping.marching import THICKEST
from ...skipping.packing import BLOCK
from .tables import (
    Tables,
    add_to_line,
    add_to_plane,
    between,
    on_line,
    on_plane,
    place_of,
    products,
    vector_at,
)

PerSlot = Float[np.ndarray, "slots"]
PerRay = Float[np.ndarray, "rays 3*channels"]


class Density(NamedTuple):
    """knee * softplus(gain * the sum of the first `rank` channels + shift)."""

    rank: int
    knee: float
    gain: float
    shift: float


class Given(NamedTuple):
    cells: Float[np.ndarray, "3 slots"]
    ray: Int[np.ndarray, "slots"]
    length: PerSlot  # 0 in a spare slot


class Kept(NamedTuple):
    """What the forward pass leaves for the backward one."""

    weights: PerSlot
    light: PerSlot  # that gets past a sample
    slope: PerSlot  # of its thickness, for the sum of its density's channels
    features: Float[np.ndarray, "slots 3*channels"]
    spans: Int[np.ndarray, "rays 2"]  # each ray's first slot, and the one after its last


@inlined
def look_up(tables: Tables, rank: int, given: Given, slot: int, kept: Kept) -> Scalar:
    """Keep a sample's features. Returns the sum of its density's channels."""
    channels = tables.lines[0].shape[1]
    place = place_of(tables, given.cells, slot)
    sums = repeat(0)
    for first in range(0, channels, WIDTH):
        channel, counted = vector_at(first, rank, channels)
        x, y, z = products(tables, place, channel)
        store(kept.features, slot, channel, x)
        store(kept.features, slot, channels + channel, y)
        store(kept.features, slot, 2 * channels + channel, z)
        sums += counted * (x + y + z)
    return total(sums)


@inlined
def thickness_and_slope(
    density: Density, channel_sum: Scalar, length: Scalar
) -> tuple[Scalar, Scalar]:
    zero: Scalar = np.float32(0)
    x = density.gain * channel_sum + density.shift
    small = math.exp(-abs(x))
    thickness = length * density.knee * (max(x, zero) + math.log1p(small))
    if thickness > THICKEST:
        return np.float32(THICKEST), zero
    sigmoid = (small if x < 0 else np.float32(1)) / (np.float32(1) + small)
    return thickness, length * density.knee * density.gain * sigmoid


@kernel
def forward(
    tasks: Counter, tables: Tables, density: Density, given: Given, kept: Kept, sums: PerRay
) -> None:
    """A task is a block of rays."""
    blocks = len(sums) // BLOCK
    slots = len(given.ray) // blocks
    width = sums.shape[1]
    while True:
        block = claim(tasks)
        if block >= blocks:
            return
        slot = block * slots
        end = slot + slots
        for ray in range(block * BLOCK, (block + 1) * BLOCK):
            start = slot
            light = np.float32(1)
            while slot < end and given.ray[slot] == ray and given.length[slot] > 0:
                channel_sum = look_up(tables, density.rank, given, slot, kept)
                thickness, slope = thickness_and_slope(density, channel_sum, given.length[slot])
                kept.weights[slot] = -light * math.expm1(-thickness)
                light -= kept.weights[slot]
                kept.light[slot] = light
                kept.slope[slot] = slope
                slot += 1
            kept.spans[ray, 0] = start
            kept.spans[ray, 1] = slot
            for first in range(0, width, WIDTH):
                channel = min(first, width - WIDTH)
                blend = repeat(0)
                for sample in range(start, slot):
                    blend += kept.weights[sample] * load(kept.features, sample, channel)
                store(sums, ray, channel, blend)
        kept.weights[slot:end] = 0


@kernel
def backward(
    tasks: Counter, kept: Kept, of_weights: PerSlot, of_sums: PerRay, of_density: PerSlot
) -> None:
    """The gradient for each sample's sum of density channels. A task is a block of rays.

    A thicker sample gains weight by the light that got past it, and all behind it lose theirs.
    """
    width = of_sums.shape[1]
    while True:
        block = claim(tasks)
        if block >= len(of_sums) // BLOCK:
            return
        for ray in range(block * BLOCK, (block + 1) * BLOCK):
            behind = np.float32(0)
            for slot in range(kept.spans[ray, 1] - 1, kept.spans[ray, 0] - 1, -1):
                dot = repeat(0)
                for first in range(0, width, WIDTH):
                    channel, is_new = vector_at(first, width, width)
                    dot += is_new * load(kept.features, slot, channel) * load(of_sums, ray, channel)
                of_weight = of_weights[slot] + total(dot)
                of_density[slot] = (of_weight * kept.light[slot] - behind) * kept.slope[slot]
                behind += of_weight * kept.weights[slot]


@kernel
def spread(
    tasks: Counter,
    tables: Tables,
    rank: int,
    given: Given,
    kept: Kept,
    wanted: tuple[PerRay, PerSlot],
    of_tables: Tables,
    of_cells: Float[np.ndarray, "3 3 slots"],
) -> None:
    """Share the gradient out among the entries around each sample.

    A task is one line and its plane, since samples of any two rays may share an entry. Each has
    its own part of `of_cells`, which is empty if the positions need no gradient.
    """
    of_sums, of_density = wanted
    while True:
        axis = claim(tasks)
        if axis >= 3:
            return
        second, third = (axis + 1) % 3, (axis + 2) % 3
        line, of_line = tables.lines[axis], of_tables.lines[axis]
        plane, of_plane = tables.planes[axis], of_tables.planes[axis]
        columns, channels = tables.lines[third].shape
        of_line.ravel()[:] = 0
        of_plane.ravel()[:] = 0
        of_cells[axis].ravel()[:] = 0
        for ray in range(len(of_sums)):
            for first in range(0, channels, WIDTH):
                channel, is_new = vector_at(first, channels, channels)
                _, is_density = vector_at(first, rank, channels)
                of_ray = is_new * load(of_sums, ray, axis * channels + channel)
                for slot in range(kept.spans[ray, 0], kept.spans[ray, 1]):
                    along = between(given.cells[axis, slot], len(line))
                    down = between(given.cells[second, slot], len(plane) // columns)
                    across = between(given.cells[third, slot], columns)
                    a, a_along = on_line(line, along, channel)
                    b, b_down, b_across = on_plane(plane, columns, down, across, channel)
                    of_product = kept.weights[slot] * of_ray + of_density[slot] * is_density
                    add_to_line(of_line, along, channel, of_product * b)
                    add_to_plane(of_plane, columns, down, across, channel, of_product * a)
                    if of_cells.size:
                        of_cells[axis, axis, slot] += total(of_product * b * a_along)
                        of_cells[axis, second, slot] += total(of_product * a * b_down)
                        of_cells[axis, third, slot] += total(of_product * a * b_across)
