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
from ..trials import Key, compiled, jax_exercise, some, with_known_weights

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


# Exercise 0.5. Any way of drawing the rows will do, so this asks only for their distribution.

NAMES = "Return a dict with the same names as `data`, in which each array has `size` rows."
MIXED = "The arrays have got different rows. Draw the row numbers once, and use them for all."
UNEVEN = "Every row should be equally likely, from the first to the last."
NO_KEY = "Another key must give other rows, and the same key the same ones."


def try_batches(random_batch: Callable[..., Any]) -> bool:
    data = {"x": jnp.arange(11.0), "y": jnp.arange(11.0)[:, None] * jnp.ones(3)}
    batch, again, other = (random_batch(data, jax.random.key(k), 7) for k in (1, 1, 2))
    if not isinstance(batch, dict) or jax.tree.map(np.shape, batch) != {"x": (7,), "y": (7, 3)}:
        raise Wrong(NAMES)
    if not np.array_equal(batch["x"], batch["y"][:, 0]):
        raise Wrong(MIXED)
    if not np.array_equal(batch["x"], again["x"]) or np.array_equal(batch["x"], other["x"]):
        raise Wrong(NO_KEY)
    many = compiled([data, Key(0)])(lambda data, key: random_batch(data, key, 11_000)["x"])
    counts = np.bincount(np.asarray(*many.values(), dtype=int), minlength=11)
    if np.abs(counts - 1000).max() > 200:
        raise Wrong(UNEVEN)
    return True


def batching(rows_of: Callable[[Array, int, int, int], Array]) -> Callable[..., Any]:
    """`rows_of` gets the key, the size, the number of rows, and which array this is."""
    return lambda data, key, size: {
        name: array[rows_of(key, size, len(array), place)]
        for place, (name, array) in enumerate(data.items())
    }


def rows_below(key: Array, size: int, count: int, _: int = 0) -> Array:
    return jax.random.randint(key, (size,), 0, count)


# Exercise 0.6. The weight decay needs the parameters, and the momentum needs the state.

OPTIMIZER = optax.chain(optax.add_decayed_weights(0.2), optax.sgd(0.3, momentum=0.5))
LINE = {"kernel": some(2, 3), "bias": some(3)}
MOMENTUM = optax.TraceState(jax.tree.map(lambda leaf: 1 - 3 * leaf, LINE))
STATE = optax.EmptyState(), (MOMENTUM, optax.EmptyState())


def losses_of(params: PyTree, batch: PyTree) -> Array:
    return jnp.mean((batch["x"] @ params["kernel"] + params["bias"] - batch["y"]) ** 2, axis=-1)


def stepping(
    reduce: Any = jnp.mean, keep: bool = True, move: bool = True, late: bool = False
) -> Callable[..., tuple[PyTree, PyTree, Array]]:
    def train_step(
        losses_of: Any, optimizer: Any, params: PyTree, state: PyTree, batch: PyTree
    ) -> tuple[PyTree, PyTree, Array]:
        loss, gradient = jax.value_and_grad(lambda p: reduce(losses_of(p, batch)))(params)
        updates, after = optimizer.update(gradient, state, params)
        params = optax.apply_updates(params, updates) if move else updates
        return params, after if keep else state, losses_of(params, batch).mean() if late else loss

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
    "0.5": Exercise(
        observe=try_batches,
        right=batching(rows_below),
        mistakes={
            NAMES: lambda data, key, size: rows_below(key, size, len(data["x"])),
            MIXED: batching(
                lambda key, size, count, at: rows_below(jax.random.fold_in(key, at), size, count)
            ),
            NO_KEY: batching(lambda key, size, count, _: jnp.arange(size) % count),
            UNEVEN: batching(lambda key, size, count, _: rows_below(key, size, count - 1)),
        },
    ),
    "0.6": jax_exercise(
        stepping(),
        [(losses_of, OPTIMIZER, LINE, STATE, {"x": some(n, 2), "y": some(n, 3)}) for n in (9, 14)],
        parts=("the new parameters", "the new state", "the loss"),
        mistakes={
            "The loss should be the mean over the rows, and not their sum.": stepping(jnp.sum),
            "That is the old state. Return the one that `optimizer.update` gave.": stepping(
                keep=False
            ),
            "Those are the updates. `optax.apply_updates` adds them to the parameters.": stepping(
                move=False
            ),
            "That is the loss after the step. Return the one that came with the gradient.": stepping(
                late=True
            ),
        },
    ),
}
