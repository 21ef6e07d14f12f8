"""The plain method: any Flax field, sampled evenly along every ray."""

from dataclasses import dataclass

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ..cameras import Rays
from ..rendering import Field, composite, query_field, sample_weights
from ..scenes.scene import Bounds
from .method import Method, Trace, Variables
from .spans import column_of_spans, to_box

# What a field is tried on, to make its variables. Seven, so that no other axis is as long.
SOME_POINTS = (7, 3)


def stratified(noise: Float[Array, "rays samples"] | None, samples: int) -> Float[Array, "..."]:
    """A place in each of `samples` equal parts of [0, 1]: a random one, or else the middle."""
    return (jnp.arange(samples) + (0.5 if noise is None else noise)) / samples


def in_box(bounds: Bounds, field: Field) -> Field:
    """Let a field see faraway points drawn in, so that its inputs stay near [-1, 1]."""

    def boxed(points: Array, directions: Array) -> tuple[Array, Array]:
        if bounds.kind != "object":
            points = jnp.stack(to_box(bounds, *points.T), axis=-1)
        return field(points, directions)

    return boxed


@dataclass(eq=False)
class UniformMethod(Method):
    model: nn.Module
    bounds: Bounds
    samples: int

    def __post_init__(self) -> None:
        self.draws = self.samples

    def init(self, key: PRNGKeyArray) -> Variables:
        variables = self.model.init(key, jnp.zeros(SOME_POINTS), jnp.ones(SOME_POINTS))
        # Constants come from the parameters. Training leaves them out, so that they are computed
        # afresh in each step and gradients flow through them.
        return {name: value for name, value in variables.items() if name != "constants"}

    def bake(self, variables: Variables) -> Variables:
        points = jnp.zeros(SOME_POINTS)
        _, constants = self.model.apply(variables, points, points + 1, mutable="constants")
        return variables | dict(constants)

    def field(self, variables: Variables) -> Field:
        def field(points: Array, directions: Array) -> tuple[Array, Array]:
            mutable = [] if "constants" in variables else ["constants"]
            return self.model.apply(variables, points, directions, mutable=mutable)[0]

        return in_box(self.bounds, field)

    def trace(
        self, variables: Variables, rays: Rays, noise: Float[Array, "rays draws"] | None
    ) -> Trace:
        span = column_of_spans(self.bounds, rays)
        distances = span.distance(span.length * stratified(noise, self.samples))
        density, rgb = query_field(self.field(variables), rays, distances)
        weights = sample_weights(density, span.length / self.samples)
        return Trace((composite(weights, rgb, distances),), jnp.ones(len(distances), bool))
