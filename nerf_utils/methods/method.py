"""What the trainer and the renderer need from a method. All rays here are in the unit frame."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ..cameras import Rays
from ..rendering import Field, Rendered

PyTree = Any
Variables = dict[str, PyTree]  # Flax's collections by name: "params", and any others


class Trace(NamedTuple):
    """What a method found along some rays."""

    passes: tuple[Rendered, ...]  # over black. All are trained, and the last is the picture.
    complete: Bool[Array, "rays"]  # false for a ray that overflowed a budget
    penalty: Float[Array, "rays"] | float = 0.0  # joins the ray's loss
    visits: Int[Array, "rays n"] | None = None  # for `Method.observe`
    crowding: Float[Array, "rays"] | float = 0.0  # up to 1, for a ray that ends at its camera


class Method(ABC):
    """Only the first three functions are needed. The grid uses the rest to skip empty space."""

    block: int = 1  # rays that share a budget, so that chunks and devices must take them together
    draws: int  # random numbers that a ray needs in training
    samples: int  # queries of the field that a ray keeps for the backward pass
    cpu_samples: int = 2048  # so many of them at a time are fastest on a CPU
    passes: int = 1

    @abstractmethod
    def init(self, key: PRNGKeyArray) -> Variables:
        """The variables to start from."""

    @abstractmethod
    def field(self, variables: Variables) -> Field:
        """(points, directions) -> (density, rgb)."""

    @abstractmethod
    def trace(
        self, variables: Variables, rays: Rays, noise: Float[Array, "rays draws"] | None
    ) -> Trace:
        """Render a whole number of blocks. `noise` is uniform in [0, 1), or None in evaluation."""

    def bake(self, variables: Variables) -> Variables:
        """The variables, with whatever is worth computing only once for many renders."""
        return variables

    def may_hit(self, variables: Variables, rays: Rays) -> Bool[Array, "rays"]:
        """False for rays that are sure to meet nothing."""
        return jnp.ones(len(rays.origins), bool)

    def regularizer(self, params: PyTree) -> Float[Array, ""]:
        """The part of the loss that depends on no ray."""
        return jnp.zeros(())

    def observe(self, variables: Variables, visits: Array | None, step: Array) -> Variables:
        """Learn from where a step's rays ended."""
        return variables

    def stage(self, progress: float) -> int:
        """The stage that training should be in, when this share of the budget is spent."""
        return 0

    def grow(self, variables: Variables, stage: Array) -> Variables:
        """The variables, made ready for a later stage."""
        return variables
