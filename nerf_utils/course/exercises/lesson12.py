"""Lesson 12: real captures."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .check_helpers import compiled, differentiated, jax_exercise, on_device, some
from .checking import Exercise, Parts, Wrong
from .lesson08 import finite_slopes

AHEAD = some(2, 5, 3, low=-3, high=3) - np.array([0, 0, 5], "f4")
PHOTO = np.array([2, 0, 0, 3, 0, 2, 1])
DIRECTIONS = some(7, 3, low=-1, seed=1)
RAYS = some(7, 3, low=-2, high=2), DIRECTIONS / np.linalg.norm(DIRECTIONS, axis=-1, keepdims=True)
AT_REST = np.zeros((4, 6), "f4"), PHOTO, *RAYS
WEIGHTS = some(4, 6, high=0.16)  # so that no ray's add up to more than 1
DEPTHS = WEIGHTS, np.cumsum(some(4, 6, seed=1), axis=-1), np.array([1.7, 0, 0.6, 2.4], "f4")

STUCK = (
    "Every correction starts at zero, and there yours has no gradient, or one of NaN. "
    "Put the 1e-12 inside the square root."
)
NAN_SLOPE = (
    "The values are right, but the gradient is NaN where `depth` is 0. "
    "Replace those zeros before you divide."
)


def ndc_by_coordinate(answer: Callable[..., Any]) -> Any:
    found = answer(*on_device([AHEAD, 1.5, 0.7, 0.4]))
    if not isinstance(found, Array | np.ndarray) or found.shape != AHEAD.shape:
        raise Wrong("Return one array, of the same shape as `points`.")
    return Parts(zip(["x'", "y'", "z'"], jnp.moveaxis(found, -1, 0), strict=True))


def to_ndc(points: Array, near: float, a: float, b: float, ahead: int = -1) -> Array:
    on_plane = jnp.asarray(points).at[..., 2].set(-2 * near) / (ahead * points[..., 2:])
    return on_plane / jnp.array([a, b, 1]) + jnp.array([0, 0, 1])


def centred(table: Array, photo: Array) -> Array:
    return table[photo] - table.mean(axis=0)


def uncentred(table: Array, photo: Array) -> Array:
    return table[photo]


def centred_on_rays(table: Array, photo: Array) -> Array:
    return table[photo] - table[photo].mean(axis=0)


def exposing(rows: Callable[[Array, Array], Array] = centred) -> Callable[..., Array]:
    return lambda log_gains, photo, rgb: rgb * jnp.exp(rows(log_gains, photo))


def moving(rows: Callable[[Array, Array], Array] = centred, way: int = 1) -> Callable[..., Any]:
    def move(moves: Array, photo: Array, origins: Array, directions: Array) -> tuple[Array, Array]:
        """By the series that defines a rotation's matrix, of which Rodrigues' is the sum."""
        omega, shift = jnp.split(rows(moves, photo), 2, axis=-1)
        turned = term = jnp.asarray(directions)
        for power in range(1, 12):
            term = jnp.cross(way * omega, term) / power
            turned += term
        return origins + shift, turned

    return move


def move_by_norm(moves: Array, photo: Array, *rays: Array) -> tuple[Array, Array]:
    origins, directions = moving()(moves, photo, *rays)
    return origins, directions + 0 * jnp.linalg.norm(moves)


def learns_from_rest(answer: Callable[..., Any]) -> bool:
    [slopes] = jax.tree.leaves(dict(differentiated(AT_REST, {"moves": 0})(answer)))
    if not (np.isfinite(slopes).all() and np.any(slopes[:, :3])):
        raise Wrong(STUCK)
    return True


def distortion(
    weights: Array, edges: Array, pairs: float = 2, within: float = 1 / 3, at: float = 0.5
) -> Array:
    """With running sums in place of the table of all pairs."""
    middles = edges[:-1] + at * jnp.diff(edges)
    to_those_before = middles * weights.cumsum(-1) - (weights * middles).cumsum(-1)
    return (weights * (pairs * to_those_before + within * weights * jnp.diff(edges))).sum(-1)


def depth_loss(weights: Array, t: Array, depth: Array, missing: int = 1, safe: int = 1) -> Array:
    known = (depth + safe * (depth == 0))[:, None]
    loss = (weights * (jnp.abs(t - known) / known - missing)).sum(-1) + missing
    return jnp.where(depth == 0, 0, loss)


def unmasked(weights: Array, t: Array, depth: Array) -> Array:
    return depth_loss(weights, t, depth + (depth == 0))


def half_masked(weights: Array, t: Array, depth: Array) -> Array:
    return depth_loss(weights, t, depth, missing=0) + 1 - weights.sum(-1)


def missing_squared(weights: Array, t: Array, depth: Array) -> Array:
    return depth_loss(weights, t, depth, missing=0) + (depth > 0) * (1 - weights.sum(-1)) ** 2


def loss_of_mean_depth(weights: Array, t: Array, depth: Array) -> Array:
    miss = jnp.abs((weights * t).sum(-1) / depth - 1)
    return jnp.where(depth == 0, 0, miss + 1 - weights.sum(-1))


EXERCISES = {
    "12.1": jax_exercise(
        exposing(),
        [(some(4, 3, low=-0.5), PHOTO, some(7, 3))],
        gradients={"the gains": 0},
        mistakes={
            "Take away the mean, or the scene's brightness can drift.": exposing(uncentred),
            "Take the mean over the photos, before you pick a row for each ray.": exposing(
                centred_on_rays
            ),
            "Red, green and blue each have their own mean: use `axis=0`.": exposing(
                lambda table, photo: table[photo] - table.mean()
            ),
            "Take away the mean of the logarithms, before the `exp`.": exposing(
                lambda table, photo: table[photo] - jnp.log(jnp.exp(table).mean(axis=0))
            ),
            "Don't clip the colours: one that is too bright would have no gradient.": (
                lambda *given: exposing()(*given).clip(0, 1)
            ),
            "Multiply by the gain. We do to the render what the phone did.": exposing(
                lambda table, photo: -centred(table, photo)
            ),
            "These are logarithms of gains: multiply by their `exp`.": (
                lambda log_gains, photo, rgb: rgb * centred(log_gains, photo)
            ),
        },
    ),
    "12.2": jax_exercise(
        moving(),
        [(some(4, 6, low=-0.7), PHOTO, *RAYS)],
        parts=["the origins", "the directions"],
        then=[learns_from_rest, differentiated(AT_REST, {"moves of zero": 0})],
        mistakes={
            "Take away the mean, or the whole scene can drift.": moving(uncentred),
            "Take the mean over the photos, before you pick a row for each ray.": moving(
                centred_on_rays
            ),
            "That turns the other way. In the cross product, the axis comes first.": moving(way=-1),
            "The turn is in the first three columns, and the shift in the last three.": moving(
                lambda table, photo: jnp.roll(centred(table, photo), 3, axis=-1)
            ),
            "Return the origins first.": lambda *given: moving()(*given)[::-1],
            STUCK: move_by_norm,
        },
        atol=1e-4,
    ),
    "12.3": jax_exercise(
        distortion,
        [(WEIGHTS, np.cumsum(some(7, high=0.3)))],
        gradients={"the weights": 0},
        mistakes={
            "Add the second sum, for two draws from one interval.": partial(distortion, within=0),
            "Each pair counts twice, as (i, j) and as (j, i).": partial(distortion, pairs=1),
            "Use `edges` as they are given. They need not be even, or end at 1.": (
                lambda weights, edges: distortion(weights, jnp.linspace(0, 1, len(edges)))
            ),
            "Measure between the intervals' middles, and not their edges.": partial(
                distortion, at=0
            ),
            "Without `abs`, (i, j) and (j, i) cancel.": partial(distortion, pairs=0),
            "Within an interval, the mean distance is a third of its width.": partial(
                distortion, within=1
            ),
        },
        rtol=1e-2,  # an accelerator rounds inside a matrix product
    ),
    "12.4": jax_exercise(
        depth_loss,
        [DEPTHS],
        then=[finite_slopes(DEPTHS, [0, 1], NAN_SLOPE), differentiated(DEPTHS, {"the weights": 0})],
        mistakes={
            "Charge for the weight that is missing, too.": partial(depth_loss, missing=0),
            "That is the miss of the mean depth. Weigh each sample's own.": loss_of_mean_depth,
            "A ray whose `depth` is 0 must have a loss of 0.": unmasked,
            "Where `depth` is 0, the charge for missing weight must be 0 too.": half_masked,
            "Here the missing weight is not squared.": missing_squared,
            NAN_SLOPE: partial(depth_loss, safe=0),
        },
    ),
    "12.5": Exercise(
        to_ndc,
        observe=ndc_by_coordinate,
        then=[compiled([AHEAD, 1.5, 0.7, 0.4])],
        atol=1e-5,
        mistakes={
            "The camera looks along -z, so a point's depth is -z.": partial(to_ndc, ahead=1),
            "`a` goes with x, and `b` with y.": lambda p, near, a, b: to_ndc(p, near, b, a),
            "Divide by `a` and `b`.": lambda p, near, a, b: to_ndc(p, near, 1 / a, 1 / b),
        },
    ),
}
