"""The grid field: density straight from one factorised grid, and colour from another."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..model import positional_encoding
from .factors import Cells, Factors, interpolate


class GridField(nn.Module):
    shape: tuple[int, int, int]
    density_rank: int
    color_rank: int
    depth: int
    width: int
    octaves: int
    dtype: Any = jnp.float32

    def setup(self) -> None:
        self.grid = Factors(self.shape, self.density_rank + self.color_rank)
        self.hidden = [nn.Dense(self.width, dtype=self.dtype) for _ in range(self.depth)]
        self.output = nn.Dense(3)

    def __call__(self, cells: Cells, directions: Array) -> tuple[Array, Array]:
        return self.raw_density(cells), self.shade(jnp.concatenate(self.features(cells), -1), directions)

    def bake(self) -> None:
        """Multiply the density's factors out. A lookup then reads 8 numbers, and not 144."""
        self.put_variable("constants", "volume", self.grid.volume(self.density_rank))

    def raw_density(self, cells: Cells) -> Float[Array, "n"]:
        # A plane's blend times a line's is the blend of their products: both ways give the same.
        if self.has_variable("constants", "volume"):
            return interpolate(self.get_variable("constants", "volume")[..., None], cells)[:, 0]
        return sum(self.grid(cells, self.density_rank)) @ jnp.ones(self.density_rank)

    def features(self, cells: Cells) -> Float[Array, "n features"]:
        return self.grid(cells)

    def shade(self, features: Array, directions: Array) -> Float[Array, "n 3"]:
        x = jnp.concatenate([features, positional_encoding(directions, self.octaves)], axis=-1)
        for layer in self.hidden:
            x = nn.relu(layer(x))
        return nn.sigmoid(self.output(x))
