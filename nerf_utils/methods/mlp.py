"""The plain method: an MLP, sampled evenly along every ray by `render_rays`."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ..cameras import Rays
from ..model import NerfMLP
from ..rendering import Field, render_rays
from ..scenes.space import Space
from .base import Method, Noise, Trace, Variables

# What a field is tried on, to make its variables. Seven, so that no other axis is as long.
SOME_POINTS = (7, 3)


def contracted(space: Space, field: Field) -> Field:
    """A field behind the space's contraction, so that its inputs stay near [-1, 1]."""
    return lambda points, towards: field(jnp.stack(space.contract(list(points.T)), -1), towards)


def evenly(space: Space, field: Field, rays: Rays, samples: int, jitter: Noise | None) -> Trace:
    """Stratified sampling over each ray's span."""

    def warp(rays: Rays, places: Float[Array, "rays samples"]) -> Float[Array, "rays samples"]:
        return space.distance(space.span(jax.lax.stop_gradient(rays)), places.T).T

    start, length, *_ = space.span(jax.lax.stop_gradient(rays))
    rendered, weights, distances = render_rays(
        field, rays, start, start + length, samples, jitter=jitter, warp=warp, with_samples=True
    )
    return Trace(rendered, weights, distances, jnp.ones(len(start), bool))


class MlpMethod(Method):
    reads: tuple[str, ...] = ("field", "depth", "width", "octaves", "precision", "output_init")

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        c = self.config
        self.draws = self.samples = c.samples or 0
        sizes = c.depth, c.width, c.octaves, c.output_init, jnp.dtype(c.precision)
        self.model: nn.Module = self.module or NerfMLP(*sizes)

    def init(self, key: PRNGKeyArray) -> Variables:
        return dict(self.model.init(key, jnp.zeros(SOME_POINTS), jnp.ones(SOME_POINTS)))

    def field(self, variables: Variables) -> Field:
        return contracted(self.space, self.model.bind(variables))

    def trace(self, variables: Variables, rays: Rays, noise: Noise | None) -> Trace:
        return evenly(self.space, self.field(variables), rays, self.samples, noise)
