"""`distance` and `contract` of scenes/geometry/spaces.py, for sixteen places on one ray."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from ....scenes.geometry.spaces import FARTHEST, RIM
from ...cpu.lanes import Lanes, absolute, clip, if_less, inlined, maximum, store

KINDS = "object", "surround", "forward"
OBJECT, SURROUND, FORWARD = range(3)

Point = tuple[Lanes, Lanes, Lanes]
Lines = Float[np.ndarray, "10 rays"]  # the four parts of a `Span`, the origin and the direction
START, LENGTH, OFFSET, SCALE, ORIGIN, DIRECTION = 0, 1, 2, 3, 4, 7


class Frame(NamedTuple):
    """What a kernel needs to know of a `Lattice`."""

    kind: int
    half: tuple[float, float, float]
    per_cell: tuple[float, float, float]  # 1 / a cell's sides
    last: tuple[float, float, float]  # the highest position, in cells
    zoom: float


@inlined
def distance_of(kind: int, place: Lanes, offset: float, scale: float) -> Lanes:
    if kind == SURROUND:
        beyond = if_less(place, 0, -1, 1) / maximum(2 - absolute(place), 1 / FARTHEST)
        return offset + scale * if_less(absolute(place), 1, place, beyond)
    if kind == FORWARD:
        return offset + scale / maximum(1 - place, 1 / FARTHEST)
    return place


@inlined
def contract(kind: int, x: Lanes, y: Lanes, z: Lanes) -> Point:
    if kind == SURROUND:
        inverse = 1 / maximum(maximum(absolute(x), absolute(y)), maximum(absolute(z), 1))
        factor = inverse * (1 + RIM * (1 - inverse))
        return x * factor, y * factor, z * factor
    if kind == FORWARD:
        disparity = 1 / maximum(0 - z, 1e-3)
        return x * disparity, y * disparity, disparity - 0.5
    return x, y, z


@inlined
def locate(
    frame: Frame, lines: Lines, ray: int, along: Lanes, cells: Float[np.ndarray, "3 16"]
) -> None:
    """Fill in `cells`. They are inside the lattice, whatever the ray and the zoom."""
    place = lines[START, ray] + along
    distance = distance_of(frame.kind, place, lines[OFFSET, ray], lines[SCALE, ray])
    x = lines[ORIGIN, ray] + distance * lines[DIRECTION, ray]
    y = lines[ORIGIN + 1, ray] + distance * lines[DIRECTION + 1, ray]
    z = lines[ORIGIN + 2, ray] + distance * lines[DIRECTION + 2, ray]
    point = contract(frame.kind, x, y, z)
    for axis in range(3):
        last = frame.last[axis]
        cell = clip((point[axis] + frame.half[axis]) * frame.per_cell[axis], 0, last)
        store(cells, axis, 0, clip(cell * frame.zoom, 0, last))
