"""A field whose shape and colour are known exactly, in the unit frame of a scene's bounds."""

import flax.linen as nn
import jax.numpy as jnp

CENTER, RADIUS = (0.2, -0.1, 0.1), 0.5
FLOATER = (-0.6, 0.6, 0.6)


class Ball(nn.Module):
    """Red above its equator and blue below, with a speck floating beside it."""

    density: float = 200.0

    @nn.compact
    def __call__(self, points, directions):
        gain = self.param("gain", nn.initializers.ones, ())
        offset = points - jnp.array(CENTER)
        in_ball = jnp.linalg.norm(offset, axis=-1) < RADIUS
        in_speck = jnp.linalg.norm(points - jnp.array(FLOATER), axis=-1) < 0.04
        rgb = jnp.where(offset[:, 2:] > 0, jnp.array([0.9, 0.2, 0.1]), jnp.array([0.1, 0.2, 0.9]))
        return gain * self.density * (in_ball | in_speck), rgb
