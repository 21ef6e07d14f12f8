"""Lesson 5: many devices."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import pmean, psum
from jaxtyping import Array

from ..checking import Exercise

# Exercise 5.1

ROWS = np.arange(1.0, 31).reshape(10, 3)


def padding(
    missing: Callable[[int, int], int] = lambda rows, devices: -rows % devices,
    mode: Any = "edge",
    weight: int = 0,
) -> Callable[[Array, int], tuple[np.ndarray, np.ndarray]]:
    def pad(rows: Array, devices: int) -> tuple[np.ndarray, np.ndarray]:
        extra = missing(len(rows), devices)
        weights = np.concatenate([np.ones(len(rows)), np.full(extra, weight)])
        return np.pad(rows, ((0, extra), (0, 0)), mode), weights

    return pad


def try_padding(pad: Callable[..., tuple[Array, Array]]) -> list[Any]:
    """Any real row will do as padding, so only whether each row is a real one is compared."""
    seen = []
    for devices in (8, 5):
        rows, weights = map(np.asarray, pad(jnp.asarray(ROWS), devices))
        is_real = (rows[:, None] == ROWS).all(axis=-1).any(axis=-1)
        seen += [is_real, rows[: len(ROWS)], weights]
    return seen


# Exercise 5.2. `vmap` can name an axis too, which gives collectives without any devices.

LOSSES = np.array([[1.0, 2.0], [4.0, 8.0], [3.0, 9.0]], np.float32)
WEIGHTS = np.array([[1.0, 1.0], [1.0, 0.5], [1.0, 0.0]], np.float32)

EXERCISES = {
    "5.1": Exercise(
        observe=try_padding,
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
        },
    ),
    "5.2": Exercise(
        observe=lambda mean: jax.vmap(mean, axis_name="rays")(LOSSES, WEIGHTS),
        right=lambda losses, weights: np.average(LOSSES, weights=WEIGHTS),
        mistakes={
            "That is each device's own mean. Nothing has crossed between devices.": (
                lambda losses, weights: losses @ weights / weights.sum()
            ),
            "That is a mean of means, which favours the rays of a device that has few.": (
                lambda losses, weights: pmean(losses @ weights / weights.sum(), "rays")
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
}
