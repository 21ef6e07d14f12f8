"""Lesson 10: hierarchical sampling, and mip-NeRF's integrated encoding."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .check_helpers import called, compiled, differentiated, jax_exercise, some
from .checking import Exercise
from .lesson02 import in_order

EDGES = 2 + np.cumsum(some(7, low=0.2))
WEIGHTS = some(6, low=0.02, high=0.7, seed=3)
U = np.append(some(9), np.array([0, 0.01, 1 - 2**-24], "f4"))


def inverse_cdf(edges: Array, weights: Array, u: Array) -> Array:
    total = jnp.cumsum(jnp.pad(weights, (1, 0)))
    return jnp.interp(u, total / total[-1], edges)


def refining(
    widen: Callable[[Array], Array] = lambda w: jnp.maximum(w, jnp.append(w[1:], 0)),
    floor: float = 0.001,
    order: Any = jnp.sort,
) -> Callable[..., Array]:
    def fine_distances(sample: Any, edges: Array, t: Array, weights: Array, u: Array) -> Array:
        more = sample(edges, widen(jax.lax.stop_gradient(weights)) + floor, u)
        return order(jnp.concatenate([t, more]))

    return fine_distances


def gaussians(along: float = 12, across: float = 4, grows: bool = True) -> Callable[..., Any]:
    def frustum_gaussians(origin: Array, direction: Array, radius: Array, edges: Array) -> Any:
        t, length = (edges[1:, None] + edges[:-1, None]) / 2, jnp.diff(edges)[:, None]
        sideways = (radius * (t if grows else 1)) ** 2 / across
        return origin + t * direction, sideways + (length**2 / along - sideways) * direction**2

    return frustum_gaussians


def encoding(
    exponent: Callable[[float, Array], Array], lowest: float = np.pi
) -> Callable[..., Array]:
    def integrated_encoding(mean: Array, variance: Array, octaves: int) -> Array:
        pairs = [(lowest * 2**k, wave) for k in range(octaves) for wave in (jnp.sin, jnp.cos)]
        waves = [wave(w * mean) * jnp.exp(-exponent(w, variance)) for w, wave in pairs]
        return jnp.concatenate([mean, *waves], axis=-1)

    return integrated_encoding


BLOBS = some(2, 4, 3, low=-1), some(2, 4, 3, high=0.01, seed=1), 4
ONE_BLOB = some(3, low=-1), some(3, high=0.1, seed=1), 2

EXERCISES = {
    "10.1": jax_exercise(
        inverse_cdf,
        [(EDGES, WEIGHTS, U[:9]), (EDGES[:4], 7 * WEIGHTS[:3], U)],
        gradients={"u": 2},
        mistakes={
            "The weights don't add up to 1. Divide them by their sum first.": (
                lambda edges, w, u: jnp.interp(u, jnp.cumsum(jnp.pad(w, (1, 0))), edges)
            ),
            "Those are the bins' near edges. A sample belongs part of the way through its bin.": (
                lambda edges, w, u: edges[jnp.searchsorted(jnp.cumsum(w) / w.sum(), u)]
            ),
            "The running sum needs a zero in front, or the first bin has no length.": (
                lambda edges, w, u: jnp.interp(u, jnp.cumsum(w) / w.sum(), edges[1:])
            ),
            "That ignores the weights: every bin gets an equal share of the samples.": (
                lambda edges, w, u: inverse_cdf(edges, jnp.ones_like(w), u)
            ),
            "That takes the bins to be equally long. Use each bin's own edges.": (
                lambda edges, w, u: inverse_cdf(jnp.linspace(edges[0], edges[-1], len(edges)), w, u)
            ),
        },
    ),
    "10.2": jax_exercise(
        refining(),
        [
            (
                inverse_cdf,
                EDGES,
                EDGES[:-1] + 0.1,
                scale * WEIGHTS * np.array([1, 0, 0, 1, 0, 0.3], "f4"),
                U,
            )
            for scale in (1, 0.004)
        ],
        gradients={"the weights, which should be stopped": 3},
        mistakes={
            "Each bin should get the larger of its own weight and the next bin's.": refining(
                lambda w: w
            ),
            "That takes the weight of the bin before. It should be the one after.": refining(
                lambda w: jnp.maximum(w, jnp.append(0, w[:-1]))
            ),
            "Rolling wraps around: the last bin gets the first one's weight.": refining(
                lambda w: jnp.maximum(w, jnp.roll(w, -1))
            ),
            "Add 0.001 to every weight, or an empty ray gives 0 / 0.": refining(floor=0),
            "Keep the old distances too, and sort them in with the new.": refining(
                order=lambda t: jnp.sort(t[len(WEIGHTS) :])
            ),
            "The distances are right, but compositing needs them in order.": refining(
                order=lambda t: t
            ),
        },
    ),
    "10.3": jax_exercise(
        gaussians(),
        [(some(3), np.array([2, -3, 6], "f4") / 7, np.array(0.11, np.float32), EDGES)],
        parts=("the means", "the variances"),
        gradients={"the edges": 3},
        mistakes={
            "A uniform interval has the variance length**2 / 12.": gaussians(along=1),
            "A disc has the variance radius**2 / 4.": gaussians(across=1),
            "The cone widens: its radius is `radius` times the distance.": gaussians(grows=False),
        },
    ),
    "10.4": Exercise(
        observe=in_order(called([BLOBS, ONE_BLOB])),
        then=[
            in_order(compiled(BLOBS)),
            in_order(differentiated(BLOBS, {"the mean": 0, "the variance": 1})),
        ],
        right=encoding(lambda w, v: w**2 * v / 2),
        rtol=1e-3,
        atol=1e-4,
        mistakes={
            "That is the ordinary encoding. Each wave should fade.": encoding(lambda w, v: 0 * v),
            "The frequency in the exponent is squared.": encoding(lambda w, v: w * v / 2),
            "The variance is already a square. Don't square it again.": encoding(
                lambda w, v: (w * v) ** 2 / 2
            ),
            "The lowest frequency is pi.": encoding(lambda w, v: w**2 * v / 2, lowest=1),
            "The exponent has a factor of a half.": encoding(lambda w, v: w**2 * v),
        },
    ),
}
