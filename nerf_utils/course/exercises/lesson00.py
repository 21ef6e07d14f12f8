"""Lesson 0: JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from ...core.rendering import mean_depth
from .check_helpers import Key, compiled, jax_exercise, some, with_known_weights
from .checking import Exercise, Parts, Wrong

PyTree = Any

# Exercise 0.1

WHOLE_ARRAY = "`f` takes one number, and was given an array. `jax.vmap` hands it one at a time."
LOOPS = "That is a Python loop. `jax.vmap` makes a function work on a whole batch."


def try_slopes(slopes: Callable[..., Array]) -> list[Array]:
    xs, calls = jnp.asarray(some(5)), []

    def root(x: Array) -> Array:
        if jnp.ndim(x):
            raise Wrong(WHOLE_ARRAY)
        calls.append(x)
        return jnp.sqrt(x)

    found = [slopes(f, xs) for f in (root, jnp.sin)]
    if len(calls) >= len(xs):
        raise Wrong(LOOPS)
    return found


# Exercises 0.2 and 0.3

BRANCHES = "Python's `if` needs a value, and under `jit` there is none yet. Use `jnp.where`."
HUGE = "A tiny divisor makes the result huge where the opacity is 0. It should be 0 there."
ONE_NUMBER = (
    "It works for one number, but your NeRF will give it arrays, with an entry for each ray. "
    "`jnp.where` chooses entry by entry."
)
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
    if 1e3 < jax.jit(divide)(0.7, 0.0) < np.inf:
        raise Wrong(HUGE)
    return [*quotients, jax.grad(divide, (0, 1))(1.4, 0.5), jax.jit(divide)(0.7, 0.0)]


def try_many_rays(divide: Callable[[Array, Array], Array]) -> Parts:
    try:
        quotients = jax.jit(divide)(jnp.array([1.4, 0.0, 3.0]), jnp.array([0.5, 0.0, 1.0]))
    except TypeError:
        raise Wrong(ONE_NUMBER) from None
    return Parts({"the result for arrays": quotients})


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


def try_compiled_painter(painter: type[nn.Module]) -> Any:
    paint = partial(with_known_weights, painter(depth=1, width=7), [(2, 7), (7, 3)])
    return compiled([some(4, 6, 2)])(paint)


# Exercise 0.5. Any way of drawing the rows will do, so this asks only for their distribution.

NAMES = "Return a dict with the same names as `data`, in which each array has `size` rows."
MIXED = "The arrays have got different rows. Draw the row numbers once, and use them for all."
UNEVEN = "Every row should be equally likely, from the first to the last."
NO_KEY = "Another key must give other rows, and the same key the same ones."
OVERWRITES = "That changed the `data` that it was given. Leave it alone, and return a new dict."
COUNTS_NAMES = "Only the first rows come up. `len(data)` is the number of arrays, and not of rows."
NEIGHBOURS = "Those rows are all neighbours. Draw each row's number on its own."
NO_REPEATS = "`size` may be more than the number of rows, so a row must be able to come up twice."


def try_batches(random_batch: Callable[..., Any]) -> bool:
    data = {"x": jnp.arange(11.0), "y": jnp.arange(11.0)[:, None] * jnp.ones(3)}
    batch, again, other = (random_batch(data, jax.random.key(k), 7) for k in (1, 1, 2))
    if len(data["x"]) != 11:
        raise Wrong(OVERWRITES)
    if not isinstance(batch, dict) or jax.tree.map(np.shape, batch) != {"x": (7,), "y": (7, 3)}:
        raise Wrong(NAMES)
    if not np.array_equal(batch["x"], batch["y"][:, 0]):
        raise Wrong(MIXED)
    if not np.array_equal(batch["x"], again["x"]) or np.array_equal(batch["x"], other["x"]):
        raise Wrong(NO_KEY)
    if np.all(np.diff([batch["x"], other["x"]]) % 11 == 1):
        raise Wrong(NEIGHBOURS)
    try:
        many = compiled([data, Key(0)])(lambda data, key: random_batch(data, key, 11_000)["x"])
    except ValueError:  # from `jax.random.choice`, with `replace=False`
        raise Wrong(NO_REPEATS) from None
    counts = np.bincount(np.asarray(next(iter(many.values())), int), minlength=11)
    if counts.sum() < 11_000:
        raise Wrong(NO_REPEATS)
    if not counts[len(data) :].any():
        raise Wrong(COUNTS_NAMES)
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


def from_a_fresh_state(losses_of: Any, optimizer: Any, params: PyTree, _: Any, batch: Any) -> Any:
    return stepping()(losses_of, optimizer, params, optimizer.init(params), batch)


def climbing(losses_of: Any, optimizer: Any, params: PyTree, state: PyTree, batch: PyTree) -> Any:
    updates, state, loss = stepping(move=False)(losses_of, optimizer, params, state, batch)
    return optax.tree.sub(params, updates), state, loss


EXERCISES = {
    "0.1": Exercise(
        observe=try_slopes,
        right=lambda f, xs: jax.jvp(jax.vmap(f), (xs,), (jnp.ones_like(xs),))[1],
        mistakes={
            "Those are the values of `f`. `jax.grad(f)` is the function that gives its slope.": (
                lambda f, xs: jax.vmap(f)(xs)
            ),
            "That is the second derivative. One `grad` is enough.": (
                lambda f, xs: jax.vmap(jax.grad(jax.grad(f)))(xs)
            ),
        },
    ),
    "0.2": Exercise(
        observe=try_division,
        then=[try_many_rays],
        right=mean_depth,
        mistakes={
            BRANCHES: lambda total, opacity: total / opacity if opacity > 0 else 0.0,
            NAN: lambda total, opacity: jnp.where(opacity > 0, total / opacity, 0),
            "An empty ray gives 0 / 0, which is NaN.": lambda total, opacity: total / opacity,
            HUGE: lambda total, opacity: total / (opacity + 1e-8),
            "The division is safe, but gives `total` where the opacity is 0. It should be 0.": (
                lambda total, opacity: total / jnp.where(opacity > 0, opacity, 1)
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
        then=[try_compiled_painter],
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
            "That is the loss after the step. Return the one from `value_and_grad`.": stepping(
                late=True
            ),
            "`optimizer.init` wipes the optimizer's memory. Use the `state` that you are given.": (
                from_a_fresh_state
            ),
            "That climbs. The updates already have their minus sign, so add them.": climbing,
        },
    ),
}
