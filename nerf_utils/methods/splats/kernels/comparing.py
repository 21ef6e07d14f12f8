"""The losses of ../comparing.py, and their gradient. A task is a strip.

A vector is sixteen pixels of a row. An image has its three channels one below the other.
"""

import numpy as np
from jaxtyping import Float

from ...cpu.lanes import WIDTH, Lanes, if_less, inlined, load, repeat, store, swapped, total, totals
from ...cpu.threads import Counter, claim, kernel
from ...tracing import BURNT
from ...windows import STRIP
from ..comparing import C1, C2

Image = Float[np.ndarray, "3*rows columns"]
Plane = Float[np.ndarray, "rows columns"]
Color = Float[np.ndarray, "3"]
Given = tuple[Image, Plane, Color, Color, Image, Plane]  # as `compare` takes them
Sums = Float[np.ndarray, "strips 16"]


@inlined
def pixels_at(given: Given, channel: int, row: int, at: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The picture's and the photo's, whether they count, and whether they are burnt out."""
    rgb, opacity, gain, behind, target, counts = given
    cover = load(opacity, row, at)
    y = load(target, channel * len(counts) + row, at)
    x = load(rgb, channel * len(counts) + row, at) * gain[channel]
    is_burnt = if_less(BURNT, y, if_less(cover, x, 1, 0), 0)
    x = if_less(0, is_burnt, cover, x) + (1 - cover) * behind[channel]
    count = load(counts, row, at)
    return count * x, count * y, count, is_burnt


@inlined
def square_mean(column_sums: Lanes) -> Lanes:
    """Each lane gets the mean of the square that it is in."""
    pairs = column_sums + swapped(column_sums, 1)
    fours = pairs + swapped(pairs, 2)
    return (fours + swapped(fours, 4)) * (1 / STRIP**2)


@inlined
def statistics(given: Given, channel: int, top: int, at: int) -> tuple:
    """Of some squares: the two means, the summed variances, the covariance, and what counts."""
    sum_x = sum_y = squares = products = counted = repeat(0)
    for row in range(top, top + STRIP):
        x, y, count, _ = pixels_at(given, channel, row, at)
        sum_x += x
        sum_y += y
        squares += x * x + y * y
        products += x * y
        counted += count
    mean_x = square_mean(sum_x)
    mean_y = square_mean(sum_y)
    variances = square_mean(squares) - mean_x * mean_x - mean_y * mean_y
    return mean_x, mean_y, variances, square_mean(products) - mean_x * mean_y, counted


@kernel
def forward(tasks: Counter, given: Given, sums: Sums) -> None:
    while True:
        strip = claim(tasks)
        if strip >= len(sums):
            return
        top = strip * STRIP
        squared = absolute = dssim = number = repeat(0)
        for channel in range(3):
            for at in range(0, given[1].shape[1], WIDTH):
                mean_x, mean_y, variances, covariance, counted = statistics(given, channel, top, at)
                brightness = (2 * mean_x * mean_y + C1) / (mean_x * mean_x + mean_y * mean_y + C1)
                dssim += counted * (1 - brightness * (2 * covariance + C2) / (variances + C2))
                number += counted
                for row in range(top, top + STRIP):
                    x, y, _, _ = pixels_at(given, channel, row, at)
                    squared += (x - y) * (x - y)
                    absolute += if_less(x, y, y - x, x - y)
        store(sums, strip, 0, totals((squared, absolute, dssim, number)) / 3)


@inlined
def ssim_slopes(mean_x: Lanes, mean_y: Lanes, variances: Lanes, covariance: Lanes) -> tuple:
    """SSIM's gradient for a pixel's x is (constant + per_x x + per_y y) over the square's area."""
    means = mean_x * mean_x + mean_y * mean_y + C1
    brightness = (2 * mean_x * mean_y + C1) / means
    pattern = (2 * covariance + C2) / (variances + C2)
    per_y = 2 * brightness / (variances + C2)
    per_x = 0 - per_y * pattern
    of_mean = 2 * pattern * (mean_y - brightness * mean_x) / means
    return of_mean - per_x * mean_x - per_y * mean_y, per_x, per_y


@kernel
def backward(
    tasks: Counter,
    given: Given,
    wanted: Sums,
    of_rgb: Image,
    of_opacity: Plane,
    of_gain: Float[np.ndarray, "strips 3"],
) -> None:
    rgb, _, gain, behind, _, _ = given
    while True:
        strip = claim(tasks)
        if strip >= len(wanted):
            return
        top = strip * STRIP
        of_squared = repeat(wanted[strip, 0] / 3)
        of_absolute = repeat(wanted[strip, 1] / 3)
        for channel in range(3):
            of_own_gain = repeat(0)
            for at in range(0, of_opacity.shape[1], WIDTH):
                mean_x, mean_y, variances, covariance, counted = statistics(given, channel, top, at)
                constant, per_x, per_y = ssim_slopes(mean_x, mean_y, variances, covariance)
                of_ssim = square_mean(counted) * (-wanted[strip, 2] / 3)
                for row in range(top, top + STRIP):
                    x, y, count, is_burnt = pixels_at(given, channel, row, at)
                    sign = if_less(x, y, -1, if_less(y, x, 1, 0))
                    of_x = 2 * (x - y) * of_squared + sign * of_absolute
                    of_x = count * (of_x + of_ssim * (constant + per_x * x + per_y * y))
                    of_exposed = (1 - is_burnt) * of_x
                    own_row = channel * len(of_opacity) + row
                    store(of_rgb, own_row, at, of_exposed * gain[channel])
                    of_own_gain += of_exposed * load(rgb, own_row, at)
                    so_far = load(of_opacity, row, at) if channel else repeat(0)
                    store(of_opacity, row, at, so_far + of_x * (is_burnt - behind[channel]))
            of_gain[strip, channel] = total(of_own_gain)
