"""Lesson 5: many devices."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.lax import pmean, psum
from jaxtyping import Array

from .check_helpers import called, compiled, some
from .checking import Exercise, Wrong

# Exercise 5.1

ROWS = np.arange(1.0, 31).reshape(10, 3)


def padding(
    missing: Callable[[int, int], int] = lambda rows, devices: -rows % devices,
    mode: Any = "edge",
    weight: int = 0,
) -> Callable[[Array, int], tuple[Array, Array]]:
    def pad(rows: Array, devices: int) -> tuple[Array, Array]:
        extra = missing(len(rows), devices)
        weights = jnp.concatenate([jnp.ones(len(rows)), jnp.full(extra, weight)])
        return jnp.pad(rows, [(0, extra)] + [(0, 0)] * (rows.ndim - 1), mode), weights

    return pad


def try_padding(pad: Callable[..., tuple[Array, Array]]) -> list[Any]:
    """Any real row will do as padding, so only whether each row is a real one is compared."""
    seen = []
    for count, devices in ((10, 8), (10, 5), (3, 8)):
        padded = pad(jnp.asarray(ROWS[:count]), devices)
        if not isinstance(padded, tuple | list) or len(padded) != 2:
            raise Wrong("Return two things: the padded rows, and their weights.")
        rows, weights = map(np.asarray, padded)
        is_real = (rows[:, None] == ROWS).all(axis=-1).any(axis=-1)
        seen += [is_real, rows[:count], weights]
    return seen


def try_any_shape(pad: Callable[..., tuple[Array, Array]]) -> list[Any]:
    """Such as the seeds, which are whole numbers with one axis, and must stay so."""
    rows = [pad(jnp.ones(shape, jnp.uint32), 4)[0] for shape in ((5,), (5, 2, 3))]
    return [(array, array.dtype == jnp.uint32) for array in rows]


def from_the_start(rows: Array, devices: int) -> tuple[Array, Array]:
    missing = -len(rows) % devices
    return jnp.concatenate([rows, rows[:missing]]), padding()(rows, devices)[1]


# Exercise 5.2. One device has only padding. `vmap` can name an axis too, and so needs no devices.

LOSSES = np.array([[1.0, 2.0], [4.0, 8.0], [3.0, 9.0], [5.0, 5.0]], np.float32)
WEIGHTS = np.array([[0.7, 1.0], [1.3, 0.5], [1.0, 0.0], [0.0, 0.0]], np.float32)


def try_on_a_mesh(mean: Callable[[Array, Array], Array]) -> bool:
    """As the lesson calls it next. The tracking is the same for one device as for many."""
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:1]), ("rays",))
    sharded = jax.shard_map(mean, mesh=mesh, in_specs=jax.P("rays"), out_specs=jax.P())
    try:
        jax.eval_shape(sharded, LOSSES.ravel(), WEIGHTS.ravel())
    except ValueError:
        raise Wrong(
            "The value is right, but `shard_map` can't tell that it is the same on every device, "
            "and would refuse it. Combine the devices with `psum` or `pmean`."
        ) from None
    return True


# Exercise 5.3

# Adam isn't linear in the gradient, so updates can't be averaged. Its decay needs the parameters.
OPTIMIZER = optax.adamw(0.3, weight_decay=0.5)
LINE = {"slope": some(3), "offset": some(1)}
MEANS = optax.ScaleByAdamState(np.array(3), jax.tree.map(lambda leaf: 1 - 3 * leaf, LINE), LINE)
STATE = MEANS, optax.EmptyState(), optax.EmptyState()
SHARDS = (some(4, 2, 3), some(4, 2, high=4)), WEIGHTS
PADDING_ONLY = (
    "A device that has only padding has a mean of 0 / 0, and no weight undoes a NaN. "
    "Add up the devices' sums, and divide once."
)


def losses_of(params: Any, batch: Any) -> Array:
    return (batch[0] @ params["slope"] + params["offset"] - batch[1]) ** 2


def on_four_devices(trial: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def on_all(answer: Any) -> Callable[..., Any]:
        return jax.vmap(partial(answer, losses_of, OPTIMIZER), (None, None, 0, 0), axis_name="rays")

    return lambda answer: trial(on_all(answer))


def stepping(combine: Callable[[Any, Array], Any]) -> Callable[..., Any]:
    """`combine` gets this device's summed loss and gradient, and its summed weight."""

    def device_step(
        losses_of: Any, optimizer: Any, params: Any, state: Any, batch: Any, weights: Array
    ) -> Any:
        sums = jax.value_and_grad(lambda p: jnp.sum(losses_of(p, batch) * weights))(params)
        loss, gradient = combine(sums, weights.sum())
        updates, state = optimizer.update(gradient, state, params)
        return optax.apply_updates(params, updates), state, loss

    return device_step


