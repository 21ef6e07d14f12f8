"""Lesson 2: JAX, and volume rendering."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from ...rendering import mean_depth
from ..checking import Exercise, Wrong

BRANCHES = "Python's `if` needs a value, and under `jit` there is none yet. Use `jnp.where`."
NAN = (
    "The values are right, but the gradient at zero is NaN. `where` computes both of its sides, "
    "so make the division itself safe: divide by 1 where the opacity is 0."
)


def try_division(divide: Callable[[Array, Array], Array]) -> list[Array]:
    try:
        quotients = [jax.jit(divide)(*pair) for pair in [(1.5, 0.5), (0.006, 0.002), (0.0, 0.0)]]
    except jax.errors.ConcretizationTypeError:
        raise Wrong(BRANCHES) from None
    if quotients[-1] == 0 and not np.isfinite(jax.grad(divide, (0, 1))(0.0, 0.0)).all():
        raise Wrong(NAN)
    return quotients


IN_PLACE = "That changed the `params` that it was given. Leave them alone, and return new ones."


def try_descent(descend: Callable[..., Any]) -> Any:
    params = {"layer": {"kernel": jnp.array([[1.0, 2.0]]), "bias": jnp.ones(2)}, "scale": 3.0}
    gradient = jax.tree.map(lambda leaf: leaf * leaf + 1, params)
    moved = descend(params, gradient, 0.1)
    if params["scale"] != 3.0:
        raise Wrong(IN_PLACE)
    return moved


def descend_in_place(params: Any, gradient: Any, rate: float) -> Any:
    params.update(jax.tree.map(lambda p, g: p - rate * g, params, gradient))
    return params


POINTS = np.array(
    [[0, 0, 0], [0.45, -0.45, 0.45], [0.7, 0, 0], [-0.7, 0, 0], [0.7, 0.7, 0.7], [0, 2, 0]],
    np.float32,
)


def solid(inside: Callable[[Array], Array], density: float = 20.0) -> Callable[[Array], Array]:
    return lambda points: jnp.where(inside(points), density, 0.0)


EXERCISES = {
    "2.1": Exercise(
        observe=try_division,
        right=mean_depth,
        mistakes={
            BRANCHES: lambda total, opacity: total / opacity if opacity > 0 else 0.0,
            NAN: lambda total, opacity: jnp.where(opacity > 0, total / opacity, 0),
            "An empty ray gives 0 / 0, which is NaN.": lambda total, opacity: total / opacity,
        },
        rtol=1e-3,
    ),
    "2.2": Exercise(
        observe=try_descent,
        right=lambda p, g, rate: optax.apply_updates(p, optax.scale(-rate).update(g, ())[0]),
        mistakes={
            "That climbs. The gradient points uphill, so subtract it.": (
                lambda p, g, rate: jax.tree.map(lambda p, g: p + rate * g, p, g)
            ),
            "That leaves out the rate.": lambda p, g, rate: jax.tree.map(jnp.subtract, p, g),
            "That is the change. Add it to the parameters.": (
                lambda p, g, rate: jax.tree.map(lambda g: -rate * g, g)
            ),
            "Nothing moved. `jax.tree.map` returns a new tree: return that one.": (
                lambda p, g, rate: p
            ),
            IN_PLACE: descend_in_place,
        },
    ),
    "2.3": Exercise(
        observe=lambda density: density(jnp.asarray(POINTS)),
        right=solid(lambda points: abs(points).max(-1) < 0.5),
        mistakes={
            "That is a ball. A cube limits each coordinate on its own.": solid(
                lambda points: jnp.linalg.norm(points, axis=-1) < 0.5
            ),
            "That is three slabs. A point is inside only if *all* its coordinates are.": solid(
                lambda points: (abs(points) < 0.5).any(-1)
            ),
            "That goes on for ever on the negative side. Take the absolute value.": solid(
                lambda points: (points < 0.5).all(-1)
            ),
            "The shape is right, but the density inside should be 20.": solid(
                lambda points: abs(points).max(-1) < 0.5, density=1.0
            ),
            "That is one density for all the points. Reduce over `axis=-1` only.": solid(
                lambda points: (abs(points) < 0.5).all()
            ),
        },
    ),
}
