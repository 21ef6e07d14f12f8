"""A convex hull with few faces, against which many points can be tested quickly."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from .poses import Points, unit

FACES = 64


class Envelope(NamedTuple):
    normals: Float[np.ndarray, "faces 3"]
    offsets: Float[np.ndarray, "faces"]

    def holds(self, points: Float[np.ndarray, "*batch 3"]) -> Bool[np.ndarray, "*batch"]:
        return (points @ self.normals.T < self.offsets).all(axis=-1)


def envelope_of(points: Points, margin: float) -> Envelope:
    """The margin is a share of the points' longest side."""
    normals = unit(np.random.default_rng(0).normal(size=(FACES, 3)))
    offsets = np.max(points @ normals.T, axis=0)
    return Envelope(normals, offsets + margin * np.ptp(points, axis=0).max())
