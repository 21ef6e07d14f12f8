"""Lesson 13: Gaussian splatting."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.spatial.transform import Rotation

from .check_helpers import called, differentiated, jax_exercise, some
from .checking import Exercise, Parts, Wrong
from .lesson08 import finite_slopes, similarity


def squared(shapes: Float[np.ndarray, "*n d d"]) -> Float[np.ndarray, "*n d d"]:
    """A covariance, from any matrix."""
    return shapes @ shapes.swapaxes(-1, -2) + np.eye(shapes.shape[-1], dtype=np.float32) / 4


# The third is solid, and lies on a pixel, which a careless division can't bear.
SPLATS = some(6, 2, high=3), squared(some(6, 2, 2, low=-1)), some(6, seed=1), some(6, 3)
SPLATS[2][2] = 1
PIXELS = np.vstack([some(4, 2, high=3), SPLATS[0][2]])
POSE = np.eye(4, dtype=np.float32)
POSE[:3] = np.column_stack([Rotation.from_rotvec([0.3, -0.5, 0.2]).as_matrix(), [-1, -0.4, 4]])
CAMERA = POSE, 30.0, np.array([20, 14], np.float32)


def blending(
    change: Callable[[Array], Array] = jnp.asarray,
    factor: float = 0.5,
    own_share: int = 0,
    most: float = np.inf,
) -> Any:
    def blend(
        pixels: Array, centers: Array, inverses: Array, opacities: Array, colors: Array
    ) -> tuple[Array, Array]:
        offsets = pixels[:, None] - centers
        squares = jnp.einsum("pni,nij,pnj->pn", offsets, change(inverses), offsets)
        alpha = jnp.minimum(opacities * jnp.exp(-factor * squares), most)
        passed = jnp.cumprod(jnp.pad(1 - alpha, ((0, 0), (1, 0)), constant_values=1), axis=1)
        weights = alpha * passed[:, own_share : own_share + len(centers)]
        return weights @ colors, weights.sum(axis=1)

    return blend


def try_blending_gradients(blend: Callable[..., Any]) -> Any:
    """An answer may read b from either side of the diagonal, so both sides change together."""

    def symmetric(pixels: Array, centers: Array, inverses: Array, *rest: Array) -> Any:
        return blend(pixels, centers, (inverses + inverses.mT) / 2, *rest)

    inputs = {"the centres": 1, "the inverses": 2, "the opacities": 3, "the colours": 4}
    return differentiated([PIXELS, *SPLATS], inputs)(symmetric)


def try_from_behind(project: Callable[..., Any]) -> bool:
    behind = POSE[:3, 3] + 2 * POSE[:3, 2]
    [(_, _, depth)] = called([(behind, np.eye(3, dtype=np.float32), *CAMERA)])(project)
    if not depth < 0:
        raise Wrong("A splat behind the camera must keep its negative depth, or it will be drawn.")
    return True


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


# Exercise 13.3

PICTURES = some(14, 17, 3), (0.6 * some(14, 17, 3) + some(14, 17, 3, high=0.3, seed=1))


def mixing(
    share: float = 0.2, charge: Any = jnp.abs, unlike: Any = lambda ssim: 1 - ssim
) -> Callable[..., Array]:
    def splat_loss(image: Array, truth: Array) -> Array:
        structure = unlike(similarity()(image, truth))
        return (1 - share) * jnp.mean(charge(image - truth)) + share * structure

    return splat_loss


# Exercise 13.4. Every mix of faded, large and struggling, with any one axis the longest.

SCALES = np.log(some(24, 3, low=0.002, high=0.014))
SCALES[np.arange(12), np.arange(12) % 3] = np.log(0.016)
SCENE = {
    "means": some(24, 3),
    "scales": SCALES,
    "rotations": some(24, 4),
    "opacities": np.tile(np.array([-4.1, -3.8, 0.5, -7], "f4"), 6),
    "colors": some(24, 3, seed=1),
}
STRUGGLING = np.arange(24) // 4 % 3 > 0
CHANGED = "That changed the arrays that it was given. Leave them alone, and return new ones."


def try_densifying(densify: Callable[..., Any], struggling: np.ndarray = STRUGGLING) -> Any:
    """The rows may come in any order. Each draw for a splat moves it further, by its own size."""
    draws: Counter[float] = Counter()

    def draw_means(some_splats: Any) -> np.ndarray:
        names = np.asarray(some_splats["means"])[:, 0].tolist()
        turns = [draws.update([name]) or draws[name] for name in names]
        return some_splats["means"] + 30 * np.exp(some_splats["scales"]) * np.c_[turns]

    given = {name: array.copy() for name, array in SCENE.items()}
    result = densify(given, struggling.copy(), draw_means)
    if not all(np.array_equal(given[name], SCENE[name]) for name in SCENE):
        raise Wrong(CHANGED)
    if not isinstance(result, dict) or result.keys() != SCENE.keys():
        raise Wrong("Return a dict with the same names as `splats`.")
    if len({len(array) for array in result.values()}) > 1:
        raise Wrong("The arrays have different numbers of rows. Treat them all alike.")
    order = np.lexsort([np.asarray(result[name])[:, 0] for name in ("means", "colors")])
    return Parts({f'the entry "{name}"': np.asarray(result[name])[order] for name in SCENE})


def try_with_none_struggling(densify: Callable[..., Any]) -> Any:
    try:
        return try_densifying(densify, np.zeros_like(STRUGGLING))
    except (IndexError, TypeError, ValueError) as error:
        raise Wrong(f"That fails when no splat is struggling: {error}") from error


def densifying(
    faded: float = -4,
    large: float = 0.015,
    shrink: Any = None,
    parents_stay: bool = False,
    draws: int = 2,
    shrinks_first: bool = False,
) -> Callable[..., Any]:
    def densify(splats: Any, struggling: np.ndarray, draw_means: Any) -> Any:
        rows = []
        for number in np.flatnonzero(splats["opacities"] >= faded):
            one = {name: array[number : number + 1] for name, array in splats.items()}
            if not struggling[number] or one["scales"].max() <= np.log(large):
                rows += [one] * (1 + struggling[number])
                continue
            scales = shrink(one["scales"]) if shrink else one["scales"] - np.log(1.6)
            parent = one | {"scales": scales} if shrinks_first else one
            halves = [one | {"means": draw_means(parent), "scales": scales} for _ in range(draws)]
            rows += halves * (2 // draws) + [one] * parents_stay
        return {name: np.concatenate([row[name] for row in rows]) for name in splats}

    return densify


EXERCISES = {
    "13.1": jax_exercise(
        blending(),
        [(PIXELS, *SPLATS)],
        parts=("the colour", "the opacity"),
        then=[try_blending_gradients],
        mistakes={
            "That is from far to near. The first splat is the nearest.": (
                lambda pixels, *splats: blending()(pixels, *(part[::-1] for part in splats))
            ),
            "The matrices have been inverted already.": blending(jnp.linalg.inv),
            "The term in dx dy counts twice: b is in the matrix twice.": blending(
                lambda inverses: inverses * (1 + jnp.eye(2)) / 2
            ),
            "Don't limit alpha, as the paper's code does. Here a splat may be solid.": blending(
                most=0.99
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
        then=[try_from_behind],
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
    "13.3": jax_exercise(
        mixing(),
        [PICTURES],
        gradients={"the image": 0},
        then=[
            finite_slopes(
                [PICTURES[0], PICTURES[0]],
                [0],
                "The gradient is NaN where the pictures are equal. Use `jnp.abs`, and no root.",
            )
        ],
        mistakes={
            "The two shares are swapped: the absolute error has 0.8.": mixing(share=0.8),
            "L1 is the absolute error, and not its square.": mixing(charge=jnp.square),
            "A higher SSIM is better, so the loss has 1 - SSIM.": mixing(unlike=jnp.asarray),
            "Some authors halve 1 - SSIM, but this loss doesn't.": mixing(
                unlike=lambda ssim: (1 - ssim) / 2
            ),
            "Errors of opposite sign cancel. Take the absolute value.": mixing(charge=jnp.asarray),
        },
    ),
    "13.4": Exercise(
        observe=try_densifying,
        then=[try_with_none_struggling],
        right=densifying(),
        mistakes={
            "The faded splats are still there, or have been cloned.": densifying(faded=-np.inf),
            "The scales are logarithms, so subtract `np.log(1.6)`.": densifying(
                shrink=lambda scales: scales / 1.6
            ),
            "No splat was split. Take the `exp` of the scales before comparing with 0.015.": (
                densifying(large=np.inf)
            ),
            "Draw the centres from the splats as they were before they shrank.": densifying(
                shrinks_first=True
            ),
            "The two halves should be smaller than the splat was.": densifying(shrink=np.asarray),
            "A splat that is split is replaced by its halves, and doesn't stay.": densifying(
                parents_stay=True
            ),
            "The two halves are in the same place. Draw a centre for each.": densifying(draws=1),
        },
    ),
}