def over(sums: Any, weight: Array) -> Any:
    return jax.tree.map(lambda sum_: sum_ / weight, sums)


def true_mean(sums: Any, weight: Array) -> Any:
    return over(*psum((sums, weight), "rays"))


def updating_apart(*arguments: Any) -> Any:
    own = stepping(lambda sums, weight: over(sums, pmean(weight, "rays")))(*arguments)
    return pmean(own, "rays")


EXERCISES = {
    "5.1": Exercise(
        observe=try_padding,
        then=[try_any_shape, lambda pad: compiled([ROWS])(lambda rows: pad(rows, 8)[1])],
        right=padding(),
        mistakes={
            "A ray of zeros has no direction, and can give NaN. Pad with a real row.": padding(
                mode="constant"
            ),
            "The padding has weight, so the repeated ray would count several times.": padding(
                weight=1
            ),
            "That pads even when the rows already divide. Try `-len(rows) % devices`.": padding(
                lambda rows, devices: devices - rows % devices
            ),
            "That adds as many rows as are left over, not as many as are missing.": padding(
                lambda rows, devices: rows % devices
            ),
            "A batch may have fewer rows than are missing. Repeat one row.": from_the_start,
        },
    ),
    "5.2": Exercise(
        observe=lambda mean: jax.vmap(mean, axis_name="rays")(LOSSES, WEIGHTS),
        then=[try_on_a_mesh],
        right=lambda losses, weights: np.average(LOSSES, weights=WEIGHTS),
        mistakes={
            "That is each device's own mean. Nothing has crossed between devices.": (
                lambda losses, weights: losses @ weights / weights.sum()
            ),
            PADDING_ONLY: lambda losses, weights: pmean(losses @ weights / weights.sum(), "rays"),
            "That is a mean of means, which favours the rays of a device that has few.": (
                lambda losses, weights: pmean(losses @ weights / weights.sum().clip(1e-9), "rays")
            ),
            "The losses are summed over all devices, but the weights over only one.": (
                lambda losses, weights: psum(losses @ weights, "rays") / weights.sum()
            ),
            "That divides by the number of rows, padding included. Divide by the total weight.": (
                lambda losses, weights: pmean((losses * weights).mean(), "rays")
            ),
            "The padding's losses count too. Multiply by the weights before summing.": (
                lambda losses, weights: psum(losses.sum(), "rays") / psum(weights.sum(), "rays")
            ),
        },
    ),
    "5.3": Exercise(
        observe=on_four_devices(
            called([(LINE, STATE, *SHARDS)], ("the new parameters", "the new state", "the loss"))
        ),
        then=[on_four_devices(compiled((LINE, STATE, *SHARDS)))],
        right=stepping(true_mean),
        mistakes={
            "Nothing crosses between the devices, so their parameters drift apart.": stepping(over),
            PADDING_ONLY: stepping(lambda sums, weight: pmean(over(sums, weight), "rays")),
            "That is a mean of means, which favours the rays of a device that has few.": stepping(
                lambda sums, weight: pmean(over(sums, weight.clip(1e-9)), "rays")
            ),
            "Each device has made an update of its own, and Adam's updates can't be averaged. "
            "Combine the gradients first.": updating_apart,
            "That is the sum over all the rays. Divide by the total weight.": stepping(
                lambda sums, weight: psum(sums, "rays")
            ),
            "The loss is right, but the gradient isn't summed over the devices.": stepping(
                lambda sums, weight: (
                    true_mean(sums, weight)[0],
                    over(sums[1], psum(weight, "rays")),
                )
            ),
            "The update is right, but the loss should be the whole batch's too.": stepping(
                lambda sums, weight: (sums[0] / weight, true_mean(sums, weight)[1])
            ),
            "With a psum inside the loss, each device's gradient is its own, times the number of "
            "devices. Differentiate the device's own sum, and add up afterwards.": stepping(
                lambda sums, weight: (
                    true_mean(sums, weight)[0],
                    over(sums[1], pmean(weight, "rays")),
                )
            ),
            "The gradient is too large: it is summed over the devices twice.": stepping(
                lambda sums, weight: (true_mean(sums, weight)[0], true_mean(sums[1], weight / 4))
            ),
        },
    ),
}
