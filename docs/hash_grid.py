"""A multiresolution hash grid (Instant-NGP, Müller et al., 2022), as a field of your own."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

import nerf_utils as nu

CORNERS = np.indices((2, 2, 2), np.uint32).reshape(3, 8, 1)
PRIMES = np.array([1, 2654435761, 805459861], np.uint32).reshape(3, 1, 1)


class HashGrid(nn.Module):
    levels: int = 6
    entries: int = 2**15
    features: int = 4
    coarsest: int = 12
    finest: int = 160

    @nn.compact
    def __call__(self, points, directions):
        found = []
        for level, cells in enumerate(np.geomspace(self.coarsest, self.finest, self.levels)):
            shape = self.entries, self.features
            table = self.param(f"table_{level}", nn.initializers.normal(1e-2), shape)
            place = (points.T[:, None] + 1) / 2 * cells  # (3, 1, n), from 0 to cells
            x, y, z = (place.astype(jnp.uint32) + CORNERS) * PRIMES
            share = jnp.where(CORNERS, place % 1, 1 - place % 1).prod(axis=0)  # (8, n)
            found.append((share[..., None] * table[(x ^ y ^ z) % self.entries]).sum(axis=0))

        hidden = nn.relu(nn.Dense(32)(jnp.concatenate(found, axis=-1)))
        density = jnp.exp(nn.Dense(1)(hidden)[:, 0].clip(max=8))
        seen = jnp.concatenate([hidden, nu.positional_encoding(directions, 2)], axis=-1)
        return density, nn.sigmoid(nn.Dense(3)(nn.relu(nn.Dense(32)(seen))))
