"""Lesson 8: scores, depth and baking."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.ndimage import gaussian_filter

from ...rendering import mean_depth
from ..checking import Exercise, Wrong
from ..trials import called, compiled, jax_exercise, some

Variables = dict[str, Any]
IMAGE, TRUTH = np.random.default_rng(0).integers(256, size=(2, 5, 4, 3), dtype=np.uint8)
COLLECTIONS = "Return all the variables: the parameters, the constants and any other collection."


def decibels(squared_errors: np.ndarray) -> float:
    return -10 * np.log10(np.mean(squared_errors))


class Squared(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        raw = self.param("raw", nn.initializers.ones, ())
        return x * self.variable("constants", "square", lambda: raw**2).value


def observe_baking(bake: Callable[[nn.Module, Variables, Array], Variables]) -> list[Array]:
    bare = {"params": {"raw": jnp.array(3.0)}, "notes": {"step": jnp.array(5)}}
    squares = []
    for variables in (dict(bare), bare | {"constants": {"square": jnp.array(4.0)}}):
        baked = bake(Squared(), variables, jnp.ones(2))
        if not hasattr(baked, "keys") or set(baked) != {*bare, "constants"}:
            raise Wrong(COLLECTIONS)
        squares.append(baked["constants"]["square"])
    return squares


def constants_of(layer: nn.Module, variables: Variables, x: Array) -> Variables:
    return dict(layer.apply(variables, x, mutable="constants")[1])


# Exercise 8.2. One pair is dark and flat, where the constants count.

PICTURES = [
    (
        a := scale * gaussian_filter(some(14, 17, 3), (1, 1, 0)),
        0.6 * a + scale * some(14, 17, 3, high=0.2, seed=1),
    )
    for scale in (np.float64(1), np.float64(0.06))
]


def similarity(c1: float = 0.01**2, c2: float = 0.03**2, central: int = 1) -> Callable[..., float]:
    def ssim(a: np.ndarray, b: np.ndarray) -> float:
        moments = np.stack([a, b, a * a + b * b, a * b])
        m_a, m_b, squares, product = gaussian_filter(moments, 1.5, radius=5, axes=(1, 2))[
            :, 5:-5, 5:-5
        ]
        means, both = m_a**2 + m_b**2, m_a * m_b
        structure = (2 * (product - central * both) + c2) / (squares - central * means + c2)
        return float(np.mean((2 * both + c1) / (means + c1) * structure))

    return ssim


def try_ssim_gradient(ssim: Callable[..., Any]) -> bool:
    """Against a difference quotient. Our own version is in NumPy, as a check on the lesson's."""
    if ssim.__module__ == __name__:
        return True
    (a, b), change = PICTURES[0], PICTURES[0][1] - PICTURES[0][0]
    [gradient] = compiled([a, b])(jax.grad(ssim)).values()
    quotient = (similarity()(a + 1e-5 * change, b) - similarity()(a, b)) / 1e-5
    if not np.isclose(np.sum(gradient * change), quotient, rtol=0.02):
        raise Wrong("The value is right, but not its gradient. Is one stopped somewhere?")
    return True


# Exercise 8.4. One ray is empty, one is faint, and one is half used up exactly at a sample.

WEIGHTS = some(7, 9, high=0.11) * np.array([1, 0, 0.01, 1, 1, 1, 0], "f4")[:, None]
WEIGHTS[6, [2, 5]] = 0.25
DISTANCES = 2 + np.cumsum(some(7, 9, seed=1), axis=-1)


def measuring(divides: bool = True, half: Any = None, empty: Any = 0) -> Callable[..., Any]:
    def depths(weights: Array, t: Array) -> tuple[Array, Array]:
        opacity, total = weights.sum(axis=-1), (weights * t).sum(axis=-1)
        enough = jnp.cumsum(weights, axis=-1) >= (half or opacity[:, None] / 2)
        median = jnp.take_along_axis(t, enough.argmax(axis=-1, keepdims=True), axis=-1)[:, 0]
        median = median if empty is None else jnp.where(opacity > 0, median, empty)
        return mean_depth(total, opacity) if divides else total, median

    return depths


# Exercise 8.5. Some points are in empty space, and one ray has no weight.


