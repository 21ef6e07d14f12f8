"""The two ways to sample a user's field: evenly, or skipping empty space as the grid does."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from ...rendering import Field
from ...scenes.space import Coordinates
from ..base import Variables
from ..mlp import SOME_POINTS, MlpMethod, contracted
from ..skipping.method import SkippingMethod


class WithConstants:
    """A module's "constants" come from its parameters. Training leaves them out, so that they are
    computed afresh in each step and gradients flow through them. Rendering computes them once."""

    module: Any

    def first_variables(self, key: PRNGKeyArray) -> Variables:
        variables = self.module.init(key, jnp.zeros(SOME_POINTS), jnp.ones(SOME_POINTS))
        return {name: value for name, value in variables.items() if name != "constants"}

    def bake(self, variables: Variables) -> Variables:
        inputs = jnp.zeros(SOME_POINTS), jnp.ones(SOME_POINTS)
        own = without_occupancy(variables)
        return variables | dict(self.module.apply(own, *inputs, mutable="constants")[1])

    def own_field(self, variables: Variables) -> Field:
        own, mutable = without_occupancy(variables), ["constants"] * ("constants" not in variables)
        return lambda *inputs: self.module.apply(own, *inputs, mutable=mutable)[0]


def without_occupancy(variables: Variables) -> Variables:
    return {name: value for name, value in variables.items() if name not in ("occupancy", "zoom")}


class OwnEvenMethod(WithConstants, MlpMethod):
    reads = ("skip_empty",)
    init = WithConstants.first_variables

    def field(self, variables: Variables) -> Field:
        return contracted(self.space, self.own_field(variables))


class OwnSkippingMethod(WithConstants, SkippingMethod):
    module: nn.Module
    reads = (*SkippingMethod.reads, "skip_empty")
    tables = ("grid", "*table*", "embedding")
    cpu_samples = 2**13
    cost = 8
    random_from = 0.0  # or a network would turn clear all over, and then never be sampled again

    def query(
        self, variables: Variables, point: Coordinates, directions: Array
    ) -> tuple[Array, list[Array]]:
        half = jnp.array(self.space.half_box)
        points = jnp.stack(point, axis=-1).clip(-half, half) / max(*self.space.half_box, 1)
        density, rgb = self.own_field(variables)(points, directions)
        return density, [rgb]
