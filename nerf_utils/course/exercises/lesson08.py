"""The checks for lesson 8."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..checking import Exercise, Wrong

Variables = dict[str, Any]
IMAGE, TRUTH = np.random.default_rng(0).integers(256, size=(2, 5, 4, 3), dtype=np.uint8)
COLLECTIONS = "Return all the variables: the parameters, the constants and any other collection."


def decibels(squared_errors: np.ndarray) -> float:
    return -10 * np.log10(np.mean(squared_errors))


class Squared(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        raw = self.param("raw", nn.initializers.ones, ())
        return x * self.variable("constants", "square", lambda: raw**2).value


def observe_baking(bake: Callable[[nn.Module, Variables, Array], Variables]) -> list[Array]:
    bare = {"params": {"raw": jnp.array(3.0)}, "notes": {"step": jnp.array(5)}}
    squares = []
    for variables in (dict(bare), bare | {"constants": {"square": jnp.array(4.0)}}):
        baked = bake(Squared(), variables, jnp.ones(2))
        if not hasattr(baked, "keys") or set(baked) != {*bare, "constants"}:
            raise Wrong(COLLECTIONS)
        squares.append(baked["constants"]["square"])
    return squares


def constants_of(layer: nn.Module, variables: Variables, x: Array) -> Variables:
    return dict(layer.apply(variables, x, mutable="constants")[1])


EXERCISES = {
    "8.1": Exercise(
        observe=lambda psnr: psnr(IMAGE.copy(), TRUTH.copy()),
        right=lambda a, b: decibels((a / 255 - b / 255) ** 2),
        mistakes={
            "A difference of bytes wraps around: 3 - 5 is 254. Convert before you subtract.": (
                lambda a, b: decibels(((a - b) / 255) ** 2)
            ),
            "Bytes wrap around when subtracted and squared. Convert them first.": (
                lambda a, b: decibels((a - b) ** 2 / 255**2)
            ),
            "Bytes wrap around, and run to 255. Divide each picture by 255 first.": (
                lambda a, b: decibels((a - b) ** 2)
            ),
            "The formula is for values from 0 to 1, and these run to 255.": (
                lambda a, b: decibels((a.astype(float) - b) ** 2)
            ),
        },
    ),
    "8.2": Exercise(
        observe=lambda psnr: psnr(np.array([1e-2, 1e-3, 3e-4])),
        right=lambda errors: np.mean(-10 * np.log10(errors)),
        mistakes={
            "That is the PSNR of the mean error, which is always lower. Score each view first.": (
                decibels
            ),
            "Decibels use the logarithm to base 10.": lambda errors: np.mean(-10 * np.log(errors)),
        },
    ),
    "8.3": Exercise(
        observe=observe_baking,
        right=lambda layer, v, x: v | constants_of(layer, {"params": v["params"]}, x),
        mistakes={
            "Stale constants survive, because the layer finds them. Take them out first.": (
                lambda layer, v, x: v | constants_of(layer, v, x)
            ),
            COLLECTIONS: constants_of,
        },
    ),
}
