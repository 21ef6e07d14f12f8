"""Values on a lattice of points, from which a mesh is made."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from ...scenes.geometry.poses import Points
from .mesh_writers import Axes

Volume = Float[np.ndarray, "x y z"]
MISS = 4  # in cells: a surface further from where it should be is simply wrong


@dataclass(frozen=True, eq=False)
class Lattice:
    """Points in a box: point (i, j, k) is at corner + cell * axes @ (i, j, k) in the file."""

    corner: Float[np.ndarray, "3"]
    axes: Axes
    cell: float
    shape: tuple[int, ...]

    @staticmethod
    def filling(center: Points, axes: Axes, half: Points, resolution: int) -> "Lattice":
        """The centres of cubic cells, with `resolution` of them along the box's longest side."""
        cell = 2 * half.max() / resolution
        shape = np.maximum(np.floor(2 * half / cell + 1e-6), 2).astype(int)
        return Lattice(center - axes @ (shape - 1) * cell / 2, axes, cell, tuple(shape.tolist()))

    def to_file(self, indices: Points) -> Points:
        return self.corner + self.cell * indices @ self.axes.T

    def from_file(self, points: Points) -> Points:
        return (points - self.corner) @ self.axes / self.cell
