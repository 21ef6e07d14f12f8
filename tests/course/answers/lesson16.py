"""What students write for lesson 16."""

import jax.numpy as jnp
import numpy as np
from course.answers.marking import right, wrong
from jax.flatten_util import ravel_pytree


@right("16.1")
def divides_by_the_variance(rendered, truth):
    return 1 - jnp.mean((rendered - truth) ** 2) / jnp.var(truth, axis=0).mean()


@wrong("16.1", "mean grey")
def takes_one_variance_of_all_channels(rendered, truth):
    return 1 - np.mean((rendered - truth) ** 2) / np.var(truth)


@right("16.2")
def uses_a_cross_product(origins, directions, point):
    offsets = point - origins
    miss = np.linalg.norm(np.cross(offsets, directions), axis=1)
    return np.einsum("ij,ij->i", offsets, directions), miss


@wrong("16.2", "t*")
def drops_the_sign(origins, directions, point):
    t, miss = uses_a_cross_product(origins, directions, point)
    return abs(t), miss


@right("16.3")
def flattens_the_parameters(step, params, state, batches):
    for number, batch in enumerate(batches):
        before = params
        params, state, loss = step(params, state, batch)
        if not jnp.isfinite(jnp.append(ravel_pytree(params)[0], loss)).all():
            return number, "gradient" if jnp.isfinite(loss) else "loss", before


@wrong("16.3", "every array")
def watches_only_the_loss(step, params, state, batches):
    for number, batch in enumerate(batches):
        new, state, loss = step(params, state, batch)
        if not jnp.isfinite(loss):
            return number, "loss", params
        params = new


@right("16.4")
def names_them_in_another_order():
    names = "axes", "dead density", "recompiling", "backgrounds", "NaN", "near and far"
    return dict(zip("FEDCBA", names, strict=True))


@wrong("16.4", "'noise' is none of these")
def uses_a_name_of_its_own():
    return names_them_in_another_order() | {"B": "noise"}
