"""`roughness` of ../comparing.py, and its gradient. A task is a strip."""

import numpy as np
from jaxtyping import Float

from ...cpu.lanes import WIDTH, Lanes, if_less, inlined, load, repeat, store, total
from ...cpu.threads import Counter, claim, kernel
from ...windows import STRIP
from ..comparing import C2, LEAST_DEPTH
from .comparing import Plane, square_mean

Given = tuple[Plane, Plane, Plane]  # the depths, the photo, and what counts
Sums = Float[np.ndarray, "strips"]


@inlined
def mean_and_plainness(given: Given, top: int, at: int) -> tuple[Lanes, Lanes]:
    depth, photo, counts = given
    depths = values = squares = repeat(0)
    for row in range(top, top + STRIP):
        value = load(counts, row, at) * load(photo, row, at)
        depths += load(depth, row, at) + LEAST_DEPTH
        values += value
        squares += value * value
    variance = square_mean(squares) - square_mean(values) * square_mean(values)
    return square_mean(depths), C2 / (variance + C2)


@inlined
def depth_and_sign(given: Given, row: int, at: int, mean: Lanes) -> tuple[Lanes, Lanes]:
    """The sign is of its difference from the mean, or 0 if the pixel doesn't count."""
    depth = load(given[0], row, at) + LEAST_DEPTH
    return depth, load(given[2], row, at) * if_less(depth, mean, -1, 1)


@kernel
def forward(tasks: Counter, given: Given, sums: Sums) -> None:
    while True:
        strip = claim(tasks)
        if strip >= len(sums):
            return
        loss = repeat(0)
        for at in range(0, given[0].shape[1], WIDTH):
            mean, plainness = mean_and_plainness(given, strip * STRIP, at)
            for row in range(strip * STRIP, (strip + 1) * STRIP):
                depth, sign = depth_and_sign(given, row, at, mean)
                loss += plainness / mean * sign * (depth - mean)
        sums[strip] = total(loss)


@kernel
def backward(tasks: Counter, given: Given, wanted: Sums, of_depth: Plane) -> None:
    while True:
        strip = claim(tasks)
        if strip >= len(wanted):
            return
        rows = range(strip * STRIP, (strip + 1) * STRIP)
        for at in range(0, given[0].shape[1], WIDTH):
            mean, plainness = mean_and_plainness(given, strip * STRIP, at)
            signed = repeat(0)
            for row in rows:
                depth, sign = depth_and_sign(given, row, at, mean)
                signed += sign * depth
            through_mean = square_mean(signed) / mean
            for row in rows:
                _, sign = depth_and_sign(given, row, at, mean)
                store(of_depth, row, at, wanted[strip] * plainness / mean * (sign - through_mean))
