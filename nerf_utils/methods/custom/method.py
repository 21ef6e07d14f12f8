"""The two ways to sample a user's field: evenly, or skipping empty space as the grid does."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from ...core.rendering import Field
from ...scenes.geometry.spaces import Coordinates
from ..base import Method, Variables
from ..skipping.method import Query, SkippingMethod
from ..tracing import contracted
from .module import apply_module, fixed_arguments, init_module, inputs_of, of_module


class OwnField(Method):
    """What the two ways share."""

    module: nn.Module

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self.inputs = inputs_of(self.module)

    def bake(self, variables: Variables) -> Variables:
        where, inputs = fixed_arguments(self.module, 7)
        _, found = self.module.apply(of_module(variables), *where, mutable="constants", **inputs)
        return variables | dict(found)


class OwnEvenMethod(OwnField):
    reads = ("skip_empty",)

    def init(self, key: PRNGKeyArray) -> Variables:
        return init_module(self.module, key)

    def field(self, variables: Variables) -> Field:
        return contracted(self.space, partial(apply_module, self.module, variables))


class OwnSkippingMethod(OwnField, SkippingMethod):
    reads = (*SkippingMethod.reads, "skip_empty")
    tables = ("grid", "*table*", "embedding")
    cpu_samples = 2**13
    cost = 8
    random_from = 0.0  # or a network would turn clear all over, and then never be sampled again

    def first_variables(self, key: PRNGKeyArray) -> Variables:
        return init_module(self.module, key)

    def query(
        self, variables: Variables, point: Coordinates, directions: Array, **inputs: Array
    ) -> Query:
        half = jnp.array(self.space.half_box)
        points = jnp.stack(point, axis=-1).clip(-half, half) / max(*self.space.half_box, 1)
        density, rgb, *extras = apply_module(self.module, variables, points, directions, **inputs)
        return Query(density, [rgb], dict(*extras))
