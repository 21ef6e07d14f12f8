"""The grid field: features from a factorised grid, density from their sum, colour from a network.

The network sees all the channels. Only the first `density_rank` add up to the density, so a sample
that turns out to be empty or hidden never reads the rest.
"""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PRNGKeyArray

from ...core.model import positional_encoding
from ..lookups import unfused
from .factors import DEVIATION, Cells, Factors, Features, interpolate

FOG = 0.75  # the density where the sum is zero, as it is at the start
GAIN = 0.7  # scales the sum, before the softplus that makes a density of it
KNEE = 0.75  # that softplus turns from exponential to linear at this optical depth across a cell


class GridField(nn.Module):
    shape: tuple[int, int, int]
    cell: float  # the length of one, at full resolution
    density_rank: int
    color_rank: int
    depth: int
    width: int
    octaves: int  # of the direction
    dtype: Any = jnp.float32

    def setup(self) -> None:
        self.grid = Factors(self.shape, self.density_rank + self.color_rank)
        self.hidden = [nn.Dense(self.width, dtype=self.dtype) for _ in range(self.depth)]
        self.output = nn.Dense(3)

    def __call__(
        self, cells: Cells, directions: Float[Array, "n 3"]
    ) -> tuple[Float[Array, "n"], Float[Array, "n 3"]]:
        features = self.grid(cells)
        return self.density_of(features), self.shade(features, directions)

    def density_of(self, features: list[Features]) -> Float[Array, "n"]:
        counted = np.arange(features[0].shape[-1]) < self.density_rank
        x, y, z = features
        return self.activate(
            unfused(jnp.matmul(x + y + z, counted.astype("f"), precision="highest"))
        )

    def activate(self, total: Float[Array, "n"]) -> Float[Array, "n"]:
        knee = KNEE / self.cell
        return knee * nn.softplus(GAIN * total + math.log(FOG / knee))

    def bake(self) -> None:
        """Multiply the density's factors out. A lookup then reads 8 numbers, not 18 a channel."""
        self.put_variable("constants", "volume", self.grid.volume(self.density_rank))

    def density(self, cells: Cells) -> Float[Array, "n"]:
        # A plane's blend times a line's is the blend of their products: both ways give the same.
        if self.has_variable("constants", "volume"):
            volume: Array = self.get_variable("constants", "volume")
            return self.activate(unfused(interpolate(volume[..., None], unfused(cells))[:, 0]))
        return self.density_of(self.grid(cells, self.density_rank))

    def shade(
        self, features: list[Features], directions: Float[Array, "n 3"]
    ) -> Float[Array, "n 3"]:
        x = jnp.concatenate([*features, positional_encoding(directions, self.octaves)], axis=-1)
        for layer in self.hidden:
            x = nn.relu(layer(x))
        return nn.sigmoid(self.output(x))


def first_params(model: GridField, key: PRNGKeyArray) -> dict[str, Any]:
    """Like `model.init`, from one draw. A draw for each array would take seconds to compile."""
    shapes = jax.eval_shape(model.init, key, [jnp.zeros(1)] * 3, jnp.zeros((1, 3)))["params"]
    flat, unravel = ravel_pytree(jax.tree.map(jnp.zeros_like, shapes))
    noise = unravel(jax.random.uniform(key, flat.shape, minval=-(3**0.5), maxval=3**0.5))

    def scaled(path: jax.tree_util.KeyPath, values: Array) -> Array:
        deviations = {"kernel": len(values) ** -0.5, "bias": 0.0}
        return values * deviations.get(jax.tree_util.keystr(path[-1:], simple=True), DEVIATION)

    return jax.tree.map_with_path(scaled, noise)
