"""Lesson 16: when it won't train."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .check_helpers import called, some
from .checking import Exercise, Parts, Wrong

TRUTH = some(20, 3) * (1, 0.5, 0.2)
ORIGINS = some(6, 3, low=-3, high=3)
DIRECTIONS = some(6, 3, low=-1, seed=1)
DIRECTIONS /= np.linalg.norm(DIRECTIONS, axis=-1, keepdims=True)
FAULTS = {
    "A": "near and far",
    "B": "nan",
    "C": "backgrounds",
    "D": "recompiling",
    "E": "dead density",
    "F": "axes",
}
# Each batch is what a step adds to the last parameter, and its loss.
TRAININGS: dict[str, list[tuple[float, float]]] = {
    "a NaN gradient": [(1, 1), (2, 1), (np.nan, 1), (1, np.nan)],
    "a NaN loss": [(1, 1), (np.nan, np.nan), (1, 1)],
    "an infinite gradient at the first step": [(np.inf, 1), (1, 1)],
    "an infinite loss": [(3, 1), (1, np.inf)],
    "a training that goes well": [(1, 1), (1, 1)],
}


def r_squared(flat: Callable[..., Any], power: int = 2) -> Callable[..., float]:
    def explained(rendered: np.ndarray, truth: np.ndarray) -> float:
        return 1 - np.sum(abs(rendered - truth) ** power) / np.sum(
            abs(flat(truth) - truth) ** power
        )

    return explained


def mean_color(truth: np.ndarray) -> np.ndarray:
    return truth.mean(axis=0)


def approach(change: Callable[..., Any] = np.positive, power: int = 1) -> Callable[..., Any]:
    def closest_approach(origins: np.ndarray, directions: np.ndarray, point: np.ndarray) -> Any:
        t = change(np.sum((point - origins) * directions, axis=-1))
        return t, np.linalg.norm(origins + t[:, None] * directions - point, axis=-1) ** power

    return closest_approach


def search(
    is_fine: Callable[..., Any] = np.isfinite,
    first: int = 0,
    leaves: slice = slice(None),
    returns_new: bool = False,
    blames_loss: bool = True,
    keeps_state: bool = True,
) -> Callable[..., Any]:
    def first_nan(step: Callable[..., Any], params: Any, state: Any, batches: Iterable) -> Any:
        for number, batch in enumerate(batches, first):
            new, new_state, loss = step(params, state, batch)
            state = new_state if keeps_state else state
            is_sound = all(is_fine(leaf).all() for leaf in jax.tree.leaves(new)[leaves])
            if not (is_sound and is_fine(loss)):
                is_loss = not is_fine(loss) if blames_loss else is_sound
                return number, "loss" if is_loss else "gradient", new if returns_new else params
            params = new
        return None

    return first_nan


def counting_step(params: dict, state: Any, batch: tuple[float, float]) -> tuple[dict, Any, Any]:
    change, loss = batch
    inner = {"w": params["b"]["w"].at[-1].add(change)}
    return {"a": params["a"] + state, "b": inner}, state + 1, jnp.float32(loss)


def searched(first_nan: Callable[..., Any]) -> Parts:
    start = {"a": jnp.zeros(2), "b": {"w": jnp.zeros(3)}}
    found = Parts()
    for name, batches in TRAININGS.items():
        result = first_nan(counting_step, start, 1, list(batches))
        found[f"the result for {name}"] = "nothing" if result is None else result
    return found


def diagnosed(diagnosis: Callable[[], Any]) -> bool:
    faults = diagnosis()
    if not isinstance(faults, Mapping) or set(faults) != set(FAULTS):
        raise Wrong('Give a dict with the keys "A" to "F".')
    faults = {name: str(fault).lower() for name, fault in faults.items()}
    if unknown := [fault for fault in faults.values() if fault not in FAULTS.values()]:
        raise Wrong(f"{unknown[0]!r} is none of these: {', '.join(sorted(FAULTS.values()))}.")
    wrong = [name for name in FAULTS if faults[name] != FAULTS[name]]
    if wrong:
        raise Wrong(f"{len(FAULTS) - len(wrong)} of 6 are right. Look again at {', '.join(wrong)}.")
    return True


EXERCISES = {
    "16.1": Exercise(
        r_squared(mean_color),
        observe=called([(TRUTH + some(20, 3) / 5, TRUTH), (1 - TRUTH, TRUTH)], in_jax=False),
        mistakes={
            "The flat picture has the mean colour, and not the mean grey.": r_squared(np.mean),
            "Square the differences.": r_squared(mean_color, power=1),
            "That is the share of the error that is left. Take it from 1.": (
                lambda rendered, truth: 1 - r_squared(mean_color)(rendered, truth)
            ),
            "The yardstick is the photo's variance, and not the render's.": (
                lambda rendered, truth: r_squared(mean_color)(truth, rendered)
            ),
        },
    ),
    "16.2": Exercise(
        approach(),
        observe=called([(ORIGINS, DIRECTIONS, some(3))], ("t*", "the miss"), in_jax=False),
        mistakes={
            "The sign is reversed. Go from the origin to the point.": approach(np.negative),
            "Keep a negative t*: it says that the point is behind.": approach(lambda t: t.clip(0)),
            "That is the square of the miss.": approach(power=2),
        },
        atol=1e-4,
    ),
    "16.3": Exercise(
        search(),
        observe=searched,
        mistakes={
            "Infinity is as bad as NaN. Use `np.isfinite`.": search(lambda x: ~np.isnan(x)),
            "Count the steps from 0.": search(first=1),
            "Test every array of the parameters.": search(leaves=slice(1)),
            "Return the parameters from before the bad step.": search(returns_new=True),
            "A bad loss spoils the gradient too, so test it first.": search(blames_loss=False),
            "Pass the new state on to the next step.": search(keeps_state=False),
        },
    ),
    "16.4": Exercise(
        lambda: FAULTS,
        observe=diagnosed,
        mistakes={
            "4 of 6 are right. Look again at A, F.": lambda: (
                FAULTS | {"A": "axes", "F": "near and far"}
            )
        },
    ),
}
