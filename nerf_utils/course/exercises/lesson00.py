"""Lesson 0: JAX."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from ...rendering import mean_depth
from ..checking import Exercise, Wrong
from ..trials import Key, jax_exercise, some, with_known_weights

PyTree = Any

# Exercises 0.2 and 0.3

BRANCHES = "Python's `if` needs a value, and under `jit` there is none yet. Use `jnp.where`."
NAN = (
    "The values are right, but the gradient at zero is NaN. `where` computes both of its sides, "
    "so make the division itself safe: divide by 1 where the opacity is 0."
)


def try_division(divide: Callable[[Array, Array], Array]) -> list[Array]:
    try:
        quotients = [
            jax.jit(divide)(*pair) for pair in [(1.4, 0.5), (0.006, 0.002), (3.0, 1.0), (0.0, 0.0)]
        ]
    except jax.errors.ConcretizationTypeError:
        raise Wrong(BRANCHES) from None
    if quotients[-1] == 0 and not np.isfinite(jax.grad(divide, (0, 1))(0.0, 0.0)).all():
        raise Wrong(NAN)
    return [*quotients, jax.grad(divide, (0, 1))(1.4, 0.5), jax.jit(divide)(0.7, 0.0)]


IN_PLACE = "That changed the `params` that it was given. Leave them alone, and return new ones."


def try_descent(descend: Callable[..., Any]) -> Any:
    params = {
        "layer": {"kernel": jnp.array([[1.0, 2.0]]), "bias": jnp.array([0.3, -2.0])},
        "scale": 3.0,
    }
    gradient = jax.tree.map(lambda leaf: leaf * leaf + 1, params)
    moved = [descend(params, gradient, rate) for rate in (0.1, 0.37)]
    if params["scale"] != 3.0:
        raise Wrong(IN_PLACE)
    return moved


def descend_in_place(params: Any, gradient: Any, rate: float) -> Any:
    params.update(jax.tree.map(lambda p, g: p - rate * g, params, gradient))
    return params


# Exercise 0.4


def painter(hidden: Any = nn.relu, last: Any = nn.sigmoid) -> type[nn.Module]:
    class Painter(nn.Module):
        depth: int = 4
        width: int = 96

        @nn.compact
        def __call__(self, x: Array) -> Array:
            for _ in range(self.depth):
                x = hidden(nn.Dense(self.width)(x))
            return last(nn.Dense(3)(x))

    return Painter


def try_painter(painter: type[nn.Module]) -> list[Array]:
    sizes: list[dict[str, Any]] = [{"depth": 3, "width": 5}, {"depth": 1, "width": 7}]
    shapes = [[(2, 5), (5, 5), (5, 5), (5, 3)], [(2, 7), (7, 3)]]
    return [
        with_known_weights(painter(**size), layers, some(6, 2, low=-2, high=2))
        for size, layers in zip(sizes, shapes, strict=True)
    ]


# Exercise 0.5

OPTIMIZER = optax.sgd(0.3, momentum=0.5)
LINE = {"kernel": some(2, 3), "bias": some(3)}
STATE = optax.TraceState(jax.tree.map(lambda leaf: 1 - 3 * leaf, LINE)), optax.EmptyState()


def predict(params: PyTree, inputs: Array) -> Array:
    return inputs @ params["kernel"] + params["bias"]


def stepping(
    reduce: Any = jnp.mean, same_rows: bool = True, keep: bool = True, move: bool = True
) -> Callable[..., tuple[PyTree, PyTree, Array]]:
    def train_step(
        predict: Any, optimizer: Any, batch: int, params: PyTree, state: PyTree, key: Array,
        inputs: Array, targets: Array,
    ) -> tuple[PyTree, PyTree, Array]:  # fmt: skip
        rows = jax.random.randint(key, (batch,), 0, len(inputs))
        wanted = targets[rows] if same_rows else targets[:batch]
        loss, slope = jax.value_and_grad(
            lambda p: reduce((predict(p, inputs[rows]) - wanted) ** 2)
        )(params)
        updates, after = optimizer.update(slope, state, params)
        return (
            optax.apply_updates(params, updates) if move else updates,
            after if keep else state,
            loss,
        )

    return train_step


EXERCISES = {
    "0.1": Exercise(
        observe=lambda slopes: [slopes(f, jnp.asarray(some(5))) for f in (jnp.sin, jnp.sqrt)],
        right=lambda f, xs: jax.jvp(f, (xs,), (jnp.ones_like(xs),))[1],
        mistakes={
            "Those are the values of `f`. `jax.grad(f)` is the function that gives its slope.": (
                lambda f, xs: f(xs)
            ),
            "That is the second derivative. One `grad` is enough.": (
                lambda f, xs: jax.vmap(jax.grad(jax.grad(f)))(xs)
            ),
        },
    ),
    "0.2": Exercise(
        observe=try_division,
        right=mean_depth,
        mistakes={
            BRANCHES: lambda total, opacity: total / opacity if opacity > 0 else 0.0,
            NAN: lambda total, opacity: jnp.where(opacity > 0, total / opacity, 0),
            "An empty ray gives 0 / 0, which is NaN.": lambda total, opacity: total / opacity,
            "Adding a little to the opacity makes the result huge at 0. It should be 0 there.": (
                lambda total, opacity: total / (opacity + 1e-8)
            ),
        },
        rtol=1e-3,
    ),
    "0.3": Exercise(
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
    "0.4": Exercise(
        observe=try_painter,
        right=painter(),
        mistakes={
            "Without a ReLU after each hidden layer, all the layers add up to one linear one.": (
                painter(hidden=lambda x: x)
            ),
            "The colours can leave the range from 0 to 1. End with `nn.sigmoid`.": painter(
                last=lambda x: x
            ),
            "The last layer needs a sigmoid, and no ReLU.": painter(last=nn.relu),
            "The last layer has a ReLU before its sigmoid, so no colour can be darker than 0.5.": (
                painter(last=lambda x: nn.sigmoid(nn.relu(x)))
            ),
        },
    ),
    "0.5": jax_exercise(
        stepping(),
        [
            (predict, OPTIMIZER, batch, LINE, STATE, Key(batch), some(20, 2), some(20, 3))
            for batch in (9, 14)
        ],
        parts=("the new parameters", "the new state", "the loss"),
        mistakes={
            "The loss should be the mean of the squared errors, and not their sum.": stepping(
                jnp.sum
            ),
            "The inputs and the targets must come from the same rows.": stepping(same_rows=False),
            "That is the old state. Return the one that `optimizer.update` gave.": stepping(
                keep=False
            ),
            "Those are the updates. `optax.apply_updates` adds them to the parameters.": stepping(
                move=False
            ),
            "That sums the errors within each row. Take the mean over all the numbers.": stepping(
                lambda errors: errors.sum(axis=-1).mean()
            ),
        },
    ),
}
