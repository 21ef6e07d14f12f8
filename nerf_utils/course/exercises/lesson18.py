"""Lesson 18: surfaces."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .check_helpers import differentiated, jax_exercise, some
from .checking import Trial, Wrong

ORIGINS = some(12, 3, low=-1.3, high=1.3) * np.array([1, 1, 0], "f4") - np.array([0, 0, 3], "f4")
DIRECTIONS = np.tile(np.array([0.06, 0, np.sqrt(1 - 0.06**2)], "f4"), (12, 1))
DISTANCES = np.array([[-3, -0.02, -0.004], [0.003, 0.03, 3]], "f4")
FLAT = np.zeros((3, 3, 3), np.float32)
OVERFLOWS = "The gradient is NaN. `jnp.where` works out both cases, and the unused one overflows."
BARE_ROOT = "On a flat grid the gradient is NaN, since a root is steep at 0. Add 1e-12 under it."
NEAR = some(12)
NEAR[0] = 2.4
ORIGINS[0] = 0, 0, -3  # so that this ray starts inside, and must step back


def ball(points: Array) -> Array:
    return jnp.linalg.norm(points, axis=-1) - 1


def finite(trial: Trial, reason: str) -> Trial:
    def checked(answer: Any) -> Any:
        seen = trial(answer)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(dict(seen))):
            raise Wrong(reason)
        return seen

    return checked


def tracing(
    start: int = 1,
    so_far: int = 1,
    limit: float = 1,
    hop: Any = jnp.positive,
    extra: int = 0,
    clips: bool = False,
) -> Callable[..., Array]:
    def sphere_trace(
        distance: Any, origins: Array, directions: Array, near: Array, far: Array, steps: int
    ) -> Array:
        t = start * near
        for _ in range(steps + extra):
            t = so_far * t + hop(distance(origins + t[:, None] * directions))
            t = jnp.clip(t, near if clips else None, limit * far)
        return t

    return sphere_trace


def laplace(sign: int = 1, power: int = 1, half: float = 0.5) -> Callable[..., Array]:
    def density_of(distance: Array, beta: float) -> Array:
        tail = half * jnp.exp(-jnp.abs(distance) / beta)
        return jnp.where(sign * distance > 0, tail, 1 - tail) / beta**power

    return density_of


def eikonal(
    per_length: int = 1, root: Any = jnp.sqrt, penalty: Any = jnp.square, total: Any = jnp.mean
) -> Callable[..., Array]:
    def eikonal_loss(distances: Array, spacing: float) -> Array:
        x, y, z = (size - 1 for size in distances.shape)
        steps = jnp.stack([jnp.diff(distances, axis=axis)[:x, :y, :z] for axis in range(3)])
        slope = root(jnp.sum(steps**2, axis=0) / spacing ** (2 * per_length) + 1e-12)
        return total(penalty(slope - 1))

    return eikonal_loss


def central_eikonal(distances: Array, spacing: float) -> Array:
    return jnp.mean((jnp.linalg.norm(jnp.stack(jnp.gradient(distances, spacing)), axis=0) - 1) ** 2)


EXERCISES = {
    "18.1": jax_exercise(
        tracing(),
        [(ball, ORIGINS, DIRECTIONS, NEAR, 5 + some(12), steps) for steps in (2, 9)],
        mistakes={
            "Start at `near`.": tracing(start=0),
            "Add each distance to the t that the ray has reached.": tracing(so_far=0),
            "After each step, limit t to at most `far`.": tracing(limit=np.inf),
            "Keep the distance's sign: from inside, a ray steps back.": tracing(hop=jnp.abs),
            "That is one step too few.": tracing(extra=-1),
        },
        also_right=[tracing(clips=True)],
    ),
    "18.2": jax_exercise(
        laplace(),
        [(DISTANCES, 0.01), (np.array([0, 0.2], "f4"), 0.3)],
        then=[finite(differentiated((DISTANCES, 0.01), {"the distance": 0}), OVERFLOWS)],
        mistakes={
            "The distance is negative inside, which is where the density is high.": laplace(-1),
            "Divide by beta, so that a sharper edge belongs to a denser solid.": laplace(power=0),
            "The two cases must meet at the surface. Each has a factor of 1/2.": laplace(half=1),
        },
    ),
    "18.3": jax_exercise(
        eikonal(),
        [(some(4, 5, 6), 0.3)],
        gradients={"the distances": 0},
        then=[finite(differentiated((FLAT, 0.3), {"a flat grid": 0}), BARE_ROOT)],
        mistakes={
            "A slope is a difference divided by the spacing.": eikonal(per_length=0),
            "Compare the gradient's length with 1, and not its square.": eikonal(root=jnp.positive),
            "Square the difference from 1.": eikonal(penalty=jnp.abs),
            "Take the mean, and not the sum.": eikonal(total=jnp.sum),
            "`jnp.gradient` skips the point itself, and so can't see a zigzag.": central_eikonal,
        },
    ),
}
