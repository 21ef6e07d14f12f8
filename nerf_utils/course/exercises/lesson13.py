"""Lesson 13: Gaussian splatting."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.spatial.transform import Rotation

from ..trials import jax_exercise, some


def squared(shapes: Float[np.ndarray, "*n d d"]) -> Float[np.ndarray, "*n d d"]:
    """A covariance, from any matrix."""
    return shapes @ shapes.swapaxes(-1, -2) + np.eye(shapes.shape[-1], dtype=np.float32) / 4


SPLATS = some(6, 2, high=3), squared(some(6, 2, 2, low=-1)), some(6), some(6, seed=1), some(6, 3)
POSE = np.eye(4, dtype=np.float32)
POSE[:3] = np.column_stack([Rotation.from_rotvec([0.3, -0.5, 0.2]).as_matrix(), [-1, -0.4, 4]])
CAMERA = POSE, 30.0, np.array([20, 14], np.float32)


def blending(
    sort: Callable[[Array], Array] = jnp.argsort,
    invert: Callable[[Array], Array] = jnp.linalg.inv,
    factor: float = 0.5,
    own_share: int = 0,
    sorts_colors: bool = True,
) -> Any:
    def blend(
        pixels: Array, centers: Array, shapes: Array, depths: Array, opacities: Array, colors: Array
    ) -> tuple[Array, Array]:
        order, offsets = sort(depths), pixels[:, None] - centers
        squares = jnp.einsum("pni,nij,pnj->pn", offsets, invert(shapes), offsets)
        alpha = (opacities * jnp.exp(-factor * squares))[:, order]
        passed = jnp.cumprod(jnp.pad(1 - alpha, ((0, 0), (1, 0)), constant_values=1), axis=1)
        weights = alpha * passed[:, own_share : own_share + len(order)]
        return weights @ jnp.asarray(colors)[order if sorts_colors else ...], weights.sum(axis=1)

    return blend


def projection(
    turn: Callable[[Array], Array] = jnp.transpose,
    signs: tuple[int, int] = (1, -1),
    columns: tuple[int, int, int] = (1, 1, 1),
    turns_shape: bool = True,
    blur: float = 0.0,
    ahead: int = -1,
) -> Any:
    def project(
        mean: Array, covariance: Array, pose: Array, focal: float, center: Array
    ) -> tuple[Array, Array, Array]:
        def to_pixel(point: Array) -> Array:
            return center + focal * jnp.array(signs) * point[:2] / (ahead * point[2])

        rotation = turn(pose[:3, :3])
        point = rotation @ (mean - pose[:3, 3])
        linear = jax.jacfwd(to_pixel)(point) * jnp.array(columns)
        linear = linear @ rotation if turns_shape else linear
        flat = linear @ covariance @ linear.T + blur * jnp.eye(2)
        return to_pixel(point), flat, ahead * point[2]

    return project


EXERCISES = {
    "13.1": jax_exercise(
        blending(),
        [(some(5, 2, high=3), *SPLATS)],
        parts=("the colour", "the opacity"),
        gradients={"the centres": 1, "the opacities": 4, "the colours": 5},
        mistakes={
            "The splats come in no order. Sort them by depth first.": blending(
                sort=lambda depths: jnp.arange(len(depths))
            ),
            "That is from far to near. The smallest depth comes first.": blending(
                sort=lambda depths: jnp.argsort(-depths)
            ),
            "The colours must be put in the same order as the rest.": blending(sorts_colors=False),
            "The exponent has the covariance's inverse.": blending(invert=jnp.asarray),
            "The term in dx dy counts twice: b is in the matrix twice.": blending(
                invert=lambda shapes: jnp.linalg.inv(shapes) * (1 + jnp.eye(2)) / 2
            ),
            "The exponent has a factor of one half.": blending(factor=1),
            "A splat doesn't hide itself: T counts only those in front.": blending(own_share=1),
        },
    ),
    "13.2": jax_exercise(
        projection(),
        [(some(3, low=-1, seed=i), squared(some(3, 3, low=-1, seed=i)), *CAMERA) for i in (0, 1)],
        parts=("the centre", "the covariance", "the depth"),
        gradients={"the mean": 0},
        mistakes={
            "W goes from the world to the camera: transpose the rotation.": projection(jnp.asarray),
            "Rows are counted downward, so v and J's second row have a minus.": projection(
                signs=(1, 1)
            ),
            "J needs its third column: depth moves a point on the picture too.": projection(
                columns=(1, 1, 0)
            ),
            "J's third column has the wrong sign. It is the slope along z, and d = -z.": projection(
                columns=(1, 1, -1)
            ),
            "The covariance must be turned into the camera's frame too: use J W.": projection(
                turns_shape=False
            ),
            "The camera looks along -z, so the depth is d = -z.": projection(ahead=1),
            "Leave the blur out. It is added afterwards.": projection(blur=0.3),
        },
        rtol=2e-4,
        atol=1e-3,
    ),
}
