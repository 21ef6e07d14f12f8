"""Calls a user's Flax module, with the inputs that it names."""

import inspect
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from ..base import Variables


def inputs_of(module: nn.Module) -> tuple[str, ...]:
    """Which of `view` and `time` a module names, after its points and directions."""
    names = list(inspect.signature(module.__call__).parameters)[2:]
    return tuple(name for name in ("view", "time") if name in names)


def fixed_arguments(module: nn.Module, count: int) -> tuple[tuple[np.ndarray, ...], dict[str, Any]]:
    """Points and directions, and then inputs by name, that are the same for ever."""
    # Multiples of irrational numbers spread evenly, and depend on no random generator.
    spread = np.arange(1, count + 1)[:, None] * np.sqrt([2, 3, 5, 7, 11, 13, 17]) % 1
    points, directions = np.split((2 * spread[:, :6] - 1).astype(np.float32), 2, axis=-1)
    directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
    inputs = {"view": np.zeros(count, np.int32), "time": spread[:, 6].astype(np.float32)}
    return (points, directions), {name: inputs[name] for name in inputs_of(module)}


def init_module(module: nn.Module, key: PRNGKeyArray) -> Variables:
    """A module's "constants" come from its parameters. Training leaves them out, so that they are
    computed afresh in each step and gradients flow through them. Rendering computes them once."""
    points = jnp.zeros((7, 3))
    _, inputs = fixed_arguments(module, len(points))
    variables = module.init(key, points, jnp.ones_like(points), **inputs)
    return {name: value for name, value in variables.items() if name != "constants"}


def apply_module(
    module: nn.Module, variables: Variables, points: Any, directions: Any, **inputs: Any
) -> tuple[Any, ...]:
    """The density, the colour and any extras."""
    mutable = [] if "constants" in variables else ["constants"]
    outputs, _ = module.apply(of_module(variables), points, directions, mutable=mutable, **inputs)
    return outputs


def of_module(variables: Variables) -> Variables:
    """Without those that skipping adds."""
    return {name: value for name, value in variables.items() if name not in ("occupancy", "zoom")}
