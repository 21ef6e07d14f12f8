"""The method of the NeRF paper (Mildenhall et al., 2020, section 5.2).

A coarse network, sampled evenly, says roughly where each ray ends. A fine network then gets more
samples there. Both see the direction, and both are trained on the same pixels.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ..core.cameras import Rays
from ..core.model import activate_density, positional_encoding
from ..core.rendering import Field, composite, query_field, sample_weights
from .base import Method, Variables
from .tracing import Noise, Trace, contracted, trace_evenly

DIRECTION_OCTAVES = 4


class PaperMLP(nn.Module):
    """Density depends on the point alone. The direction joins late, and can only change colour."""

    depth: int = 8
    width: int = 256
    octaves: int = 10
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(
        self, points: Float[Array, "n 3"], directions: Float[Array, "n 3"]
    ) -> tuple[Float[Array, "n"], Float[Array, "n 3"]]:
        x = encoded = positional_encoding(points, self.octaves).astype(self.dtype)
        for layer in range(self.depth):
            if layer == self.depth // 2 + 1:
                x = jnp.concatenate([x, encoded], axis=-1)
            x = nn.relu(nn.Dense(self.width, dtype=self.dtype)(x))
        density = activate_density(nn.Dense(1, name="density")(x)[..., 0])

        seen_from = positional_encoding(directions, DIRECTION_OCTAVES).astype(self.dtype)
        x = jnp.concatenate([nn.Dense(self.width, dtype=self.dtype)(x), seen_from], axis=-1)
        x = nn.relu(nn.Dense(self.width // 2, dtype=self.dtype)(x))
        return density, nn.sigmoid(nn.Dense(3, name="color")(x))


def stratified(jitter: Float[Array, "rays n"]) -> Float[Array, "rays n"]:
    """A place in each of n equal parts of [0, 1]."""
    return (jnp.arange(jitter.shape[1]) + jitter) / jitter.shape[1]


def resample(weights: Float[Array, "bins"], quantiles: Float[Array, "n"]) -> Float[Array, "n"]:
    """Places in [0, 1] that fall into its equal bins in proportion to `weights` (equation 5)."""
    # The floor gives an empty ray even samples, and not 0 / 0.
    total = jnp.cumsum(jnp.pad(weights + 1e-2 / len(weights), (1, 0)))
    return jnp.interp(quantiles, total / total[-1], jnp.linspace(0, 1, len(total)))


def interval_lengths(places: Float[Array, "rays n"]) -> Float[Array, "rays n"]:
    """Cut [0, 1] halfway between sorted places."""
    cuts = (places[:, 1:] + places[:, :-1]) / 2
    return jnp.diff(cuts, axis=-1, prepend=0.0, append=1.0)


class HierarchicalMethod(Method):
    reads = ("field", "depth", "width", "octaves", "precision", "fine_samples")

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        config = self.config
        self.model = PaperMLP(
            config.depth, config.width, config.octaves, jnp.dtype(config.precision)
        )
        self.coarse_samples = config.samples or 0
        self.draws = self.coarse_samples + config.fine_samples
        self.queries = self.coarse_samples + self.draws
        self.loss_weights["color_coarse"] = 1.0  # the first term of equation 6

    def init(self, key: PRNGKeyArray) -> Variables:
        points = jnp.zeros((1, 3))
        coarse, fine = (self.model.init(k, points, points)["params"] for k in jax.random.split(key))
        return {"params": {"coarse": coarse, "fine": fine}}

    def field(self, variables: Variables, network: str = "fine") -> Field:
        return contracted(self.space, self.model.bind({"params": variables["params"][network]}))

    def trace(self, variables: Variables, rays: Rays, noise: Noise | None, /, **_: Array) -> Trace:
        noise = jnp.full((len(rays.origins), self.draws), 0.5) if noise is None else noise
        jitter, fine_jitter = jnp.split(noise, [self.coarse_samples], axis=-1)
        field = self.field(variables, "coarse")
        coarse = trace_evenly(self.space, field, rays, self.coarse_samples, jitter)

        # A surface may begin anywhere after the last sample that missed it, so each bin's weight
        # goes to the bin before it too. Where the samples go is not for the gradient to change.
        weights = jax.lax.stop_gradient(coarse.weights)
        weights = jnp.maximum(weights, jnp.pad(weights[:, 1:], ((0, 0), (0, 1))))
        more = jax.vmap(resample)(weights, stratified(fine_jitter))
        places = jnp.sort(jnp.concatenate([stratified(jitter), more], axis=-1), axis=-1)

        span = self.space.span(jax.lax.stop_gradient(rays))
        distances = self.space.distance(span, span.start + span.length * places.T).T
        density, rgb = query_field(self.field(variables), rays, distances)
        weights = sample_weights(density, span.length[:, None] * interval_lengths(places))
        fine = composite(weights, rgb, distances)
        return Trace(fine, weights, distances, coarse=coarse.rendered)
