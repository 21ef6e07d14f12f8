"""Where the grid lies in the scene.

A grid learns fastest if it starts coarse, but each new shape would be compiled anew. So the arrays
have their final shape throughout. At a `zoom` under 1, the scene takes up only one corner of them.
"""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ...scenes.geometry.spaces import Coordinates, Space


class Lattice:
    def __init__(self, space: Space, resolution: int) -> None:
        self.space = space
        self.half = np.array(space.half_box)
        self.cell = space.cell(resolution)
        # Rounded first, so that the last bit of a root can't change the shape between machines.
        x, y, z = (math.ceil(round(cells, 6)) + 2 for cells in 2 * self.half / self.cell)
        self.shape = x, y, z
        self.stride = float(self.cell[2])  # from one sample to the next, along a span
        self.most_samples = math.ceil(space.longest_span / self.stride)

    def cells(self, point: Coordinates, zoom: Array) -> Coordinates:
        """A contracted point, measured in cells from the first corner."""
        axes = point, self.half.tolist(), self.cell.tolist(), self.shape
        return [
            jnp.clip((place + half) * (1 / cell), 0, size - 1.001) * zoom
            for place, half, cell, size in zip(*axes, strict=True)
        ]
