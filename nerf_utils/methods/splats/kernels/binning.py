"""For each bin of 32 x 32 pixels, the list of the splats that may touch it, from near to far.

An entry of a list is 64 bits: its splat's depth, and then its splat's number. The bits of a
positive float, read as an integer, are in the order of its value.
"""

import numpy as np
from jaxtyping import Float, Int

from ...cpu.lanes import WIDTH, inlined, less_bits, load
from ...cpu.threads import CORES, Counter, claim, kernel, on_all_cores

BIN = 32
# The columns of the table, which has a row of one vector for each splat. See `Footprints`.
X, Y, P, Q, R, OPACITY, RED, GREEN, BLUE, DISTANCE, RADIUS_X, RADIUS_Y, DEPTH = range(13)
NUMBER = 2**32 - 1  # the bits of an entry that hold its splat's number

Table = Float[np.ndarray, "n 16"]
Centers = Float[np.ndarray, "pixels"]  # of the columns, or of the rows, in whole bins
Entries = Int[np.ndarray, "entries"]
Boxes = Int[np.ndarray, "n 4"]  # the first bin across and the one past the last. Then, down
Counts = Int[np.ndarray, "parts bins"]  # the splats are cut into parts, which are the tasks


@inlined
def bins_touched(center: float, radius: float, pixels: Centers) -> tuple[int, int]:
    """The pixels are evenly spaced but for rounding, so allow one more on each side."""
    per_unit = (len(pixels) - 1) / max(pixels[-1] - pixels[0], 1e-3)
    first = (center - radius - 1.0 - pixels[0]) * per_unit
    last = (center + radius + 1.0 - pixels[0]) * per_unit
    if not (last >= 0 and first < len(pixels)):
        return 0, 0
    return int(max(first, 0.0)) // BIN, int(min(last, len(pixels) - 1.0)) // BIN + 1


@kernel
def count(
    tasks: Counter, table: Table, xs: Centers, ys: Centers, boxes: Boxes, counts: Counts
) -> None:
    """Find each splat's box of bins, and count the entries that each part has for each bin."""
    across = len(xs) // BIN
    parts = len(counts)
    while True:
        part = claim(tasks)
        if part >= parts:
            return
        for i in range(len(table) * part // parts, len(table) * (part + 1) // parts):
            left = right = top = bottom = 0
            # Zero times infinity is NaN, and NaN is less than nothing.
            if table[i, RADIUS_X] > 0 and less_bits(0 * load(table, i, 0), 1) == 2**WIDTH - 1:
                left, right = bins_touched(table[i, X], table[i, RADIUS_X], xs)
                top, bottom = bins_touched(table[i, Y], table[i, RADIUS_Y], ys)
            boxes[i, 0] = left
            boxes[i, 1] = right
            boxes[i, 2] = top
            boxes[i, 3] = bottom
            for row in range(top, bottom):
                for column in range(left, right):
                    counts[part, row * across + column] += 1


@kernel
def fill(
    tasks: Counter, bits: np.ndarray, across: int, boxes: Boxes, places: Counts, entries: Entries
) -> None:
    """Write each part's entries, from its place in each bin's list on. `bits` is the table's."""
    parts = len(places)
    while True:
        part = claim(tasks)
        if part >= parts:
            return
        for i in range(len(boxes) * part // parts, len(boxes) * (part + 1) // parts):
            for row in range(boxes[i, 2], boxes[i, 3]):
                for column in range(boxes[i, 0], boxes[i, 1]):
                    b = row * across + column
                    entries[places[part, b]] = np.int64(bits[i, DEPTH]) << 32 | i
                    places[part, b] += 1


@kernel
def sort(tasks: Counter, starts: np.ndarray, entries: Entries, spare: Entries) -> None:
    """A radix sort of each list by depth, a byte at a time. Equal depths keep their order."""
    places = np.empty(256, np.int64)
    while True:
        b = claim(tasks)
        if b >= len(starts) - 1:
            return
        source = entries[starts[b] : starts[b + 1]]
        target = spare[starts[b] : starts[b + 1]]
        for shift in range(32, 64 if len(source) else 0, 8):  # an even number of swaps
            for digit in range(256):
                places[digit] = 0
            for entry in source:
                places[entry >> shift & 255] += 1
            before = 0
            for digit in range(256):
                places[digit], before = before, before + places[digit]
            for entry in source:
                digit = entry >> shift & 255
                target[places[digit]] = entry
                places[digit] += 1
            source, target = target, source


def list_bins(
    table: Table, xs: Centers, ys: Centers, starts: np.ndarray, room: Int[np.ndarray, "2 slots"]
) -> Int[np.ndarray, "2 slots"]:
    """Fill in where each bin's list `starts`, and return the lists, end to end, and a spare row.

    They are written into `room` if they fit, since fresh memory is slow to get.
    """
    boxes = np.empty((len(table), 4), np.int16)
    counts = np.zeros((4 * CORES, len(starts) - 1), np.int64)
    on_all_cores(count, table, xs, ys, boxes, counts)

    ends = counts.T.cumsum().reshape(counts.T.shape).T
    starts[0] = 0
    starts[1:] = ends[-1]
    if starts[-1] > room.shape[1]:
        room = np.empty((2, starts[-1]), np.int64)
    places = np.ascontiguousarray(ends - counts)
    on_all_cores(fill, table.view(np.int32), len(xs) // BIN, boxes, places, room[0])
    on_all_cores(sort, starts, room[0], room[1])
    return room
