"""Where the grid lies in the scene.

A grid learns fastest if it starts coarse, but each new shape would be compiled anew. So the arrays
have their final shape throughout. At a `zoom` under 1, the scene takes up only one corner of them.
"""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..methods.spans import half_box, longest_span, to_box
from ..scenes.scene import Bounds

LAYERS = 1 / 5  # cameras that all face one way tell depth apart less well than left from right


class Lattice:
    def __init__(self, bounds: Bounds, resolution: int) -> None:
        self.bounds, self.half = bounds, np.array(half_box(bounds))
        if bounds.kind == "forward":
            side = 2 * np.sqrt(self.half[0] * self.half[1]) / resolution
            self.cell = np.array([side, side, 1 / (LAYERS * resolution)])
        else:  # cubes, as many as there are in a cube of this resolution
            self.cell = np.full(3, 2 * np.cbrt(self.half.prod()) / resolution)
        # Rounded first, so that the last bit of a root can't change the shape between machines.
        x, y, z = (math.ceil(round(cells, 6)) + 2 for cells in 2 * self.half / self.cell)
        self.shape = x, y, z
        self.stride = float(self.cell[2])  # from one sample to the next, along a span
        self.most_samples = math.ceil(longest_span(bounds) / self.stride)

    def cells(self, point: Sequence[Float[Array, "*n"]], zoom: Array) -> list[Float[Array, "*n"]]:
        """From x, y and z in the unit frame."""
        axes = to_box(self.bounds, *point), self.half.tolist(), self.cell.tolist(), self.shape
        return [
            jnp.clip((place + half) * (1 / cell), 0, size - 1.001) * zoom
            for place, half, cell, size in zip(*axes, strict=True)
        ]
