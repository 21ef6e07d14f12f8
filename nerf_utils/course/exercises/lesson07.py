"""Lesson 7: regularisers, and an ablation of them."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .check_helpers import jax_exercise, on_device, some
from .checking import Exercise, Parts, Wrong

# Exercise 7.1


def variation(
    grid: Array, charge: Any = jnp.square, reduce: Any = jnp.mean, axes: Any = None
) -> Array:
    along = [jnp.moveaxis(grid, axis, 0) for axis in range(grid.ndim)[axes or slice(-1)]]
    return jnp.stack([reduce(charge(rows[1:] - rows[:-1])) for rows in along]).sum()


def wrapped_variation(grid: Array) -> Array:
    steps = jnp.stack([jnp.roll(grid, 1, axis) - grid for axis in range(grid.ndim - 1)])
    return (steps**2).sum(axis=0).mean()


# Exercise 7.2

PARAMS = {"params": {"grid": some(3, 4, 5, 2), "plane": some(4, 3, 2), "line": some(4, 2)}}
BATCH = {"x": some(6, 3, low=-1), "color": some(6, 3, seed=1)}


def render(params: Any, batch: Any) -> dict[str, Array]:
    glow = jnp.sin(batch["x"] * sum(leaf.mean() for leaf in jax.tree.leaves(params)))
    weights = jnp.cos(3 * glow) ** 2 / 3
    opacity = weights.sum(axis=-1)
    return {"rgb": glow**2, "opacity": opacity, "depth": 2 + glow[:, 0], "weights": weights}


def regularising(
    fewest_axes: int = 3,
    combine: Any = jnp.sum,
    over_colors: Any = jnp.mean,
    over_rays: Any = jnp.asarray,
) -> Callable[..., Array]:
    def losses(
        render: Any, params: Any, batch: Any, smooth: float = 0.002, solid: float = 0.02
    ) -> Array:
        seen = render(params, batch)
        rough = [variation(leaf) for leaf in jax.tree.leaves(params) if leaf.ndim >= fewest_axes]
        haze = over_rays(0.25 - (seen["opacity"] - 0.5) ** 2)
        error = over_colors((seen["rgb"] - batch["color"]) ** 2, axis=-1)
        return error + solid * haze + smooth * combine(jnp.array(rough))

    return losses


def try_as_training_does(losses: Callable[..., Array]) -> Parts:
    """With the weights left out or given by name, and on a model that is only a network."""
    try:
        for named in ({}, {"smooth": 0}, {"solid": 0}):
            inspect.signature(losses).bind(render, PARAMS, BATCH, **named)
    except TypeError as error:
        raise Wrong(
            "Keep the names `smooth` and `solid`, and their defaults. Training leaves them out, "
            "or gives one of them by name."
        ) from error

    renders = []

    def counted(params: Any, batch: Any) -> dict[str, Array]:
        renders.append(batch)
        return render(params, batch)

    params, network, batch = on_device([PARAMS, {"params": {"kernel": some(3, 4)}}, BATCH])
    losses(counted, params, batch)
    if len(renders) > 1:
        raise Wrong("The values are right, but rendering is the costly part. Call `render` once.")
    try:
        plain = losses(render, network, batch, solid=0.4)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise Wrong("A network has no grid. That sum should then be 0, and not fail.") from error
    smoothed = losses(render, params, batch, solid=0, smooth=0.7)
    return Parts({"the loss of a network": plain, "the loss with `solid=0`": smoothed})


# Exercise 7.3. The mean, the median, the lowest, the highest, the last and the sum each
# choose another setting. A run's NaN is not the object `np.nan`, which `in` would find.

SCORES = {
    "late NaN": [30.0] * 11 + [float("nan")],
    "early NaN": [float("nan"), 29.0, 29.5],
    "lucky": [31.0, 19.0, 20.0],
    "best": [22.0, 27.0, 24.0, 23.5],
    "usually good": [25.0, 25.0, 15.0],
    "steady": [23.0, 23.1, 23.2],
    "often tried": [20.0] * 6,
    "ends well": [18.0, 19.0, 28.0],
}


def best_by(score: Callable[[list[float]], Any]) -> Callable[[dict[str, list[float]]], str]:
    """Among the settings that never diverged."""
    return lambda scores: max(
        (label for label in scores if np.isfinite(scores[label]).all()),
        key=lambda label: score(scores[label]),
    )


def try_choosing(answer: Callable[[dict[str, list[float]]], str]) -> list[str]:
    # In both orders, because `max` keeps a NaN only if it comes first.
    return [answer(dict(SCORES)), answer(dict(reversed(SCORES.items())))]


EXERCISES = {
    "7.1": jax_exercise(
        variation,
        [(some(3, 4, 5, 2),), (some(4, 6, 3),)],
        gradients={"the grid": 0},
        mistakes={
            "Here the differences are squared.": partial(variation, charge=jnp.abs),
            "Each term is a mean, so that its size doesn't grow with the grid.": partial(
                variation, reduce=jnp.sum
            ),
            "The last axis holds the channels, which are not neighbours.": partial(
                variation, axes=slice(None)
            ),
            "That is one axis. There is a term for each but the last.": partial(
                variation, axes=slice(1)
            ),
            "A plane has only two directions. Count them from `grid.ndim`.": partial(
                variation, axes=slice(3)
            ),
            "Rolling wraps around, but a grid's two ends are not neighbours.": wrapped_variation,
            "Add the axes' terms up, and don't average them.": lambda grid: (
                variation(grid) / (grid.ndim - 1)
            ),
        },
    ),
    "7.2": jax_exercise(
        regularising(),
        [(render, PARAMS, BATCH, 0.7, 0.4)],
        gradients={"the parameters": 1},
        then=[try_as_training_does],
        mistakes={
            "Planes have three axes, and count as grids too.": regularising(fewest_axes=4),
            "Lines and dense layers have two axes, and are not grids.": regularising(fewest_axes=2),
            "Add the grids' variations up, and don't average them.": regularising(combine=jnp.mean),
            "The error is the mean over red, green and blue.": regularising(over_colors=jnp.sum),
            "Each ray pays for its own haze. Don't average it.": regularising(over_rays=jnp.mean),
            "The two weights are swapped.": lambda *given: regularising()(
                *given[:3], given[4], given[3]
            ),
            "Return a loss for each ray, and not their mean.": lambda *given: regularising()(
                *given
            ).mean(),
        },
    ),
    "7.3": Exercise(
        observe=try_choosing,
        right=best_by(np.mean),
        mistakes={
            "That rewards one lucky seed. Compare the means.": best_by(max),
            "That is the best median. Compare the means.": best_by(np.median),
            "That is the best of the lowest scores. Compare the means.": best_by(min),
            "A sum favours the setting that has more seeds. Compare the means.": best_by(sum),
            "That looks at only the last seed. Compare the means.": best_by(lambda s: s[-1]),
            "That forgives a run for diverging. Rule out a setting that has a NaN anywhere.": (
                lambda scores: max(scores, key=lambda label: np.nanmean(scores[label]))
            ),
            "Every comparison with NaN is false, so a NaN that comes first wins. Rule it out.": (
                lambda scores: max(scores, key=lambda label: np.mean(scores[label]))
            ),
        },
    ),
}