def lumps(points: Array) -> Array:
    return jax.nn.relu(jnp.sin(points @ some(3, 4, low=-2, high=2)).sum(axis=-1))


def facing(sign: int = -1, each: bool = True, whole: bool = True, least: float = 1e-20) -> Any:
    def unit(vectors: Array) -> Array:
        return vectors / jnp.maximum(jnp.linalg.norm(vectors, axis=-1, keepdims=True), least)

    def normals(density: Callable[[Array], Array], points: Array, weights: Array) -> Array:
        slopes = sign * jax.grad(lambda points: density(points).sum())(points)
        blend = (weights[..., None] * (unit(slopes) if each else slopes)).sum(axis=1)
        return unit(blend) if whole else blend

    return normals


EXERCISES = {
    "8.1": Exercise(
        observe=lambda psnr: psnr(IMAGE.copy(), TRUTH.copy()),
        right=lambda a, b: decibels((a / 255 - b / 255) ** 2),
        mistakes={
            "A difference of bytes wraps around: 3 - 5 is 254. Convert before you subtract.": (
                lambda a, b: decibels(((a - b) / 255) ** 2)
            ),
            "Bytes wrap around when subtracted and squared. Convert them first.": (
                lambda a, b: decibels((a - b) ** 2 / 255**2)
            ),
            "Bytes wrap around, and run to 255. Divide each picture by 255 first.": (
                lambda a, b: decibels((a - b) ** 2)
            ),
            "The formula is for values from 0 to 1, and these run to 255.": (
                lambda a, b: decibels((a.astype(float) - b) ** 2)
            ),
            "Decibels use the logarithm to base 10.": (
                lambda a, b: np.log(10) * decibels((a / 255 - b / 255) ** 2)
            ),
        },
    ),
    "8.2": Exercise(
        observe=called(PICTURES, in_jax=False),
        then=[try_ssim_gradient],
        right=similarity(),
        atol=2e-4,
        mistakes={
            "The constants are squares: 0.01**2 and 0.03**2.": similarity(0.01, 0.03),
            "The two constants are swapped.": similarity(0.03**2, 0.01**2),
            "The constants are missing.": similarity(0, 0),
            "A variance is the mean square minus the square of the mean, and the covariance "
            "likewise.": similarity(central=0),
        },
    ),
    "8.3": Exercise(
        observe=lambda psnr: psnr(np.array([1e-2, 1e-3, 3e-4])),
        right=lambda errors: np.mean(-10 * np.log10(errors)),
        mistakes={
            "That is the PSNR of the mean error, which is always lower. Score each view first.": (
                decibels
            ),
            "Decibels use the logarithm to base 10.": lambda errors: np.mean(-10 * np.log(errors)),
        },
    ),
    "8.4": jax_exercise(
        measuring(),
        [(WEIGHTS, DISTANCES)],
        parts=("the expected depth", "the median depth"),
        gradients={"the distances": 1},
        mistakes={
            "The weights needn't add up to 1. Divide the expected depth by their sum.": measuring(
                False
            ),
            "The median is at half of the ray's own total weight, and not at 0.5.": measuring(
                half=0.5
            ),
            "An empty ray's median depth should be 0.": measuring(empty=None),
        },
    ),
    "8.5": jax_exercise(
        facing(),
        [(lumps, some(7, 9, 3, low=-2, high=2), WEIGHTS)],
        mistakes={
            "Those point into the solid. A normal goes against the gradient.": facing(sign=1),
            "Bring each sample's gradient to length 1 before blending.": facing(each=False),
            "A blend of unit vectors is shorter than 1. Bring it back.": facing(whole=False),
            "A vector of length 0 gave NaN. Divide safely.": facing(least=0),
            "Each sample's normal counts by its weight.": lambda density, points, weights: facing()(
                density, points, jnp.ones_like(weights)
            ),
        },
        atol=1e-3,
    ),
    "8.6": Exercise(
        observe=observe_baking,
        right=lambda layer, v, x: v | constants_of(layer, {"params": v["params"]}, x),
        mistakes={
            "Stale constants survive, because the layer finds them. Take them out first.": (
                lambda layer, v, x: v | constants_of(layer, v, x)
            ),
            COLLECTIONS: constants_of,
        },
    ),
}
