"""The NeRF network: a multilayer perceptron from a point to its density and colour."""

from typing import Any, Literal

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..errors import whole


def positional_encoding(x: Float[Array, "*n d"], octaves: int) -> Float[Array, "*n features"]:
    """x, then sin(2^k pi x), then cos(2^k pi x) for k < octaves: d (1 + 2 octaves) features.

    An MLP learns slow changes first, and fast ones hardly at all. The waves hand it the fast ones.
    This is equation 4 of the NeRF paper (Mildenhall et al., 2020), with x itself kept.
    """
    x = jnp.asarray(x)
    octaves = whole("octaves", octaves, at_least=0)
    frequencies = jnp.pi * 2.0 ** jnp.arange(octaves)
    rows = x[..., None, :]
    angles = frequencies[:, None] * rows
    # Flattened last: XLA would merge this join with the skip's, and compute each wave twice.
    waves = jnp.concatenate([rows, jnp.sin(angles), jnp.cos(angles)], axis=-2)
    return waves.reshape(*x.shape[:-1], (1 + 2 * octaves) * x.shape[-1])


def activate_density(raw: Float[Array, "*n"]) -> Float[Array, "*n"]:
    """A density that is positive, and starts as a thin fog.

    A ReLU would do the first, but has no gradient below zero: a field that once turned empty
    would stay blank for good. The factor brings solid surfaces within reach of small weights.
    """
    return 10 * nn.softplus(raw - 3)


class NerfMLP(nn.Module):
    """A field: (points, directions) -> (density, rgb). It looks the same from every direction.

    `depth` layers of `width`, each followed by a ReLU, except the last of the first half: its
    output is joined with the encoded point, so that the second half sees the input afresh.
    """

    depth: int = 8
    width: int = 256
    octaves: int = 6
    # "normal" draws the last layer's weights with deviation 1, and sets its biases to 1.
    output_init: Literal["lecun", "normal"] = "lecun"
    dtype: Any = jnp.float32  # of the hidden layers; parameters and encodings stay float32

    @nn.compact
    def __call__(
        self, points: Float[Array, "*n 3"], directions: Float[Array, "*n 3"]
    ) -> tuple[Float[Array, "*n"], Float[Array, "*n 3"]]:
        x = encoded = positional_encoding(points, self.octaves).astype(self.dtype)
        for layer in range(1, self.depth + 1):
            x = nn.Dense(self.width, dtype=self.dtype)(x)
            x = jnp.concatenate([x, encoded], axis=-1) if layer == self.depth // 2 else nn.relu(x)

        normal = {"kernel_init": nn.initializers.normal(1.0), "bias_init": nn.initializers.ones}
        start: dict[str, Any] = {"lecun": {}, "normal": normal}[self.output_init]
        raw = nn.Dense(4, dtype=jnp.float32, **start)(x)
        return activate_density(raw[..., 3]), nn.sigmoid(raw[..., :3])
