"""What students write for lesson 18."""

import jax.numpy as jnp
from course.answers.marking import right, wrong


@right("18.1")
def loops_in_python(distance, origins, directions, near, far, steps):
    t = near
    for _ in range(steps):
        t = jnp.clip(t + distance(origins + directions * t[..., None]), near, far)
    return t


@wrong("18.1", "Start at `near`")
def starts_at_the_camera(distance, origins, directions, near, far, steps):
    return loops_in_python(distance, origins, directions, 0 * near, far, steps)


@right("18.2")
def clips_each_case(distance, beta):
    outside = jnp.exp(-jnp.maximum(distance, 0) / beta) / 2
    inside = 1 - jnp.exp(jnp.minimum(distance, 0) / beta) / 2
    return jnp.where(distance > 0, outside, inside) / beta


@wrong("18.2", "overflows")
def overflows_in_the_other_branch(distance, beta):
    x = distance / beta
    return jnp.where(x > 0, jnp.exp(-x) / 2, 1 - jnp.exp(x) / 2) / beta


def slopes(distances, spacing):
    steps = [jnp.roll(distances, -1, axis) - distances for axis in range(3)]
    return jnp.stack(steps, axis=-1)[:-1, :-1, :-1] / spacing


@right("18.3")
def rolls_the_grid(distances, spacing):
    return jnp.mean((jnp.sqrt(jnp.sum(slopes(distances, spacing) ** 2, axis=-1) + 1e-9) - 1) ** 2)


@wrong("18.3", "a flat grid")
def takes_a_bare_norm(distances, spacing):
    return jnp.mean((jnp.linalg.norm(slopes(distances, spacing), axis=-1) - 1) ** 2)
